//! Other controllers' annotations and objects, read only to learn whether they control access.

mod annotations;
mod content;
mod kinds;
mod references;
mod targets;
#[cfg(test)]
mod tests;

pub use annotations::{
    Requirement, covers_group, covers_host, is_foreign_annotation, requirement_of,
};
pub use content::AccessControl;
pub use kinds::ForeignKind;
pub use references::{Reference, references};
pub use targets::Target;

use super::{Field, Kind, Meta, Node, ObjectKey};
use crate::model::Name;
use kinds::Content;

/// Another controller's object, without its settings, because they may include credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Foreign {
    pub meta: Meta,
    /// Its kind, namespace and name, for messages.
    pub title: Name,
    pub control: Option<AccessControl>,
    pub chain: Box<[Reference]>,
    /// Empty unless the object is a policy with a `control`.
    pub targets: Box<[Target]>,
}

impl Foreign {
    pub(super) fn decode(kind: ForeignKind, mut meta: Meta, root: &Field<'_>) -> Self {
        let nothing = Node::NOTHING;
        let object = root.node().unwrap_or(&nothing);
        let (spec, mut title) = (object.get("spec").unwrap_or(&nothing), meta.key.to_string());
        if let (ForeignKind::UNLISTED_POLICY, Some(own)) =
            (kind, object.get("kind").and_then(Node::text))
        {
            title = title.replacen(meta.key.kind.name(), &own.escape_debug().to_string(), 1);
            // Two unlisted policies of different kinds may have the same name.
            meta.key.name = format!("{}.{own}", meta.key.name).into();
        }
        let control = content::control(kind.content(), object);
        Self {
            title: title.into(),
            chain: references::chain(&meta.key, spec),
            targets: match control.is_some() && kind.is_policy() {
                true => targets::decode(&meta.key, spec),
                false => Box::default(),
            },
            control,
            meta,
        }
    }

    /// Whether an object of a kind that we do not know is a policy that seems to control access.
    pub fn is_unlisted_policy(object: &Node) -> bool {
        let has = |key| {
            object
                .get("spec")
                .is_some_and(|spec| spec.get(key).is_some())
        };
        let version = object.get("apiVersion").and_then(Node::text);
        // Linkerd enforces its policies in the backend's pod, whichever proxy sends the request.
        (has("targetRef") || has("targetRefs") || has("targetSelectors"))
            && !version.is_some_and(|version| version.starts_with("policy.linkerd.io/"))
            && content::control(Content::UnlistedPolicy, object).is_some()
    }

    pub fn is_policy(&self) -> bool {
        matches!(self.meta.key.kind, Kind::Foreign(kind) if kind.is_policy())
    }

    /// The keys that index this object: the keys of its targets, or the keys that references to it
    /// use.
    pub fn lookup_keys(&self) -> Vec<ObjectKey> {
        match self.is_policy() {
            true => self
                .targets
                .iter()
                .map(|target| target.key.clone())
                .collect(),
            false => references::lookup_keys(&self.meta.key),
        }
    }

    /// Ignores status, because every status write by the other controller reaches us as an edit.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        (&self.control, &self.chain, &self.targets)
            == (&other.control, &other.chain, &other.targets)
    }
}
