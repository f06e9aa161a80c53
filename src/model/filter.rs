use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{
    Affinity, Auth, Backend, BandwidthLimit, Branch, ClientPolicy, Compression, Cors,
    DirectResponse, ErrorPages, IpAccessList, Labels, Limit, Name, Pattern, ResponseHeaderEdit,
    SplitPreference, Template,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Redirects plain HTTP to the same URL over HTTPS, with this status.
    RedirectToHttps(StatusCode),
    /// Responds with 403.
    Deny,
    /// Responds with 403 to an upgrade to any protocol that is not listed.
    AllowUpgrades(Vec<Name>),
    /// Adds the proxy to `CDN-Loop`, and refuses a request that keeps coming back.
    DetectLoops,
    RequestHeader(HeaderEdit),
    /// Edits a backend's response, or the rule's redirect or direct response. It does not edit the
    /// error response for a failure.
    ResponseHeader(HeaderEdit),
    EditResponseHeader(Arc<ResponseHeaderEdit>),
    /// Sets a request header, or removes the header if the template expands to nothing.
    SetRequestHeader(HeaderName, Template),
    SetHost(HeaderValue),
    /// Leaves the host unchanged if the template expands to nothing.
    SetHostFromTemplate(Template),
    SetPath(PathEdit),
    /// Sets the path and the query.
    SetTarget(Template),
    /// The host under which [`super::Action::Reroute`] looks the request up.
    MatchAs(Name),
    When(Arc<Branch>),
    /// Sets a [`super::Variable::Custom`].
    SetVariable(Name, Template),
    Respond(Arc<DirectResponse>),
    /// Responds with 403 if the list denies the client's address.
    IpAccess(Arc<IpAccessList>),
    Authenticate(Arc<Auth>),
    RateLimit(Arc<Limit>),
    /// Verifies the client's certificate, and stores the result for later filters to test.
    VerifyClientCertificate(Arc<ClientPolicy>),
    /// Responds with 413 to a body of more than this many bytes.
    LimitBody(u64),
    /// Buffers a small body of unknown length, so that the backend gets a `Content-Length`.
    BufferRequest,
    /// The first `Compress` filter whose coding the client accepts is used.
    Compress(Arc<Compression>),
    LimitBandwidth(BandwidthLimit),
    ErrorPages(Arc<ErrorPages>),
    Label(Arc<Labels>),
    SkipAccessLog,
    /// Begins a TCP stream with a PROXY header.
    SendProxyProtocol,
    /// Sets `X-Forwarded-Client-Cert` to the client's verified certificate, or removes the header.
    PassClientIdentity,
    /// Sets CORS headers, and responds to preflight requests without a backend.
    Cors(Arc<Cors>),
    /// Session affinity overrides the weights of a split.
    SessionAffinity(Arc<Affinity>),
    /// Consistent hashing. Requests with equal keys go to the same subset of this many endpoints.
    Hash(Template, u8),
    PreferBackend(SplitPreference),
    Mirror(Arc<Mirror>),
}

/// Sends a copy of the request, as earlier filters have left it, and drops the response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub backend: Backend,
    /// The fraction of requests to copy, as a numerator and a denominator.
    pub fraction: (u32, u32),
    /// The copy's host and target. If `None`, the copy keeps the request's host and target.
    pub url: Option<(HeaderValue, Template)>,
    pub copies_body: bool,
}

impl Filter {
    /// Returns `None` if [`HeaderEdit::field`] rejects the name or the value.
    pub fn set_header(name: &str, value: &str) -> Option<Self> {
        let (name, value) = HeaderEdit::field(name, value)?;
        Some(Self::RequestHeader(HeaderEdit::Set(name, value)))
    }

