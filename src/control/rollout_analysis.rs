//! Measures the error rate and the latency of canary revisions, as this replica sees it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::ObjectKey;
use crate::model::{Name, ServicePort};
use crate::telemetry::{Metrics, RevisionCounts, RevisionMetrics};
use crate::translate::CanaryRevision;

const INTERVAL: Duration = Duration::from_millis(500);
const WINDOW: Duration = Duration::from_secs(60);
const MIN_REQUESTS: u64 = 20;

pub(super) struct RolloutAnalyser {
    metrics: Arc<Metrics>,
    windows: BTreeMap<(ObjectKey, ServicePort, Option<Name>), Window>,
    next_analysis: Instant,
}

struct Window {
    canary: CanaryRevision,
    series: Arc<RevisionMetrics>,
    /// Oldest first, and never empty.
    samples: VecDeque<(Instant, RevisionCounts)>,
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
                    .revision(&canary.route.origin(), &canary.port.name);
                Window {
                    canary: canary.clone(),
                    samples: [(now, series.counts())].into(),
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

impl Window {
    fn abort_cause(&mut self, now: Instant) -> Option<String> {
        let counts = self.series.counts();
        self.samples.push_back((now, counts));
        self.samples.retain(|(time, _)| now - *time <= WINDOW);
        let (_, first) = self.samples.front()?;
        (self.too_many_errors(first, &counts)).or_else(|| self.too_slow(first, &counts))
    }

    fn too_many_errors(&self, first: &RevisionCounts, last: &RevisionCounts) -> Option<String> {
        let limit = self.canary.rollout.abort_above_error_percent?.0;
        let requests = last.requests.saturating_sub(first.requests);
        let errors = (last.server_errors.saturating_sub(first.server_errors)).min(requests);
        (requests >= MIN_REQUESTS && errors as f64 * 100.0 > limit * requests as f64)
            .then(|| format!("it failed {errors} of {requests} requests, more than {limit}%"))
    }

    fn too_slow(&self, first: &RevisionCounts, last: &RevisionCounts) -> Option<String> {
        let rollout = &self.canary.rollout;
        let (limit, percentile) = (rollout.abort_above_latency?, rollout.percentile());
        let timed = last.timed.saturating_sub(first.timed);
        let slow = last.slow.saturating_sub(first.slow).min(timed);
        (timed >= MIN_REQUESTS && (timed - slow) as f64 * 100.0 < percentile * timed as f64).then(|| {
            format!("its p{percentile} latency was above {limit}: {slow} of {timed} requests took longer")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Kind;
    use crate::api::Time;
    use crate::api::traffic_route::{Percentage, Rollout};

    fn canary(rollout: Rollout) -> CanaryRevision {
        CanaryRevision {
            route: ObjectKey::new(Kind::TrafficRoute, "default", "shop"),
            port: ServicePort {
                namespace: "default".into(),
                name: "v2".into(),
                port: 80,
                is_udp: false,
            },
            attempt: None,
            rollout,
        }
    }

    #[test]
    fn a_canary_is_aborted_when_its_percentile_is_above_the_latency_limit() {
        let canary = canary(Rollout {
            abort_above_latency: Some(Time(Duration::from_millis(300))),
            ..Rollout::default()
        });
        let metrics = Metrics::new(1);
        let revision = metrics.revision(&canary.route.origin(), &canary.port.name);
        let (mut analyser, start) = (RolloutAnalyser::new(metrics), Instant::now());
        analyser.follow([&canary].into_iter(), start);
        let mut causes = Vec::new();
        let batches = [
            (Some(true), 2),
            (None, 50),
            (Some(false), 38),
            (Some(true), 1),
        ];
        for (second, (is_slow, count)) in (1..).zip(batches) {
            (0..count).for_each(|_| revision.record(0, true, is_slow));
            let aborts = analyser.analyse(start + Duration::from_secs(second));
            causes.extend(aborts.into_iter().map(|(_, cause)| cause));
        }
        let cause = "its p95 latency was above 300ms: 3 of 41 requests took longer";
        assert_eq!(causes, [cause]);
    }

    #[test]
    fn a_canary_is_aborted_above_the_limit_given_enough_recent_requests() {
        let canary = canary(Rollout {
            abort_above_error_percent: Some(Percentage(10.0)),
            ..Rollout::default()
        });
        let metrics = Metrics::new(1);
        let route = metrics.revision(&canary.route.origin(), &canary.port.name);
        let send =
            |status: u16, count| (0..count).for_each(|_| route.record(0, status >= 500, None));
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
