//! The steps that a rule applies to a request and its response.

mod access;
mod affinity;
mod authentication;
mod conditional;
mod cors;
mod delegation;
mod duration;
mod ext_authz;
mod group;
mod header_edit;
mod jwt;
mod oidc;
mod policy;
mod predicate;
mod rate_limit;
mod response;
mod rewrite;
mod token_rules;

use std::sync::Arc;

use http::{HeaderName, HeaderValue, StatusCode};

use super::{Backend, ClientPolicy, Name, Shared, Template};
pub use access::{
    Auth, AuthCache, BasicAuth, Destination, ExternalAuth, IpAccessList, Limit, LimitKind,
    PasswordHash,
};
pub use affinity::{Affinity, AffinitySource, Failover, HashMethod, Hashing, IssueWhen, KeyTokens};
pub use authentication::{ApiKeys, Authentication, KeyDigest};
pub use conditional::{Branch, DirectResponse, LogLine, SplitPreference, Test};
pub use cors::{Allowed, Cors};
pub use delegation::{Delegation, Measurement};
pub use duration::{DurationLimit, DurationScope, GrpcTimeout};
pub use ext_authz::{CopiedHeaders, ExtAuthz, ExtAuthzOptions, ExtAuthzProtocol};
pub use header_edit::{
    ApplyWhen, HeaderEdit, ResponseHeaderEdit, Value, cgi_name_byte, has_nonstandard_name,
    is_same_cgi_name,
};
pub use jwt::JwtIssuer;
pub use oidc::{ClientSecret, ClientTag, CookieKey, Oidc};
pub use policy::{Authorization, AuthorizationRule, Policy, TargetMatch};
pub use predicate::{ClaimMatch, Predicate, RequestPart, TextMatch};
pub use rate_limit::{KeyedRateLimit, LimitedResponse, RateLimitKey, TokenBucket, short_digest};
pub use response::CompressionOptions;
pub use response::{BandwidthLimit, BodyFilter, Coding, Compression, ErrorPages, Labels};
pub use rewrite::{PathEdit, Redirect, RedirectPort, Rewrite};
pub use token_rules::{
    TokenExemption, TokenLocation, TokenProvider, TokenRequirement, TokenRules, bare_audience,
};

/// One step in the handling of a request. A rule's filters run in the order of their list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    When(Shared<Branch>),
    Policy(Shared<Policy>),
    /// Sets a [`super::Variable::Custom`].
    SetVariable(Name, Template),

    Respond(Arc<DirectResponse>),
    /// Redirects plain HTTP to the same URL over HTTPS, with this status.
    RedirectToHttps(StatusCode),
    /// Responds with 403.
    Deny,
    /// Closes the connection, or resets the stream, without a response.
    Close,
    /// Leaves the rule, and matches the rewritten target among the host's rules. If a namespace is
    /// given, the request may not go on to a protected rule of another namespace.
    MatchAgain(Option<Name>),
    /// Responds with 404 unless a rule of this namespace, or of any if `None`, has rewritten or
    /// redirected the request inside the proxy.
    InternalOnly(Option<Name>),
    /// Responds with 403 to an upgrade to any protocol that is not listed.
    AllowUpgrades(Vec<Name>),
    /// Adds the proxy to `CDN-Loop`, and refuses a request that keeps coming back.
    DetectLoops,
    /// Responds with 403 if the list denies the client's address.
    IpAccess(Arc<IpAccessList>),
    RateLimit(Arc<Limit>),
    /// Responds with 429 unless every limit has a token for the request.
    KeyedRateLimits(Shared<Vec<KeyedRateLimit>>),
    /// Verifies the client's certificate, and stores the result for later filters to test.
    VerifyClientCertificate(Arc<ClientPolicy>),
    Authenticate(Arc<Auth>),
    /// Responds with 401 unless the client proves who it is. Later filters can read the identity.
    Identify(Shared<Authentication>),
    /// Admits every request. The identity becomes that of the certificate that the listener has
    /// verified. Without such a certificate, the request has no identity.
    IdentifyPeer,
    /// Admits every request. Like `Identify`, it removes the client's credentials, and the headers
    /// that the backend trusts.
    SkipIdentify(Shared<Authentication>),
    /// Responds with an auth server's denial. [`ExtAuthz::filters`] makes this filter.
    ExtAuthz(Shared<ExtAuthz>),
    /// Admits every request. Like `ExtAuthz`, it removes the headers that the backend trusts.
    SkipExtAuthz(Shared<ExtAuthz>),
    /// Answers the paths under [`Oidc::PATH_PREFIX`]. The table makes the rule that has this filter.
    OidcEndpoints(Shared<Oidc>),
    /// Marks a refused rule that would sign users in. Their cookies and callbacks must still not
    /// reach the other rules of its host.
    ReserveOidc,
    /// Responds with 403 unless a rule allows the request.
    Authorize(Shared<Authorization>),
    /// Responds with 403 unless the predicate holds, however a backend reads the request.
    Require(Shared<Predicate>),
    /// Responds with 401 unless the request has the tokens that its rule asks for.
    VerifyTokens(Shared<TokenRules>),
    /// Sets CORS headers, and responds to preflight requests without a backend.
    Cors(Arc<Cors>),

    Rewrite(Rewrite),
    RequestHeader(HeaderEdit),
    ResponseHeader(Arc<ResponseHeaderEdit>),
    /// The same as a `ResponseHeader` for each edit. [`Filter::grouped`] makes it from a long list.
    ResponseHeaders(Shared<Vec<ResponseHeaderEdit>>),
    /// Edits that apply only if the request gets this far. They follow the rule's other edits, and
    /// come before the edits of policies and branches.
    LateResponseHeaders(Shared<Vec<ResponseHeaderEdit>>),
    /// The backend's `X-Accel-Redirect` is not followed.
    IgnoreBackendRedirects,
    /// The client gets this `X-Accel-*` header, which the listener would hide.
    PassResponseHeader(HeaderName),
    Body(BodyFilter),
    Select(Selection),
    Mirror(Arc<Mirror>),
    /// Begins a TCP stream with a PROXY header.
    SendProxyProtocol,
    LimitDuration(Arc<DurationLimit>),
    /// [`super::Action::delegate`] makes this filter.
    Delegate(Arc<Delegation>),

    Measure(Arc<Measurement>),
    Label(Arc<Labels>),
    SkipAccessLog,
}

