//! Header compression (RFC 7541).

mod decode;
pub(super) mod encode;
mod huffman;
mod static_table;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use crate::wire::fields::{is_essential, without_control_bytes};
pub use decode::Decoder;

/// What each field adds to the size of a table or of a header list.
const FIELD_OVERHEAD: usize = 32;

/// A decoded field. It is validated once, however often the peer refers to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Pseudo(Pseudo, Bytes),
    Header(HeaderName, HeaderValue),
    /// The value had control bytes, which are now spaces.
    Repaired(HeaderName, HeaderValue),
    /// HTTP/2 allows the field's name, but HTTP does not.
    Unusable,
    /// The field makes its message malformed (RFC 9113 §8.2.1). The name may still be valid.
    Malformed(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Pseudo(Pseudo),
    Header(HeaderName),
    Unusable,
    Malformed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pseudo {
    Authority,
    Method,
    Path,
    Scheme,
    Status,
}

impl Name {
    fn parse(name: &[u8]) -> Self {
        let is_forbidden = |byte: &u8| matches!(byte, 0..=b' ' | b'A'..=b'Z' | b':' | 0x7f..);
        match name {
            b":authority" => Self::Pseudo(Pseudo::Authority),
            b":method" => Self::Pseudo(Pseudo::Method),
            b":path" => Self::Pseudo(Pseudo::Path),
            b":scheme" => Self::Pseudo(Pseudo::Scheme),
            b":status" => Self::Pseudo(Pseudo::Status),
            _ if name.is_empty() || name.iter().any(is_forbidden) => Self::Malformed,
            _ => HeaderName::from_bytes(name).map_or(Self::Unusable, Self::Header),
        }
    }
}

impl Field {
    #[inline(always)]
    fn new(name: Name, mut value: &[u8], is_sensitive: bool) -> Self {
        let breaks_line = |value: &[u8]| memchr::memchr3(0, b'\r', b'\n', value).is_some();
        let name = match name {
            Name::Header(name) => name,
            Name::Pseudo(pseudo) if !breaks_line(value) => {
                return Self::Pseudo(pseudo, Bytes::copy_from_slice(value));
            }
            Name::Unusable if !breaks_line(value) => return Self::Unusable,
            _ => return Self::Malformed(name),
        };
        // An HTTP/1 backend would not see outer whitespace, so no rule may see it either.
        while let [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] = value {
            value = rest;
        }
        match HeaderValue::from_bytes(value) {
            Ok(mut value) => {
                value.set_sensitive(is_sensitive);
                Self::Header(name, value)
            }
            Err(_) if breaks_line(value) || is_essential(name.as_ref()) => {
                Self::Malformed(Name::Header(name))
            }
            Err(_) => Self::repaired(name, value, is_sensitive),
        }
    }

    #[cold]
    #[inline(never)]
    fn repaired(name: HeaderName, value: &[u8], is_sensitive: bool) -> Self {
        match Self::new(
            Name::Header(name),
            &without_control_bytes(value),
            is_sensitive,
        ) {
            Self::Header(name, value) => Self::Repaired(name, value),
            other => other,
        }
    }

    fn name(&self) -> Name {
        match self {
            Self::Pseudo(pseudo, _) => Name::Pseudo(*pseudo),
            Self::Header(name, _) | Self::Repaired(name, _) => Name::Header(name.clone()),
            Self::Unusable => Name::Unusable,
            Self::Malformed(name) => name.clone(),
        }
    }
}
