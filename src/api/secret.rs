use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Field, Finding, Kind, Meta, ObjectKey};

/// The TLS half of a Secret, whatever its type, or the `ca.crt` of a ConfigMap. Other entries are
/// never kept.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub meta: Meta,
    /// `tls.crt`; empty if there is none.
    pub certificate: Box<[u8]>,
    /// `tls.key`; empty if there is none.
    pub key: Box<[u8]>,
    /// `ca.crt`; empty if there is none.
    pub authorities: Box<[u8]>,
}

impl Secret {
    /// Stands for a Secret that may exist but could not be fetched, as after a 403.
    pub fn unreadable(key: ObjectKey, cause: &str) -> Self {
        let mut meta = Meta::new(key);
        let message = format!("cannot be fetched: {cause}");
        meta.problems.push(Finding::error("Unreadable", message));
        Self::empty(meta)
    }

    pub fn empty(meta: Meta) -> Self {
        Self {
            meta,
            certificate: Box::default(),
            key: Box::default(),
            authorities: Box::default(),
        }
    }

    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        if meta.key.kind == Kind::ConfigMap {
            let text = root.get("data").get("ca.crt").name().unwrap_or_default();
            return Self {
                authorities: text.as_bytes().into(),
                ..Self::empty(meta.finish(root))
            };
        }
        Self {
            certificate: entry(root, "tls.crt").unwrap_or_default(),
            key: entry(root, "tls.key").unwrap_or_default(),
            authorities: entry(root, "ca.crt").unwrap_or_default(),
            meta: meta.finish(root),
        }
    }
}

fn entry(root: &Field<'_>, name: &str) -> Option<Box<[u8]>> {
    if let Some(text) = root.get("stringData").get(name).name() {
        return Some(text.as_bytes().into());
    }
    let data = root.get("data");
    let field = data.get(name);
    // `base64` without `-w0` wraps its lines.
    let encoded: String = field.name()?.split_ascii_whitespace().collect();
    let decoded = BASE64_STANDARD.decode(encoded).ok();
    if decoded.is_none() {
        field.invalid("is not base64", "encode it, or move it to stringData");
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
