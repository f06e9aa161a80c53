//! Turns the failures of requests into Events on their routes. Every replica does this, because
//! each replica sees only its own requests. Replicas share one Event for each object and reason.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Client;
use tokio::time::{Instant, sleep};

use super::event_api;
use crate::api::ObjectKey;
use crate::model::Name;
use crate::source::cluster::client::CallError;
use crate::source::cluster::failure_events::FAILURE_LABEL;
use crate::telemetry::{FailureKind, Metrics, RouteFailure};

/// The pause between two Events of one replica, however many routes fail.
const PAUSE: Duration = Duration::from_millis(500);
/// The shortest time between two reports of one problem.
const MIN_INTERVAL: Duration = Duration::from_secs(60);

/// Where failures come from.
pub(crate) struct FailureSource<'a> {
    pub(crate) metrics: &'a Metrics,
    /// Returns `None` if the object is gone, or is no longer ours.
    pub(crate) uid_of: &'a (dyn Fn(&ObjectKey) -> Option<Name> + Sync),
}

type Key = (ObjectKey, FailureKind);

struct Problem {
    /// The latest failure, with the count of all failures since the problem began.
    failure: RouteFailure,
    failed_at: Timestamp,
    has_new_failures: bool,
    written_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Report,
    /// No request has failed lately, but nothing shows that the cause is gone.
    Renew,
    End(&'static str),
}

struct Problems {
    all: BTreeMap<Key, Problem>,
    renewal: Duration,
    last_namespace: Name,
}

pub(super) async fn report(
    client: &Client,
    source: FailureSource<'_>,
    renewal: Duration,
) -> Infallible {
    let mut problems = Problems::new(renewal);
    loop {
        for worker in &source.metrics.workers {
            for ((origin, kind), failure) in worker.route_failures.take() {
                if let Some(object) = ObjectKey::of(&origin) {
                    problems.add((object, kind), failure);
                }
            }
        }
        while let Some((key, step)) = problems.next() {
            match (source.uid_of)(&key.0) {
                Some(uid) => {
                    problems.write(client, &key, &uid, step).await;
                    break;
                }
                None => _ = problems.all.remove(&key),
            }
        }
        sleep(PAUSE).await;
    }
}

impl Problems {
    fn new(renewal: Duration) -> Self {
        Self {
            all: BTreeMap::new(),
            renewal,
            last_namespace: "".into(),
        }
    }

    fn interval(&self) -> Duration {
        MIN_INTERVAL.min(self.renewal)
    }

    fn add(&mut self, key: Key, mut failure: RouteFailure) {
        let known = self.all.remove(&key);
        failure.requests += known.as_ref().map_or(0, |known| known.failure.requests);
        let problem = Problem {
            failure,
            failed_at: Timestamp::now(),
            has_new_failures: true,
            written_at: known.and_then(|known| known.written_at),
        };
        self.all.insert(key, problem);
    }

    /// Namespaces take turns, so that one tenant's failures cannot hold back another's Events.
    fn next(&mut self) -> Option<(Key, Step)> {
        let now = Instant::now();
        let due = (self.all.iter())
            .filter_map(|(key, problem)| Some((key, problem, self.step(problem, now)?)));
        let (key, _, step) = due.min_by_key(|&((object, _), problem, _)| {
            let has_had_turn = object.namespace <= self.last_namespace;
            (has_had_turn, &object.namespace, problem.written_at)
        })?;
        let key = key.clone();
        self.last_namespace = key.0.namespace.clone();
        Some((key, step))
    }

    fn step(&self, problem: &Problem, now: Instant) -> Option<Step> {
        let age = (problem.written_at).map_or(Duration::MAX, |time| now - time);
        if age < self.interval() {
            return None;
        }
        if problem.has_new_failures {
            return Some(Step::Report);
        }
        match problem.failure.sign_of_recovery() {
            Some(sign) => Some(Step::End(sign)),
            None => (age >= self.renewal).then_some(Step::Renew),
        }
    }

    async fn write(&mut self, client: &Client, key: &Key, uid: &str, step: Step) {
        let interval = self.interval();
        let Some(problem) = self.all.get_mut(key) else {
            return;
        };
        let event = problem.event(key, uid, step);
        let result = problem.store(client, &event, step, interval).await;
        if let Err(error) = &result
            && problem.written_at.is_none()
        {
            tracing::warn!("cannot write an Event for {}: {error}", key.0);
        }
        problem.written_at = Some(Instant::now());
        match result {
            Ok(true) => problem.has_new_failures = false,
            Ok(false) => _ = self.all.remove(key),
            Err(error) if event_api::is_final(&error) && matches!(step, Step::End(_)) => {
                self.all.remove(key);
            }
            Err(error) => problem.has_new_failures &= !event_api::is_final(&error),
        }
    }
}

impl Problem {
    fn event(&self, (object, kind): &Key, uid: &str, step: Step) -> Event {
        let RouteFailure {
            requests, cause, ..
        } = &self.failure;
        let plural = if *requests == 1 { "" } else { "s" };
        let (event_type, ending) = match step {
            Step::End(sign) => ("Normal", sign),
            Step::Report | Step::Renew => ("Warning", kind.fix()),
        };
        let message = format!(
            "{requests} request{plural} failed on one replica, most recently at {:.0}: {cause}; \
             {ending}",
            self.failed_at
        );
        let mut event =
            event_api::warning(object, Some(uid), kind.reason(), kind.reason(), &message);
        event.type_ = Some(event_type.to_owned());
        event.metadata.labels = Some([(FAILURE_LABEL.to_owned(), "true".to_owned())].into());
        event
    }