/// Influences which rule, backend or endpoint gets the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The host under which [`super::Action::Reroute`] looks the request up.
    Host(Name),
    Backend(SplitPreference),
    /// Session affinity overrides the weights of a split.
    Affinity(Arc<Affinity>),
    /// Consistent hashing of this key.
    Hash(Template, Hashing),
    /// A client that the list denies gets the first backend of the next split.
    FirstBackendIfDenied(Arc<IpAccessList>),
}

/// Sends a copy of the request, as earlier filters have left it, and drops the response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub backend: Backend,
    /// The fraction of requests to copy, as a numerator and a denominator.
    pub fraction: (u32, u32),
    /// The copy's host and target. If `None`, the copy keeps the request's host and target.
    pub url: Option<(HeaderValue, Template)>,
    /// This text is added to the host name of the copy, before any port.
    pub host_suffix: Option<&'static str>,
    pub copies_body: bool,
    /// If false, the copy lacks the request id and the forwarded headers, unless the client sent them.
    pub adds_forwarded_headers: bool,
}

impl Filter {
    /// The filters inside this filter, whether or not a request would pass them.
    pub fn nested(&self) -> impl Iterator<Item = &Self> {
        let (first, second): (&[Self], &[Self]) = match self {
            Self::When(branch) => (&branch.then, &[]),
            Self::Policy(policy) => (&policy.filters, &policy.otherwise),
            _ => (&[], &[]),
        };
        first.iter().chain(second)
    }

    /// Whether the filter keeps some requests from the backend. No request may bypass such a
    /// filter. The match is exhaustive, so that a new filter must be classified.
    pub fn controls_access(&self) -> bool {
        match self {
            Self::When(_) | Self::Policy(_) => self.nested().any(Self::controls_access),
            Self::RedirectToHttps(_) | Self::Deny | Self::AllowUpgrades(_) | Self::Respond(_) => {
                true
            }
            Self::Close | Self::MatchAgain(_) => true,
            Self::KeyedRateLimits(_) => true,
            Self::IpAccess(_) | Self::Authenticate(_) | Self::RateLimit(_) => true,
            Self::Identify(_) | Self::Authorize(_) => true,
            Self::ExtAuthz(_) | Self::InternalOnly(_) => true,
            Self::Require(_) | Self::VerifyTokens(_) => true,
            Self::DetectLoops
            | Self::IdentifyPeer
            | Self::SkipIdentify(_)
            | Self::SkipExtAuthz(_)
            | Self::OidcEndpoints(_)
            | Self::ReserveOidc
            | Self::VerifyClientCertificate(_)
            | Self::SetVariable(..)
            | Self::Cors(_)
            | Self::Rewrite(_)
            | Self::RequestHeader(_)
            | Self::ResponseHeaders(_)
            | Self::LateResponseHeaders(_)
            | Self::ResponseHeader(_)
            | Self::IgnoreBackendRedirects
            | Self::PassResponseHeader(_)
            | Self::Body(_)
            | Self::Select(_)
            | Self::Mirror(_)
            | Self::SendProxyProtocol
            | Self::LimitDuration(_)
            | Self::Delegate(_)
            | Self::Measure(_)
            | Self::Label(_)
            | Self::SkipAccessLog => false,
        }
    }

