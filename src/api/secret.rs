use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Field, Finding, Kind, Meta, ObjectKey};
use crate::model::Name;

/// A Secret of any type, or a ConfigMap.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub meta: Meta,
    /// `tls.crt`; empty if there is none.
    pub certificate: Box<[u8]>,
    /// `tls.key`; empty if there is none.
    pub key: Box<[u8]>,
    /// `ca.crt`; empty if there is none.
    pub cas: Box<[u8]>,
    /// All other entries.
    pub entries: Box<[Entry]>,
    /// The account that runs `check` may not read the object, so it is assumed to exist.
    pub is_hidden: bool,
}

/// Not `Debug`, because it may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: Name,
    pub value: Box<[u8]>,
    pub line: u32,
}

impl Secret {
    /// A placeholder for a Secret that may exist but could not be fetched, as after a 403.
    pub fn unreadable(key: ObjectKey, cause: &str) -> Self {
        let mut meta = Meta::new(key);
        let message = format!("cannot be fetched: {cause}");
        meta.problems.push(Finding::error("Unreadable", message));
        Self::empty(meta)
    }

    pub fn hidden(key: ObjectKey) -> Self {
        Self {
            is_hidden: true,
            ..Self::empty(Meta::new(key))
        }
    }

    pub fn empty(meta: Meta) -> Self {
        Self {
            meta,
            certificate: Box::default(),
            key: Box::default(),
            cas: Box::default(),
            entries: Box::default(),
            is_hidden: false,
        }
    }

    pub fn entry(&self, name: &str) -> Option<&[u8]> {
        self.entries
            .iter()
            .find(|entry| *entry.name == *name)
            .map(|entry| &*entry.value)
    }

    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        if meta.key.kind == Kind::ConfigMap {
            root.allow_only(&[
                "apiVersion",
                "kind",
                "metadata",
                "data",
                "binaryData",
                "immutable",
            ]);
            let data = root.get("data");
            let cas = plain(&data.get("ca.crt")).unwrap_or_default();
            let others = data.entries().filter(|(name, _)| &***name != "ca.crt");
            return Self {
                entries: others
                    .map(|(name, field)| Entry::decode(name, &field, plain))
                    .collect(),
                cas,
                ..Self::empty(meta.finish(root))
            };
        }
        Self {
            certificate: entry(root, "tls.crt").unwrap_or_default(),
            key: entry(root, "tls.key").unwrap_or_default(),
            cas: entry(root, "ca.crt").unwrap_or_default(),
            // An error in another entry must not cost a host its certificate.
            entries: root.ignoring_errors(other_entries),
            is_hidden: false,
            meta: meta.finish(root),
        }
    }
}

impl Entry {
    fn decode(name: &Name, field: &Field<'_>, read: fn(&Field<'_>) -> Option<Box<[u8]>>) -> Self {
        Self {
            name: name.clone(),
            value: read(field).unwrap_or_default(),
            line: field.line(),
        }
    }
}

/// `stringData` overrides `data`.
fn other_entries(root: &Field<'_>) -> Box<[Entry]> {
    let mut all = BTreeMap::new();
    for (name, field) in root.get("data").entries() {
        all.insert(name.clone(), Entry::decode(name, &field, decoded));
    }
    for (name, field) in root.get("stringData").entries() {
        all.insert(name.clone(), Entry::decode(name, &field, plain));
    }
    all.retain(|name, _| !matches!(&**name, "tls.crt" | "tls.key" | "ca.crt"));
    all.into_values().collect()
}

fn entry(root: &Field<'_>, name: &str) -> Option<Box<[u8]>> {
    plain(&root.get("stringData").get(name)).or_else(|| decoded(&root.get("data").get(name)))
}

fn plain(field: &Field<'_>) -> Option<Box<[u8]>> {
    Some(field.name()?.as_bytes().into())
}

fn decoded(field: &Field<'_>) -> Option<Box<[u8]>> {
    // `base64` without `-w0` wraps its lines.
    let encoded: String = field.name()?.split_ascii_whitespace().collect();
    let decoded = BASE64_STANDARD.decode(encoded).ok();
    if decoded.is_none() {
        field.invalid(
            "is not base64",
            "encode the value in base64, or move it to stringData",
        );
    }
    decoded.map(Vec::into_boxed_slice)
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The key must never reach a log.
        f.debug_struct("Secret")
            .field("meta", &self.meta)
            .finish_non_exhaustive()
    }
}
