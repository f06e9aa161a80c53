//! Changes to a request's URL: a rewrite for the backend, or a redirect for the client.

use std::borrow::Cow;

use http::StatusCode;

use crate::model::{Name, Pattern, Template, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// Leaves the host unchanged if the value is a template that expands to nothing.
    Host(Value),
    Path(PathEdit),
    /// Sets the path and the query.
    Target(Template),
}

/// An edit of the path, which leaves the query unchanged. New text must be valid in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathEdit {
    Whole(Name),
    /// Replaces this many bytes at the start.
    Start(usize, Name),
    /// Replaces every match. `${1}` stands for the first group.
    Regex(Pattern, Name),
}

impl PathEdit {
    pub fn apply<'a>(&'a self, path: &'a str) -> Cow<'a, str> {
        let edited = match self {
            Self::Whole(new) => Cow::Borrowed(&**new),
            Self::Start(length, new) => {
                format!("{new}{}", path.get(*length..).unwrap_or_default()).into()
            }
            Self::Regex(pattern, new) => pattern.replace_all(path, &**new),
        };
        match edited.starts_with('/') {
            true => edited,
            false => format!("/{edited}").into(),
        }
    }
}

/// A part of the URL that is not set here is taken from the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub status: StatusCode,
    pub uses_tls: Option<bool>,
    pub host: Option<Name>,
    pub port: RedirectPort,
    pub path: Option<PathEdit>,
    pub keeps_query: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectPort {
    /// Keeps the request's port, unless the scheme changes and the port is the old scheme's
    /// default.
    Keep,
    Omit,
    Set(u16),
    /// Uses this port, or else the listener's public port. The scheme's default port is omitted.
    UnlessDefault(Option<u16>),
}

impl Redirect {
    pub fn to_https(status: StatusCode) -> Self {
        Self {
            status,
            uses_tls: Some(true),
            host: None,
            port: RedirectPort::Omit,
            path: None,
            keeps_query: true,
        }
    }
}
