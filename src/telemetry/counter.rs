use std::iter::successors;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count that one thread writes and any may read, so adding needs no locked instruction.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Counters for a handful of keys, each made on first use.
pub(super) struct KeyedCounters<K>(OnceLock<Box<Link<K>>>);

/// The alignment keeps other threads' data out of this cache line.
#[repr(align(64))]
struct Link<K> {
    key: K,
    count: Counter,
    rest: KeyedCounters<K>,
}

impl<K> Default for KeyedCounters<K> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<K: Copy + Eq> KeyedCounters<K> {
    pub(super) fn count(&self, key: K) {
        let mut counters = self;
        loop {
            let link = counters.0.get_or_init(|| {
                Box::new(Link {
                    key,
                    count: Counter::default(),
                    rest: KeyedCounters::default(),
                })
            });
            if link.key == key {
                return link.count.add(1);
            }
            counters = &link.rest;
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (K, u64)> {
        successors(self.0.get(), |link| link.rest.0.get()).map(|link| (link.key, link.count.get()))
    }
}
