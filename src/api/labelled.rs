use super::{Field, Meta};
use crate::model::Name;

/// A Node or a Namespace, of which only the labels matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labelled {
    pub meta: Meta,
    pub labels: Vec<(Name, Name)>,
}

impl Labelled {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        Self {
            labels: root.get("metadata").get("labels").string_map(),
            meta: meta.finish(root),
        }
    }

    pub fn label(&self, key: &str) -> Option<&Name> {
        let found = self.labels.iter().find(|(name, _)| **name == *key);
        found.map(|(_, value)| value)
    }
}
