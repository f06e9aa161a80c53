//! The data plane: worker threads that accept connections and forward requests.
//!
//! A connection goes through `accept`, `connection`, then `http1`, `http2` or `stream`. A request goes
//! through `request`, `forward` and `exchange`.

mod accept;
mod actions;
mod connection;
mod drain;
mod exchange;
mod failure;
mod filters;
mod forward;
mod forwarded;
mod headers;
mod http1;
mod http2;
mod identity;
mod limits;
mod patience;
mod readings;
mod record;
mod replay;
mod request;
mod respond;
mod routes;
mod routing;
mod stream;
mod target;
mod tls;
mod tunnel;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use accept::{Bound, Dispatcher};
use drain::Phase;
pub use limits::Limits;
use worker::{Assignment, ListenerSetup};

use crate::model::{Listener, Name};
use crate::table::Publisher;
use crate::telemetry::{LogFormat, LogSender, Metrics};
use crate::upstream::{PoolLimits, Resolver};

#[derive(Clone)]
pub struct Options {
    pub limits: Limits,
    /// For the whole process.
    pub pool_limits: PoolLimits,
    pub access_log: Option<(LogFormat, LogSender)>,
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
    closers: Vec<Arc<Notify>>,
}

impl Proxy {
    /// Binds the listeners. Connections wait in the kernel's queue until [`Self::serve`].
    pub fn start(
        listeners: &[Listener],
        tables: &mut Publisher,
        options: &Options,
    ) -> Result<Self, StartError> {
        let mut bound = Vec::new();
        let mut setups = Vec::new();
        for listener in listeners {
            let cannot_bind = |cause| StartError::Bind {
                name: listener.name.clone(),
                address: listener.address,
                cause,
            };
            bound.push(Bound::new(listener, &options.limits).map_err(cannot_bind)?);
            let table = tables.table(&listener.table);
            let tls = listener
                .protocol
                .has_tls()
                .then(|| tls::Terminator::new(table.clone(), listener));
            setups.push(ListenerSetup {
                table,
                tls: tls.transpose()?.map(Arc::new),
                listener: listener.clone(),
            });
        }

        let proxy = Self {
            phase: watch::Sender::new(Phase::Starting),
            addresses: bound.iter().map(|bound| bound.address).collect(),
            closers: bound.iter().map(|bound| bound.close.clone()).collect(),
        };
        let (dispatcher, inboxes) = Dispatcher::new(options.metrics.clone());
        let mut accepting = Some((bound, dispatcher));
        for (index, inbox) in inboxes.into_iter().enumerate() {
            worker::spawn(Assignment {
                index,
                options: options.clone(),
                listeners: setups.clone(),
                accepting: accepting.take(),
                inbox,
                phase: proxy.phase.subscribe(),
            })?;
        }
        Ok(proxy)
    }

    /// In the order of the listeners, with port 0 filled in.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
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
        self.closers[index].notify_one();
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
