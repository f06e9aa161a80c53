//! Writes the statuses that are wholly ours, and the Services that their objects own.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use kube::Client;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Outcomes;
use super::replicas::Replicas;
use crate::api::desired::{Outcome, Placeholder};
use crate::api::{Kind, Meta, Object, ObjectKey};
use crate::source::backoff::backoff;
use crate::source::cluster::client::{CallError, ignoring};
use crate::source::cluster::json::Json;
use crate::source::cluster::queue::Queue;
use crate::source::cluster::rest::{path_in, requests, send};

const CONCURRENT_WRITES: usize = 8;
/// Writes to one object slow down after this many in a minute, in case another controller is
/// undoing them. The fastest rollout needs twenty.
const MAX_UNTHROTTLED_WRITES: u32 = 60;
const PERIOD: Duration = Duration::from_secs(60);

struct Entry {
    object: Object,
    outcome: Arc<Outcome>,
    /// The number of writes, and when counting began.
    writes: (u32, Instant),
}

struct Writer {
    entries: BTreeMap<ObjectKey, Entry>,
    queue: Queue,
    is_leader: bool,
}

/// Runs on every replica, because urgent outcomes cannot wait for the leader.
pub(super) async fn write(
    client: &Client,
    changes: &Outcomes,
    replicas: &Replicas,
    mut leadership: watch::Receiver<bool>,
) -> Infallible {
    let mut writer = Writer {
        entries: BTreeMap::new(),
        queue: Queue::new(CONCURRENT_WRITES),
        is_leader: *leadership.borrow_and_update(),
    };
    let mut writes = FuturesUnordered::new();
    loop {
        tokio::select! {
            changes = changes.take() => changes.into_iter().for_each(|(key, changes)| writer.update(key, changes)),
            Ok(()) = leadership.changed() => writer.lead(*leadership.borrow_and_update()),
            key = writer.queue.start() => match writer.begin(&key) {
                Some((object, outcome)) => writes.push(async move {
                    (store(client, &object, &outcome, replicas).await, key)
                }),
                None => writer.queue.finish(&key),
            },
            Some((result, key)) = writes.next() => drop(writer.queue.complete(&key, result, "complete the status of")),
        }
    }
}

impl Writer {
    fn lead(&mut self, is_leader: bool) {
        self.is_leader = is_leader;
        for (key, entry) in &self.entries {
            if entry.is_due(is_leader) {
                self.queue.push(key, Duration::ZERO);
            }
        }
    }

    fn update(&mut self, key: ObjectKey, changes: Option<(Object, Arc<Outcome>)>) {
        let writes = self.entries.remove(&key).map(|entry| entry.writes);
        let Some((object, outcome)) = changes else {
            return;
        };
        let writes = writes.filter(|(_, since)| since.elapsed() < PERIOD);
        let entry = Entry {
            object,
            outcome,
            writes: writes.unwrap_or((0, Instant::now())),
        };
        if entry.is_due(self.is_leader) {
            let excess = entry.writes.0.checked_sub(MAX_UNTHROTTLED_WRITES);
            self.queue
                .push(&key, excess.map(backoff).unwrap_or_default());
        }
        self.entries.insert(key, entry);
    }

    fn begin(&mut self, key: &ObjectKey) -> Option<(Object, Arc<Outcome>)> {
        let entry = self.entries.get_mut(key);
        let entry = entry.filter(|entry| entry.is_due(self.is_leader))?;
        entry.writes.0 += 1;
        Some((entry.object.clone(), entry.outcome.clone()))
    }
}

impl Entry {
    fn is_due(&self, is_leader: bool) -> bool {
        let outcome = &self.outcome;
        (is_leader || outcome.is_urgent) && (!outcome.is_stored || outcome.placeholder.is_some())
    }
}

async fn store(
    client: &Client,
    object: &Object,
    outcome: &Outcome,
    replicas: &Replicas,
) -> Result<(), CallError> {
    // The Service is written first, so that its name works by the time the status shows it.
    let placed = match &outcome.placeholder {
        Some(placeholder) => {
            unless_outdated(write_placeholder(client, object.meta(), placeholder).await)
        }
        None => Ok(()),
    };
    if !outcome.is_stored {
        if let Some(config_hash) = &outcome.config_hash {
            replicas
                .confirm(config_hash)
                .await
                .map_err(CallError::Other)?;
        }
        unless_outdated(replace_status(client, object, outcome.status_value()).await)?;
    }
    placed
}

/// Ignores the error if the object has changed or gone, because the watch will soon cause a new
/// outcome.
fn unless_outdated(result: Result<Json, CallError>) -> Result<(), CallError> {
    ignoring(&[404, 409], result).map(drop)
}

/// A merge patch would leave behind the fields that the new status lacks.
async fn replace_status(
    client: &Client,
    object: &Object,
    status: Value,
) -> Result<Json, CallError> {
    let meta = object.meta();
    let operations = Patch::Merge(json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": meta.resource_version},
        {"op": "add", "path": "/status", "value": status},
    ]));
    let key = &meta.key;
    let namespace = key.kind.is_namespaced().then_some(&*key.namespace);
    let objects = Request::new(path_in(object.api_version(), key.kind, namespace));
    let params = PatchParams::apply("gunwale");
    let request = objects.patch_subresource("status", &key.name, &params, &operations);
    let request = request.map(|mut request| {
        let json_patch = HeaderValue::from_static("application/json-patch+json");
        request.headers_mut().insert(CONTENT_TYPE, json_patch);
        request
    });
    send(client, request).await
}

async fn write_placeholder(
    client: &Client,
    owner: &Meta,
    placeholder: &Placeholder,
) -> Result<Json, CallError> {
    let ([api_version, kind, _], name) = (owner.key.kind.resource(), &owner.key.name);
    let services = requests(Kind::Service, &owner.key.namespace);
    let spec = json!({
        "type": "ExternalName",
        "externalName": placeholder.external_name,
        "ports": [{"name": "http", "port": 80}],
    });
    let request = match &placeholder.replaces {
        Some(version) => {
            let patch =
                Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": spec}));
            services.patch(name, &PatchParams::apply("gunwale"), &patch)
        }
        None => {
            let reference = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": owner.uid, "controller": true});
            let metadata = json!({"name": name, "ownerReferences": [reference]});
            let service =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
            services.create(&PostParams::default(), service.to_string().into())
        }
    };
    send(client, request).await
}
