//! Remembers correct passwords, so that each is hashed only once.

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::{HashMap, HashSet};

use crate::model::Name;

/// The limit for each worker.
const MAX_CACHED: usize = 4096;

/// The SHA-256 digest of a hash together with a password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key(Box<[u8]>);

impl Key {
    pub(super) fn new(hash: &str, password: &[u8]) -> Self {
        let text = [hash.as_bytes(), b"\n", password].concat();
        Self(digest(&SHA256, &text).as_ref().into())
    }
}

#[derive(Default)]
pub(super) struct PasswordCache {
    by_namespace: HashMap<Name, HashSet<Key>>,
}

impl PasswordCache {
    pub(super) fn contains(&self, namespace: &Name, key: &Key) -> bool {
        (self.by_namespace.get(namespace)).is_some_and(|keys| keys.contains(key))
    }

    pub(super) fn insert(&mut self, namespace: &Name, key: Key) {
        if self.by_namespace.values().map(HashSet::len).sum::<usize>() >= MAX_CACHED {
            self.evict_one();
        }
        let keys = self.by_namespace.entry(namespace.clone()).or_default();
        keys.insert(key);
    }

    /// The namespace with the most passwords loses one, so that it cannot evict the others'.
    fn evict_one(&mut self) {
        if let Some(keys) = self.by_namespace.values_mut().max_by_key(|keys| keys.len())
            && let Some(key) = fastrand::choice(keys.iter()).cloned()
        {
            keys.remove(&key);
            keys.shrink_to(2 * keys.len());
        }
        self.by_namespace.retain(|_, keys| !keys.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_fills_the_cache_evicts_only_its_own_passwords() {
        let (mut cache, quiet, busy) = (PasswordCache::default(), "quiet".into(), "busy".into());
        let key = |number: usize| Key::new("hash", &number.to_be_bytes());
        (0..100).for_each(|number| cache.insert(&quiet, key(number)));
        (0..2 * MAX_CACHED).for_each(|number| cache.insert(&busy, key(number)));
        assert!((0..100).all(|number| cache.contains(&quiet, &key(number))));
        assert!(cache.contains(&busy, &key(2 * MAX_CACHED - 1)));
        assert_eq!(cache.by_namespace[&busy].len(), MAX_CACHED - 100);
    }
}
