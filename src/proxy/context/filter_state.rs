//! State that filters leave for later stages. It is allocated only for a request that needs it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::time::Instant;

use super::affinity::Session;
use super::measurement::MeasuredRequest;
use super::pinning::HashedKey;
use super::rate_limit::RateLimitHeaders;
use super::variables::MAX_TEXT;
use super::whole_body::WholeBody;
use crate::model::{
    BandwidthLimit, Compression, Delegation, ErrorPages, Failover, HeaderEdit, Name, Origin,
    Policy, ResponseHeaderEdit, Shared, SplitPreference,
};
use crate::proxy::error::failure::Failure;
use crate::proxy::oidc::CookieJar;
use crate::proxy::principal::Principal;
use crate::proxy::worker::auth_cache::AuthResponse;
use crate::proxy::worker::rate_limit::Permit;
use crate::proxy::worker::routes::LocalRoute;
use crate::table::Route;
use crate::telemetry::SpanContext;
use crate::upstream::{InFlight, Pool, Service};
use crate::wire::RequestHead;

#[derive(Default)]
pub(crate) struct FilterState {
    /// The original host and target, if a filter has rewritten them.
    pub(crate) host: Option<HeaderValue>,
    pub(crate) target: Option<String>,
    pub(crate) raw_target: Option<Box<[u8]>>,
    /// The field is set once the request has reached a route that can match it again.
    pub(crate) rematch: Option<Box<Rematch>>,
    pub(crate) matched_as: Option<Name>,
    /// The host whose rule the request has reached through an alias.
    pub(crate) aliased_host: Option<Name>,
    /// The object that the request's rule has handed it to.
    pub(crate) delegation: Option<Arc<Delegation>>,

    /// The headers before any filter edited them. They are kept only if a backend may redirect.
    pub(crate) received_headers: Option<Box<HeaderMap>>,
    pub(crate) backend_redirect: Option<Box<BackendRedirect>>,
    pub(crate) ignores_backend_redirects: bool,
    /// The `X-Accel-*` headers that the client gets.
    pub(crate) passed_headers: Vec<HeaderName>,
    /// The object whose rule has redirected the request inside the proxy.
    pub(crate) redirected_by: Option<Box<Origin>>,
    /// How many redirects of backends the request has followed.
    pub(crate) redirects: u8,
    /// Headers of the redirecting responses, which the final response gets too.
    pub(crate) carried_headers: Option<Box<HeaderMap>>,

    /// The routes with filters that a request with a body passed before its last route.
    pub(crate) earlier_routes: Vec<Rc<LocalRoute>>,
    /// The shares of splits that sent the request on to another table.
    pub(crate) rerouting_shares: Vec<Rc<LocalRoute>>,
    /// The routes that have response filters, in the order in which the request passed them.
    pub(crate) response_filter_routes: Vec<Rc<LocalRoute>>,
    /// Response edits that depend on the request, or on a branch that it took.
    pub(crate) response_edits: Vec<ResponseHeaderEdit>,
    /// These edits come last, so that no filter of a route can read or undo them.
    pub(crate) final_response_edits: Vec<HeaderEdit>,
    pub(crate) direct_response_body: Bytes,
    /// The response's edits are applied to these headers.
    pub(crate) direct_response_headers: Option<Box<HeaderMap>>,

