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
/// A client that has only just had a response may be sending its next request.
const MIN_KEPT_ALIVE: Duration = Duration::from_secs(1);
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
    /// The connection is idle between two requests. Otherwise its next request is late or unfinished.
    pub(crate) is_kept_alive: Cell<bool>,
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
    /// What all slow connections of the same Service hold.
    pub(crate) service_bytes: u64,
    pub(crate) waited: Duration,
}

impl Connections {
    /// The calling task is woken if the connection is aborted.
    pub(crate) async fn register<T: Abortable + 'static>(&self, transport: T) -> Registered<'_, T> {
        let connection = Rc::new(OpenConnection {
            idle_since: Cell::new(None),
            is_kept_alive: Cell::new(false),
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
                    service_bytes: 0,
                    waited: now - since,
                });
            }
        }
        for one in &mut slow {
            one.service_bytes = by_pool[&one.connection.pool.get()] as u64;
        }
        slow.sort_by_cached_key(|one| {
            let held = u128::from(one.bytes) * (one.waited.as_millis() + 1);
            Reverse((one.service_bytes, held))
        });
        slow
    }

    /// Otherwise the next survey would count the time between two periods of pressure.
    pub(crate) fn forget_surveys(&self) {
        for (_, connection) in self.open.borrow().iter() {
            connection.buffering_since.set(None);
        }
    }

    /// Closes up to `count` idle connections, and returns how many it has closed. Connections that
    /// are kept alive come last, and the `spared` newest of them stay: closing one can cross a
    /// request that is on its way. `min_unused` is how long the others must have been idle.
    pub(crate) fn close_idle(
        &self,
        count: u64,
        spared: u64,
        min_unused: Duration,
        cause: Error,
    ) -> u64 {
        if count == 0 {
            return 0;
        }
        let (open, now) = (self.open.borrow(), Instant::now());
        let mut idle =
            Vec::from_iter(open.iter().filter_map(|(_, one)| {
                Some((one.is_kept_alive.get(), one.idle_since.get()?, one))
            }));
        idle.sort_unstable_by_key(|&(is_kept_alive, since, _)| (is_kept_alive, since));
        for _ in 0..spared.min(idle.len() as u64) {
            idle.pop_if(|(is_kept_alive, ..)| *is_kept_alive);
        }
        idle.retain(|&(is_kept_alive, since, _)| {
            now - since
                >= if is_kept_alive {
                    MIN_KEPT_ALIVE
                } else {
                    min_unused
                }
        });
        idle.truncate(count as usize);
        idle.iter().for_each(|(.., one)| one.abort(cause));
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
