//! How far behind its sources the configuration may be.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Debug, Default)]
pub struct Staleness(Mutex<Vec<Weak<Mutex<Instant>>>>);

/// When one source was last known to be current. The source is tracked until this value is dropped.
pub struct LastSync(Arc<Mutex<Instant>>);

impl Staleness {
    pub fn track(&self) -> LastSync {
        let contact = Arc::new(Mutex::new(Instant::now()));
        let mut contacts = self.0.lock();
        contacts.retain(|contact| contact.strong_count() > 0);
        contacts.push(Arc::downgrade(&contact));
        LastSync(contact)
    }

    /// The time since the least recently synced source was known to be current.
    pub fn age(&self) -> Duration {
        let contacts = self.0.lock();
        let ages = contacts.iter().filter_map(Weak::upgrade);
        let ages = ages.map(|contact| contact.lock().elapsed());
        ages.max().unwrap_or_default()
    }
}

impl LastSync {
    pub fn renew(&self) {
        *self.0.lock() = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_age_is_that_of_the_source_longest_silent() {
        let staleness = Staleness::default();
        let (lively, silent) = (staleness.track(), staleness.track());
        tokio::time::advance(Duration::from_secs(90)).await;
        lively.renew();
        assert_eq!(staleness.age().as_secs(), 90);
        drop(silent);
        assert_eq!(staleness.age().as_secs(), 0);
    }
}
