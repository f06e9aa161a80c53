//! Text with gaps for what is known only of a request. It is data: nothing in it is evaluated.

use std::fmt;

use http::HeaderName;

use super::Name;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Template(Vec<Segment>);

#[derive(Clone, PartialEq, Eq)]
pub enum Segment {
    Text(Name),
    Variable(Variable, Escape),
}

/// What is written as `%XX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    Nothing,
    /// What would end a query's parameter, or change its meaning.
    Separators,
    AllButUnreserved,
}

/// One that does not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Variable {
    PeerAddress,
    /// The peer's, or the one that a trusted proxy gives.
    ClientAddress,
    Scheme,
    /// Of the connection: 443 over TLS, and otherwise 80.
    UsualPort,
    /// `on` over TLS.
    TlsMark,
    Method,
    Protocol,
    /// As earlier filters have left it.
    Host,
    /// The path and query, likewise.
    Target,
    /// Likewise, in the form of [`super::decoded_merged_path`].
    Path,
    /// Likewise, with no escapes left. A regex sees one character for each byte, and its groups are
    /// escaped again.
    DecodedPath,
    /// Likewise. The character comes first if there is a query.
    Query(Option<char>),
    /// A `?` if there is a query.
    QueryMark,
    Parameter(Name),
    Cookie(Name),
    /// As it now stands.
    Header(HeaderName),
    /// As the client sent it, if it is one that the listener replaces.
    AskedHeader(HeaderName),
    AskedHost,
    /// In lower case, without a port.
    AskedHostName,
    AskedTarget,
    AskedTargetWithoutFinalSlash,
    /// Of the last regex that a filter matched.
    Group(u8),
    Custom(Name),
    /// Whose password was accepted, or else whom basic credentials name.
    User,
    Certificate(CertificatePart),
    /// Of the auth server's reply.
    AuthHeader(HeaderName),
    ResponseHeader(HeaderName),
    Outcome(OutcomeField),
}

/// Of the client's, after [`super::Filter::VerifyClientCertificate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificatePart {
    /// `SUCCESS`, `NONE`, or `FAILED:` and why.
    Verdict,
    Subject,
    Issuer,
    Pem,
}

/// What is known once a request has ended. Times are in seconds.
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
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        for segment in more.into().0 {
            match (self.0.last_mut(), segment) {
                (Some(Segment::Text(last)), Segment::Text(text)) => {
                    *last = format!("{last}{text}").into()
                }
                (_, segment) => self.0.push(segment),
            }
        }
        self
    }

    pub fn escaped(mut self, how: Escape) -> Self {
        for segment in &mut self.0 {
            if let Segment::Variable(_, escape) = segment {
                *escape = how;
            }
        }
        self
    }

    pub fn with_groups_escaped(mut self, how: Escape) -> Self {
        for segment in &mut self.0 {
            if let Segment::Variable(Variable::Group(_), escape) = segment {
                *escape = how;
            }
        }
        self
    }

    pub fn has_gaps(&self) -> bool {
        self.0
            .iter()
            .any(|segment| matches!(segment, Segment::Variable(..)))
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        Self(Vec::from_iter(
            (!text.is_empty()).then(|| Segment::Text(text.into())),
        ))
    }
}

impl From<Variable> for Template {
    fn from(variable: Variable) -> Self {
        Self(vec![Segment::Variable(variable, Escape::Nothing)])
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
