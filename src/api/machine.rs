use super::{Field, Meta};
use crate::model::Name;

/// A Node, of which only the labels that say where it is matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub meta: Meta,
    pub labels: Vec<(Name, Name)>,
}

impl Machine {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let metadata = root.get("metadata");
        let labels = metadata.get("labels");
        let labels =
            (labels.entries()).filter_map(|(key, value)| Some((key.clone(), value.name()?)));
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
