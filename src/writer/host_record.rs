//! Updates the record of host owners while this replica is the leader.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use kube::Client;
use kube::api::PostParams;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::OwnerUpdates;
use crate::api::Kind;
use crate::source::backoff::backoff;
use crate::source::cluster::client::CallError;
use crate::source::cluster::host_record::HostRecord;
use crate::source::cluster::host_record::shards::{Shard, Step};
use crate::source::cluster::rest::{requests, send};

/// The pause between writes, so that a burst of new hosts needs few writes.
const PAUSE: Duration = Duration::from_millis(100);
/// How long to wait for the watch to show our own write.
const WATCH_DELAY: Duration = Duration::from_secs(5);

/// Every replica keeps the pending updates, so that any of them can take over.
pub(super) async fn write(
    client: &Client,
    record: Option<&HostRecord>,
    updates: &OwnerUpdates,
    mut is_leader: watch::Receiver<bool>,
) -> Infallible {
    let Some(record) = record else {
        loop {
            updates.take().await;
        }
    };
    let mut shards = record.shards.subscribe();
    let (mut pending, mut changes) = (BTreeMap::new(), BTreeMap::new());
    let (mut failures, mut last_error) = (0u32, None);
    let mut log_error = |cause: Option<String>| {
        if let Some(cause) = cause.as_ref().filter(|_| cause != last_error) {
            tracing::error!(
                "cannot write the record of host owners (ConfigMaps {}-N in namespace {}), so new \
                 hosts may change owner when the replicas restart: {cause}",
                record.name.name,
                record.name.namespace
            );
        }
        last_error = cause;
    };
    loop {
        changes.extend(updates.take().now_or_never().unwrap_or_default());
        for (host, update) in std::mem::take(&mut changes) {
            match update {
                Some(update) => pending.insert(host, update),
                None => pending.remove(&host),
            };
        }
        let step = match *is_leader.borrow_and_update() {
            true => shards.borrow_and_update().next_step(&pending),
            false => Step::Done,
        };
        let Step::Write(index, shard) = step else {
            log_error(matches!(step, Step::Full).then(|| "it is full".to_owned()));
            tokio::select! {
                taken = updates.take() => changes = taken,
                Ok(()) = shards.changed() => {}
                Ok(()) = is_leader.changed() => {}
            }
            continue;
        };
        match store(client, record, index, &shard).await {
            Ok(()) => {
                failures = 0;
                let seen = shards.wait_for(|all| all.version(index) != shard.version.as_ref());
                drop(timeout(WATCH_DELAY, seen).await);
                sleep(PAUSE).await;
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                // After a conflict, the watch usually brings the newer ConfigMap before the retry.
                if error.code() != Some(409) || failures > 3 {
                    log_error(Some(error.to_string()));
                }
                sleep(backoff(failures)).await;
            }
        }
    }
}

/// Fails with 409 unless the ConfigMap is still as the watch saw it.
async fn store(
    client: &Client,
    record: &HostRecord,
    index: usize,
    shard: &Shard,
) -> Result<(), CallError> {
    let name = format!("{}-{index}", record.name.name);
    let body = shard.to_config_map(&name).to_string().into_bytes();
    let maps = requests(Kind::ConfigMap, &record.name.namespace);
    let request = match shard.version {
        Some(_) => maps.replace(&name, &PostParams::default(), body),
        None => maps.create(&PostParams::default(), body),
    };
    send(client, request).await.map(drop)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::api::desired::OwnerUpdate;
    use crate::model::HostPattern;
    use crate::source::cluster::NamespacedName;
    use crate::source::cluster::fake_api::{FakeApi, status};
    use crate::source::cluster::host_record::decode;
    use crate::source::cluster::json::Json;

    #[tokio::test]
    async fn a_write_never_undoes_a_newer_entry_of_the_record() {
        let (mut api, updates) = (FakeApi::start().await, Arc::new(OwnerUpdates::default()));
        let name = NamespacedName::new("edge", "hosts").unwrap();
        let record = HostRecord {
            name: name.clone(),
            shards: Arc::default(),
        };
        for host in ["a.test", "b.test"] {
            let update = OwnerUpdate {
                recorded: None,
                owner: Some("ours".into()),
            };
            updates.post(HostPattern::Exact(host.into()), Some(update));
        }
        let (shards, client) = (record.shards.clone(), api.client.clone());
        let (_leadership, is_leader) = watch::channel(true);
        tokio::spawn(async move { write(&client, Some(&record), &updates, is_leader).await });

        let call = api.expect("POST /api/v1/namespaces/edge/configmaps").await;
        assert_eq!(call.body["data"], json!({"ours": "a.test\nb.test\n"}));
        let newer = json!({
            "metadata": {"namespace": "edge", "name": "hosts-0", "resourceVersion": "7"},
            "data": {"theirs": "a.test\n"},
        });
        let (index, shard) = decode(&name, &Json(newer)).unwrap();
        shards.send_modify(|shards| drop(shards.replace(index, shard)));
        call.respond(409, status(409));

        let call = api
            .expect("PUT /api/v1/namespaces/edge/configmaps/hosts-0")
            .await;
        assert_eq!(call.body["metadata"]["resourceVersion"], "7");
        assert_eq!(
            call.body["data"],
            json!({"ours": "b.test\n", "theirs": "a.test\n"})
        );
    }
}
