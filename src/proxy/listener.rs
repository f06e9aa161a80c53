//! A listener as all workers know it, and as one does.

use std::cell::RefCell;
use std::sync::Arc;

use arc_swap::Cache;
use tokio::sync::{SetOnce, watch};

use super::drain::Drain;
use super::tls::TlsAcceptor;
use super::{Limits, StartError};
use crate::model::{HttpOptions, Listener, ListenerProtocol, Peers};
use crate::table::{Publisher, SharedTable, Table};

pub(super) struct SharedListener {
    pub(super) table: SharedTable,
    tls: Option<Arc<TlsAcceptor>>,
    pub(super) listener: Listener,
    /// It has been removed or replaced, so its clients should leave.
    pub(super) retired: SetOnce<()>,
}

/// What a socket now serves. It closes when the sender goes.
pub(super) type CurrentListener = watch::Receiver<Arc<SharedListener>>;

pub(super) struct LocalListener {
    /// Loading from this reads one shared pointer and writes nothing.
    pub(super) table: RefCell<Cache<SharedTable, Arc<Table>>>,
    pub(super) tls: Option<Arc<TlsAcceptor>>,
    pub(super) protocol: ListenerProtocol,
    pub(super) peers: Peers,
    pub(super) http_options: HttpOptions,
    pub(super) limits: Limits,
    pub(super) drain: Drain,
}

impl SharedListener {
    pub(super) fn new(
        listener: &Listener,
        tables: &mut Publisher,
    ) -> Result<Arc<Self>, StartError> {
        let table = tables.table(&listener.table);
        let tls = (listener.protocol.has_tls()).then(|| TlsAcceptor::new(table.clone(), listener));
        Ok(Arc::new(Self {
            table,
            tls: tls.transpose()?.map(Arc::new),
            listener: listener.clone(),
            retired: SetOnce::new(),
        }))
    }

    pub(super) fn localise(&self, limits: &Limits) -> LocalListener {
        LocalListener {
            table: RefCell::new(Cache::new(self.table.clone())),
            tls: self.tls.clone(),
            protocol: self.listener.protocol,
            peers: self.listener.peers.clone(),
            http_options: self.listener.http_options.clone(),
            limits: limits.with(self.listener.limits),
            drain: Drain::default(),
        }
    }
}
