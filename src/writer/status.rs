//! Writes our addresses into the status of our Ingresses, where they differ.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kube::Client;
use kube::api::{Patch, PatchParams};

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::address::Addresses;
use crate::api::desired::IngressStatus;
use crate::api::{Address, Ingress, Kind, Object, ObjectKey};
use crate::source::CoalescingQueue;
use crate::source::backoff::backoff;
use crate::source::cluster::client::CallError;
use crate::source::cluster::queue::Queue;
use crate::source::cluster::rest::{requests, send};

const CONCURRENT_WRITES: usize = 4;
/// Writes to one Ingress that are closer together than this slow down, in case another controller
/// is undoing them.
const THROTTLE_WINDOW: Duration = Duration::from_secs(60);

struct Entry {
    ingress: Arc<Ingress>,
    is_ours: bool,
    /// The number of writes in quick succession, and the time of the last write.
    writes: Option<(u32, Instant)>,
}

struct Writer {
    /// Sorted. Empty while unknown, and then nothing is written: DNS records follow the status.
    addresses: Arc<[Address]>,
    entries: BTreeMap<ObjectKey, Entry>,
    queue: Queue,
}

pub(super) async fn write(
    client: &Client,
    changes: &CoalescingQueue<Option<IngressStatus>>,
    mut addresses: watch::Receiver<Addresses>,
) -> Infallible {
    let mut writer = Writer {
        addresses: Arc::default(),
        entries: BTreeMap::new(),
        queue: Queue::new(CONCURRENT_WRITES),
    };
    writer.set_addresses(&addresses.borrow_and_update());
    let mut writes = FuturesUnordered::new();
    loop {
        tokio::select! {
            changes = changes.take() => changes.into_iter().for_each(|(key, changes)| writer.update(key, changes)),
            Ok(()) = addresses.changed() => writer.set_addresses(&addresses.borrow_and_update()),
            key = writer.queue.start() => writes.extend(writer.begin(client, key)),
            Some((key, result)) = writes.next() => writer.end(&key, result),
        }
    }
}

impl Writer {
    fn set_addresses(&mut self, texts: &Addresses) {
        let mut addresses: Vec<_> = texts.iter().map(|text| address(text)).collect();
        addresses.sort();
        addresses.dedup();
        if *self.addresses == addresses {
            return;
        }
        if !addresses.is_empty() {
            tracing::info!("publishing {texts:?} in Ingress status");
        }
        self.addresses = addresses.into();
        for (key, entry) in &self.entries {
            if entry.needs_write(&self.addresses) {
                self.queue.push(key, Duration::ZERO);
            }
        }
    }

    fn update(&mut self, key: ObjectKey, changes: Option<IngressStatus>) {
        let previous = self.entries.remove(&key);
        let Some(IngressStatus {
            object: Object::Ingress(ingress),
            is_ours,
            ..
        }) = changes
        else {
            return;
        };
        let entry = Entry {
            ingress,
            is_ours,
            writes: previous.and_then(|entry| entry.writes),
        };
        if entry.needs_write(&self.addresses) {
            let delay = match entry.recent_writes() {
                0 => Duration::ZERO,
                writes => backoff(writes),
            };
            self.queue.push(&key, delay);
        } else if !entry.is_ours {
            return;
        }
        self.entries.insert(key, entry);
    }

    fn begin<'a>(
        &mut self,
        client: &'a Client,
        key: ObjectKey,
    ) -> Option<impl Future<Output = (ObjectKey, Result<(), CallError>)> + use<'a>> {
        let entry = self.entries.get_mut(&key);
        let Some(entry) = entry.filter(|entry| entry.needs_write(&self.addresses)) else {
            self.finish(&key);
            return None;
        };
        entry.writes = Some((entry.recent_writes().saturating_add(1), Instant::now()));
        let (ingress, is_ours) = (entry.ingress.clone(), entry.is_ours);
        let addresses = self.addresses.clone();
        Some(async move {
            let result = match is_ours {
                true => publish(client, &ingress, &addresses).await,
                false => withdraw(client, &key, &addresses).await,
            };
            (key, result)
        })
    }

    fn end(&mut self, key: &ObjectKey, result: Result<(), CallError>) {
        match result {
            Err(error) if error.code() != Some(404) => {
                // After a conflict, the watch brings the newer Ingress before the retry.
                if self.queue.retry(key) && error.code() != Some(409) {
                    tracing::warn!("cannot write the status of {key}, retrying: {error}");
                }
            }
            _ => self.finish(key),
        }
    }

    fn finish(&mut self, key: &ObjectKey) {
        self.queue.finish(key);
        let has_left = self.entries.get(key).is_some_and(|entry| !entry.is_ours);
        if has_left && !self.queue.is_due(key) {
            self.entries.remove(key);
        }
    }
}

impl Entry {
    fn needs_write(&self, ours: &[Address]) -> bool {
        let present = &self.ingress.addresses;
        let is_present = |address| present.contains(address);
        match self.is_ours {
            _ if ours.is_empty() => false,
            true => present.len() != ours.len() || !ours.iter().all(is_present),
            // A write of ours may have landed that we will no longer be told about.
            false => self.writes.is_some() || ours.iter().any(is_present),
        }
    }

