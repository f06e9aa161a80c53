//! Services as versions of an application: which belong together, and which have a ready pod.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Services;
use crate::api::{ObjectKey, Service};
use crate::model::{HostPattern, Name};

/// A kind of change that is too frequent to send to every plan, so plans subscribe to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Signal {
    /// The objects that have rules for a host changed.
    Claims(HostPattern),
    /// A Service's endpoints changed.
    Readiness(ObjectKey),
    /// A configuration's Services or their endpoints changed.
    Configuration { namespace: Name, name: Name },
}

impl Services {
    pub(crate) fn take_signals(&mut self) -> BTreeSet<Signal> {
        std::mem::take(&mut self.signals)
    }

    /// Returns the revisions, newest first. A revision with a generation is newer than any revision
    /// without.
    pub(crate) fn revisions(&self, configuration: &Signal) -> Vec<&Service> {
        let keys = self.revisions.get(configuration);
        let mut found: Vec<_> = keys.filter_map(|key| self.get(key)).collect();
        found.sort_by_key(|&service| {
            let generation = service
                .revision
                .as_ref()
                .and_then(|revision| revision.generation);
            let (created, name) = (service.meta.created_or_max(), &service.meta.key.name);
            // Creation times are in whole seconds, or missing. Comparing lengths first puts v10
            // after v9.
            Reverse((generation, created, name.len(), name))
        });
        found
    }

    pub(crate) fn is_ready(&self, key: &ObjectKey) -> bool {
        let mut slices = self.slices_of(key).peekable();
        let is_assumed = self.may_have_unread_slices(key) && slices.peek().is_none();
        is_assumed
            || self
                .get(key)
                .is_some_and(|service| service.external_name.is_some())
            || slices.any(|slice| slice.endpoints.iter().any(|endpoint| endpoint.is_ready))
    }

    pub(super) fn move_revision(
        &mut self,
        key: &ObjectKey,
        old: Option<&Service>,
        new: Option<&Service>,
    ) {
        if let Some(configuration) = old.and_then(configuration_of) {
            self.revisions.remove(configuration.clone(), key.clone());
            self.signals.insert(configuration);
        }
        if let Some(configuration) = new.and_then(configuration_of) {
            self.revisions.insert(configuration.clone(), key.clone());
            self.signals.insert(configuration);
        }
    }

    pub(super) fn signal_readiness(&mut self, key: &ObjectKey) {
        let configuration = self.get(key).and_then(configuration_of);
        self.signals.extend(configuration);
        self.signals.insert(Signal::Readiness(key.clone()));
    }
}

fn configuration_of(service: &Service) -> Option<Signal> {
    let revision = service
        .revision
        .as_ref()
        .filter(|_| service.route_owner.is_none())?;
    Some(Signal::Configuration {
        namespace: service.meta.key.namespace.clone(),
        name: revision.configuration.clone(),
    })
}