    /// Whether the filter keeps some requests from the backend. No request may bypass such a
    /// filter.
    pub fn controls_access(&self) -> bool {
        match self {
            Self::When(branch) => branch.then.iter().any(Self::controls_access),
            Self::RedirectToHttps(_) | Self::Deny | Self::AllowUpgrades(_) | Self::Respond(_) => {
                true
            }
            Self::IpAccess(_) | Self::Authenticate(_) | Self::RateLimit(_) => true,
            Self::DetectLoops
            | Self::VerifyClientCertificate(_)
            | Self::SetVariable(..)
            | Self::Cors(_)
            | Self::RequestHeader(_)
            | Self::SetRequestHeader(..)
            | Self::PassClientIdentity
            | Self::SetHost(_)
            | Self::SetHostFromTemplate(_)
            | Self::SetPath(_)
            | Self::SetTarget(_)
            | Self::MatchAs(_)
            | Self::SessionAffinity(_)
            | Self::Hash(..)
            | Self::PreferBackend(_)
            | Self::Mirror(_)
            | Self::ResponseHeader(_)
            | Self::EditResponseHeader(_)
            | Self::LimitBody(_)
            | Self::BufferRequest
            | Self::Compress(_)
            | Self::LimitBandwidth(_)
            | Self::ErrorPages(_)
            | Self::Label(_)
            | Self::SkipAccessLog
            | Self::SendProxyProtocol => false,
        }
    }

    /// Whether the filter can respond with an error status, without counting the request.
    pub fn can_deny(&self) -> bool {
        match self {
            Self::When(branch) => branch.then.iter().any(Self::can_deny),
            Self::Respond(answer) => answer.status.as_u16() >= 400,
            Self::Deny | Self::IpAccess(_) | Self::Authenticate(_) => true,
            _ => false,
        }
    }

    /// Whether the filter changes the request's host or path.
    pub fn is_rewrite(&self) -> bool {
        match self {
            Self::When(branch) => branch.then.iter().any(Self::is_rewrite),
            other => matches!(
                other,
                Self::SetPath(_)
                    | Self::SetTarget(_)
                    | Self::SetHost(_)
                    | Self::SetHostFromTemplate(_)
            ),
        }
    }

    /// The backends that the filter calls, such as an auth server or a mirror.
    pub fn subrequest_backends(&self) -> Vec<&Backend> {
        match self {
            Self::When(branch) => branch
                .then
                .iter()
                .flat_map(Self::subrequest_backends)
                .collect(),
            Self::Mirror(mirror) => vec![&mirror.backend],
            Self::ErrorPages(pages) => vec![&pages.backend],
            Self::Authenticate(auth) => {
                Vec::from_iter(auth.call.as_ref().map(|call| &call.destination.backend))
            }
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeaderEdit {
    /// Replaces every value.
    Set(HeaderName, HeaderValue),
    Append(HeaderName, HeaderValue),
    SetIfAbsent(HeaderName, HeaderValue),
    Remove(HeaderName),
    /// Also removes spellings with `_` or `.` for `-`, which CGI-style servers treat as equal.
    RemoveAlike(HeaderName),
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

    pub fn name(&self) -> &HeaderName {
        let (Self::Set(name, _)
        | Self::Append(name, _)
        | Self::SetIfAbsent(name, _)
        | Self::Remove(name)
        | Self::RemoveAlike(name)) = self;
        name
    }

    pub fn apply(&self, headers: &mut HeaderMap) {
        // Errors are ignored, because a map is full only with tens of thousands of fields.
        match self {
            Self::Set(name, value) => drop(headers.try_insert(name, value.clone())),
            Self::Append(name, value) => drop(headers.try_append(name, value.clone())),
            Self::SetIfAbsent(name, _) if headers.contains_key(name) => {}
            Self::SetIfAbsent(name, value) => drop(headers.try_insert(name, value.clone())),
            Self::Remove(name) => drop(headers.remove(name)),
            Self::RemoveAlike(name) => {
                let alike: Vec<_> = headers
                    .keys()
                    .filter(|other| is_same_cgi_name(name, other))
                    .cloned()
                    .collect();
                alike
                    .into_iter()
                    .for_each(|name| drop(headers.remove(name)));
            }
        }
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
