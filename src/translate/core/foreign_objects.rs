//! Other controllers' objects, by the keys under which routes look for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::index::Index;
use crate::api::ObjectKey;
use crate::api::foreign::Foreign;

#[derive(Default)]
pub(crate) struct ForeignObjects {
    objects: BTreeMap<ObjectKey, Arc<Foreign>>,
    by_lookup_key: Index<ObjectKey, ObjectKey>,
}

impl ForeignObjects {
    /// Returns the lookup keys under which something has changed.
    pub(crate) fn set(&mut self, key: &ObjectKey, new: Option<Arc<Foreign>>) -> Vec<ObjectKey> {
        let old = self.objects.remove(key);
        let is_same =
            (old.as_ref().zip(new.as_ref())).is_some_and(|(old, new)| old.is_equivalent(new));
        let [before, after] =
            [&old, &new].map(|one| one.as_deref().map(Foreign::lookup_keys).unwrap_or_default());
        for lookup_key in &before {
            self.by_lookup_key.remove(lookup_key.clone(), key.clone());
        }
        for lookup_key in &after {
            self.by_lookup_key.insert(lookup_key.clone(), key.clone());
        }
        self.objects.extend(new.map(|new| (key.clone(), new)));
        match is_same {
            true => Vec::new(),
            false => [before, after].concat(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn under(&self, lookup_key: &ObjectKey) -> impl Iterator<Item = &Foreign> + use<'_> {
        let keys = self.by_lookup_key.get(lookup_key);
        keys.filter_map(|key| self.objects.get(key).map(Arc::as_ref))
    }
}
