use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::api::ObjectKey;

/// The latest unread value for each key, for one reader.
///
/// Posting never waits, so the control loop and a source cannot block each other. The queue holds
/// at most one value for each key.
pub struct CoalescingQueue<T, K = ObjectKey> {
    unread: Mutex<BTreeMap<K, T>>,
    posted: Notify,
}

impl<T, K: Ord> CoalescingQueue<T, K> {
    pub fn post(&self, key: K, value: T) {
        self.unread.lock().insert(key, value);
        self.posted.notify_one();
    }

    /// Moves all unread values to `other`.
    pub fn forward_to(&self, other: &Self) {
        let values = std::mem::take(&mut *self.unread.lock());
        for (key, value) in values {
            other.post(key, value);
        }
    }

    /// Waits until there are unread values, and takes them all. Cancel-safe.
    pub async fn take(&self) -> BTreeMap<K, T> {
        loop {
            let value = std::mem::take(&mut *self.unread.lock());
            if !value.is_empty() {
                return value;
            }
            self.posted.notified().await;
        }
    }
}

impl<T, K> Default for CoalescingQueue<T, K> {
    fn default() -> Self {
        Self {
            unread: Mutex::default(),
            posted: Notify::new(),
        }
    }
}
