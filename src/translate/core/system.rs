//! Facts about the machine, which take I/O to find out.
//!
//! A lookup of an unknown fact records a query and returns a placeholder. Whatever was being built
//! is then discarded, and is built again after the caller has answered.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::model::CaBundle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SystemQuery {
    /// Answer it in [`SystemInfo::cas`].
    Cas,
    /// Answer it in [`SystemInfo::is_local`].
    IsLocal(IpAddr),
}

#[derive(Default)]
pub struct SystemInfo {
    /// The system's CAs, which may be an empty bundle. They are asked for only once.
    pub cas: Option<CaBundle>,
    /// Whether each address belongs to this machine. The answers last for one translation.
    pub is_local: BTreeMap<IpAddr, bool>,
    queries: RefCell<BTreeSet<SystemQuery>>,
}

impl SystemInfo {
    /// Returns `None` if the system has no CAs.
    pub(crate) fn ca_bundle(&self) -> Option<CaBundle> {
        if self.cas.is_none() {
            self.queries.borrow_mut().insert(SystemQuery::Cas);
        }
        self.cas.clone().filter(|cas| !cas.is_empty())
    }

    pub(crate) fn is_local_address(&self, address: IpAddr) -> bool {
        let answer = self.is_local.get(&address);
        if answer.is_none() {
            self.queries
                .borrow_mut()
                .insert(SystemQuery::IsLocal(address));
        }
        answer == Some(&true)
    }

    pub(crate) fn has_queries(&self) -> bool {
        !self.queries.borrow().is_empty()
    }

    pub(crate) fn take_queries(&mut self) -> BTreeSet<SystemQuery> {
        self.queries.take()
    }
}
