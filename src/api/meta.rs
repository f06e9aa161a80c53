use std::fmt;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Field, Finding, Kind, Quoted};
use crate::model::{Name, Origin};

pub(super) const METADATA_FIELDS: [&str; 16] = [
    "name",
    "namespace",
    "annotations",
    "labels",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
    "generateName",
    "selfLink",
    "clusterName",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: Name,
    pub name: Name,
}

impl ObjectKey {
    pub fn new(kind: Kind, namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The object's name in the model.
    pub fn origin(&self) -> Origin {
        Origin {
            kind: self.kind.name(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    pub fn of(origin: &Origin) -> Option<Self> {
        let (namespace, name) = (origin.namespace.clone(), origin.name.clone());
        Some(Self::new(Kind::named(origin.kind)?, namespace, name))
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, kind: Kind, name: &Name) -> Self {
        Self::new(kind, self.namespace.clone(), name.clone())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind.name())?;
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace.escape_debug())?;
        }
        write!(f, "{}", self.name.escape_debug())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub key: ObjectKey,
    pub uid: Option<Name>,
    pub resource_version: Option<Name>,
    pub created: Option<Timestamp>,
    /// `None` for an object from a cluster.
    pub location: Option<Location>,
    /// What could not be read.
    pub problems: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub file: Arc<Path>,
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for character in self.file.to_string_lossy().chars() {
            match character.is_control() {
                true => write!(f, "{}", character.escape_debug())?,
                false => write!(f, "{character}")?,
            }
        }
        match self.line {
            0 => Ok(()),
            line => write!(f, ":{line}"),
        }
    }
}

impl Meta {
    pub fn new(key: ObjectKey) -> Self {
        Self {
            key,
            uid: None,
            resource_version: None,
            created: None,
            location: None,
            problems: Vec::new(),
        }
    }

    /// Sorts the oldest object first. An object without a creation time is not yet created, and
    /// sorts last.
    pub fn created_or_max(&self) -> Timestamp {
        self.created.unwrap_or(Timestamp::MAX)
    }

    pub(super) fn decode(kind: Kind, root: &Field<'_>, location: Option<Location>) -> Self {
        let metadata = root.get("metadata");
        let namespace = match kind.is_namespaced() {
            true => identifier(&metadata.get("namespace")),
            false => Some("".into()),
        };
        let name = identifier(&metadata.get("name").required());
        let created = metadata.get("creationTimestamp");
        Self {
            key: ObjectKey {
                kind,
                namespace: namespace.unwrap_or_else(|| "default".into()),
                name: name.unwrap_or_default(),
            },
            uid: metadata.get("uid").name(),
            resource_version: metadata.get("resourceVersion").name(),
            created: created.time(),
            location,
            problems: Vec::new(),
        }
    }

    /// Adds the problems met while reading the rest of the object.
    pub(super) fn finish(self, root: &Field<'_>) -> Self {
        let problems = root.take_problems();
        Self { problems, ..self }
    }
}

/// This check is less strict than the API server, which would refuse capitals and underscores too.
fn identifier(field: &Field<'_>) -> Option<Name> {
    let name = field.name()?;
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if name.len() > 253 || !name.bytes().all(is_allowed) {
        let fix = "use up to 253 lower-case letters, digits, \"-\" and \".\"";
        field.invalid(&format!("{} is not a valid name", Quoted(&name)), fix);
    }
    Some(name)
}
