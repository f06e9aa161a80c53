//! Creates an Event for each problem of an Ingress or a route.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::api::desired::IngressStatus;
use crate::api::{Finding, ObjectKey, Severity};
use crate::model::Name;
use crate::source::CoalescingQueue;
use crate::source::cluster::client::{CallError, call, ignoring};
use crate::source::cluster::queue::Queue;

/// An Ingress often arrives a moment before its Service or Secret.
const DEBOUNCE: Duration = Duration::from_secs(2);
const CONCURRENT_REPORTS: usize = 2;
const MAX_EVENTS_PER_OBJECT: usize = 10;
const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for a dot and the hash in a name of 253 bytes.
const MAX_NAME_PREFIX_BYTES: usize = 236;

#[derive(Clone, PartialEq)]
struct Problems {
    uid: Option<Name>,
    findings: Vec<Finding>,
}

pub(super) async fn report(
    client: &Client,
    changes: &CoalescingQueue<Option<IngressStatus>>,
) -> Infallible {
    let mut problems_by_object = BTreeMap::new();
    let mut queue = Queue::new(CONCURRENT_REPORTS);
    let mut reports = FuturesUnordered::new();
    loop {
        tokio::select! {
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
                    (create(client, &key, &problems).await, key)
                }),
                None => queue.finish(&key),
            },
            Some((result, key)) = reports.next() => match result {
                // Forbidden, invalid or in a namespace that is going: a retry would not help.
                Err(error) if matches!(error.code(), Some(400 | 403 | 404 | 422)) => {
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

async fn create(client: &Client, key: &ObjectKey, problems: &Problems) -> Result<(), CallError> {
    let api = Api::namespaced(client.clone(), &key.namespace);
    let params = PostParams::default();
    for finding in &problems.findings {
        let event = event(key, problems.uid.as_deref(), finding);
        ignoring(&[409], call(api.create(&params, &event)).await)?;
    }
    Ok(())
}

/// The Event's name is derived from the problem, so a retry or a new leader cannot create a
/// duplicate.
fn event(key: &ObjectKey, uid: Option<&str>, finding: &Finding) -> Event {
    let mut hasher = DefaultHasher::new();
    (uid, finding).hash(&mut hasher);
    let prefix = shorten(&key.name, MAX_NAME_PREFIX_BYTES).trim_end_matches(['.', '-']);
    let [api_version, kind, _] = key.kind.resource();
    let now = Time(jiff::Timestamp::now());
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{prefix}.{:016x}", hasher.finish())),
            ..Default::default()
        },
        involved_object: ObjectReference {
            api_version: Some(api_version.to_owned()),
            kind: Some(kind.to_owned()),
            namespace: Some(key.namespace.to_string()),
            name: Some(key.name.to_string()),
            uid: uid.map(str::to_owned),
            ..Default::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some(finding.reason.to_owned()),
        message: Some(shorten(&finding.to_string(), MAX_MESSAGE_BYTES).to_owned()),
        source: Some(EventSource {
            component: Some("gunwale".to_owned()),
            host: None,
        }),
        count: Some(1),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        ..Default::default()
    }
}

fn shorten(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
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