    pub(crate) groups: Vec<String>,
    pub(crate) variables: BTreeMap<Name, Vec<u8>>,
    /// The total size of the text that filters have generated for variables and headers.
    generated_bytes: usize,
    /// The first identity that the request has proved, which the access log shows.
    pub(crate) user: Option<Name>,
    /// The last identity that the request has proved to a policy.
    pub(crate) principal: Option<Rc<Principal>>,
    /// The claims that a `Predicate` can test, by the key of their provider.
    pub(crate) verified_tokens: Vec<(Name, Rc<Principal>)>,
    /// In a dry run, the request is assumed to have proved an identity.
    pub(crate) assumes_identity: bool,
    /// The request headers that were set from an identity, or set or removed by an auth server.
    pub(crate) identity_headers: Vec<HeaderName>,
    /// The keys and passwords that were taken out of the request.
    pub(crate) credentials: Vec<(HeaderName, HeaderValue)>,
    pub(crate) bearer_token: BearerToken,
    /// The host has sign-in, so only `final_response_edits` may set its cookies.
    pub(crate) reserves_oidc_cookies: bool,
    /// The sign-in cookies that were taken out of the request.
    pub(crate) oidc_cookies: Option<Box<CookieJar>>,
    /// The policies of the routes that the request passed before its current route.
    pub(crate) passed_policies: Vec<Shared<Policy>>,
    /// The policies of the rules that the request has left through a new match or a redirect.
    pub(crate) left_policies: Vec<Shared<Policy>>,
    pub(crate) certificate_status: &'static str,
    pub(crate) auth_response: Option<Rc<AuthResponse>>,
    /// The auth server that gave no decision.
    pub(crate) failed_auth_server: Option<Arc<Service>>,
    /// Time from the start of the request until the last filter that waited had finished.
    pub(crate) filter_wait_time: Duration,
    /// Time until forwarding began. It includes reading a body that is buffered.
    pub(crate) waited: Duration,
    pub(crate) connect_time: Duration,
    /// The number of the last attempt that broke on a reused connection.
    pub(crate) stale_attempt: u8,
    /// When forwarding ends, whatever its state, and the failure to report then.
    pub(crate) deadline: Option<(Instant, Failure)>,
    pub(crate) ignores_total_timeout: bool,

    pub(crate) session: Option<Session>,
    pub(crate) hash: Option<HashedKey>,
    pub(crate) split_preference: Option<SplitPreference>,
    pub(crate) avoids_empty_backends: bool,
    pub(crate) needs_first_backend: bool,
    pub(crate) permits: Vec<Permit>,
    pub(crate) rate_limit: Option<RateLimitHeaders>,
    /// The route compresses such responses for the clients that accept it.
    pub(crate) compressible: Option<Arc<Compression>>,
    pub(crate) sends_proxy_protocol: bool,
    pub(crate) skips_access_log: bool,
    pub(crate) measured: Option<Box<MeasuredRequest>>,
    /// The span, if the request is sampled for tracing.
    pub(crate) span: Option<Box<SpanContext>>,
    /// If set, the request is served by `request::body_filters` instead of the fast path.
    pub(crate) body_filters: Option<BodyFilters>,
}

#[derive(Default)]
pub(crate) struct Rematch {
    /// How often the request has been matched again.
    pub(crate) count: u8,
    /// The request's headers before the current route's filters.
    pub(crate) headers: HeaderMap,
    /// What policies had taken out of those headers.
    pub(crate) credentials: Vec<(HeaderName, HeaderValue)>,
    pub(crate) bearer_token: BearerToken,
    /// The namespaces that have asked for a match. The operator's rewrites have none.
    pub(crate) namespaces: Vec<Name>,
}

/// What the policies so far have made of the client's Bearer token.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BearerToken {
    #[default]
    Unchecked,
    Verified,
    /// Another method has admitted the request, so the token was moved to `credentials`.
    Removed,
}

#[derive(Default)]
pub(crate) struct BodyFilters {
    pub(crate) max_body_size: Option<u64>,
    pub(crate) buffers_body: bool,
    /// If set, the body comes from here and not from the client.
    pub(crate) whole_body: Option<WholeBody>,
    /// Reading `whole_body` stops at the limit, instead of failing there.
    pub(crate) reads_only_start: bool,
    pub(crate) converts_grpc_web: bool,
    /// The compressions that the client accepts, in order of preference.
    pub(crate) compressions: Vec<Arc<Compression>>,
    pub(crate) bandwidth_limit: Option<BandwidthLimit>,
    /// The error pages, and the route that has their filter.
    pub(crate) error_pages: Option<(Arc<ErrorPages>, Rc<LocalRoute>)>,
    /// Mirror requests that wait for the whole body.
    pub(crate) copies: Vec<MirrorRequest>,
}

