//! Stores and indexes all Gateway API objects, including other controllers'.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::gateway::{Class, Gateway, Resource, Spec};
use crate::api::{Kind, Labelled, ObjectKey};
use crate::model::Name;
use crate::translate::core::index::Index;

#[derive(Default)]
pub(super) struct Catalog {
    resources: BTreeMap<ObjectKey, Arc<Resource>>,
    /// Indexed by the result of [`applies_to`].
    dependants: Index<ObjectKey, ObjectKey>,
    namespaces: BTreeMap<Name, Arc<Labelled>>,
}

impl Catalog {
    /// Returns the object that was replaced.
    pub(super) fn set(
        &mut self,
        key: &ObjectKey,
        new: Option<Arc<Resource>>,
    ) -> Option<Arc<Resource>> {
        let old = self.resources.remove(key);
        for subject in old.iter().flat_map(|old| applies_to(old)) {
            self.dependants.remove(subject, key.clone());
        }
        for subject in new.iter().flat_map(|new| applies_to(new)) {
            self.dependants.insert(subject, key.clone());
        }
        self.resources
            .extend(new.map(|new| (new.meta.key.clone(), new)));
        old
    }

    /// Returns whether the namespace's labels changed.
    pub(super) fn set_namespace(&mut self, name: &Name, new: Option<Arc<Labelled>>) -> bool {
        let old = self.namespaces.remove(name);
        let differs = old.as_ref().map(|old| &old.labels) != new.as_ref().map(|new| &new.labels);
        self.namespaces.extend(new.map(|new| (name.clone(), new)));
        differs
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Arc<Resource>> {
        self.resources.get(key)
    }

    pub(super) fn class(&self, name: &Name) -> Option<&Class> {
        match &self.get(&class_key(name))?.spec {
            Spec::Class(class) => Some(class),
            _ => None,
        }
    }

    pub(super) fn gateway(&self, key: &ObjectKey) -> Option<&Gateway> {
        match &self.get(key)?.spec {
            Spec::Gateway(gateway) => Some(gateway),
            _ => None,
        }
    }

    /// An empty namespace means all namespaces.
    pub(super) fn keys_of(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &ObjectKey> {
        let keys = self.resources.range(ObjectKey::new(kind, namespace, "")..);
        keys.map(|(key, _)| key).take_while(move |key| {
            key.kind == kind && (namespace.is_empty() || *key.namespace == *namespace)
        })
    }

    pub(super) fn namespace(&self, name: &Name) -> Option<&Labelled> {
        self.namespaces.get(name).map(Arc::as_ref)
    }

    /// Returns the objects that apply to the given object, oldest first.
    pub(super) fn applying_to(&self, subject: &ObjectKey) -> Vec<&Resource> {
        let keys = self.dependants.get(subject);
        let mut found: Vec<_> = keys
            .filter_map(|key| self.get(key))
            .map(Arc::as_ref)
            .collect();
        found.sort_by_key(|resource| resource.meta.created_or_max());
        found
    }
}

/// A ListenerSet's Gateway, a policy's Services, or a grant's [`grants_in`].
pub(super) fn applies_to(resource: &Resource) -> Vec<ObjectKey> {
    let key = &resource.meta.key;
    match &resource.spec {
        Spec::ListenerSet(set) => Vec::from_iter(set.parent.key(key, &[Kind::Gateway])),
        Spec::ReferenceGrant(_) => vec![grants_in(&key.namespace)],
        Spec::BackendTlsPolicy(policy) => (policy.targets.iter())
            .filter_map(|target| target.key(key, &[Kind::Service]))
            .collect(),
        Spec::Class(_) | Spec::Gateway(_) | Spec::Route(_) => Vec::new(),
    }
}

/// Returns a key that stands for all the ReferenceGrants of a namespace.
pub(super) fn grants_in(namespace: &Name) -> ObjectKey {
    ObjectKey::new(Kind::ReferenceGrant, namespace.clone(), "")
}

pub(super) fn class_key(name: &Name) -> ObjectKey {
    ObjectKey::new(Kind::GatewayClass, "", name.clone())
}
