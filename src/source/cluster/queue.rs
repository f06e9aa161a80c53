//! A work queue for API calls. It bounds concurrency, runs one call at a time for each object, and
//! backs off after failures.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::client::CallError;
use crate::api::ObjectKey;
use crate::source::backoff::backoff;

/// After any failure nothing starts for this long, so that thousands of objects that fail alike
/// do not flood the API server.
const PAUSE: Duration = Duration::from_millis(250);

/// Holds each key once at most.
pub(crate) struct Queue {
    concurrency: usize,
    due: BTreeMap<ObjectKey, Instant>,
    /// The keys of `due` that are not running, soonest first.
    waiting: BTreeSet<(Instant, ObjectKey)>,
    running: BTreeSet<ObjectKey>,
    failures: BTreeMap<ObjectKey, u32>,
    paused_until: Instant,
}

impl Queue {
    pub(crate) fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            due: BTreeMap::new(),
            waiting: BTreeSet::new(),
            running: BTreeSet::new(),
            failures: BTreeMap::new(),
            paused_until: Instant::now(),
        }
    }

    /// A key that is already queued keeps its time. A key that is running will run again.
    pub(crate) fn push(&mut self, key: &ObjectKey, delay: Duration) {
        if !self.is_due(key) {
            let time = Instant::now() + delay;
            self.due.insert(key.clone(), time);
            if !self.is_running(key) {
                self.waiting.insert((time, key.clone()));
            }
        }
    }

    /// The next key to work on, which must then be given to `complete`, `finish` or `retry`.
    /// Cancel-safe.
    pub(crate) async fn start(&mut self) -> ObjectKey {
        if self.running.len() < self.concurrency
            && let Some((time, key)) = self.waiting.first().cloned()
        {
            let time = time.max(self.paused_until);
            if time > Instant::now() {
                sleep_until(time).await;
            }
            self.waiting.pop_first();
            self.due.remove(&key);
            self.running.insert(key.clone());
            return key;
        }
        std::future::pending().await
    }

    pub(crate) fn is_due(&self, key: &ObjectKey) -> bool {
        self.due.contains_key(key)
    }

    pub(crate) fn is_running(&self, key: &ObjectKey) -> bool {
        self.running.contains(key)
    }

    /// Finishes the key, or retries it after an error. `action` follows "cannot" in the log.
    pub(crate) fn complete<T>(
        &mut self,
        key: &ObjectKey,
        result: Result<T, CallError>,
        action: &str,
    ) -> Option<T> {
        match &result {
            Ok(_) => self.finish(key),
            Err(error) if self.retry(key) => {
                tracing::warn!("cannot {action} {key}, retrying: {error}")
            }
            Err(_) => {}
        }
        result.ok()
    }

    pub(crate) fn finish(&mut self, key: &ObjectKey) {
        self.failures.remove(key);
        self.stop(key);
    }

    /// Returns whether this is the key's first consecutive failure, which is worth logging.
    pub(crate) fn retry(&mut self, key: &ObjectKey) -> bool {
        let failures = self.failures.entry(key.clone()).or_default();
        *failures = failures.saturating_add(1);
        let failures = *failures;
        self.paused_until = Instant::now() + PAUSE;
        self.push(key, backoff(failures));
        self.stop(key);
        failures == 1
    }

    fn stop(&mut self, key: &ObjectKey) {
        self.running.remove(key);
        if let Some(&time) = self.due.get(key) {
            self.waiting.insert((time, key.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::api::Kind;

    fn key(name: &str) -> ObjectKey {
        ObjectKey::new(Kind::Secret, "default", name)
    }

    #[tokio::test(start_paused = true)]
    async fn concurrency_is_bounded_and_a_key_never_runs_twice_at_once() {
        let mut queue = Queue::new(2);
        queue.push(&key("a"), Duration::ZERO);
        assert_eq!(queue.start().await, key("a"));
        for name in ["a", "a", "b", "c"] {
            queue.push(&key(name), Duration::ZERO);
        }
        assert_eq!(queue.start().await, key("b"));
        assert_eq!(queue.start().now_or_never(), None);
        for (finished, next) in [("a", Some(key("a"))), ("a", Some(key("c"))), ("b", None)] {
            queue.finish(&key(finished));
            assert_eq!(queue.start().now_or_never(), next);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_slows_every_key() {
        let mut queue = Queue::new(2);
        queue.push(&key("a"), Duration::ZERO);
        queue.push(&key("b"), Duration::ZERO);
        let (failed, started) = (queue.start().await, Instant::now());
        assert!(queue.retry(&failed));
        assert_eq!(queue.start().await, key("b"));
        assert!(started.elapsed() >= PAUSE);
        assert_eq!(queue.start().await, failed);
        assert!(!queue.retry(&failed));
    }
}
