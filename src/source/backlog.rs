//! The updates that wait for a busy reader.

use std::collections::BTreeMap;

use super::Update;
use crate::api::{DnsAnswer, Kind, Object, ObjectKey};
use crate::model::{HostPattern, Name};

/// Keeps only the latest update for each object, list and name, so a source never has to wait.
#[derive(Default)]
pub struct Backlog {
    lists: BTreeMap<(Kind, Option<Name>), Vec<Object>>,
    /// Each of these is newer than any list that covers it.
    objects: BTreeMap<ObjectKey, Option<Object>>,
    answers: BTreeMap<Name, DnsAnswer>,
    owners: BTreeMap<HostPattern, Option<Name>>,
    is_synced: bool,
}

impl Backlog {
    pub fn push(&mut self, update: Update) {
        match update {
            Update::Apply(object) => drop(self.objects.insert(object.key().clone(), Some(object))),
            Update::Delete(key) => drop(self.objects.insert(key, None)),
            Update::Replace {
                kind,
                namespace,
                objects,
            } => {
                let covers = |other_kind: Kind, other: Option<&Name>| {
                    other_kind == kind && (namespace.is_none() || namespace.as_ref() == other)
                };
                (self.objects).retain(|key, _| !covers(key.kind, Some(&key.namespace)));
                (self.lists).retain(|(kind, namespace), _| !covers(*kind, namespace.as_ref()));
                self.lists.insert((kind, namespace), objects);
            }
            Update::Batch(updates) => updates.into_iter().for_each(|update| self.push(update)),
            Update::Synced => self.is_synced = true,
            Update::Resolved(name, answer) => drop(self.answers.insert(name, answer)),
            Update::Owners(changes) => self.owners.extend(changes),
        }
    }

    /// Returns updates that have the same effect as all that were pushed.
    pub fn into_updates(self) -> impl Iterator<Item = Update> {
        let lists = self.lists.into_iter();
        let lists = lists.map(|((kind, namespace), objects)| Update::Replace {
            kind,
            namespace,
            objects,
        });
        let objects = self.objects.into_iter();
        let answers = self.answers.into_iter();
        lists
            .chain(objects.map(|(key, object)| object.map_or(Update::Delete(key), Update::Apply)))
            .chain(answers.map(|(name, answer)| Update::Resolved(name, answer)))
            .chain([Update::Owners(self.owners.into_iter().collect())])
            .chain(self.is_synced.then_some(Update::Synced))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::source::Store;

    fn random_service(random: &mut Rng, namespace: Option<&str>) -> Object {
        let json = serde_json::json!({"metadata": {
            "namespace": namespace.unwrap_or(["a", "b"][random.usize(..2)]),
            "name": random.char('x'..='z'),
            "resourceVersion": random.u32(..).to_string(),
        }});
        Object::from_cluster(Kind::Service, &serde_json::from_value(json).unwrap())
    }

    #[test]
    fn a_store_ends_up_the_same_with_and_without_a_backlog() {
        let random = &mut Rng::with_seed(1);
        let (mut direct, mut delayed) = (Store::default(), Store::default());
        for _ in 0..300 {
            let mut backlog = Backlog::default();
            for _ in 0..random.usize(..8) {
                let namespace = [None, Some("a"), Some("b")][random.usize(..3)];
                let object = random_service(random, namespace);
                let update = match random.u8(..4) {
                    0 => Update::Delete(object.key().clone()),
                    1 => Update::Replace {
                        kind: Kind::Service,
                        namespace: namespace.map(Name::from),
                        objects: vec![object],
                    },
                    _ => Update::Apply(object),
                };
                direct.apply(update.clone());
                backlog.push(update);
            }
            (backlog.into_updates()).for_each(|update| delayed.apply(update));
            assert!(direct.objects().eq(delayed.objects()));
        }
    }
}
