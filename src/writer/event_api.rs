//! Builds, reads and writes one Event.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;

use crate::api::ObjectKey;
use crate::source::cluster::client::{CallError, call, ignoring};

const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for a dot and the hash in a name of 253 bytes.
const MAX_NAME_PREFIX_BYTES: usize = 236;

/// The Event's name is derived from `problem`, so a retry, another replica or a new leader cannot
/// create a duplicate.
pub(super) fn warning(
    key: &ObjectKey,
    uid: Option<&str>,
    problem: impl Hash,
    reason: &str,
    message: &str,
) -> Event {
    let mut hasher = DefaultHasher::new();
    (uid, problem).hash(&mut hasher);
    let prefix = shorten(&key.name, MAX_NAME_PREFIX_BYTES).trim_end_matches(['.', '-']);
    let [api_version, kind, _] = key.kind.resource();
    let now = Time(Timestamp::now());
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{prefix}.{:016x}", hasher.finish())),
            namespace: Some(key.namespace.to_string()),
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
        reason: Some(reason.to_owned()),
        message: Some(shorten(message, MAX_MESSAGE_BYTES).to_owned()),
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

/// Returns the stored Event of the same name. A role that may only create Events still gets each
/// Event, and gets it again after it has expired.
pub(super) async fn read(client: &Client, event: &Event) -> Result<Option<Event>, CallError> {
    let (api, name) = locate(client, event);
    ignoring(&[403, 404], call(api.get(name)).await)
}

/// Creates the Event, or updates `stored`. The cluster's time to live starts again at an update.
pub(super) async fn write(
    client: &Client,
    event: &Event,
    stored: Option<&Event>,
) -> Result<(), CallError> {
    let (api, name) = locate(client, event);
    let Some(stored) = stored else {
        let created = call(api.create(&PostParams::default(), event)).await;
        return ignoring(&[409], created).map(drop);
    };
    let patch = Patch::Merge(json!({
        "type": event.type_,
        "message": event.message,
        "lastTimestamp": event.last_timestamp,
        "count": stored.count.unwrap_or(1).saturating_add(1),
    }));
    let patched = call(api.patch(name, &PatchParams::default(), &patch)).await;
    patched.map(drop)
}

pub(super) fn is_newer_than(event: &Event, age: Duration) -> bool {
    let written = event.last_timestamp.as_ref();
    written.is_some_and(|time| Timestamp::now().duration_since(time.0).unsigned_abs() < age)
}

/// The call is forbidden, invalid or in a namespace that is going, so a retry would not help.
pub(super) fn is_final(error: &CallError) -> bool {
    matches!(error.code(), Some(400 | 403 | 404 | 422))
}

fn locate<'e>(client: &Client, event: &'e Event) -> (Api<Event>, &'e str) {
    let [namespace, name] = [&event.metadata.namespace, &event.metadata.name]
        .map(|text| text.as_deref().unwrap_or_default());
    (Api::namespaced(client.clone(), namespace), name)
}

fn shorten(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
