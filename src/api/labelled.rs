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
        let metadata = root.get("metadata");
        let labels = metadata.get("labels");
        let labels =
            (labels.entries()).map(|(key, value)| (key.clone(), value.name().unwrap_or_default()));
        Self {
            labels: labels.collect(),
            meta: meta.finish(root),
        }
    }

    pub fn label(&self, key: &str) -> Option<&Name> {
        let found = self.labels.iter().find(|(name, _)| **name == *key);
        found.map(|(_, value)| value)
    }
}