    /// Whether the filter can respond with an error status, without counting the request.
    pub fn can_deny(&self) -> bool {
        match self {
            Self::When(_) | Self::Policy(_) => self.nested().any(Self::can_deny),
            Self::Respond(response) => response.status.as_u16() >= 400,
            Self::RedirectToHttps(_) | Self::AllowUpgrades(_) | Self::RateLimit(_) => false,
            Self::KeyedRateLimits(_) | Self::MatchAgain(_) => false,
            other => other.controls_access(),
        }
    }

    /// Whether the filter sets or removes this request header, in any spelling, for any request. A
    /// client may not send such a header as a trailer.
    pub fn edits_request_header(&self, name: &HeaderName) -> bool {
        let is_it = |other: &HeaderName| is_same_cgi_name(name, other);
        match self {
            Self::When(_) | Self::Policy(_) => {
                self.nested().any(|one| one.edits_request_header(name))
            }
            Self::RequestHeader(edit) => is_it(edit.name()),
            Self::Authenticate(auth) => auth.call.iter().flat_map(|call| &call.copied).any(is_it),
            Self::ExtAuthz(call) | Self::SkipExtAuthz(call) => {
                call.trusted_headers.iter().any(is_it)
            }
            Self::Identify(methods) | Self::SkipIdentify(methods) => {
                let key = methods.api_keys.iter().map(|keys| &keys.header);
                methods.trusted_headers().chain(key).any(is_it)
            }
            Self::SetVariable(..)
            | Self::IdentifyPeer
            | Self::OidcEndpoints(_)
            | Self::ReserveOidc
            | Self::Authorize(_)
            | Self::Require(_)
            | Self::VerifyTokens(_)
            | Self::Respond(_)
            | Self::RedirectToHttps(_)
            | Self::Deny
            | Self::Close
            | Self::MatchAgain(_)
            | Self::AllowUpgrades(_)
            | Self::DetectLoops
            | Self::IpAccess(_)
            | Self::RateLimit(_)
            | Self::KeyedRateLimits(_)
            | Self::VerifyClientCertificate(_)
            | Self::Cors(_)
            | Self::Rewrite(_)
            | Self::ResponseHeader(_)
            | Self::ResponseHeaders(_)
            | Self::LateResponseHeaders(_)
            | Self::InternalOnly(_)
            | Self::IgnoreBackendRedirects
            | Self::PassResponseHeader(_)
            | Self::Body(_)
            | Self::Select(_)
            | Self::Mirror(_)
            | Self::SendProxyProtocol
            | Self::LimitDuration(_)
            | Self::Delegate(_)
            | Self::Measure(_)
            | Self::Label(_)
            | Self::SkipAccessLog => false,
        }
    }

    /// Whether the filter may change any header that the client sent. A backend's redirect undoes
    /// such changes.
    pub fn edits_request_headers(&self) -> bool {
        matches!(
            self,
            Self::RequestHeader(_)
                | Self::Authenticate(_)
                | Self::Identify(_)
                | Self::SkipIdentify(_)
                | Self::VerifyTokens(_)
                | Self::ExtAuthz(_)
                | Self::SkipExtAuthz(_)
        ) || self.nested().any(Self::edits_request_headers)
    }

    /// The filter's own edits of response headers, without those inside a branch.
    pub fn response_edits(&self) -> &[ResponseHeaderEdit] {
        match self {
            Self::ResponseHeader(edit) => std::slice::from_ref(edit),
            Self::ResponseHeaders(edits) => edits,
            _ => &[],
        }
    }

    /// Whether the filter only stores a result, which a later condition can test.
    pub fn sets_variables(&self) -> bool {
        matches!(
            self,
            Self::SetVariable(..) | Self::VerifyClientCertificate(_)
        )
    }

    /// Whether the filter changes the request's host or path.
    pub fn is_rewrite(&self) -> bool {
        match self {
            Self::When(branch) => branch.then.iter().any(Self::is_rewrite),
            other => matches!(other, Self::Rewrite(_)),
        }
    }

    /// Whether the filter can send the request to another rule.
    pub fn matches_again(&self) -> bool {
        matches!(self, Self::MatchAgain(_)) || self.nested().any(Self::matches_again)
    }

    /// The backends that the filter calls, such as an auth server or a mirror.
    pub fn subrequest_backends(&self) -> Vec<&Backend> {
        match self {
            Self::When(_) | Self::Policy(_) => {
                self.nested().flat_map(Self::subrequest_backends).collect()
            }
            Self::Mirror(mirror) => vec![&mirror.backend],
            Self::ExtAuthz(call) => vec![&call.backend],
            Self::Body(BodyFilter::ErrorPages(pages)) => {
                let fallback = pages.fallback.iter().map(|(backend, _)| backend);
                pages.backends.iter().chain(fallback).collect()
            }
            Self::Authenticate(auth) => {
                Vec::from_iter(auth.call.as_ref().map(|call| &call.destination.backend))
            }
            _ => Vec::new(),
        }
    }
}
