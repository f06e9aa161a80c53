//! A listener as all workers know it, and as one does.

use std::cell::RefCell;
use std::sync::Arc;

use arc_swap::Cache;
use tokio::sync::{SetOnce, watch};

use super::drain::Drain;
use super::tls::Terminator;
use super::{Limits, StartError};
use crate::model::{Listener, ListenerProtocol, Manners, Peers};
use crate::table::{Publisher, SharedTable, Table};

pub(super) struct Setup {
    pub(super) table: SharedTable,
    tls: Option<Arc<Terminator>>,
    pub(super) listener: Listener,
    /// It has been removed or replaced, so its clients should leave.
    pub(super) retired: SetOnce<()>,
}

/// What a socket now serves. It closes when the sender goes.
pub(super) type CurrentSetup = watch::Receiver<Arc<Setup>>;

pub(super) struct LocalListener {
    /// Loading from this reads one shared pointer and writes nothing.
    pub(super) table: RefCell<Cache<SharedTable, Arc<Table>>>,
    pub(super) tls: Option<Arc<Terminator>>,
    pub(super) protocol: ListenerProtocol,
    pub(super) peers: Peers,
    pub(super) manners: Manners,
    pub(super) limits: Limits,
    pub(super) drain: Drain,
}

impl Setup {
    pub(super) fn new(
        listener: &Listener,
        tables: &mut Publisher,
    ) -> Result<Arc<Self>, StartError> {
        let table = tables.table(&listener.table);
        let tls = (listener.protocol.has_tls()).then(|| Terminator::new(table.clone(), listener));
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
            manners: self.listener.manners.clone(),
            limits: limits.with(self.listener.limits),
            drain: Drain::default(),
        }
    }
}