/// A copy of a request, for a mirror.
pub(crate) struct MirrorRequest {
    pub(crate) route: Arc<Route>,
    pub(crate) head: RequestHead,
}

/// A backend's response that asks the proxy to serve another target.
pub(crate) struct BackendRedirect {
    pub(crate) status: StatusCode,
    pub(crate) target: HeaderValue,
    pub(crate) headers: HeaderMap,
}

impl FilterState {
    /// The state for the target of a backend's redirect. It has only what the trace needs, and
    /// what protects the client's session and credentials.
    pub(crate) fn after_redirect(earlier: &mut Self, carried_headers: HeaderMap) -> Self {
        Self {
            redirects: earlier.redirects + 1,
            carried_headers: Some(carried_headers.into()),
            final_response_edits: std::mem::take(&mut earlier.final_response_edits),
            // The target may be refused before it is matched, and the carried cookies are still sent.
            reserves_oidc_cookies: earlier.reserves_oidc_cookies,
            left_policies: std::mem::take(&mut earlier.left_policies),
            span: earlier.span.take(),
            ..Self::default()
        }
    }

    pub(crate) fn is_matched_again(&self) -> bool {
        self.rematch.as_ref().is_some_and(|one| one.count > 0)
    }

    pub(crate) fn note_left_policy(&mut self, policy: &Shared<Policy>) {
        let is_known = (self.left_policies.iter()).any(|one| one.name == policy.name);
        if !is_known && !policy.otherwise.is_empty() {
            self.left_policies.push(policy.clone());
        }
    }

    pub(crate) fn body_filters(&mut self) -> &mut BodyFilters {
        self.body_filters.get_or_insert_default()
    }

    /// Forgets what a route's filters have decided, so that the next route decides for itself.
    pub(crate) fn leave_route(&mut self) {
        let old = std::mem::take(self);
        let whole_body = old.body_filters.and_then(|all| all.whole_body);
        *self = Self {
            target: old.target,
            raw_target: old.raw_target,
            rematch: old.rematch,
            aliased_host: old.aliased_host,
            received_headers: old.received_headers,
            redirected_by: old.redirected_by,
            redirects: old.redirects,
            carried_headers: old.carried_headers,
            left_policies: old.left_policies,
            user: old.user,
            variables: old.variables,
            generated_bytes: old.generated_bytes,
            final_response_edits: old.final_response_edits,
            reserves_oidc_cookies: old.reserves_oidc_cookies,
            oidc_cookies: old.oidc_cookies,
            filter_wait_time: old.filter_wait_time,
            span: old.span,
            body_filters: whole_body.map(|body| BodyFilters {
                whole_body: Some(body),
                ..BodyFilters::default()
            }),
            ..Self::default()
        };
    }

    pub(crate) fn count_generated_bytes(&mut self, bytes: usize) -> Result<(), Failure> {
        self.generated_bytes += bytes;
        (self.generated_bytes <= MAX_TEXT)
            .then_some(())
            .ok_or(Failure::HeadTooLarge)
    }

    /// The endpoint that session affinity or the hash key selects.
    #[cold]
    pub(crate) fn endpoint_in(&self, pool: &Pool) -> Option<InFlight> {
        let of_session = self
            .session
            .as_ref()
            .and_then(|session| session.endpoint_in(pool));
        of_session.or_else(|| self.hash?.endpoint_in(pool))
    }

    /// The same as [`Self::endpoint_in`], unless a retry may go to another endpoint.
    #[cold]
    pub(crate) fn retry_endpoint_in(&self, pool: &Pool) -> Option<InFlight> {
        let stays = |failover| failover == Failover::Never;
        let session = (self.session.as_ref()).filter(|session| stays(session.affinity.failover));
        let hash = self.hash.filter(|key| stays(key.hashing.failover));
        (session.and_then(|session| session.endpoint_in(pool))).or_else(|| hash?.endpoint_in(pool))
    }
}
