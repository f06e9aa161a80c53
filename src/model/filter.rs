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
    /// Answers plain HTTP with this status and the same URL over HTTPS.
    RedirectToHttps(StatusCode),
    /// Answers 403.
    Deny,
    /// Answers 403 to a request to switch to any other protocol.
    AllowUpgrades(Vec<Name>),
    /// Marks the request as having passed, and refuses one that keeps coming back.
    DetectLoops,
    RequestHeader(HeaderEdit),
    /// Also of a redirect or response of the rule's own, but not of a failure.
    ResponseHeader(HeaderEdit),
    EditResponseHeader(Arc<ResponseHeaderEdit>),
    /// Sets a header of the request, or removes it if this comes to nothing.
    SetRequestHeader(HeaderName, Template),
    SetHost(HeaderValue),
    /// Unless this comes to nothing.
    SetHostFromTemplate(Template),
    SetPath(PathEdit),
    /// The path and the query.
    SetTarget(Template),
    /// The host under which [`super::Action::Reroute`] looks the request up.
    MatchAs(Name),
    When(Arc<Branch>),
    /// Sets a [`super::Variable::Custom`].
    SetVariable(Name, Template),
    Respond(Arc<DirectResponse>),
    /// Answers 403 to an address that it denies.
    IpAccess(Arc<IpAccessList>),
    Authenticate(Arc<Auth>),
    RateLimit(Arc<Limit>),
    /// Judges the client's certificate, for later filters to ask about.
    VerifyClientCertificate(Arc<ClientPolicy>),
    /// Answers 413 to a body of more bytes.
    LimitBody(u64),
    /// Reads a small body of unknown length first, so that the backend is told its length.
    BufferRequest,
    /// The first whose coding the client takes is used.
    Compress(Arc<Compression>),
    LimitBandwidth(BandwidthLimit),
    ErrorPages(Arc<ErrorPages>),
    Label(Arc<Labels>),
    SkipAccessLog,
    /// Begins a stream with a PROXY header.
    SendProxyProtocol,
    /// Leaves in `X-Forwarded-Client-Cert` the client's verified certificate, or nothing.
    PassClientIdentity,
    /// Answers preflight requests itself.
    Cors(Arc<Cors>),
    /// Outranks the weights of a split.
    SessionAffinity(Arc<Affinity>),
    /// Equal texts go to one of the same so many endpoints.
    Hash(Template, u8),
    PreferBackend(SplitPreference),
    Mirror(Arc<Mirror>),
}

/// Sends a copy of the request as earlier filters have left it, and drops the reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub backend: Backend,
    /// So many requests are copied, out of so many.
    pub fraction: (u32, u32),
    /// The copy's host and target, if not the request's.
    pub url: Option<(HeaderValue, Template)>,
    pub copies_body: bool,
}

impl Filter {
    /// `None` unless [`HeaderEdit::field`] takes them.
    pub fn set_header(name: &str, value: &str) -> Option<Self> {
        let (name, value) = HeaderEdit::field(name, value)?;
        Some(Self::RequestHeader(HeaderEdit::Set(name, value)))
    }

    /// Whether it keeps some requests from the backend, so that none may find a way round it.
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

    /// Whether it can answer with an error status, without waiting and without counting the request.
    pub fn can_deny(&self) -> bool {
        match self {
            Self::When(branch) => branch.then.iter().any(Self::can_deny),
            Self::Respond(answer) => answer.status.as_u16() >= 400,
            Self::Deny | Self::IpAccess(_) => true,
            _ => false,
        }
    }

    /// Whether it changes the request's host or path.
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
    /// With its spellings that have `_` or `.` for `-`, which CGI and its heirs take for the same.
    RemoveAlike(HeaderName),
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

    pub fn name(&self) -> &HeaderName {
        let (Self::Set(name, _)
        | Self::Append(name, _)
        | Self::SetIfAbsent(name, _)
        | Self::Remove(name)
        | Self::RemoveAlike(name)) = self;
        name
    }

    pub fn apply(&self, headers: &mut HeaderMap) {
        // Only a map of tens of thousands of fields is full.
        match self {
            Self::Set(name, value) => drop(headers.try_insert(name, value.clone())),
            Self::Append(name, value) => drop(headers.try_append(name, value.clone())),
            Self::SetIfAbsent(name, _) if headers.contains_key(name) => {}
            Self::SetIfAbsent(name, value) => drop(headers.try_insert(name, value.clone())),
            Self::Remove(name) => drop(headers.remove(name)),
            Self::RemoveAlike(name) => {
                let alike: Vec<_> = headers
                    .keys()
                    .filter(|other| is_alike(name, other))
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
pub fn has_odd_name(name: &HeaderName) -> bool {
    name.as_str().bytes().any(|byte| dashed(byte) != byte)
}

/// A byte of a header's name as CGI and its heirs see it. They cannot tell `_` or `.` from `-`.
pub fn dashed(byte: u8) -> u8 {
    if byte.is_ascii_alphanumeric() {
        byte
    } else {
        b'-'
    }
}

/// Whether two header names are equal to such a server.
pub fn is_alike(one: &HeaderName, other: &HeaderName) -> bool {
    let (one, other) = (one.as_str(), other.as_str());
    one.len() == other.len() && one.bytes().map(dashed).eq(other.bytes().map(dashed))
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
