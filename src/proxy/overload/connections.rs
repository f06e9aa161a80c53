//! One worker's client connections, from which it chooses the connections to close or abort.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::future::poll_fn;
use std::ops::Deref;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::wire::{Abortable, Error};

/// A connection that holds less than this is not worth aborting.
const MIN_BUFFERED: usize = 16 << 10;
/// An estimate of what a connection holds while it is idle.
pub(crate) const BYTES_PER_CONNECTION: u64 = 16 << 10;

#[derive(Default)]
pub(crate) struct Connections {
    open: RefCell<Slab<Rc<OpenConnection<dyn Abortable>>>>,
    is_empty: Notify,
}

pub(crate) struct OpenConnection<T: ?Sized> {
    /// The time is `None` while a request is in progress.
    pub(crate) idle_since: Cell<Option<Instant>>,
    /// When a survey first found data waiting, if every later survey has found some too.
    buffering_since: Cell<Option<Instant>>,
    task: Waker,
    pub(crate) transport: T,
}

/// Keeps a connection in the list until it is dropped.
pub(crate) struct Registered<'w, T> {
    connection: Rc<OpenConnection<T>>,
    entry: Entry<'w>,
}

struct Entry<'w> {
    connections: &'w Connections,
    key: usize,
}

/// A connection with data that waits for a slow client or a slow backend.
pub(crate) struct SlowConnection {
    connection: Rc<OpenConnection<dyn Abortable>>,
    pub(crate) bytes: u64,
    pub(crate) waited: Duration,
}

impl Connections {
    /// The calling task is woken if the connection is aborted.
    pub(crate) async fn register<T: Abortable + 'static>(&self, transport: T) -> Registered<'_, T> {
        let connection = Rc::new(OpenConnection {
            idle_since: Cell::new(None),
            buffering_since: Cell::new(None),
            task: poll_fn(|cx| Poll::Ready(cx.waker().clone())).await,
            transport,
        });
        let key = self.open.borrow_mut().insert(connection.clone());
        let entry = Entry {
            connections: self,
            key,
        };
        Registered { connection, entry }
    }

    /// Returns the slow connections. The first has held the most for the longest time, so a burst
    /// to a fast client comes last.
    pub(crate) fn survey(&self, now: Instant) -> Vec<SlowConnection> {
        let mut slow = Vec::new();
        for (_, connection) in self.open.borrow().iter() {
            let bytes = connection.transport.buffered_bytes();
            let since = connection.buffering_since.take().unwrap_or(now);
            if bytes >= MIN_BUFFERED {
                connection.buffering_since.set(Some(since));
                slow.push(SlowConnection {
                    connection: connection.clone(),
                    bytes: bytes as u64,
                    waited: now - since,
                });
            }
        }
        slow.sort_unstable_by_key(|one| {
            Reverse(u128::from(one.bytes) * (one.waited.as_millis() + 1))
        });
        slow
    }

    /// Otherwise the next survey would count the time between two periods of pressure.
    pub(crate) fn forget_surveys(&self) {
        for (_, connection) in self.open.borrow().iter() {
            connection.buffering_since.set(None);
        }
    }

    /// Closes up to `count` connections that have been idle since `before`, the longest idle first.
    /// Returns how many it has closed.
    pub(crate) fn close_idle(&self, count: u64, before: Instant, cause: Error) -> u64 {
        if count == 0 {
            return 0;
        }
        let open = self.open.borrow();
        let is_idle = |one: &&Rc<OpenConnection<dyn Abortable>>| {
            one.idle_since.get().is_some_and(|since| since <= before)
        };
        let mut idle = Vec::from_iter(open.iter().map(|(_, one)| one).filter(is_idle));
        idle.sort_unstable_by_key(|one| one.idle_since.get());
        idle.truncate(count as usize);
        idle.iter().for_each(|one| one.abort(cause));
        idle.len() as u64
    }

    /// Aborts every connection, and waits until their requests have been logged.
    pub(crate) async fn abort_all(&self, cause: Error) {
        (self.open.borrow().iter()).for_each(|(_, connection)| connection.abort(cause));
        while !self.open.borrow().is_empty() {
            self.is_empty.notified().await;
        }
    }
}

impl OpenConnection<dyn Abortable> {
    fn abort(&self, cause: Error) {
        self.idle_since.set(None);
        self.transport.abort(cause);
        self.task.wake_by_ref();
    }
}

impl SlowConnection {
    pub(crate) fn shed(&self) {
        self.connection.transport.shed();
        self.connection.task.wake_by_ref();
    }
}

impl<T> Registered<'_, T> {
    pub(crate) fn into_transport(self) -> Option<T> {
        drop(self.entry);
        Rc::into_inner(self.connection).map(|connection| connection.transport)
    }
}

impl<T> Deref for Registered<'_, T> {
    type Target = OpenConnection<T>;

    fn deref(&self) -> &OpenConnection<T> {
        &self.connection
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut open = self.connections.open.borrow_mut();
        open.remove(self.key);
        if open.is_empty() {
            self.connections.is_empty.notify_waiters();
        }
    }
}
