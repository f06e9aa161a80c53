use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::model::{HostPattern, Name};

const SHARDS: usize = 128;

/// Values by host pattern. A clone is cheap, and editing a clone copies one shard.
#[derive(Clone)]
pub(super) struct HostMap<V> {
    exact: Sharded<V>,
    wildcards: Sharded<V>,
    any: Option<V>,
}

impl<V> Default for HostMap<V> {
    fn default() -> Self {
        Self {
            exact: Sharded(Arc::new([const { None }; SHARDS])),
            wildcards: Sharded(Arc::new([const { None }; SHARDS])),
            any: None,
        }
    }
}

impl<V: Clone> HostMap<V> {
    /// Yields the most specific match first. `spans_labels` says whether a wildcard covers several
    /// labels.
    pub(super) fn matches<'m>(
        &'m self,
        host: &str,
        spans_labels: impl Fn(&V) -> bool,
    ) -> impl Iterator<Item = &'m V> {
        let dots = host
            .bytes()
            .enumerate()
            .filter(|&(at, byte)| byte == b'.' && at > 0);
        let wildcards = dots.enumerate().filter_map(move |(depth, (at, _))| {
            self.wildcards
                .get(&host[at + 1..])
                .filter(|value| depth == 0 || spans_labels(value))
        });
        self.exact
            .get(host)
            .into_iter()
            .chain(wildcards)
            .chain(&self.any)
    }

    pub(super) fn get(&self, pattern: &HostPattern) -> Option<&V> {
        match pattern {
            HostPattern::Exact(name) => self.exact.get(name),
            HostPattern::Wildcard(suffix) => self.wildcards.get(suffix),
            HostPattern::Any => self.any.as_ref(),
        }
    }

    /// The order is unspecified.
    pub(super) fn iter(&self) -> impl Iterator<Item = (HostPattern, &V)> {
        let exact = self
            .exact
            .iter()
            .map(|(name, value)| (HostPattern::Exact(name.clone()), value));
        let wildcards = self
            .wildcards
            .iter()
            .map(|(name, value)| (HostPattern::Wildcard(name.clone()), value));
        exact
            .chain(wildcards)
            .chain(self.any.iter().map(|value| (HostPattern::Any, value)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub(super) fn set(&mut self, pattern: HostPattern, value: Option<V>) {
        match pattern {
            HostPattern::Exact(name) => self.exact.set(name, value),
            HostPattern::Wildcard(suffix) => self.wildcards.set(suffix, value),
            HostPattern::Any => self.any = value,
        }
    }
}

type Shard<V> = Arc<HashMap<Name, V>>;

#[derive(Clone)]
struct Sharded<V>(Arc<[Option<Shard<V>>; SHARDS]>);

impl<V: Clone> Sharded<V> {
    fn get(&self, name: &str) -> Option<&V> {
        self.0[shard_of(name)].as_ref()?.get(name)
    }

    fn iter(&self) -> impl Iterator<Item = (&Name, &V)> {
        self.0.iter().flatten().flat_map(|shard| shard.iter())
    }

    fn set(&mut self, name: Name, value: Option<V>) {
        let shard =
            Arc::make_mut(Arc::make_mut(&mut self.0)[shard_of(&name)].get_or_insert_default());
        match value {
            Some(value) => shard.insert(name, value),
            None => shard.remove(&name),
        };
    }
}

fn shard_of(name: &str) -> usize {
    FixedState::default().hash_one(name) as usize % SHARDS
}
