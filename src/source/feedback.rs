//! What the control loop tells the cluster source.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::api::{Finding, Ingress, ObjectKey};

#[derive(Clone, Default)]
pub struct Feedback {
    /// `true`: the Secret is now referred to. The source answers every time with an `Apply` or a
    /// `Delete`, even if it has sent that Secret before, and then sends its changes.
    /// `false`: it no longer is, and the control loop has dropped it.
    pub secrets: Arc<Mailbox<bool>>,
    /// Ingresses that are ours or just were, whenever they or their findings change.
    /// `None`: deleted.
    pub ingresses: Arc<Mailbox<Option<IngressStatus>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngressStatus {
    /// Has the uid, the resource version and the addresses now in its status.
    pub ingress: Arc<Ingress>,
    /// `false` once, when it passes to another class.
    pub is_ours: bool,
    /// All its present findings.
    pub findings: Arc<[Finding]>,
}

/// The latest unread news of each object, for one reader.
///
/// Posting never waits, so the control loop and a source cannot block each other, and the box
/// never holds more than one entry for an object.
pub struct Mailbox<T, K = ObjectKey> {
    unread: Mutex<BTreeMap<K, T>>,
    posted: Notify,
}

impl<T, K: Ord> Mailbox<T, K> {
    pub fn post(&self, key: K, news: T) {
        self.unread().insert(key, news);
        self.posted.notify_one();
    }

    /// Waits for news and takes all of it. Cancel-safe.
    pub async fn take(&self) -> BTreeMap<K, T> {
        loop {
            let news = std::mem::take(&mut *self.unread());
            if !news.is_empty() {
                return news;
            }
            self.posted.notified().await;
        }
    }

    fn unread(&self) -> MutexGuard<'_, BTreeMap<K, T>> {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T, K> Default for Mailbox<T, K> {
    fn default() -> Self {
        Self {
            unread: Mutex::default(),
            posted: Notify::new(),
        }
    }
}
