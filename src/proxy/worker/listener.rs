//! A listener's shared state, and each worker's local copy.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use arc_swap::Cache;
use tokio::sync::{SetOnce, watch};

use super::drain::Drain;
use super::limits::Limits;
use crate::model::{
    Capture, HostPattern, HttpOptions, Listener, ListenerProtocol, Name, Peers, TableName,
};
use crate::proxy::error::start::StartError;
use crate::proxy::tls::acceptor::TlsAcceptor;
use crate::table::{Publisher, SharedTable, Table};

pub(crate) struct SharedListener {
    pub(crate) table: SharedTable,
    tls: Option<Arc<TlsAcceptor>>,
    pub(crate) listener: Listener,
    /// Each listener of `Listener::by_server_name` appears once, with its patterns.
    chosen_by_sni: Vec<(Vec<HostPattern>, Arc<Self>)>,
    /// The listeners of [`Capture::Inbound`], by the original port.
    pub(crate) captured: Vec<(u16, Arc<Self>)>,
    /// The listener has been removed or replaced, so its connections should drain.
    pub(crate) retired: SetOnce<()>,
}

/// The listener that a socket now serves. The socket closes when the sender is dropped.
pub(crate) type CurrentListener = watch::Receiver<Arc<SharedListener>>;

pub(crate) struct LocalListener {
    /// Loading from this cache reads one shared pointer and writes nothing.
    pub(crate) table: RefCell<Cache<SharedTable, Arc<Table>>>,
    pub(crate) tls: Option<Arc<TlsAcceptor>>,
    pub(crate) protocol: ListenerProtocol,
    pub(crate) peers: Peers,
    pub(crate) http_options: HttpOptions,
    pub(crate) limits: Limits,
    /// The listeners of `by_server_name` share it.
    pub(crate) drain: Rc<Drain>,
    pub(crate) by_server_name: BTreeMap<HostPattern, Rc<Self>>,
    pub(crate) name_and_table: (Name, TableName),
}

impl SharedListener {
    pub(crate) fn new(
        listener: &Listener,
        tables: &mut Publisher,
    ) -> Result<Arc<Self>, StartError> {
        let table = tables.table(&listener.table);
        let tls = (listener.protocol.has_tls()).then(|| TlsAcceptor::new(table.clone(), listener));
        let mut patterns = BTreeMap::<_, (Vec<_>, _)>::new();
        for (pattern, chosen) in &listener.by_server_name {
            let entry = patterns.entry(&chosen.table);
            entry
                .or_insert((Vec::new(), chosen))
                .0
                .push(pattern.clone());
        }
        let chosen_by_sni = (patterns.into_values())
            .map(|(patterns, chosen)| Ok((patterns, Self::new(chosen, tables)?)))
            .collect::<Result<_, StartError>>()?;
        let mut captured = Vec::new();
        if let Some(Capture::Inbound { listeners, .. }) = &listener.capture {
            for (port, listener) in listeners {
                captured.push((*port, Self::new(listener, tables)?));
            }
        }
        Ok(Arc::new(Self {
            chosen_by_sni,
            table,
            tls: tls.transpose()?.map(Arc::new),
            listener: listener.clone(),
            captured,
            retired: SetOnce::new(),
        }))
    }

    pub(crate) fn to_local(&self, limits: &Limits) -> LocalListener {
        self.to_local_with(limits, Rc::default())
    }

    fn to_local_with(&self, limits: &Limits, drain: Rc<Drain>) -> LocalListener {
        let mut by_server_name = BTreeMap::new();
        for (patterns, chosen) in &self.chosen_by_sni {
            let local = Rc::new(chosen.to_local_with(limits, drain.clone()));
            by_server_name.extend(patterns.iter().map(|one| (one.clone(), local.clone())));
        }
        LocalListener {
            table: RefCell::new(Cache::new(self.table.clone())),
            tls: self.tls.clone(),
            protocol: self.listener.protocol,
            peers: self.listener.peers.clone(),
            http_options: self.listener.http_options.clone(),
            limits: limits.with(self.listener.limits),
            drain,
            by_server_name,
            name_and_table: (self.listener.name.clone(), self.listener.table.clone()),
        }
    }
}
