//! Which definition of each object counts, when files come, go and repeat each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Finding, Kind, Object, ObjectKey};
use crate::manifest::Definition;
use crate::manifest::walk::FileName;
use crate::model::Name;
use crate::source::Update;

/// An object, then where it is defined: the file, and its place among the file's objects.
type Slot = (ObjectKey, Option<(FileName, usize)>);

#[derive(Default)]
pub(super) struct Catalog {
    /// Empty means all namespaces.
    namespaces: Vec<Name>,
    /// The install's namespace, if it is known.
    pub(super) own_namespace: Option<Name>,
    definitions: BTreeMap<Slot, Definition>,
    keys_in_file: BTreeMap<FileName, Vec<ObjectKey>>,
    touched: BTreeSet<ObjectKey>,
}

impl Catalog {
    pub(super) fn new(namespaces: Vec<Name>) -> Self {
        Self {
            namespaces,
            ..Self::default()
        }
    }

    pub(super) fn set(&mut self, file: &FileName, mut definitions: Vec<Definition>) {
        self.remove(file);
        definitions.retain(|definition| self.is_in_scope(&definition.object));
        let keys: Vec<_> = definitions.iter().map(|d| d.object.key().clone()).collect();
        for (index, (key, definition)) in keys.iter().zip(definitions).enumerate() {
            self.touched.insert(key.clone());
            self.definitions
                .insert((key.clone(), Some((file.clone(), index))), definition);
        }
        self.keys_in_file.insert(file.clone(), keys);
    }

    pub(super) fn remove(&mut self, file: &FileName) -> Vec<Definition> {
        let keys = self.keys_in_file.remove(file).unwrap_or_default();
        self.touched.extend(keys.iter().cloned());
        let slots = keys
            .into_iter()
            .enumerate()
            .map(|(i, key)| (key, Some((file.clone(), i))));
        slots
            .filter_map(|slot| self.definitions.remove(&slot))
            .collect()
    }

    /// How many objects [`Self::take_updates`] would delete.
    pub(super) fn deletions(&self) -> usize {
        self.touched
            .iter()
            .filter(|key| self.definitions_of(key).next().is_none())
            .count()
    }

    pub(super) fn take_updates(&mut self) -> Vec<Update> {
        let update = |key| match self.object(&key) {
            Some(object) => Update::Apply(object),
            None => Update::Delete(key),
        };
        let updates = self.touched.iter().cloned().map(update).collect();
        self.touched.clear();
        updates
    }

    pub(super) fn digests(&self) -> impl Iterator<Item = (ObjectKey, u64)> {
        (self.definitions.iter()).map(|((key, _), definition)| (key.clone(), definition.digest))
    }

    /// The last definition wins, as it would with `kubectl apply`.
    pub(super) fn object(&self, key: &ObjectKey) -> Option<Object> {
        let definitions: Vec<_> = self.definitions_of(key).collect();
        let (last, earlier) = definitions.split_last()?;
        let mut object = last.object.clone();
        let differing = earlier.iter().rfind(|other| other.digest != last.digest);
        if let Some(other) = differing.or(earlier.last())
            && let Some(place) = &other.object.meta().location
        {
            let finding = match differing {
                Some(_) => Finding::warning(
                    "Duplicate",
                    format!("replaces another definition at {place}"),
                ),
                None => Finding::note("Duplicate", format!("repeats the definition at {place}")),
            };
            object
                .meta_mut()
                .problems
                .push(finding.fix("remove or rename one of them"));
        }
        Some(object)
    }

    fn definitions_of(&self, key: &ObjectKey) -> impl Iterator<Item = &Definition> {
        (self.definitions.range((key.clone(), None)..))
            .take_while(move |((other, _), _)| other == key)
            .map(|(_, definition)| definition)
    }

    fn is_in_scope(&self, object: &Object) -> bool {
        let key = object.key();
        let is_own = (self.own_namespace.as_ref()).map(|own| *own == key.namespace);
        // A policy on a class covers the routes of every namespace, and may name a Service.
        let is_for_classes = match object {
            Object::RoutePolicy(policy) => is_own.unwrap_or_else(|| policy.targets_a_class()),
            _ => {
                is_own == Some(true)
                    && matches!(
                        key.kind,
                        Kind::Service | Kind::EndpointSlice | Kind::BackendTlsPolicy
                    )
            }
        };
        is_for_classes
            || !key.kind.is_namespaced()
            // The default certificate and the controller's ConfigMaps may be in any namespace.
            || matches!(key.kind, Kind::Secret | Kind::ConfigMap)
            || self.namespaces.is_empty()
            || self.namespaces.contains(&key.namespace)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::manifest::{Limits, read};

    #[test]
    fn a_namespace_filter_keeps_cluster_scoped_objects() {
        let text = "\
- {kind: GatewayClass, metadata: {name: ours}}
- {kind: Namespace, metadata: {name: shop}}
- {kind: Service, metadata: {name: kept, namespace: shop}}
- {kind: Service, metadata: {name: dropped, namespace: other}}
";
        let path = Path::new("f").into();
        let definitions = read(text.as_bytes(), &path, Limits::default())
            .unwrap()
            .definitions;
        let mut catalog = Catalog::new(vec!["shop".into()]);
        catalog.set(&FileName { root: 0, path }, definitions);
        let names: Vec<_> = catalog.touched.iter().map(|key| &*key.name).collect();
        assert_eq!(names, ["kept", "shop", "ours"]);
    }
}
