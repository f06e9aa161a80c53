use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};

use super::{Backend, Filter, Name, Pattern, Redirect, TableName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub path: PathMatch,
    /// All conditions must hold, in addition to the path match.
    pub conditions: Vec<Condition>,
    pub filters: Vec<Filter>,
    pub action: Action,
    pub forward_options: Option<Arc<ForwardOptions>>,
    pub origin: Origin,
}

/// A rule's overrides of the process-wide timeouts and retries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForwardOptions {
    pub connect_timeout: Option<Duration>,
    pub reply_timeout: Option<Duration>,
    /// How long a backend may stop reading the request. If unset, `reply_timeout` applies.
    pub send_timeout: Option<Duration>,
    pub stream_idle_timeout: Option<Duration>,
    /// The time from the end of the request to the end of the response, across all attempts.
    pub total_timeout: Option<Duration>,
    /// Like `total_timeout`, but for each attempt.
    pub attempt_timeout: Option<Duration>,
    /// If true, `attempt_timeout` does not limit the body of the response.
    pub attempt_ends_at_headers: bool,
    /// How long the client may take to send the whole request, unless the response has begun.
    pub upload_timeout: Option<Duration>,
    pub retries: Option<u8>,
    pub retry: Option<Arc<Retry>>,
    pub http1: Http1Options,
}

impl ForwardOptions {
    /// Takes each option from `top` if it is set there. The limits on a response's time go together, and
    /// so do the options of retries.
    pub fn overlay(&self, top: &Self) -> Self {
        let times = if top.reply_timeout.is_some() {
            top
        } else {
            self
        };
        let has_retries = top.retries.is_some() || top.retry.is_some();
        let retries = if has_retries { top } else { self };
        Self {
            upload_timeout: top.upload_timeout.or(self.upload_timeout),
            connect_timeout: top.connect_timeout.or(self.connect_timeout),
            send_timeout: top.send_timeout.or(self.send_timeout),
            stream_idle_timeout: top.stream_idle_timeout.or(self.stream_idle_timeout),
            reply_timeout: times.reply_timeout,
            total_timeout: times.total_timeout,
            attempt_timeout: times.attempt_timeout,
            attempt_ends_at_headers: times.attempt_ends_at_headers,
            retries: retries.retries,
            retry: retries.retry.clone(),
            http1: match top.http1 == Http1Options::default() {
                true => self.http1,
                false => top.http1,
            },
        }
    }
}

/// How a rule uses its HTTP/1 connections to a backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Http1Options {
    /// A request whose length is known is sent as HTTP/1.0.
    pub uses_http10: bool,
    pub connection: Option<ConnectionOption>,
    /// `connection` also replaces `Connection: upgrade`.
    pub overrides_upgrade: bool,
    /// The request gets no `TE`, and no `Content-Length: 0` that the client did not send. The
    /// `Cookie` lines of an HTTP/1 client are not joined.
    pub is_minimal: bool,
    /// An idle connection is closed before this many seconds have passed.
    pub max_idle_seconds: Option<u8>,
    /// A connection is closed after this many requests.
    pub max_requests: Option<NonZeroU32>,
}

/// The value of the `Connection` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionOption {
    KeepAlive,
    Close,
}

/// The retry policy that the route's owner has configured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    pub statuses: Vec<StatusCode>,
    /// These gRPC statuses are retried if they are in the response's headers.
    pub grpc_statuses: Vec<u8>,
    /// The wait before the first retry. Later waits are longer.
    pub backoff: Duration,
    pub after_errors: bool,
    pub after_timeouts: bool,
    pub after_invalid_responses: bool,
    /// If true, errors and timeouts are retried only if no backend can have seen the request.
    pub only_before_sending: bool,
    pub methods: RetryMethods,
    /// If the last attempt breaks on a connection that had been idle, one more attempt is allowed.
    pub repeats_stale_attempt: bool,
    /// No attempt begins later than this after the start of the request.
    pub within: Option<Duration>,
}

/// The methods that are retried after a request may have reached a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryMethods {
    Idempotent,
    AllButPostPatchAndLock,
    All,
}

/// A path is compared with the request's normalised path, so it must be normalised too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathMatch {
    Exact(Name),
    /// Matches whole segments. The prefix has no final slash, unless it is `/`.
    Prefix(Name),
    /// Matches any path that begins with this text, even in the middle of a segment.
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
    /// Tests the host, in the form of a [`super::HostPattern`]'s name.
    Host(ValueMatch),
    /// Any one value of the header may match. For [`ValueMatch::NotRegex`], all values must match.
    Header(HeaderName, ValueMatch),
    /// Tests the parameter's first value, as it is spelled in the URL.
    Query(Name, ValueMatch),
    /// Tests the path and the query together.
    Target(ValueMatch),
    /// Tests the protocols that the client asks to switch to.
    Upgrade(ValueMatch),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueMatch {
    Exact(HeaderValue),
    Regex(Pattern),
    /// The value is present, and the pattern does not match it.
    NotRegex(Pattern),
    Present,
    Absent,
}

impl ValueMatch {
    pub fn accepts(&self, value: Option<&[u8]>) -> bool {
        match (self, value) {
            (Self::Exact(exact), Some(value)) => exact == value,
            // Lossy decoding keeps an invalid byte from taking a request past a rule that denies
            // it.
            (Self::Regex(pattern), Some(value)) => {
                pattern.is_match(&String::from_utf8_lossy(value))
            }
            (Self::NotRegex(pattern), Some(value)) => {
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
    /// Each request goes to one backend, chosen in proportion to the weights.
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
    /// The rule cannot be served as written. It still matches and returns 503, so that its requests
    /// never fall through to a shorter rule.
    Refuse,
    /// Like `Refuse`, but returns 500.
    Fail,
}

impl Action {
    /// Follows the first share of each split.
    pub fn first_backend(&self) -> Option<&Backend> {
        match self {
            Self::Forward(backend) => Some(backend),
            Self::Split(shares) => shares.first()?.action.first_backend(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WeightedBackend {
    pub weight: u32,
    /// These filters run after the rule's filters.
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
    /// Creates a rule that matches a path and returns 503.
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

    /// Every backend that the rule may send to.
    pub fn backends(&self) -> Vec<&Backend> {
        backends(&self.filters, &self.action)
    }

    /// The filters that keep some requests from the backend. The auth server of one weighted
    /// backend counts too, and so do the filters of an object that the rule delegates to.
    pub fn access_controls(&self) -> impl Iterator<Item = &Filter> {
        let shares = match &self.action {
            Action::Split(shares) => &shares[..],
            _ => &[],
        };
        let of_shares = (shares.iter().flat_map(|share| &share.filters))
            .filter(|filter| matches!(filter, Filter::ExtAuthz(_)));
        let own = (self.own_and_delegated_filters()).filter(|one| one.controls_access());
        own.chain(of_shares)
    }

    /// The backends that the rule's own filters call.
    pub fn subrequest_backends(&self) -> Vec<&Backend> {
        self.filters
            .iter()
            .flat_map(Filter::subrequest_backends)
            .collect()
    }

    /// A single backend becomes the rule's own action, which avoids the cost of a split.
    pub fn with_backends(mut self, shares: Vec<WeightedBackend>) -> Self {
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
