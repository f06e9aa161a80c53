use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{Affinity, Backend, Cors, Name, Pattern};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Answers plain HTTP with this status and the same URL over HTTPS.
    RedirectToHttps(StatusCode),
    /// Answers 403.
    Deny,
    /// Answers 403 to a request to switch to any other protocol.
    OnlyUpgrades(Vec<Name>),
    /// Marks the request as having passed, and refuses one that keeps coming back.
    StopLoops,
    Request(HeaderEdit),
    /// Also of a redirect or response of the rule's own, but not of a failure.
    Reply(HeaderEdit),
    /// Sets a header of the request.
    Tell(HeaderName, Fact),
    SetHost(HeaderValue),
    SetPath(PathEdit),
    /// Leaves in `X-Forwarded-Client-Cert` the client's verified certificate, or nothing.
    PassClientIdentity,
    /// Answers preflight requests itself.
    Cors(Arc<Cors>),
    /// Outranks the weights of a split.
    Stick(Arc<Affinity>),
    Mirror(Arc<Mirror>),
}

/// Sends a copy of the request as earlier filters have left it, and drops the reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub backend: Backend,
    /// So many requests are copied, out of so many.
    pub fraction: (u32, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    PeerAddress,
    /// As earlier filters have left it.
    Host,
    /// The path and query, likewise.
    Target,
}

impl Filter {
    /// `None` unless [`HeaderEdit::field`] takes them.
    pub fn set_header(name: &str, value: &str) -> Option<Self> {
        let (name, value) = HeaderEdit::field(name, value)?;
        Some(Self::Request(HeaderEdit::Set(name, value)))
    }

    /// Whether it keeps some requests from the backend, so that none may find a way round it.
    pub fn is_guard(&self) -> bool {
        matches!(
            self,
            Self::RedirectToHttps(_) | Self::Deny | Self::OnlyUpgrades(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    /// Replaces every value.
    Set(HeaderName, HeaderValue),
    Append(HeaderName, HeaderValue),
    SetIfAbsent(HeaderName, HeaderValue),
    Remove(HeaderName),
}

impl HeaderEdit {
    /// `None` for what is no header, or is one that frames a message or belongs to one hop.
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

    pub fn apply(&self, headers: &mut HeaderMap) {
        // Only a map of tens of thousands of fields is full.
        match self {
            Self::Set(name, value) => drop(headers.try_insert(name, value.clone())),
            Self::Append(name, value) => drop(headers.try_append(name, value.clone())),
            Self::SetIfAbsent(name, _) if headers.contains_key(name) => {}
            Self::SetIfAbsent(name, value) => drop(headers.try_insert(name, value.clone())),
            Self::Remove(name) => drop(headers.remove(name)),
        }
    }
}

/// The query is left as it is. New text must be fit for a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathEdit {
    Whole(Name),
    /// Replaces so many bytes at the start.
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

/// What is not given is as in the request.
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
    /// Unless it is the usual one of a scheme that is being left.
    Keep,
    Omit,
    Set(u16),
    /// This one or else the listener's public port, unless it is the scheme's usual one.
    UnlessUsual(Option<u16>),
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
