//! The content of the record: ConfigMaps in which each key is a namespace, with one host on each line.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::Secret;
use crate::api::desired::OwnerUpdate;
use crate::model::{HostPattern, Name};
use crate::source::Update;
use crate::source::cluster::NamespacedName;

pub(crate) const LABEL: &str = "gunwale.dev/host-record";
/// The chart's Role names each of these ConfigMaps.
const MAX_SHARDS: usize = 32;
/// Every write sends a whole ConfigMap to every replica, so all shards are filled to the first size
/// before any shard grows. The second size is below the API server's limit of 1 MiB.
const SHARD_SIZES: [usize; 2] = [32 << 10, 900 << 10];

#[derive(Default)]
pub(crate) struct Shards(BTreeMap<usize, Shard>);

#[derive(Clone, Default)]
pub(crate) struct Shard {
    /// `None` for a ConfigMap that does not exist yet.
    pub version: Option<Name>,
    owners: BTreeMap<HostPattern, Name>,
    /// An upper bound, in bytes.
    size: usize,
}

/// What to do next about the pending updates.
pub(crate) enum Step {
    Write(usize, Shard),
    Full,
    Done,
}

impl Shards {
    pub(crate) fn version(&self, index: usize) -> Option<&Name> {
        self.0.get(&index)?.version.as_ref()
    }

    /// Returns what has changed.
    pub(crate) fn replace_all(
        &mut self,
        shards: impl IntoIterator<Item = (usize, Shard)>,
    ) -> Update {
        let old = std::mem::replace(&mut self.0, shards.into_iter().collect());
        let all = old.values().chain(self.0.values());
        self.owners_of(all.flat_map(|shard| shard.owners.keys()))
    }

    /// Returns what has changed.
    pub(crate) fn replace(&mut self, index: usize, shard: Shard) -> Update {
        let old = self.0.insert(index, shard).unwrap_or_default();
        let new = &self.0[&index];
        let hosts = old.owners.keys().chain(new.owners.keys());
        self.owners_of(hosts.filter(|host| old.owners.get(host) != new.owners.get(host)))
    }

    pub(crate) fn next_step(&self, pending: &BTreeMap<HostPattern, OwnerUpdate>) -> Step {
        let mut drafts = BTreeMap::new();
        let mut is_full = false;
        for (host, update) in pending {
            let found = self.find(host);
            if found.map(|(_, owner)| owner) != update.recorded.as_ref() {
                continue;
            }
            let size_of = |index| {
                drafts
                    .get(&index)
                    .or(self.0.get(&index))
                    .map_or(0, |one: &Shard| one.size)
            };
            let with_room = |limit| (0..MAX_SHARDS).find(|&index| size_of(index) < limit);
            let index = found.map(|(index, _)| index);
            let Some(index) = index.or_else(|| SHARD_SIZES.into_iter().find_map(with_room)) else {
                is_full = true;
                continue;
            };
            let stored = || self.0.get(&index).cloned().unwrap_or_default();
            let draft = drafts.entry(index).or_insert_with(stored);
            draft.set(host.clone(), update.owner.clone());
        }
        match drafts.pop_first() {
            Some((index, shard)) => Step::Write(index, shard),
            None if is_full => Step::Full,
            None => Step::Done,
        }
    }

    /// If a host is in several ConfigMaps, the first counts.
    fn find(&self, host: &HostPattern) -> Option<(usize, &Name)> {
        (self.0.iter()).find_map(|(index, shard)| Some((*index, shard.owners.get(host)?)))
    }

    fn owners_of<'a>(&self, hosts: impl Iterator<Item = &'a HostPattern>) -> Update {
        let owner = |host| self.find(host).map(|(_, owner)| owner.clone());
        Update::Owners(hosts.map(|host| (host.clone(), owner(host))).collect())
    }
}

impl Shard {
    /// Returns the shard and its index, or `None` for a ConfigMap that is not part of `record`.
    pub(crate) fn read(record: &NamespacedName, map: &Secret) -> Option<(usize, Self)> {
        let key = &map.meta.key;
        let suffix = key.name.strip_prefix(&*record.name)?.strip_prefix('-')?;
        let index = (0..MAX_SHARDS).find(|index| index.to_string() == suffix)?;
        let mut shard = Self {
            version: map.meta.resource_version.clone(),
            ..Self::default()
        };
        for entry in &map.entries {
            for host in String::from_utf8_lossy(&entry.value).split_whitespace() {
                shard.set(read_host(host), Some(entry.name.clone()));
            }
        }
        (key.namespace == record.namespace).then_some((index, shard))
    }

    pub(crate) fn to_config_map(&self, name: &str) -> Value {
        let mut data = BTreeMap::<&str, String>::new();
        for (host, owner) in &self.owners {
            *data.entry(owner).or_default() += &format!("{host}\n");
        }
        json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {LABEL: "true"}, "resourceVersion": self.version},
            "data": data,
        })
    }

    fn set(&mut self, host: HostPattern, owner: Option<Name>) {
        // Assumes the worst case: each host has its own namespace, with a name of the maximum
        // length.
        let size = host.to_string().len() + 64;
        let has_owner = owner.is_some();
        let previous = match owner {
            Some(owner) => self.owners.insert(host, owner),
            None => self.owners.remove(&host),
        };
        self.size += size * usize::from(has_owner);
        self.size -= size * usize::from(previous.is_some());
    }
}

fn read_host(text: &str) -> HostPattern {
    match text.strip_prefix("*.") {
        Some(suffix) => HostPattern::Wildcard(suffix.into()),
        None if text == "*" => HostPattern::Any,
        None => HostPattern::Exact(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Kind, Object};
    use crate::source::cluster::json::Json;

    #[test]
    fn many_long_hosts_are_spread_below_the_size_limit_and_read_back() {
        let record = NamespacedName::new("default", "hosts").unwrap();
        let names = (0..4500).map(|index| format!("{index:0240}.test"));
        let names = names.chain(["*", "*.test", "ca.crt"].map(String::from));
        let update = OwnerUpdate {
            recorded: None,
            owner: Some("shop".into()),
        };
        let pending: BTreeMap<_, _> = names
            .map(|name| (read_host(&name), update.clone()))
            .collect();
        let mut shards = Shards::default();
        while let Step::Write(index, shard) = shards.next_step(&pending) {
            let json = shard.to_config_map(&format!("hosts-{index}"));
            assert!(json.to_string().len() < 1 << 20);
            let Some(Object::Secret(map)) = Json(json).decode(Kind::ConfigMap) else {
                panic!("not a ConfigMap");
            };
            let (index, shard) = Shard::read(&record, &map).unwrap();
            shards.replace(index, shard);
        }
        assert!(pending.keys().all(|host| shards.find(host).is_some()));
        assert_eq!(shards.0.len(), MAX_SHARDS);
    }
}
