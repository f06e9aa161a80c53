//! The data plane: worker threads that accept connections and forward requests.
//!
//! A connection goes through `accept`, `connection`, `handshake`, then `http1`, `http2` or `stream`. A request goes
//! through `request`, `forward` and `exchange`, by way of `care` if its rule asks for more.

mod accept;
mod actions;
mod affinity;
mod auth;
mod auth_cache;
mod body_filters;
mod client_verifier;
mod compress;
mod connection;
mod connection_auth;
mod context;
mod cors;
mod datagrams;
mod digest;
mod drain;
mod dry_run;
mod exchange;
mod external_auth;
mod failure;
mod filter_state;
mod filters;
mod forward;
mod forwarded;
mod generated_headers;
mod handshake;
mod http1;
mod http2;
mod identity;
mod limits;
mod listener;
mod log_line;
mod md5_crypt;
mod mirror;
mod passwords;
mod path_ambiguity;
mod quota;
mod rate_limit;
mod real_ip;
mod replay;
mod request;
mod request_body;
mod respond;
mod response_body;
mod response_edits;
mod retry;
mod routes;
mod routing;
mod sockets;
mod stream;
mod subrequest;
mod target;
mod timeouts;
mod tls;
mod trailers;
mod tunnel;
mod variables;
mod wait;
mod worker;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use accept::Dispatcher;
use drain::Phase;
pub use dry_run::{DryRun, DryRunOutcome, DryRunRequest, Ending, Step};
pub use limits::Limits;
use rate_limit::RateLimiter;
pub use sockets::Listening;
use sockets::Sockets;
use worker::Assignment;

use crate::model::{Binding, Change, Listener, Name};
use crate::table::Publisher;
use crate::telemetry::{LogFormat, LogSender, Metrics, Tracer};
use crate::upstream::{PoolLimits, Resolver};

#[derive(Clone)]
pub struct Options {
    pub limits: Limits,
    /// For the whole process.
    pub pool_limits: PoolLimits,
    pub access_log: Option<(LogFormat, LogSender)>,
    pub tracer: Option<Tracer>,
    pub resolver: Option<Arc<dyn Resolver>>,
    /// Also sets the number of workers.
    pub metrics: Arc<Metrics>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address} for {name}: {cause}")]
    Bind {
        name: Name,
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot start a worker: {0}")]
    Worker(#[from] io::Error),
}

/// The running workers.
pub struct Proxy {
    /// Each worker holds a receiver until it ends.
    phase: watch::Sender<Phase>,
    addresses: Vec<SocketAddr>,
    sockets: RefCell<Sockets>,
}

impl Proxy {
    /// Binds the listeners. Connections wait in the kernel's queue until [`Self::serve`].
    pub fn start(
        listeners: &[Listener],
        tables: &mut Publisher,
        options: &Options,
    ) -> Result<Self, StartError> {
        let (accepting, bound) = mpsc::unbounded_channel();
        let mut sockets = Sockets::new(accepting, options.limits.clone());
        let addresses = listeners
            .iter()
            .map(|listener| sockets.add_fixed(listener, tables));
        let proxy = Self {
            phase: watch::Sender::new(Phase::Starting),
            addresses: addresses.collect::<Result<_, _>>()?,
            sockets: RefCell::new(sockets),
        };
        let (dispatcher, inboxes) = Dispatcher::new(options.metrics.clone());
        let (mut accepting, limiter) = (Some((bound, dispatcher)), RateLimiter::new());
        for (index, inbox) in inboxes.into_iter().enumerate() {
            worker::spawn(Assignment {
                index,
                options: options.clone(),
                accepting: accepting.take(),
                inbox,
                limiter: limiter.clone(),
                phase: proxy.phase.subscribe(),
            })?;
        }
        Ok(proxy)
    }

    /// In the order of the listeners, with port 0 filled in.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// The listeners that are open, at any time.
    pub fn listening(&self) -> watch::Receiver<Arc<[Listening]>> {
        let sockets = &mut *self.sockets.borrow_mut();
        sockets.announce();
        sockets.listening.subscribe()
    }

    /// Applies changes to the tables, and then opens and closes listeners. Returns those that
    /// cannot be opened, with why. A later call tries them again.
    pub fn apply(
        &self,
        mut changes: Vec<Change>,
        tables: &mut Publisher,
    ) -> BTreeMap<Binding, String> {
        let is_listener = |change: &mut Change| {
            matches!(change, Change::Listener(..) | Change::UpdateListener(_))
        };
        let listeners: Vec<_> = changes.extract_if(.., is_listener).collect();
        tables.apply(changes);
        let mut sockets = self.sockets.borrow_mut();
        for change in listeners {
            match change {
                Change::Listener(binding, listener) => {
                    sockets.set(binding, listener.map(|boxed| *boxed), tables)
                }
                Change::UpdateListener(listener) => sockets.update_listener(&listener, tables),
                _ => {}
            }
        }
        sockets.retry(tables);
        sockets.announce();
        sockets.failures()
    }

    /// Call it once the tables are filled, so that no request meets an empty one.
    pub fn serve(&self) {
        self.advance(Phase::Serving);
    }

    /// Keeps serving, but asks every client to take its next request elsewhere.
    pub fn announce_shutdown(&self) {
        self.advance(Phase::Announcing);
    }

    /// Stops accepting on one listener, for good. Its open connections go on.
    pub fn close_listener(&self, index: usize) {
        self.sockets.borrow_mut().close_fixed(index);
    }

    /// Stops accepting, closes idle connections and waits for the rest to end.
    pub async fn drain(&self) {
        self.advance(Phase::Closing);
        self.phase.closed().await;
    }

    /// Cuts whatever is left.
    pub async fn stop(self) {
        self.advance(Phase::Stopped);
        self.phase.closed().await;
    }

    fn advance(&self, to: Phase) {
        self.phase.send_modify(|phase| *phase = to.max(*phase));
    }
}
