//! Checks signatures on a worker, in turns, so that a flood of bad tokens stalls nobody else.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use tokio::sync::Mutex;

use super::provider::{KeyLease, LiveProvider};
use super::token::{Token, TokenError};
use crate::model::{KeySet, KeySource};
use crate::wire::TimeSlice;

/// This many checks take a few tenths of a second.
const MAX_WAITING_FOR_SOURCE: usize = 4096;
/// These limits count the tokens that wait for a turn or for keys.
const MAX_BYTES_OF_SOURCE: usize = 4 << 20;
const MAX_BYTES: usize = 16 << 20;
/// A source may use this much even when other sources have reached `MAX_BYTES`.
const RESERVED_BYTES: usize = 64 << 10;

/// One request of each key source waits for the worker's turn. So a flood against one policy delays
/// another policy's token by one check.
#[derive(Default)]
pub struct SignatureChecker {
    /// The key is the address of a source, which each request in the queue borrows.
    queues: RefCell<HashMap<usize, Rc<Queue>>>,
    bytes: Cell<usize>,
    time_slice: Mutex<TimeSlice>,
}

#[derive(Default)]
struct Queue {
    first: Mutex<()>,
    bytes: Cell<usize>,
}

/// A request's place in a queue.
pub(crate) struct QueueEntry<'a> {
    checker: &'a SignatureChecker,
    queue: Rc<Queue>,
    bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VerifyError {
    Invalid(TokenError),
    /// The token may be valid. No key set has been fetched yet.
    NoKeys,
    /// The token may be valid. Too many tokens are waiting to be checked.
    Busy,
}

impl SignatureChecker {
    /// If the key is not known, this may wait for the provider's current keys.
    pub async fn verify(
        &self,
        token: &Token<'_>,
        source: &KeySource,
    ) -> Result<KeyLease, VerifyError> {
        let place = self.join(source, token.size()).ok_or(VerifyError::Busy)?;
        let live = match source {
            KeySource::Fixed(keys) => {
                return (place.check(token, keys).await).map(|()| KeyLease::default());
            }
            KeySource::Fetched(provider) => LiveProvider::find(provider),
        };
        let live = live.ok_or(VerifyError::NoKeys)?;
        let known = live.ready().await.ok_or(VerifyError::NoKeys)?;
        let unknown_key = VerifyError::Invalid(TokenError::UnknownKey);
        match place.check(token, &known.keys).await {
            Err(error) if error == unknown_key => {}
            result => return result.map(|()| known.lease.clone()),
        }
        let newer = (live.refreshed().await).filter(|new| new.keys != known.keys);
        let newer = newer.ok_or(unknown_key)?;
        (place.check(token, &newer.keys).await).map(|()| newer.lease.clone())
    }

    /// Call this once a second.
    pub fn sweep(&self) {
        (self.queues.borrow_mut()).retain(|_, queue| Rc::strong_count(queue) > 1);
    }

    /// Returns `None` if too much is waiting. Each `source` has its own queue.
    pub(crate) fn join<'a, T>(&'a self, source: &'a T, bytes: usize) -> Option<QueueEntry<'a>> {
        let address = std::ptr::from_ref(source).addr();
        let queue = self.queues.borrow_mut().entry(address).or_default().clone();
        let (of_source, of_all) = (queue.bytes.get() + bytes, self.bytes.get() + bytes);
        if Rc::strong_count(&queue) > MAX_WAITING_FOR_SOURCE
            || of_source > MAX_BYTES_OF_SOURCE
            || (of_all > MAX_BYTES && of_source > RESERVED_BYTES)
        {
            return None;
        }
        queue.bytes.set(of_source);
        self.bytes.set(of_all);
        Some(QueueEntry {
            checker: self,
            queue,
            bytes,
        })
    }
}

impl QueueEntry<'_> {
    pub(crate) async fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        let _first_of_source = self.queue.first.lock().await;
        let mut time_slice = self.checker.time_slice.lock().await;
        poll_fn(|cx| time_slice.poll_proceed(cx)).await;
        let start = Instant::now();
        let result = work();
        time_slice.spend_time(start.elapsed());
        result
    }

    async fn check(&self, token: &Token<'_>, keys: &KeySet) -> Result<(), VerifyError> {
        (self.in_turn(|| token.check_signature(keys)).await).map_err(VerifyError::Invalid)
    }
}

impl Drop for QueueEntry<'_> {
    fn drop(&mut self) {
        self.queue.bytes.update(|bytes| bytes - self.bytes);
        self.checker.bytes.update(|bytes| bytes - self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_waiting_bytes_are_limited_and_each_source_keeps_some_room() {
        let (checker, sources) = (SignatureChecker::default(), [0_u8; 6]);
        for _before_and_after_leaving in 0..2 {
            let fill =
                |source| Vec::from_iter(std::iter::from_fn(|| checker.join(source, 64 << 10)));
            let places = sources.each_ref().map(fill);
            assert_eq!(places.each_ref().map(Vec::len), [64, 64, 64, 64, 1, 1]);
        }
    }
}