    fn recent_writes(&self) -> u32 {
        let recent = self
            .writes
            .filter(|(_, last)| last.elapsed() < THROTTLE_WINDOW);
        recent.map_or(0, |(count, _)| count)
    }
}

async fn publish(client: &Client, ingress: &Ingress, ours: &[Address]) -> Result<(), CallError> {
    let entries = ours.iter().map(|address| match &address.ip {
        Some(ip) => json!({"ip": ip}),
        None => json!({"hostname": address.hostname}),
    });
    let version = ingress.meta.resource_version.as_deref().unwrap_or_default();
    patch(client, &ingress.meta.key, version, entries.collect()).await
}

/// Takes our addresses off an Ingress that has left our class, and keeps its new controller's.
async fn withdraw(client: &Client, key: &ObjectKey, ours: &[Address]) -> Result<(), CallError> {
    let request = requests(Kind::Ingress, &key.namespace).get_subresource("status", &key.name);
    let ingress = send(client, request).await?;
    let entries = ingress.0["status"]["loadBalancer"]["ingress"].as_array();
    let is_ours = |entry: &&Value| {
        let text = |field: &str| entry[field].as_str().map(Into::into);
        let (ip, hostname) = (text("ip"), text("hostname"));
        ours.contains(&Address { ip, hostname })
    };
    let (stale, kept): (Vec<_>, Vec<_>) = entries.into_iter().flatten().partition(is_ours);
    if stale.is_empty() {
        return Ok(());
    }
    let kept = kept.into_iter().cloned().collect();
    patch(client, key, ingress.metadata("resourceVersion"), kept).await
}

/// Fails with 409 unless the Ingress is still at `version`.
async fn patch(
    client: &Client,
    key: &ObjectKey,
    version: &str,
    entries: Vec<Value>,
) -> Result<(), CallError> {
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": version},
        "status": {"loadBalancer": {"ingress": entries}},
    }));
    let params = PatchParams::apply("gunwale");
    let request = requests(Kind::Ingress, &key.namespace)
        .patch_subresource("status", &key.name, &params, &patch);
    send(client, request).await.map(drop)
}

fn address(text: &str) -> Address {
    let ip = text.parse::<IpAddr>().ok();
    Address {
        ip: ip.map(|ip| ip.to_canonical().to_string().into()),
        hostname: ip.is_none().then(|| text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::cluster::fake_api::{FakeApi, status};
    use crate::source::cluster::json::Json;

    type StatusUpdates = Arc<CoalescingQueue<Option<IngressStatus>>>;

    async fn start(addresses: &[&str]) -> (FakeApi, StatusUpdates) {
        let (api, changes) = (FakeApi::start().await, StatusUpdates::default());
        let (client, queue) = (api.client.clone(), changes.clone());
        let (_, addresses) = watch::channel(addresses.iter().map(|&a| a.into()).collect());
        tokio::spawn(async move { write(&client, &queue, addresses).await });
        (api, changes)
    }

    fn ingress(name: &str, version: &str, entries: Value) -> Value {
        json!({
            "metadata": {"namespace": "shop", "name": name, "resourceVersion": version},
            "status": {"loadBalancer": {"ingress": entries}},
        })
    }

    fn post(changes: &StatusUpdates, is_ours: bool, ingress: Value) {
        let object = Json(ingress).decode(Kind::Ingress).unwrap();
        let (key, findings) = (object.key().clone(), Arc::default());
        changes.post(
            key,
            Some(IngressStatus {
                object,
                is_ours,
                findings,
            }),
        );
    }

    #[tokio::test]
    async fn only_a_difference_is_written_and_a_conflict_is_retried() {
        let (mut api, changes) = start(&["192.0.2.1", "lb.test"]).await;
        let entries = json!([{"hostname": "lb.test"}, {"ip": "192.0.2.1"}]);
        post(
            &changes,
            true,
            ingress("a", "1", json!([entries[1], entries[0]])),
        );
        post(&changes, true, ingress("b", "2", json!([])));

        let call = api.expect("/ingresses/b/status").await;
        assert_eq!(call.body["status"]["loadBalancer"]["ingress"], entries);
        post(&changes, true, ingress("b", "3", json!([])));
        call.respond(409, status(409));
        let call = api.expect("/ingresses/b/status").await;
        assert_eq!(call.body["metadata"]["resourceVersion"], "3");
    }

    #[tokio::test]
    async fn a_class_change_keeps_the_new_controllers_address() {
        let (mut api, changes) = start(&["192.0.2.1"]).await;
        let (ours, theirs) = (json!({"ip": "192.0.2.1"}), json!({"ip": "192.0.2.2"}));
        post(&changes, false, ingress("a", "1", json!([ours])));
        let newer = ingress("a", "2", json!([ours, theirs]));
        api.expect("GET ").await.respond(200, newer);
        let patch = api.expect("PATCH ").await.body;
        assert_eq!(patch["status"]["loadBalancer"]["ingress"], json!([theirs]));
        assert_eq!(patch["metadata"]["resourceVersion"], "2");
    }
}
