use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::uri::Scheme;
use tokio::sync::watch;
use tokio::time::timeout;

use super::dial::{DialError, Dialed, Dialer};
use super::health::Health;
use super::multiplexed::{Multiplexed, StreamSlot};
use super::service::Member;
use crate::model::{Distance, Zone};
use crate::wire::http1;

const MAX_IDLE_CONNECTIONS: usize = 1024;
/// Sweeps come once a second.
pub(super) const MAX_IDLE_SWEEPS: u8 = 60;

/// One address of a pool, and this worker's connections to it.
pub struct Endpoint {
    pub address: SocketAddr,
    /// As logs show it.
    pub name: Box<str>,
    pub(super) distance: Cell<Distance>,
    pub zone: Cell<Option<Zone>>,
    pub(super) health: Arc<Health>,
    /// In a row, on this worker.
    pub(super) failures: Cell<u8>,
    in_flight: Cell<u32>,
    /// Newest last.
    idle: RefCell<Vec<Idle>>,
    multiplexed: RefCell<Vec<Rc<Multiplexed>>>,
    /// Assumed of a TLS endpoint until its ALPN says otherwise.
    speaks_http2: Cell<bool>,
    shared_dial: RefCell<Option<watch::Receiver<DialResult>>>,
    dialer: Rc<Dialer>,
}

type DialResult = Option<Result<(), DialError>>;

struct Idle {
    connection: Box<http1::Connection>,
    sweeps: u8,
}

pub enum Checkout {
    Http1(Box<http1::Connection>),
    /// To be used before the next `await`, while the connection is known to have room.
    Http2(StreamSlot),
}

/// What a request asks of its connection.
#[derive(Clone, Copy)]
pub struct Needs {
    /// It may switch protocols, which only HTTP/1.1 can.
    pub http1: bool,
    /// It cannot be sent twice, so a kept connection is worth checking with the kernel.
    pub certainly_open: bool,
}

impl Endpoint {
    pub(super) fn new(member: &Member, dialer: Rc<Dialer>) -> Self {
        let address = member.endpoint.address;
        Self {
            address,
            name: address.to_string().into(),
            distance: Cell::new(member.endpoint.distance),
            zone: Cell::new(member.endpoint.zone),
            health: member.health.clone(),
            failures: Cell::new(0),
            in_flight: Cell::new(0),
            idle: RefCell::default(),
            multiplexed: RefCell::default(),
            speaks_http2: Cell::new(!matches!(*dialer, Dialer::Http1)),
            shared_dial: RefCell::default(),
            dialer,
        }
    }

    pub(super) fn load(&self) -> u32 {
        self.in_flight.get()
    }

    pub fn scheme(&self) -> Scheme {
        self.dialer.scheme()
    }

    /// A connection that is already open.
    pub fn reuse(&self, needs: Needs) -> Option<Checkout> {
        if self.speaks_http2.get() && !needs.http1 {
            return self
                .multiplexed
                .borrow()
                .iter()
                .find_map(Multiplexed::reserve)
                .map(Checkout::Http2);
        }
        let mut idle = self.idle.borrow_mut();
        // The newest is the least likely to be closing.
        std::iter::from_fn(|| idle.pop())
            .map(|idle| idle.connection)
            .find(|connection| {
                if needs.certainly_open {
                    connection.is_usable()
                } else {
                    connection.seems_usable()
                }
            })
            .map(Checkout::Http1)
    }

    /// One deadline covers TCP, TLS and the HTTP/2 preface.
    pub async fn connect(
        self: &Rc<Self>,
        needs: Needs,
        limit: Duration,
    ) -> Result<Checkout, DialError> {
        in_time(limit, async {
            // Others may take all the room on a fresh connection, so this can need several.
            while self.speaks_http2.get() && !needs.http1 {
                self.join_shared_dial(limit).await?;
                if let Some(checkout) = self.reuse(needs) {
                    return Ok(checkout);
                }
            }
            let socket = self.dialer.dial_http1(self.address).await?;
            Ok(Checkout::Http1(Box::new(http1::Connection::new(socket))))
        })
        .await
    }

    pub fn keep(&self, connection: Box<http1::Connection>) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(Idle {
                connection,
                sweeps: 0,
            });
        }
    }

    /// Requests that arrive together share one HTTP/2 connection, and the failure to make it. The
    /// dial is a task of its own, so it survives the request that began it.
    async fn join_shared_dial(self: &Rc<Self>, limit: Duration) -> Result<(), DialError> {
        let start = || {
            let (finished, result) = watch::channel(None);
            let endpoint = self.clone();
            tokio::task::spawn_local(async move {
                let dial = endpoint.dialer.dial_preferring_http2(endpoint.address);
                let dialed = in_time(limit, dial).await;
                endpoint.shared_dial.take();
                finished.send_replace(Some(dialed.map(|dialed| endpoint.adopt(dialed))));
            });
            result
        };
        let mut result = self
            .shared_dial
            .borrow_mut()
            .get_or_insert_with(start)
            .clone();
        let result = result
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|result| *result);
        result.unwrap_or(Err(DialError::TimedOut))
    }

    fn adopt(&self, dialed: Dialed) {
        match dialed {
            Dialed::Http2(connection) => self.multiplexed.borrow_mut().push(connection),
            Dialed::Http1(socket) => {
                self.speaks_http2.set(false);
                self.keep(Box::new(http1::Connection::new(socket)));
            }
        }
    }

    /// Says whether any connection is left.
    pub(super) fn sweep(&self) -> bool {
        let (mut idle, mut multiplexed) = (self.idle.borrow_mut(), self.multiplexed.borrow_mut());
        idle.retain_mut(|idle| {
            idle.sweeps += 1;
            idle.sweeps <= MAX_IDLE_SWEEPS && idle.connection.seems_usable()
        });
        multiplexed.retain(|connection| connection.survives_sweep());
        !idle.is_empty() || !multiplexed.is_empty()
    }
}

async fn in_time<T>(
    limit: Duration,
    dial: impl Future<Output = Result<T, DialError>>,
) -> Result<T, DialError> {
    let dialed = timeout(limit, dial).await;
    dialed.unwrap_or(Err(DialError::TimedOut))
}

/// Counts as load on an endpoint for as long as it is held.
pub struct InFlight {
    endpoint: Rc<Endpoint>,
    failures_at_start: u8,
}

impl InFlight {
    pub(super) fn new(endpoint: Rc<Endpoint>) -> Self {
        endpoint.in_flight.update(|count| count + 1);
        Self {
            failures_at_start: endpoint.failures.get(),
            endpoint,
        }
    }

    /// Whether another request has failed here since this one began.
    pub(super) fn overlaps_a_failure(&self) -> bool {
        self.failures.get() > self.failures_at_start
    }
}

impl Deref for InFlight {
    type Target = Rc<Endpoint>;

    fn deref(&self) -> &Rc<Endpoint> {
        &self.endpoint
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.in_flight.update(|count| count - 1);
    }
}
