//! How far behind its sources the configuration may be.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Debug, Default)]
pub struct Staleness(Mutex<Vec<Weak<Mutex<Instant>>>>);

/// When one source was last known to be current, or when a change arrived that is not applied yet.
/// The time is tracked until this value is dropped.
pub struct LastSync(Arc<Mutex<Instant>>);

impl Staleness {
    pub fn track(&self) -> LastSync {
        let last_sync = Arc::new(Mutex::new(Instant::now()));
        let mut sources = self.0.lock();
        sources.retain(|last_sync| last_sync.strong_count() > 0);
        sources.push(Arc::downgrade(&last_sync));
        LastSync(last_sync)
    }

    /// The time since the least recently synced source was known to be current.
    pub fn age(&self) -> Duration {
        let sources = self.0.lock();
        let ages = sources.iter().filter_map(Weak::upgrade);
        let ages = ages.map(|last_sync| last_sync.lock().elapsed());
        ages.max().unwrap_or_default()
    }
}

impl LastSync {
    pub fn update(&self) {
        *self.0.lock() = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_age_is_that_of_the_least_recently_synced_source() {
        let staleness = Staleness::default();
        let (active, silent) = (staleness.track(), staleness.track());
        tokio::time::advance(Duration::from_secs(90)).await;
        active.update();
        assert_eq!(staleness.age().as_secs(), 90);
        drop(silent);
        assert_eq!(staleness.age().as_secs(), 0);
    }
}
