//! One worker's client connections, from which it chooses the connections to close or abort.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::future::poll_fn;
use std::ops::Deref;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use slab::Slab;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::upstream::Pool;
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
    /// The address of the pool of the last transfer that had to wait. It only groups connections.
    pool: Cell<usize>,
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
            pool: Cell::new(0),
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

    pub(crate) fn set_pool(&self, key: usize, pool: &Rc<Pool>) {
        if let Some(connection) = self.open.borrow().get(key) {
            connection.pool.set(Rc::as_ptr(pool).addr());
        }
    }

    /// Returns the slow connections, first those of the Service that holds the most. Within a
    /// Service, the first has held the most for the longest time.
    pub(crate) fn survey(&self, now: Instant) -> Vec<SlowConnection> {
        let (mut slow, mut by_pool) = (Vec::new(), HashMap::<usize, usize>::default());
        for (_, connection) in self.open.borrow().iter() {
            let bytes = connection.transport.buffered_bytes();
            let since = connection.buffering_since.take().unwrap_or(now);
            if bytes >= MIN_BUFFERED {
                connection.buffering_since.set(Some(since));
                *by_pool.entry(connection.pool.get()).or_default() += bytes;
                slow.push(SlowConnection {
                    connection: connection.clone(),
                    bytes: bytes as u64,
                    waited: now - since,
                });
            }
        }
        slow.sort_by_cached_key(|one| {
            let held = u128::from(one.bytes) * (one.waited.as_millis() + 1);
            Reverse((by_pool[&one.connection.pool.get()], held))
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
    /// Whether the data is the start of a request's headers, so that no request would fail.
    pub(crate) fn has_no_request(&self) -> bool {
        self.connection.idle_since.get().is_some()
    }

    pub(crate) fn shed(&self) {
        self.connection.buffering_since.set(None);
        self.connection.transport.shed();
        self.connection.task.wake_by_ref();
    }
}

impl<T> Registered<'_, T> {
    pub(crate) fn key(&self) -> usize {
        self.entry.key
    }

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
