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
    cases: BTreeMap<(ObjectKey, ServicePort, Option<Name>), ErrorWindow>,
    next_analysis: Instant,
}

struct ErrorWindow {
    trial: CanaryRevision,
    series: Arc<RouteMetrics>,
    /// Oldest first, and never empty.
    samples: VecDeque<(Instant, RequestCounts)>,
}

impl RolloutAnalyser {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            cases: BTreeMap::new(),
            next_analysis: Instant::now(),
        }
    }

    /// A new canary is measured only on requests made from now on.
    pub(super) fn follow<'a>(
        &mut self,
        canary_revisions: impl Iterator<Item = &'a CanaryRevision>,
        now: Instant,
    ) {
        let mut known = std::mem::take(&mut self.cases);
        for trial in canary_revisions {
            let key = (
                trial.route.clone(),
                trial.port.clone(),
                trial.attempt.clone(),
            );
            let (series, samples) = known.remove(&key).map_or_else(
                || {
                    let series = self.metrics.route(&trial.route.origin(), Some(&trial.port));
                    let samples = [(now, series.score())].into();
                    (series, samples)
                },
                |case| (case.series, case.samples),
            );
            let trial = trial.clone();
            self.cases.insert(
                key,
                ErrorWindow {
                    trial,
                    series,
                    samples,
                },
            );
        }
    }

    pub(super) fn next_analysis(&self) -> Option<Instant> {
        (!self.cases.is_empty()).then_some(self.next_analysis)
    }

    /// Returns the canaries that must be aborted, each with the cause.
    pub(super) fn analyse(&mut self, now: Instant) -> Vec<(CanaryRevision, String)> {
        if now < self.next_analysis {
            return Vec::new();
        }
        self.next_analysis = now + INTERVAL;
        let cases = self.cases.values_mut();
        cases
            .filter_map(|case| Some((case.trial.clone(), case.weigh(now)?)))
            .collect()
    }
}

impl ErrorWindow {
    fn weigh(&mut self, now: Instant) -> Option<String> {
        let score = self.series.score();
        self.samples.push_back((now, score));
        self.samples.retain(|(time, _)| now - *time <= WINDOW);
        let (_, first) = self.samples.front()?;
        let requests = score.requests.saturating_sub(first.requests);
        let errors = score
            .server_errors
            .saturating_sub(first.server_errors)
            .min(requests);
        let limit = self.trial.limit;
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
    fn a_trial_is_lost_above_the_limit_given_enough_recent_requests() {
        let trial = CanaryRevision {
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
        let route = metrics.route(&trial.route.origin(), Some(&trial.port));
        let send = |status, count| {
            (0..count).for_each(|_| {
                route.series(0).record(&Outcome {
                    status,
                    ..Outcome::default()
                })
            });
        };
        let (mut judge, start) = (RolloutAnalyser::new(metrics.clone()), Instant::now());
        send(500, 100);
        judge.follow([&trial].into_iter(), start);
        let mut analyse = |second| {
            judge
                .analyse(start + Duration::from_secs(second))
                .pop()
                .map(|(_, cause)| cause)
        };
        send(500, 19);
        assert_eq!(analyse(1), None, "too few, and none from before the trial");
        send(200, 18);
        send(503, 2);
        assert_eq!(
            analyse(61),
            None,
            "at the limit, once the first have left the window"
        );
        send(404, 9);
        send(504, 2);
        assert_eq!(analyse(60 + 1), None, "between sittings");
        send(502, 20);
        assert_eq!(
            analyse(62).unwrap(),
            "it failed 22 of 31 requests, more than 10%"
        );
    }
}
