use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};

use super::{Backend, Filter, Name, Pattern, Redirect, TableName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub path: PathMatch,
    /// All of these must hold too.
    pub conditions: Vec<Condition>,
    pub filters: Vec<Filter>,
    pub action: Action,
    pub forward_options: Option<Arc<ForwardOptions>>,
    pub origin: Origin,
}

/// Where a rule departs from the limits of the process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForwardOptions {
    pub connect_timeout: Option<Duration>,
    pub reply_timeout: Option<Duration>,
    /// For a backend that takes no more of the request. Without it, `reply_timeout` applies.
    pub send_timeout: Option<Duration>,
    pub stream_idle_timeout: Option<Duration>,
    /// From the end of the request to the end of the reply, through every attempt.
    pub total_timeout: Option<Duration>,
    /// The same for each attempt.
    pub attempt_timeout: Option<Duration>,
    pub retries: Option<u8>,
    pub retry: Option<Arc<Retry>>,
}

/// The owner's word on when a request is sent again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    pub statuses: Vec<StatusCode>,
    /// The first wait. Later ones are longer.
    pub backoff: Duration,
    pub after_errors: bool,
    pub after_timeouts: bool,
    /// Otherwise only an idempotent request is, once a backend may have had it.
    pub any_method: bool,
    /// No attempt begins later than this after the request.
    pub within: Option<Duration>,
}

/// Compared with the request's normalised path, so it must be in that form itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathMatch {
    Exact(Name),
    /// Whole segments. Has no final slash, unless it is `/`.
    Prefix(Name),
    /// Any path that begins so, even in the middle of a segment.
    StartsWith(Name),
    /// A pattern that [`super::Search::at_start`] accepts.
    Regex(Name, PathEncoding),
}

/// The form of the path that a regex is tested against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathEncoding {
    Escaped,
    /// The regex matches if it matches the escaped path, or the path decoded as UTF-8.
    EscapedOrDecoded,
    /// The decoded path, with one character for each byte. This is how nginx's regexes count.
    DecodedBytes,
}

impl PathMatch {
    pub fn text(&self) -> &str {
        self.name()
    }

    pub fn name(&self) -> &Name {
        let (Self::Exact(text)
        | Self::Prefix(text)
        | Self::StartsWith(text)
        | Self::Regex(text, _)) = self;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Method(ValueMatch),
    /// In the form of a [`super::HostPattern`]'s name.
    Host(ValueMatch),
    /// Any of its values; for [`ValueMatch::Unlike`], all.
    Header(HeaderName, ValueMatch),
    /// Its first value, as it is spelled in the URL.
    Query(Name, ValueMatch),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueMatch {
    Exact(HeaderValue),
    Regex(Pattern),
    /// Present, and not matched.
    Unlike(Pattern),
    Present,
    Absent,
}

impl ValueMatch {
    pub fn accepts(&self, value: Option<&[u8]>) -> bool {
        match (self, value) {
            (Self::Exact(exact), Some(value)) => exact == value,
            // Lossy, or a stray byte would carry a request past a rule that refuses it.
            (Self::Regex(pattern), Some(value)) => {
                pattern.is_match(&String::from_utf8_lossy(value))
            }
            (Self::Unlike(pattern), Some(value)) => {
                !pattern.is_match(&String::from_utf8_lossy(value))
            }
            (Self::Present, Some(_)) | (Self::Absent, None) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Forward(Backend),
    /// Each request takes one of these, in proportion to their weights.
    Split(Arc<[WeightedBackend]>),
    /// Matches the request again, in another table.
    Reroute(TableName),
    /// Goes to the host that the request names, if the proxy's resolver allows its addresses.
    Resolve {
        port: u16,
        uses_tls: bool,
    },
    Redirect(Arc<Redirect>),
    Respond(StatusCode, Bytes),
    /// The rule cannot be served as written. It keeps its match and answers 503, so that its
    /// requests never fall to a shorter rule.
    Refuse,
    /// The same with 500.
    Fail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WeightedBackend {
    pub weight: u32,
    /// After those of the rule.
    pub filters: Vec<Filter>,
    pub action: Action,
}

impl WeightedBackend {
    pub const REFUSED: Self = Self {
        weight: 0,
        filters: Vec::new(),
        action: Action::Refuse,
    };
}

impl Rule {
    /// Matches a path and answers 503.
    pub fn refusing(origin: Origin, path: PathMatch) -> Self {
        Self {
            path,
            conditions: Vec::new(),
            filters: Vec::new(),
            action: Action::Refuse,
            forward_options: None,
            origin,
        }
    }

    /// Every backend that it may send to.
    pub fn backends(&self) -> Vec<&Backend> {
        backends(&self.filters, &self.action)
    }

    /// The backends that its own filters call.
    pub fn subrequest_backends(&self) -> Vec<&Backend> {
        self.filters
            .iter()
            .flat_map(Filter::subrequest_backends)
            .collect()
    }

    /// A lone share becomes the rule's own action, and so costs no split.
    pub fn sending_to(mut self, shares: Vec<WeightedBackend>) -> Self {
        self.action = match <[WeightedBackend; 1]>::try_from(shares) {
            Ok([only]) => {
                self.filters.extend(only.filters);
                only.action
            }
            Err(shares) if shares.is_empty() => Action::Refuse,
            Err(shares) => Action::Split(shares.into()),
        };
        self
    }
}

fn backends<'a>(filters: &'a [Filter], action: &'a Action) -> Vec<&'a Backend> {
    let mut all = match action {
        Action::Forward(backend) => vec![backend],
        Action::Split(shares) => (shares.iter())
            .flat_map(|share| backends(&share.filters, &share.action))
            .collect(),
        _ => Vec::new(),
    };
    all.extend(filters.iter().flat_map(Filter::subrequest_backends));
    all
}

/// The object that a rule came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub kind: &'static str,
    pub namespace: Name,
    pub name: Name,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
