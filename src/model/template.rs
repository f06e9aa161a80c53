//! Text with variables that are filled in for each request. A template is data, and nothing in it
//! is evaluated.

use std::fmt;
use std::sync::Arc;

use http::HeaderName;

use super::{Name, Shared};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Template(Shared<Vec<Segment>>);

#[derive(Clone, PartialEq, Eq)]
pub enum Segment {
    Text(Name),
    Variable(Variable, Escape),
}

/// Which characters are percent-encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    Nothing,
    /// Characters that would end a query parameter or change its meaning.
    Separators,
    AllButUnreserved,
    /// In a log line, the value is a JSON string with its quotes, or `null` if it is empty.
    JsonString,
}

/// A variable that does not apply to a request is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Variable {
    PeerAddress,
    /// The peer's address, or the client address that a trusted proxy reports.
    ClientAddress,
    /// The address of the TCP peer, whatever its PROXY header says.
    SocketAddress,
    /// The source address in the PROXY header.
    ProxySource,
    /// The destination port in the PROXY header.
    ProxyPort,
    /// The incoming `X-Forwarded-For`, followed by the client's address.
    ForwardedChain,
    /// The name in the current `X-Forwarded-Host`, without a port.
    ForwardedHostName,
    /// The request's id if the proxy generated it, and otherwise another id.
    GeneratedId,
    Scheme,
    /// The scheme of this connection, whatever a proxy in front reports.
    ConnectionScheme,
    /// The connection's default port: 443 over TLS, and otherwise 80.
    DefaultPort,
    /// The value is `on` over TLS.
    HttpsFlag,
    Method,
    Protocol,
    /// The host, as earlier filters have left it.
    Host,
    /// The path and query, as earlier filters have left them.
    Target,
    /// The current path, in the form of [`super::decoded_merged_path`].
    Path,
    /// The current path, fully decoded. A regex sees one character for each byte, and its capture
    /// groups are escaped again.
    DecodedPath,
    /// The current query. If there is a query, the given character is put before it.
    Query(Option<char>),
    /// A `?` if there is a query.
    QueryMark,
    Parameter(Name),
    Cookie(Name),
    /// The header, as earlier filters have left it.
    Header(HeaderName),
    /// The header as the client sent it if the listener replaces it, and otherwise its current
    /// value.
    OriginalHeader(HeaderName),
    OriginalHost,
    /// The original host, in lower case and without a port.
    OriginalHostName,
    /// The part of `OriginalHostName` before its first dot.
    FirstHostLabel,
    /// The value is `1` if a rule has sent the request on with a new target.
    IsMatchedAgain,
    /// The media type of the current path's extension, if it is a common type of text.
    MediaType,
    /// The HTTP date that is this many seconds from now.
    DateAfter(i32),
    OriginalTarget,
    OriginalTargetWithoutFinalSlash,
    /// A capture group of the last regex that a filter matched.
    Group(u8),
    Custom(Name),
    /// The authenticated user, or else the unverified user name in the basic credentials.
    User,
    Certificate(CertificatePart),
    /// A header of the auth server's response.
    AuthHeader(HeaderName),
    ResponseHeader(HeaderName),
    Outcome(OutcomeField),
    /// The peer's address and port.
    PeerSocket,
    /// The last address in `X-Forwarded-For` before the trusted hops, if the listener trusts the
    /// header. With the flag, the port 0 follows it.
    ForwardedAddress {
        has_port: bool,
    },
    /// The SNI name, if it has chosen the listener or its TLS settings.
    ServerName,
    /// The host name of the proxy's machine or pod.
    MachineName,
    /// When the request began, in UTC and in this format of `strftime`.
    StartTime(Name),
    Derived(Arc<(Variable, Transform)>),
}

