//! Keeps an Event for each problem in the configuration of an Ingress or a route.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::Event;
use kube::Client;
use tokio::time::{Instant, sleep, sleep_until};

use super::event_api;
use crate::api::desired::IngressStatus;
use crate::api::{Finding, ObjectKey, Severity};
use crate::model::Name;
use crate::source::CoalescingQueue;
use crate::source::cluster::client::CallError;
use crate::source::cluster::queue::Queue;

/// An Ingress often arrives a moment before its Service or Secret.
const DEBOUNCE: Duration = Duration::from_secs(2);
const CONCURRENT_REPORTS: usize = 2;
const MAX_EVENTS_PER_OBJECT: usize = 10;
/// Each of the concurrent reports waits this long after an Event.
const PAUSE: Duration = Duration::from_millis(100);
/// Renewals are queued one at a time, so that a new problem does not wait behind all of them.
const RENEWAL_SPACING: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
struct Problems {
    uid: Option<Name>,
    findings: Vec<Finding>,
}

pub(super) async fn report(
    client: &Client,
    changes: &CoalescingQueue<Option<IngressStatus>>,
    renewal: Duration,
) -> Infallible {
    let mut problems_by_object = BTreeMap::<ObjectKey, Problems>::new();
    let mut queue = Queue::new(CONCURRENT_REPORTS);
    let mut reports = FuturesUnordered::new();
    let (mut to_renew, mut round_started) = (Vec::new(), Instant::now());
    let mut next_renewal = round_started + renewal;
    loop {
        tokio::select! {
            () = sleep_until(next_renewal) => {
                if to_renew.is_empty() {
                    to_renew.extend(problems_by_object.keys().cloned());
                    round_started = Instant::now();
                }
                if let Some(key) = to_renew.pop() {
                    queue.push(&key, DEBOUNCE);
                }
                next_renewal = match to_renew.is_empty() {
                    true => round_started + renewal,
                    false => Instant::now() + RENEWAL_SPACING,
                };
            },
            changes = changes.take() => for (key, changes) in changes {
                let previous = problems_by_object.remove(&key);
                if let Some(problems) = changes.and_then(Problems::of) {
                    if previous.as_ref() != Some(&problems) {
                        queue.push(&key, DEBOUNCE);
                    }
                    problems_by_object.insert(key, problems);
                }
            },
            key = queue.start() => match problems_by_object.get(&key).cloned() {
                Some(problems) => reports.push(async move {
                    (write(client, &key, &problems, renewal).await, key)
                }),
                None => queue.finish(&key),
            },
            Some((result, key)) = reports.next() => match result {
                Err(error) if event_api::is_final(&error) => {
                    tracing::warn!("cannot create an Event for {key}: {error}");
                    queue.finish(&key);
                }
                result => drop(queue.complete(&key, result, "create an Event for")),
            },
        }
    }
}

impl Problems {
    fn of(status: IngressStatus) -> Option<Self> {
        let problems =
            Finding::worst_first(&status.findings).filter(|one| one.severity > Severity::Note);
        let findings: Vec<_> = problems.take(MAX_EVENTS_PER_OBJECT).cloned().collect();
        let uid = status.object.meta().uid.clone();
        (status.is_ours && !findings.is_empty()).then_some(Self { uid, findings })
    }
}

async fn write(
    client: &Client,
    key: &ObjectKey,
    problems: &Problems,
    renewal: Duration,
) -> Result<(), CallError> {
    for finding in &problems.findings {
        let event = event(key, problems.uid.as_deref(), finding);
        let stored = event_api::read(client, &event).await?;
        let is_recent = |stored| event_api::is_newer_than(stored, renewal / 2);
        if !stored.as_ref().is_some_and(is_recent) {
            event_api::write(client, &event, stored.as_ref()).await?;
        }
        sleep(PAUSE).await;
    }
    Ok(())
}

fn event(key: &ObjectKey, uid: Option<&str>, finding: &Finding) -> Event {
    event_api::warning(key, uid, finding, finding.reason, &finding.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Kind;
    use crate::source::cluster::NamespacedName;

    #[test]
    fn the_name_follows_from_the_ingress_and_the_problem() {
        let key = ObjectKey::new(Kind::Ingress, "shop", "web");
        let name = |uid, text| {
            event(&key, Some(uid), &Finding::error("A", text))
                .metadata
                .name
        };
        assert_eq!(name("1", "x"), name("1", "x"));
        assert_ne!(name("1", "x"), name("2", "x"));
        assert_ne!(name("1", "x"), name("1", "y"));
    }

    #[test]
    fn long_names_and_messages_make_a_valid_event() {
        let key = ObjectKey::new(Kind::Ingress, "shop", "a.".repeat(126) + "a");
        let event = event(&key, None, &Finding::error("A", "€".repeat(400)));
        NamespacedName::new("shop", &event.metadata.name.unwrap()).unwrap();
        assert_eq!(event.message.unwrap(), "€".repeat(341));
    }
}
