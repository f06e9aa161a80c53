//! The record of which namespace owns each host. Every replica follows it, and the leader writes it.
//!
//! It is kept in the install's own namespace, where tenants cannot write.

pub(crate) mod shards;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;

use super::collection::Collection;
use super::json::Json;
use super::watch::{Event, Watcher};
use super::{Cluster, NamespacedName, Options, ReadError};
use crate::api::{Kind, Object};
use crate::source::Update;
use shards::{LABEL, Shard, Shards};

/// After this long without the record, the log says why the replica is not ready.
const LOG_ERROR_AFTER: Duration = Duration::from_secs(3);

pub(crate) struct HostRecord {
    pub(crate) name: NamespacedName,
    /// The shards as the watch last saw them.
    pub(crate) shards: Arc<watch::Sender<Shards>>,
}

impl HostRecord {
    /// `None` if no record is needed.
    pub(crate) fn new(options: &Options, own_namespace: &str) -> Option<Self> {
        let has_one_tenant = BTreeSet::from_iter(&options.namespaces).len() == 1;
        let default = || NamespacedName {
            namespace: own_namespace.into(),
            name: format!("{}-hosts", options.lease()).into(),
        };
        (options.has_host_record && !has_one_tenant).then(|| Self {
            name: options.host_record.clone().unwrap_or_else(default),
            shards: Arc::default(),
        })
    }
}

/// Waits for the whole record, however long that takes, and returns it with a stream of changes.
pub(crate) async fn follow(
    record: Option<&HostRecord>,
    watcher: &Watcher,
) -> (Option<Update>, BoxStream<'static, Update>) {
    let Some(HostRecord { name, shards }) = record else {
        return (None, stream::empty().boxed());
    };
    let (shards, own_name) = (shards.clone(), name.clone());
    let events = watcher.watch(collection(name), move |json| decode(&own_name, &json));
    let mut updates = events.map(move |event| {
        let mut update = Update::Batch(Vec::new());
        shards.send_modify(|shards| {
            update = match event {
                Event::Listed(all) => shards.replace_all(all),
                Event::Applied((index, shard)) => shards.replace(index, shard),
                Event::Deleted((index, _)) => shards.replace(index, Shard::default()),
            }
        });
        update
    });
    let first = match tokio::time::timeout(LOG_ERROR_AFTER, updates.next()).await {
        Ok(first) => first,
        Err(_) => {
            tracing::error!(
                "cannot read the record of host owners (ConfigMaps {}-N in namespace {}), so this \
                 replica stays unready; allow it to list and watch ConfigMaps there, or start it \
                 with --host-ownership shared",
                name.name,
                name.namespace
            );
            updates.next().await
        }
    };
    (first, updates.boxed())
}

impl Cluster {
    /// Reads the record once. Without `name`, reads the record that a proxy would use. Returns
    /// `None` if the account may not read the record.
    pub async fn read_host_record(
        &self,
        name: Option<&NamespacedName>,
    ) -> Result<Option<Update>, ReadError> {
        let own = self.host_record.as_ref().map(|record| &record.name);
        let Some(name) = name.or(own) else {
            return Ok(Some(Update::Owners(Vec::new())));
        };
        let mut collection = collection(name);
        let list = collection.list(&self.client, &self.discovery, |json| decode(name, &json));
        match list.await {
            Ok((all, _)) => Ok(Some(Shards::default().replace_all(all))),
            Err(cause) if cause.code() == Some(403) => Ok(None),
            Err(cause) => Err(ReadError {
                what: collection.to_string(),
                cause,
            }),
        }
    }
}

/// Reads the record from objects that were loaded from manifests.
pub fn host_record_in<'a>(
    name: &NamespacedName,
    objects: impl Iterator<Item = &'a Object>,
) -> Update {
    Shards::default().replace_all(objects.filter_map(|object| shard_of(name, object)))
}

fn collection(name: &NamespacedName) -> Collection {
    Collection::of(Kind::ConfigMap, Some(&name.namespace)).labelled(LABEL)
}

pub(crate) fn decode(name: &NamespacedName, json: &Json) -> Option<(usize, Shard)> {
    shard_of(name, &json.decode(Kind::ConfigMap)?)
}

fn shard_of(name: &NamespacedName, object: &Object) -> Option<(usize, Shard)> {
    match object {
        Object::Secret(map) if map.meta.key.kind == Kind::ConfigMap => Shard::read(name, map),
        _ => None,
    }
}
