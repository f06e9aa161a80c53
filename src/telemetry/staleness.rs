//! How far behind its sources the configuration may be.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug, Default)]
pub struct Staleness(Mutex<Vec<Weak<Mutex<Instant>>>>);

/// When one source was last known to be current. The source is tracked until this value is dropped.
pub struct LastSync(Arc<Mutex<Instant>>);

impl Staleness {
    pub fn track(&self) -> LastSync {
        let contact = Arc::new(Mutex::new(Instant::now()));
        let mut contacts = lock(&self.0);
        contacts.retain(|contact| contact.strong_count() > 0);
        contacts.push(Arc::downgrade(&contact));
        LastSync(contact)
    }

    /// The time since the least recently synced source was known to be current.
    pub fn age(&self) -> Duration {
        let contacts = lock(&self.0);
        let ages = contacts.iter().filter_map(Weak::upgrade);
        let ages = ages.map(|contact| lock(&contact).elapsed());
        ages.max().unwrap_or_default()
    }
}

impl LastSync {
    pub fn renew(&self) {
        *lock(&self.0) = Instant::now();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
