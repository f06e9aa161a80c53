//! The objects as they now are, and which of them changed since the last translation.

use std::collections::{BTreeMap, BTreeSet};

use super::Update;
use crate::api::{DnsAnswer, Kind, Object, ObjectKey};
use crate::model::{HostPattern, Name};

/// An object's new content, or `None` if it does not exist.
pub type Edit = (ObjectKey, Option<Object>);

#[derive(Clone, Default)]
pub struct Store {
    objects: BTreeMap<ObjectKey, Object>,
    edited: BTreeSet<ObjectKey>,
    answers: BTreeMap<Name, DnsAnswer>,
    owners: BTreeMap<HostPattern, Option<Name>>,
    is_synced: bool,
}

impl Store {
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Apply(object) => self.insert(object),
            Update::Delete(key) => self.remove(key),
            Update::Replace {
                kind,
                namespace,
                objects,
            } => self.replace(kind, namespace.as_deref(), objects),
            Update::Batch(updates) => updates.into_iter().for_each(|update| self.apply(update)),
            Update::Owners(changes) => self.owners.extend(changes),
            Update::Synced => self.is_synced = true,
            Update::Resolved(name, answer) => drop(self.answers.insert(name, answer)),
        }
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.objects.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.objects.keys()
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    pub fn edited(&self) -> &BTreeSet<ObjectKey> {
        &self.edited
    }

    /// One edit for each object that changed since the last call.
    pub fn take_edits(&mut self) -> Vec<Edit> {
        let edit = |key| {
            let object = self.objects.get(&key).cloned();
            (key, object)
        };
        let edited = std::mem::take(&mut self.edited);
        edited.into_iter().map(edit).collect()
    }

    pub fn take_answers(&mut self) -> BTreeMap<Name, DnsAnswer> {
        std::mem::take(&mut self.answers)
    }

    /// What has changed in the record of hosts' owners since the last call.
    pub fn take_owners(&mut self) -> BTreeMap<HostPattern, Option<Name>> {
        std::mem::take(&mut self.owners)
    }

    /// Drops an object without counting that as an edit.
    pub fn forget(&mut self, key: &ObjectKey) {
        self.objects.remove(key);
    }

    fn insert(&mut self, object: Object) {
        if self.objects.get(object.key()) != Some(&object) {
            self.edited.insert(object.key().clone());
            self.objects.insert(object.key().clone(), object);
        }
    }

    fn remove(&mut self, key: ObjectKey) {
        self.objects.remove(&key);
        // This is an edit even if the object was never stored, so that a wanted Secret is known to
        // be absent.
        self.edited.insert(key);
    }

    fn replace(&mut self, kind: Kind, namespace: Option<&str>, objects: Vec<Object>) {
        let kept: BTreeSet<_> = objects.iter().map(Object::key).collect();
        let first = ObjectKey::new(kind, namespace.unwrap_or_default(), "");
        let gone: Vec<_> = (self.objects.range(first..).map(|(key, _)| key))
            .take_while(|key| key.kind == kind && namespace.is_none_or(|n| *n == *key.namespace))
            .filter(|key| !kept.contains(key))
            .cloned()
            .collect();
        gone.into_iter().for_each(|key| self.remove(key));
        objects.into_iter().for_each(|object| self.insert(object));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(namespace: &str, name: &str) -> Object {
        let json = serde_json::json!({"metadata": {"namespace": namespace, "name": name}});
        Object::from_cluster(Kind::Service, &serde_json::from_value(json).unwrap())
    }

    #[test]
    fn a_relist_edits_only_what_differs_in_its_namespace() {
        let mut store = Store::default();
        for (namespace, name) in [("a", "x"), ("b", "gone"), ("b", "same"), ("c", "x")] {
            store.apply(Update::Apply(service(namespace, name)));
        }
        store.take_edits();
        store.apply(Update::Replace {
            kind: Kind::Service,
            namespace: Some("b".into()),
            objects: vec![service("b", "same"), service("b", "new")],
        });
        let key = |name: &str| ObjectKey::new(Kind::Service, "b", name);
        let expected = [(key("gone"), None), (key("new"), Some(service("b", "new")))];
        assert_eq!(store.take_edits(), expected);
    }
}
