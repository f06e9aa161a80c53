use std::collections::BTreeMap;
use std::ops::RangeBounds;

/// How many users each key has.
pub(crate) struct RefCounts<K> {
    /// A count is never zero.
    counts: BTreeMap<K, u32>,
}

impl<K: Ord + Clone> RefCounts<K> {
    /// Returns whether this is the key's first user.
    pub(crate) fn add(&mut self, key: &K) -> bool {
        let count = self.counts.entry(key.clone()).or_default();
        *count += 1;
        *count == 1
    }

    /// Returns whether the key has no users left.
    pub(crate) fn remove(&mut self, key: &K) -> bool {
        match self.counts.get_mut(key) {
            Some(count) if *count > 1 => {
                *count -= 1;
                false
            }
            _ => {
                self.counts.remove(key);
                true
            }
        }
    }

    pub(crate) fn count(&self, key: &K) -> u32 {
        self.counts.get(key).copied().unwrap_or_default()
    }

    /// Returns the keys that have a user, in order.
    pub(crate) fn keys(&self, range: impl RangeBounds<K>) -> impl Iterator<Item = &K> {
        self.counts.range(range).map(|(key, _)| key)
    }
}

impl<K> Default for RefCounts<K> {
    fn default() -> Self {
        let counts = BTreeMap::new();
        Self { counts }
    }
}
