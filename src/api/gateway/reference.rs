use super::GROUP;
use crate::api::{Field, Kind, ObjectKey};
use crate::model::Name;

/// Names another object, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The error holds an unknown kind, with its group.
    pub kind: Result<Kind, Name>,
    pub namespace: Option<Name>,
    pub name: Name,
    pub section: Option<Name>,
    pub port: Option<u16>,
    pub line: u32,
}

impl Reference {
    /// `others` are the additional fields that are allowed next to the reference's fields.
    pub(super) fn decode(field: &Field<'_>, default: Kind, others: &[&str]) -> Self {
        field.allow_only(&[&["group", "kind", "namespace", "name"], others].concat());
        Self {
            kind: kind(field, default),
            namespace: field.get("namespace").name(),
            name: field.required_name("name"),
            section: field.get("sectionName").name(),
            port: field.get("port").port(),
            line: field.line(),
        }
    }

    /// `None` unless the reference is to one of `kinds`.
    pub fn key(&self, from: &ObjectKey, kinds: &[Kind]) -> Option<ObjectKey> {
        let kind = self
            .kind
            .as_ref()
            .ok()
            .filter(|kind| kinds.contains(kind))?;
        let namespace = self.namespace.as_ref().unwrap_or(&from.namespace);
        Some(ObjectKey::new(*kind, namespace.clone(), self.name.clone()))
    }

    pub fn kind_name(&self) -> &str {
        self.kind
            .as_ref()
            .map_or_else(|name| &**name, |kind| kind.name())
    }
}

/// Reads the fields `group` and `kind`. An absent field takes its value from `default`.
pub(super) fn kind(field: &Field<'_>, default: Kind) -> Result<Kind, Name> {
    let (group, name) = (field.get("group"), field.get("kind").name());
    let name = name.as_deref().unwrap_or(default.name());
    let written = group.name();
    let group = match written.as_deref() {
        None if !group.is_present() && default.is_of_gateway_api() => GROUP,
        None | Some("core") => "",
        Some(group) => group,
    };
    let is_named = |kind: &Kind| kind.resource()[1] == name && kind.group() == group;
    let unknown = || format!("{name}.{group}").trim_end_matches('.').into();
    Kind::ALL
        .into_iter()
        .chain(Kind::foreign())
        .find(is_named)
        .ok_or_else(unknown)
}
