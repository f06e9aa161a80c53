//! Edits of request headers and response headers.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};

use crate::model::{Filter, Pattern, Template, Variable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    /// Replaces every value. If there is no new value, the header is removed.
    Set(HeaderName, Value),
    Append(HeaderName, Value),
    SetIfAbsent(HeaderName, Value),
    Remove(HeaderName),
    /// Replaces the first match in each value. The template's capture groups come from this
    /// pattern.
    Substitute(HeaderName, Pattern, Template),
}

/// The value of a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Literal(HeaderValue),
    /// There is no value if the template expands to nothing. A backend may trust a request header
    /// that is set from a template, so the client's other spellings of its name are removed too.
    Template(Template),
    /// The client's verified certificate, in the form of `X-Forwarded-Client-Cert`.
    ClientIdentity,
}

/// An edit of a response header. The response may come from a backend or from the proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResponseHeaderEdit {
    pub edit: HeaderEdit,
    pub apply_when: ApplyWhen,
    /// Unless this is 0, the edit is skipped if the request has passed an edit with a higher
    /// precedence.
    pub precedence: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyWhen {
    Always,
    /// The response is not the proxy's error response for a failure.
    NoFailure,
    OverTls,
    /// The status is 200, 201, 204, 206, 301 to 304, 307 or 308.
    Success,
    FromBackend,
    /// The rule responds directly, without a backend.
    DirectResponse,
    /// The response is not a 2xx that the rule gives directly, such as the answer to a preflight.
    NoDirectSuccess,
}

impl Filter {
    /// Returns `None` if [`HeaderEdit::field`] rejects the name or the value.
    pub fn set_header(name: &str, value: &str) -> Option<Self> {
        let (name, value) = HeaderEdit::field(name, value)?;
        Some(Self::set_request_header(name, value))
    }

    pub fn set_request_header(name: HeaderName, value: impl Into<Value>) -> Self {
        Self::RequestHeader(HeaderEdit::Set(name, value.into()))
    }

    /// Removes a header that the backend trusts, in every spelling.
    pub fn clear_request_header(name: HeaderName) -> Self {
        Self::set_request_header(name, Template::default())
    }

    pub fn pass_client_identity() -> Self {
        let name = HeaderName::from_static("x-forwarded-client-cert");
        Self::set_request_header(name, Value::ClientIdentity)
    }
}

impl HeaderEdit {
    /// Returns `None` for an invalid header, a framing header, `Host` or a hop-by-hop header.
    pub fn field(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
        let name = HeaderName::try_from(name).ok()?;
        let is_reserved = matches!(
            name.as_str(),
            "host"
                | "content-length"
                | "transfer-encoding"
                | "trailer"
                | "te"
                | "expect"
                | "connection"
                | "keep-alive"
                | "proxy-connection"
                | "upgrade"
        );
        let value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
        (!is_reserved).then_some((name, value))
    }

    /// The filter that applies this edit to responses.
    pub fn on_response(self, apply_when: ApplyWhen) -> Filter {
        Filter::ResponseHeader(Arc::new(self.when(apply_when)))
    }

    pub fn when(self, apply_when: ApplyWhen) -> ResponseHeaderEdit {
        ResponseHeaderEdit {
            edit: self,
            apply_when,
            precedence: 0,
        }
    }

    pub fn name(&self) -> &HeaderName {
        let (Self::Set(name, _)
        | Self::Append(name, _)
        | Self::SetIfAbsent(name, _)
        | Self::Remove(name)
        | Self::Substitute(name, ..)) = self;
        name
    }

    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Set(_, value) | Self::Append(_, value) | Self::SetIfAbsent(_, value) => {
                Some(value)
            }
            Self::Remove(_) | Self::Substitute(..) => None,
        }
    }
}

impl From<HeaderValue> for Value {
    fn from(value: HeaderValue) -> Self {
        Self::Literal(value)
    }
}

impl From<Template> for Value {
    fn from(template: Template) -> Self {
        Self::Template(template)
    }
}

impl From<Variable> for Value {
    fn from(variable: Variable) -> Self {
        Self::Template(variable.into())
    }
}

/// Whether a header's name has a character other than letters, digits and `-`.
pub fn has_nonstandard_name(name: &HeaderName) -> bool {
    name.as_str()
        .bytes()
        .any(|byte| cgi_name_byte(byte) != byte)
}

/// A byte of a header name as CGI-style servers see it. They cannot tell `_` or `.` from `-`.
pub fn cgi_name_byte(byte: u8) -> u8 {
    if byte.is_ascii_alphanumeric() {
        byte
    } else {
        b'-'
    }
}

/// Whether a CGI-style server treats two header names as equal.
pub fn is_same_cgi_name(one: &HeaderName, other: &HeaderName) -> bool {
    let (one, other) = (one.as_str(), other.as_str());
    one.len() == other.len()
        && one
            .bytes()
            .map(cgi_name_byte)
            .eq(other.bytes().map(cgi_name_byte))
}
