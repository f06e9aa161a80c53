//! The DNS names in use, of ExternalName Services and of URLs, and what they resolve to.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::DnsAnswer;
use crate::api::ObjectKey;
use crate::model::Name;
use crate::translate::core::index::Index;

#[derive(Default)]
pub(super) struct DnsNames {
    of_service: BTreeMap<ObjectKey, Name>,
    services: Index<Name, ObjectKey>,
    /// Every name that was sent to the resolver. The value is `None` until the first answer.
    answers: BTreeMap<Name, Option<DnsAnswer>>,
    /// The names that may have to be added to or removed from `answers`.
    dirty: BTreeSet<Name>,
}

impl DnsNames {
    pub(super) fn set(&mut self, service: &ObjectKey, name: Option<&Name>) {
        if let Some(old) = self.of_service.remove(service) {
            self.services.remove(old.clone(), service.clone());
            self.dirty.insert(old);
        }
        if let Some(name) = name {
            self.of_service.insert(service.clone(), name.clone());
            self.services.insert(name.clone(), service.clone());
            self.dirty.insert(name.clone());
        }
    }

    /// Returns the Services that the answer affects.
    pub(super) fn set_dns_answer(
        &mut self,
        name: &Name,
        answer: DnsAnswer,
    ) -> impl Iterator<Item = &ObjectKey> {
        if let Some(known) = self.answers.get_mut(name) {
            *known = Some(answer);
        }
        self.services.get(name)
    }

    pub(super) fn answer(&self, name: &Name) -> Option<&DnsAnswer> {
        self.answers.get(name)?.as_ref()
    }

    pub(super) fn is_awaiting(&self) -> bool {
        self.answers.values().any(Option::is_none)
    }

    /// Returns the names to start resolving (`true`) or to stop resolving.
    pub(super) fn take_requests(&mut self) -> BTreeMap<Name, bool> {
        let mut requests = BTreeMap::new();
        for name in std::mem::take(&mut self.dirty) {
            let is_used = self.services.get(&name).next().is_some();
            match (is_used, self.answers.contains_key(&name)) {
                (true, false) => self.answers.insert(name.clone(), None),
                (false, true) => self.answers.remove(&name),
                _ => continue,
            };
            requests.insert(name, is_used);
        }
        requests
    }
}