    /// Returns whether the problem lasts.
    async fn store(
        &self,
        client: &Client,
        event: &Event,
        step: Step,
        interval: Duration,
    ) -> Result<bool, CallError> {
        let stored = event_api::read(client, event).await?;
        let is_open = |stored: &Event| stored.type_.as_deref() == Some("Warning");
        let ended_since = |stored: &Event| {
            let written = stored.last_timestamp.as_ref();
            !is_open(stored) && written.is_some_and(|time| time.0 > self.failed_at)
        };
        let (is_needed, lasts) = match (step, &stored) {
            (Step::End(_), stored) => (stored.as_ref().is_some_and(is_open), false),
            // Another replica has seen the route recover.
            (Step::Renew, Some(stored)) if ended_since(stored) => (false, false),
            (_, Some(stored)) if is_open(stored) => {
                (!event_api::is_newer_than(stored, interval), true)
            }
            _ => (true, true),
        };
        if is_needed {
            event_api::write(client, event, stored.as_ref()).await?;
        }
        Ok(lasts)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Weak};

    use serde_json::json;

    use super::*;
    use crate::api::Kind;
    use crate::source::cluster::fake_api::{FakeApi, status};

    const RENEWAL: Duration = Duration::from_secs(900);

    fn key(namespace: &str, name: &str) -> Key {
        let object = ObjectKey::new(Kind::Ingress, namespace, name);
        (object, FailureKind::BackendUnreachable)
    }

    fn failure(route: &Arc<()>) -> RouteFailure {
        RouteFailure {
            requests: 1,
            cause: "refused".into(),
            metrics: Weak::new(),
            successes: 0,
            configuration: vec![Arc::downgrade(route) as Weak<dyn Send + Sync>],
        }
    }

    fn take_step(problems: &mut Problems) -> Option<(Key, Step)> {
        let (key, step) = problems.next()?;
        let problem = problems.all.get_mut(&key)?;
        (problem.has_new_failures, problem.written_at) = (false, Some(Instant::now()));
        Some((key, step))
    }

    #[tokio::test(start_paused = true)]
    async fn a_problem_is_reported_once_a_minute_and_renewed_until_its_route_changes() {
        let (mut problems, route) = (Problems::new(RENEWAL), Arc::new(()));
        let step_after = async |problems: &mut Problems, seconds| {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            take_step(problems).map(|(_, step)| step)
        };
        problems.add(key("a", "web"), failure(&route));
        assert_eq!(step_after(&mut problems, 0).await, Some(Step::Report));
        problems.add(key("a", "web"), failure(&route));
        assert_eq!(step_after(&mut problems, 59).await, None);
        assert_eq!(step_after(&mut problems, 1).await, Some(Step::Report));
        assert_eq!(step_after(&mut problems, 899).await, None);
        assert_eq!(step_after(&mut problems, 1).await, Some(Step::Renew));
        drop(route);
        let last = step_after(&mut problems, 60).await;
        assert!(matches!(last, Some(Step::End(_))));
    }

    #[tokio::test(start_paused = true)]
    async fn namespaces_take_turns() {
        let (mut problems, route) = (Problems::new(RENEWAL), Arc::new(()));
        for (namespace, name) in [("a", "1"), ("a", "2"), ("a", "3"), ("b", "4"), ("c", "5")] {
            problems.add(key(namespace, name), failure(&route));
        }
        let steps = std::iter::from_fn(|| take_step(&mut problems));
        let names: String = steps.map(|((key, _), _)| key.name.to_string()).collect();
        assert_eq!(names, "14523");
    }

    #[tokio::test]
    async fn replicas_share_one_event() {
        let stored = |event_type: &str, age: i64| {
            let time = Timestamp::now() - jiff::SignedDuration::from_secs(age);
            let event = json!({
                "metadata": {}, "involvedObject": {}, "count": 4,
                "type": event_type, "lastTimestamp": format!("{time:.0}"),
            });
            (200, event)
        };
        let cases = [
            (Step::Report, (404, status(404)), Some("POST"), true),
            (Step::Report, (403, status(403)), Some("POST"), true),
            (Step::Report, stored("Warning", 5), None, true),
            (Step::Report, stored("Warning", 70), Some("PATCH"), true),
            (Step::Report, stored("Normal", 5), Some("PATCH"), true),
            (Step::Renew, stored("Normal", -60), None, false),
            (
                Step::End("over"),
                stored("Warning", 70),
                Some("PATCH"),
                false,
            ),
            (Step::End("over"), (404, status(404)), None, false),
        ];
        for (step, (code, body), write, lasts) in cases {
            let (mut api, key) = (FakeApi::start().await, key("a", "web"));
            let (client, mut problems) = (api.client.clone(), Problems::new(RENEWAL));
            problems.add(key.clone(), failure(&Arc::new(())));
            let answering = async {
                api.expect("GET").await.respond(code, body);
                if let Some(method) = write {
                    let call = api.expect(method).await;
                    assert_eq!(call.body["count"], if method == "POST" { 1 } else { 5 });
                    assert_eq!(call.body["type"], if lasts { "Warning" } else { "Normal" });
                    call.respond(200, stored("Warning", 0).1);
                }
            };
            tokio::join!(problems.write(&client, &key, "uid", step), answering);
            let left = problems.all.get(&key).map(|one| one.has_new_failures);
            assert_eq!(left, lasts.then_some(false), "{step:?} {code}");
        }
    }
}