/// How a [`Variable::Derived`] changes the value of another variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transform {
    /// Replaces an empty value.
    Or(Variable),
    OrText(&'static str),
    /// Keeps at most this many bytes.
    Truncated(usize),
    /// Looks the value up. A value that is not listed becomes empty.
    Mapped(&'static [(&'static str, &'static str)]),
}

impl Variable {
    pub fn derived(self, how: Transform) -> Self {
        Self::Derived(Arc::new((self, how)))
    }
}

/// A part of the client's certificate, available after [`super::Filter::VerifyClientCertificate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificatePart {
    /// `SUCCESS`, `NONE`, or `FAILED:` and the reason. It is empty without TLS.
    VerifyResult,
    Subject,
    Issuer,
    Pem,
}

/// What is known once a request has ended. Times are in seconds, unless the name says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutcomeField {
    Status,
    RequestSize,
    BodySent,
    Duration,
    Endpoint,
    BackendStatus,
    BackendConnectTime,
    BackendHeadTime,
    BackendTime,
    Namespace,
    Name,
    Label(Label),
    CommonLogTime,
    IsoTime,
    UnixTime,
    BodyReceived,
    DurationMillis,
    /// The time from the start of the request to the backend's response headers.
    ResponseDelayMillis,
    Attempts,
    /// The name of the Service or cluster.
    BackendName,
    GrpcStatus,
    /// The reason why the proxy failed the request.
    Failure,
}

/// A field of [`super::Labels`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Path,
    Service,
    Port,
    Backend,
    Canary,
}

impl Template {
    pub fn then(self, more: impl Into<Self>) -> Self {
        [self, more.into()].into_iter().collect()
    }

    pub fn escaped(self, how: Escape) -> Self {
        self.escaping(how, |_| true)
    }

    pub fn with_groups_escaped(self, how: Escape) -> Self {
        self.escaping(how, |variable| matches!(variable, Variable::Group(_)))
    }

    fn escaping(self, how: Escape, is_meant: fn(&Variable) -> bool) -> Self {
        let mut segments = self.0.unwrap_or_clone();
        for segment in &mut segments {
            if let Segment::Variable(variable, escape) = segment
                && is_meant(variable)
            {
                *escape = how;
            }
        }
        Self(segments.into())
    }

    /// Replaces the unescaped variables for which `value` has a text.
    pub fn with_values<'v>(&self, value: impl Fn(&Variable) -> Option<&'v str>) -> Self {
        let segments = self.0.iter().map(|segment| match segment {
            Segment::Variable(variable, Escape::Nothing) if let Some(text) = value(variable) => {
                Segment::Text(text.into())
            }
            other => other.clone(),
        });
        Self(Vec::from_iter(segments).into())
    }

    pub fn has_variables(&self) -> bool {
        self.0
            .iter()
            .any(|segment| matches!(segment, Segment::Variable(..)))
    }

    /// The text, if the template has no variables.
    pub fn constant(&self) -> Option<String> {
        let texts = self.0.iter().map(|segment| match segment {
            Segment::Text(text) => Some(&**text),
            Segment::Variable(..) => None,
        });
        texts.collect()
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

/// Joins the templates, and merges adjacent text.
impl FromIterator<Self> for Template {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let (mut segments, mut text) = (Vec::new(), String::new());
        let take = |text: &mut String| {
            (!text.is_empty()).then(|| Segment::Text(std::mem::take(text).into()))
        };
        for segment in parts.into_iter().flat_map(|part| part.0.unwrap_or_clone()) {
            match segment {
                Segment::Text(more) => text += &more,
                variable => segments.extend(take(&mut text).into_iter().chain([variable])),
            }
        }
        segments.extend(take(&mut text));
        segments.shrink_to_fit();
        Self(segments.into())
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        let segment = (!text.is_empty()).then(|| Segment::Text(text.into()));
        Self(Vec::from_iter(segment).into())
    }
}

impl From<Variable> for Template {
    fn from(variable: Variable) -> Self {
        Self(vec![Segment::Variable(variable, Escape::Nothing)].into())
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Text(text) => write!(f, "{}", text.escape_debug()),
            Segment::Variable(variable, _) => write!(f, "<{variable:?}>"),
        })
    }
}
