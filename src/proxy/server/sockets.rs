//! Opens, updates and closes the listening sockets.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use super::accept::BoundSocket;
use crate::model::{Binding, Listener};
use crate::proxy::error::start::StartError;
use crate::proxy::worker::limits::Limits;
use crate::proxy::worker::listener::SharedListener;
use crate::table::{Publisher, Table};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Sockets {
    /// Sends new sockets to the first worker. The number of open sockets bounds the queue.
    accepting: mpsc::UnboundedSender<BoundSocket>,
    limits: Limits,
    /// The listeners given at startup. A closed listener becomes `None`.
    fixed: Vec<Option<(Handle, SocketAddr)>>,
    open: BTreeMap<Binding, Handle>,
    /// The listeners that could not be opened, each with the reason.
    failed: BTreeMap<Binding, (Listener, String)>,
    last_retry: Instant,
    pub(crate) listening: watch::Sender<Arc<[Listening]>>,
    /// Whether anything has changed since `listening` was last published.
    has_changed: bool,
}

/// A read-only view of a listener.
#[derive(Clone)]
pub struct Listening {
    pub address: SocketAddr,
    pub(crate) shared_listener: Arc<SharedListener>,
    pub(crate) limits: Limits,
}

impl Listening {
    /// Builds the view without binding a socket.
    pub fn unbound(
        listener: &Listener,
        tables: &mut Publisher,
        limits: Limits,
    ) -> Result<Self, StartError> {
        Ok(Self {
            address: listener.address,
            shared_listener: SharedListener::new(listener, tables)?,
            limits,
        })
    }

    pub fn listener(&self) -> &Listener {
        &self.shared_listener.listener
    }

    pub fn table(&self) -> Arc<Table> {
        self.shared_listener.table.load_full()
    }
}

type Handle = watch::Sender<Arc<SharedListener>>;

impl Sockets {
    pub(crate) fn new(accepting: mpsc::UnboundedSender<BoundSocket>, limits: Limits) -> Self {
        Self {
            accepting,
            limits,
            fixed: Vec::new(),
            open: BTreeMap::new(),
            failed: BTreeMap::new(),
            last_retry: Instant::now(),
            listening: watch::Sender::default(),
            has_changed: true,
        }
    }

    /// Returns the address, with port 0 filled in.
    pub(crate) fn add_fixed(
        &mut self,
        listener: &Listener,
        tables: &mut Publisher,
    ) -> Result<SocketAddr, StartError> {
        let (handle, address) = self.bind(listener, tables)?;
        self.fixed.push(Some((handle, address)));
        Ok(address)
    }

    pub(crate) fn close_fixed(&mut self, index: usize) {
        (self.fixed[index], self.has_changed) = (None, true);
        self.announce();
    }

    pub(crate) fn announce(&mut self) {
        if std::mem::take(&mut self.has_changed) {
            let fixed = self
                .fixed
                .iter()
                .flatten()
                .map(|(handle, address)| (handle, *address));
            let open = self
                .open
                .iter()
                .map(|(binding, handle)| (handle, binding.address));
            let all = fixed.chain(open).map(|(handle, address)| Listening {
                address,
                shared_listener: handle.borrow().clone(),
                limits: self.limits.clone(),
            });
            self.listening.send_replace(all.collect());
        }
    }

    pub(crate) fn update_listener(&mut self, listener: &Listener, tables: &mut Publisher) {
        self.has_changed = true;
        let mut fixed = self.fixed.iter().flatten().map(|(handle, _)| handle);
        if let Some(handle) = fixed.find(|handle| handle.borrow().listener.name == listener.name)
            && let Err(error) = replace(handle, listener, tables)
        {
            tracing::error!("{error}");
        }
    }

    pub(crate) fn set(
        &mut self,
        binding: Binding,
        listener: Option<Listener>,
        tables: &mut Publisher,
    ) {
        self.has_changed = true;
        let had_failed = self.failed.remove(&binding).is_some();
        let Some(listener) = listener else {
            if let Some(handle) = self.open.remove(&binding) {
                let _ = handle.borrow().retired.set(());
                tracing::info!("no longer listening on {binding}");
            }
            return;
        };
        if let Err(error) = self.serve(binding, &listener, tables) {
            if !had_failed {
                tracing::warn!("{error}; retrying");
            }
            self.failed.insert(binding, (listener, error.to_string()));
        }
    }

    pub(crate) fn retry(&mut self, tables: &mut Publisher) {
        if self.last_retry.elapsed() >= RETRY_PAUSE {
            self.last_retry = Instant::now();
            for (binding, (listener, _)) in self.failed.clone() {
                self.set(binding, Some(listener), tables);
            }
        }
    }

    pub(crate) fn failures(&self) -> BTreeMap<Binding, String> {
        let failed = self.failed.iter();
        failed
            .map(|(binding, (_, cause))| (*binding, cause.clone()))
            .collect()
    }

    /// An open socket is kept, so that no client is refused during an update.
    fn serve(
        &mut self,
        binding: Binding,
        listener: &Listener,
        tables: &mut Publisher,
    ) -> Result<(), StartError> {
        match self.open.get(&binding) {
            Some(handle) => replace(handle, listener, tables)?,
            None => {
                let (handle, _) = self.bind(listener, tables)?;
                self.open.insert(binding, handle);
                tracing::info!(
                    "listening on {binding} for {}",
                    listener.name.escape_debug()
                );
            }
        }
        Ok(())
    }

    fn bind(
        &self,
        listener: &Listener,
        tables: &mut Publisher,
    ) -> Result<(Handle, SocketAddr), StartError> {
        let (handle, shared_listener) = watch::channel(SharedListener::new(listener, tables)?);
        let bound =
            BoundSocket::new(shared_listener, &self.limits).map_err(|cause| StartError::Bind {
                name: listener.name.clone(),
                address: listener.address,
                cause,
            })?;
        let address = bound.address;
        // During shutdown the receiver is gone, and the socket is dropped.
        let _ = self.accepting.send(bound);
        Ok((handle, address))
    }
}

fn replace(handle: &Handle, listener: &Listener, tables: &mut Publisher) -> Result<(), StartError> {
    if handle.borrow().listener != *listener {
        let _ = handle
            .send_replace(SharedListener::new(listener, tables)?)
            .retired
            .set(());
    }
    Ok(())
}
