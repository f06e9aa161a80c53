//! Finds a regex that is already compiled, so that all of its users share one copy.
//!
//! The cache holds only weak references. A regex is freed when its last user drops it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A regex is first compiled under this limit. Success then also answers a later check against
/// the default limit, which is far below the limit that tables are compiled with.
const USUAL_SIZE: usize = 256 * 1024;

/// Entries are found by the hash of their key. Two keys with one hash only lose the sharing.
pub(super) struct RegexCache<K: 'static, T: 'static>(Mutex<BTreeMap<u64, Weak<Cached<K, T>>>>);

/// A `T` that was compiled from a `K`.
pub struct Cached<K: 'static, T: 'static> {
    key: K,
    compiled: T,
    /// The lowest size limit under which the key is known to compile.
    fits_in: AtomicUsize,
    hash: u64,
    cache: &'static RegexCache<K, T>,
}

impl<K: Eq + Hash, T> RegexCache<K, T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Succeeds exactly if `compile(key, max_size)` would, whatever the cache holds.
    pub(super) fn get_or_compile(
        &'static self,
        key: K,
        max_size: usize,
        compile: impl Fn(&K, usize) -> Result<T, regex::Error>,
    ) -> Result<Arc<Cached<K, T>>, regex::Error> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&key);
        // Workers take the lock when they drop a regex, so nothing slow happens under it.
        let known = self.0.lock().get(&hash).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| known.key == key) {
            if known.fits_in.load(Relaxed) > max_size {
                compile(&key, max_size)?;
                known.fits_in.fetch_min(max_size, Relaxed);
            }
            return Ok(known);
        }
        let first_limit = max_size.min(USUAL_SIZE);
        let (compiled, fits_in) = match compile(&key, first_limit) {
            // Any error may be about the size, because `fancy_regex` reports its errors as text.
            Err(_) if first_limit < max_size => (compile(&key, max_size)?, max_size),
            result => (result?, first_limit),
        };
        let cached = Arc::new(Cached {
            key,
            compiled,
            fits_in: fits_in.into(),
            hash,
            cache: self,
        });
        self.0.lock().insert(hash, Arc::downgrade(&cached));
        Ok(cached)
    }
}

impl<K, T> Cached<K, T> {
    pub(super) fn key(&self) -> &K {
        &self.key
    }
}

impl<K, T> Deref for Cached<K, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.compiled
    }
}

impl<K, T> Drop for Cached<K, T> {
    fn drop(&mut self) {
        let mut entries = self.cache.0.lock();
        // Another thread may have compiled the key again since the last reference was dropped.
        if (entries.get(&self.hash)).is_some_and(|entry| entry.strong_count() == 0) {
            entries.remove(&self.hash);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_regex_is_compiled_once_while_it_is_used_and_no_limit_is_skipped() {
        static CACHE: RegexCache<usize, ()> = RegexCache::new();
        let compilations = Cell::new(0);
        let get = |size, max_size| {
            CACHE.get_or_compile(size, max_size, |&size, limit| {
                compilations.set(compilations.get() + 1);
                (size <= limit)
                    .then_some(())
                    .ok_or(regex::Error::CompiledTooBig(limit))
            })
        };
        let in_table = get(100, usize::MAX).unwrap();
        assert!(Arc::ptr_eq(&in_table, &get(100, USUAL_SIZE).unwrap()));
        assert_eq!(compilations.get(), 1);

        let large = get(USUAL_SIZE + 1, usize::MAX).unwrap();
        assert!(get(USUAL_SIZE + 1, USUAL_SIZE).is_err() && get(100, 99).is_err());

        drop((in_table, large));
        assert!(CACHE.0.lock().is_empty());
    }
}
