//! Measures the error rate of canary revisions, as this replica sees it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::ObjectKey;
use crate::model::{Name, ServicePort};
use crate::telemetry::{Metrics, RequestCounts, RouteMetrics};
use crate::translate::CanaryRevision;

const INTERVAL: Duration = Duration::from_millis(500);
const WINDOW: Duration = Duration::from_secs(60);
const MIN_REQUESTS: u64 = 20;

pub(super) struct RolloutAnalyser {
    metrics: Arc<Metrics>,
    windows: BTreeMap<(ObjectKey, ServicePort, Option<Name>), ErrorWindow>,
    next_analysis: Instant,
}

struct ErrorWindow {
    canary: CanaryRevision,
    series: Arc<RouteMetrics>,
    /// Oldest first, and never empty.
    samples: VecDeque<(Instant, RequestCounts)>,
}

impl RolloutAnalyser {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            windows: BTreeMap::new(),
            next_analysis: Instant::now(),
        }
    }

    /// A new canary is measured only on requests made from now on.
    pub(super) fn follow<'a>(
        &mut self,
        canary_revisions: impl Iterator<Item = &'a CanaryRevision>,
        now: Instant,
    ) {
        let mut known = std::mem::take(&mut self.windows);
        for canary in canary_revisions {
            let (route, port) = (canary.route.clone(), canary.port.clone());
            let key = (route, port, canary.attempt.clone());
            let mut window = known.remove(&key).unwrap_or_else(|| {
                let series = self
                    .metrics
                    .route(&canary.route.origin(), Some(&canary.port));
                ErrorWindow {
                    canary: canary.clone(),
                    samples: [(now, series.request_counts())].into(),
                    series,
                }
            });
            window.canary.clone_from(canary);
            self.windows.insert(key, window);
        }
    }

    pub(super) fn next_analysis(&self) -> Option<Instant> {
        (!self.windows.is_empty()).then_some(self.next_analysis)
    }

    /// Returns the canaries that must be aborted, each with the cause.
    pub(super) fn analyse(&mut self, now: Instant) -> Vec<(CanaryRevision, String)> {
        if now < self.next_analysis {
            return Vec::new();
        }
        self.next_analysis = now + INTERVAL;
        let windows = self.windows.values_mut();
        windows
            .filter_map(|window| Some((window.canary.clone(), window.abort_cause(now)?)))
            .collect()
    }
}

impl ErrorWindow {
    fn abort_cause(&mut self, now: Instant) -> Option<String> {
        let counts = self.series.request_counts();
        self.samples.push_back((now, counts));
        self.samples.retain(|(time, _)| now - *time <= WINDOW);
        let (_, first) = self.samples.front()?;
        let requests = counts.requests.saturating_sub(first.requests);
        let errors = counts
            .server_errors
            .saturating_sub(first.server_errors)
            .min(requests);
        let limit = self.canary.limit;
        (requests >= MIN_REQUESTS && errors as f64 * 100.0 > limit * requests as f64)
            .then(|| format!("it failed {errors} of {requests} requests, more than {limit}%"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Kind;
    use crate::telemetry::Outcome;

    #[test]
    fn a_canary_is_aborted_above_the_limit_given_enough_recent_requests() {
        let canary = CanaryRevision {
            route: ObjectKey::new(Kind::TrafficRoute, "default", "shop"),
            port: ServicePort {
                namespace: "default".into(),
                name: "v2".into(),
                port: 80,
                is_udp: false,
            },
            attempt: None,
            limit: 10.0,
        };
        let metrics = Metrics::new(1);
        let route = metrics.route(&canary.route.origin(), Some(&canary.port));
        let send = |status, count| {
            (0..count).for_each(|_| {
                route.series(0).record(&Outcome {
                    status,
                    ..Outcome::default()
                })
            });
        };
        let (mut analyser, start) = (RolloutAnalyser::new(metrics.clone()), Instant::now());
        send(500, 100);
        analyser.follow([&canary].into_iter(), start);
        let mut analyse = |second| {
            analyser
                .analyse(start + Duration::from_secs(second))
                .pop()
                .map(|(_, cause)| cause)
        };
        send(500, 19);
        assert_eq!(
            analyse(1),
            None,
            "too few, and none from before the rollout"
        );
        send(200, 18);
        send(503, 2);
        assert_eq!(
            analyse(61),
            None,
            "at the limit, once the first have left the window"
        );
        send(404, 9);
        send(504, 2);
        assert_eq!(analyse(60 + 1), None, "before the next analysis is due");
        send(502, 20);
        assert_eq!(
            analyse(62).unwrap(),
            "it failed 22 of 31 requests, more than 10%"
        );
    }
}
