//! Applies one filter to a request. The pipeline calls this for each filter of a route, in order.

pub(crate) mod auth;
pub(crate) mod body;
pub(crate) mod condition;
pub(crate) mod cors;
mod duration;
pub(crate) mod headers;
pub(crate) mod interpretations;
pub(crate) mod loops;
pub(crate) mod mirror;
mod policy;
mod predicate;
mod rate_limit;
pub(crate) mod response_phase;
pub(crate) mod rewrite;
mod select;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::header::LOCATION;
use http::{HeaderMap, StatusCode};

use crate::model::{ApplyWhen, Backend, BodyFilter, Filter, HeaderEdit, Name, Origin, Value};
use crate::proxy::context::RequestContext;
use crate::proxy::context::connection::ConnectionInfo;
use crate::proxy::context::filter_state::{FilterState, MirrorRequest};
use crate::proxy::context::variables::Variables;
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::FilterResources;
use crate::table::Route;
use crate::wire::{Frame, RequestHead, ResponseHead};

/// What becomes of a request that has not failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// The request goes on to the next filter, or to the rule's action after the last filter.
    Continue,
    /// The proxy responds itself, with the body that is in the filter state.
    Respond(StatusCode),
    /// The request leaves the rule, and is matched with the target that it has now.
    MatchAgain,
}

pub(crate) enum FilterStatus<'filter, 'ctx> {
    Done(Decision),
    /// The filter is a policy, or a condition that holds, so these filters run next.
    Enter(&'filter [Filter]),
    Wait(Wait<'ctx>),
    /// The request goes on when its whole body, of at most this size, is in the filter state.
    ReadBody(u64),
}

pub(crate) struct Wait<'a> {
    /// The pipeline drops this future when the client leaves or the request's deadline passes.
    pub(crate) decision: LocalBoxFuture<'a, Result<Decision, Failure>>,
    /// What the request fails with if the deadline passes first.
    pub(crate) on_timeout: Failure,
}

/// What a filter may read and change. It has no socket and no worker.
pub(crate) struct FilterContext<'a> {
    pub(crate) client: &'a ConnectionInfo,
    pub(crate) head: &'a mut RequestHead,
    /// Its `route` is the route that the filter belongs to.
    pub(crate) context: &'a mut RequestContext,
    pub(crate) resources: &'a FilterResources,
    pub(crate) subrequests: &'a dyn Subrequests,
    /// Whether the filter is inside a condition.
    pub(crate) is_nested: bool,
}

/// By default the response's body is dropped, and the subrequest has its route's timeout.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallLimits {
    pub(crate) max_body_size: usize,
    pub(crate) timeout: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct CallResponse {
    pub(crate) head: ResponseHead,
    /// `None` if the body was larger than the limit.
    pub(crate) body: Option<Bytes>,
    pub(crate) trailers: HeaderMap,
}

/// Sends the requests that filters make.
pub(crate) trait Subrequests {
    /// `client_address` is the address of the client behind a trusted proxy.
    fn call<'a>(
        &'a self,
        route: &Arc<Route>,
        client_address: Option<IpAddr>,
        head: &'a RequestHead,
        body: Vec<Frame>,
        limits: CallLimits,
    ) -> LocalBoxFuture<'a, Result<CallResponse, Failure>>;

    /// Sends a copy of a request from a separate task, so that no client waits for a mirror.
    fn mirror(&self, copy: MirrorRequest, body: Vec<Frame>);
}

pub(crate) fn apply<'filter: 'ctx, 'ctx>(
    filter: &'filter Filter,
    ctx: &'ctx mut FilterContext<'_>,
) -> Result<FilterStatus<'filter, 'ctx>, Failure> {
    let done = |decision| Ok(FilterStatus::Done(decision));
    let client = ctx.client;
    match filter {
        // These filters decide whether the request goes on.
        Filter::RedirectToHttps(_) if ctx.context.client_info.used_tls => {}
        Filter::RedirectToHttps(status) => {
            let url = rewrite::https_location(*status, ctx.variables())?;
            return done(ctx.redirect(*status, url)?);
        }
        Filter::Deny => return Err(Failure::Forbidden("no rule allows it")),
        Filter::Close => return Err(Failure::Closed),
        Filter::MatchAgain(namespace) => {
            let rematch = ctx.state().rematch.get_or_insert_default();
            rematch.namespaces.extend(namespace.clone());
            return done(Decision::MatchAgain);
        }
        Filter::InternalOnly(namespace) => {
            let is_admitted =
                |from: &Origin| namespace.as_ref().is_none_or(|own| *own == from.namespace);
            // A rewrite from another namespace does not reach a rule that can deny requests.
            if !ctx.is_matched_again() && !ctx.redirected_by().is_some_and(is_admitted) {
                return done(Decision::Respond(StatusCode::NOT_FOUND));
            }
        }
        Filter::AllowUpgrades(allowed) => check_upgrade(ctx.head, allowed)?,
        Filter::DetectLoops => loops::detect_loop(ctx.head)?,
        Filter::IpAccess(list) if list.decision(ctx.context.address(client)) == Some(false) => {
            return Err(Failure::Forbidden("its address is not allowed"));
        }
        Filter::IpAccess(_) => {}
        Filter::RateLimit(limit) if rate_limit::has_counted(limit, ctx) => {}
        Filter::RateLimit(limit) => {
            let permit =
                (ctx.resources.limiter.addresses).admit(limit, ctx.context.address(client))?;
            ctx.state().permits.extend(permit);
        }
        Filter::KeyedRateLimits(limits) => return done(rate_limit::check(limits, ctx)?),
        Filter::Authenticate(settings) => {
            // An auth server may have its own rules for paths, which the proxy cannot check. So the
            // server and the backend both get the normalised target.
            if settings.call.is_some() {
                ctx.head.raw_target = None;
            }
            return Ok(FilterStatus::Wait(auth::start(settings, ctx)));
        }
        Filter::When(branch) if condition::holds(branch, ctx)? => {
            return Ok(FilterStatus::Enter(&branch.then));
        }
        Filter::When(_) => {}
        Filter::Policy(one) => return Ok(FilterStatus::Enter(policy::filters(one, ctx))),
        Filter::Identify(methods) => return auth::identify::start(methods, ctx),
        Filter::IdentifyPeer => auth::identify::by_peer(ctx),
        Filter::SkipIdentify(methods) => auth::identify::skip(methods, ctx),
        Filter::Body(BodyFilter::ReadRequest(most)) => return body::read_request(*most, ctx),
        Filter::Body(BodyFilter::ReadRequestStart(length)) => {
            return Ok(body::read_request_start(*length, ctx));
        }
        Filter::ExtAuthz(call) => return auth::ext_authz::start(call, ctx).map(FilterStatus::Wait),
        Filter::SkipExtAuthz(call) => auth::ext_authz::remove_trusted_headers(call, ctx),
        Filter::OidcEndpoints(oidc) => {
            return Ok(FilterStatus::Wait(auth::oidc::serve_endpoint(oidc, ctx)));
        }
        Filter::ReserveOidc => {}
        Filter::Authorize(rules) => auth::authorize::check(rules, ctx)?,
        Filter::Require(predicate) => predicate::require(predicate, ctx)?,
        Filter::VerifyTokens(rules) => return auth::token_rules::start(rules, ctx),
        Filter::Respond(response) => {
            ctx.state().direct_response_body = ctx.variables().bytes(&response.body)?.into();
            return done(match &response.location {
                Some(url) => ctx.redirect(response.status, ctx.variables().location(url)?)?,
                None => Decision::Respond(response.status),
            });
        }
        Filter::Cors(settings) => {
            let edits = cors::response_edits(settings, ctx.head).into_iter();
            (ctx.state().response_edits).extend(edits.map(|edit| edit.when(ApplyWhen::Always)));
            if cors::is_preflight(ctx.head) {
                return done(Decision::Respond(StatusCode::OK));
            }
        }

        // These filters set values that later filters read.
        Filter::VerifyClientCertificate(policy) => {
            ctx.state().certificate_status = match client.verification(policy) {
                None if client.is_tls() => "NONE",
                None => "",
                Some(Ok(())) => "SUCCESS",
                Some(Err(failure)) => failure,
            }
        }
        Filter::Delegate(delegation) => policy::begin_delegation(delegation, ctx),
        Filter::SetVariable(name, value) => {
            let value = ctx.variables().bytes(value)?;
            ctx.state().count_generated_bytes(value.len())?;
            ctx.state().variables.insert(name.clone(), value);
        }

        // These filters change what is sent, or where it goes.
        Filter::Rewrite(change) => rewrite::apply(change, ctx)?,
        Filter::RequestHeader(edit) => headers::edit_request(edit, ctx)?,
        Filter::Select(selection) => select::apply(selection, ctx)?,
        Filter::Mirror(settings) => mirror::copy(settings, ctx),
        Filter::SendProxyProtocol => ctx.state().sends_proxy_protocol = true,

        // These filters only register here, and act in a later step.
        Filter::IgnoreBackendRedirects => ctx.state().ignores_backend_redirects = true,
        Filter::PassResponseHeader(name) => ctx.state().passed_headers.push(name.clone()),
        Filter::Body(filter) => body::register(filter, ctx)?,
        Filter::ResponseHeader(_) | Filter::ResponseHeaders(_) if ctx.is_nested => {
            (ctx.state().response_edits).extend_from_slice(filter.response_edits())
        }
        Filter::ResponseHeader(_) | Filter::ResponseHeaders(_) => {
            let route = ctx.context.route.clone();
            let routes = &mut ctx.state().response_filter_routes;
            if routes.last().map(Rc::as_ptr) != route.as_ref().map(Rc::as_ptr) {
                routes.extend(route);
            }
        }
        Filter::LateResponseHeaders(edits) => {
            (ctx.state().response_edits).splice(..0, edits.iter().cloned());
        }
        // A request that has filter state gets the detailed metrics that labels ask for.
        Filter::Label(_) => _ = ctx.state(),
        Filter::LimitDuration(limit) => duration::apply(limit, ctx)?,
        Filter::Measure(one) => ctx.context.begin_measurement(one, ctx.head.has_body),
        Filter::SkipAccessLog => ctx.state().skips_access_log = true,
    }
    done(Decision::Continue)
}

impl<'a> FilterContext<'a> {
    pub(crate) fn new(
        client: &'a ConnectionInfo,
        resources: &'a FilterResources,
        subrequests: &'a dyn Subrequests,
        head: &'a mut RequestHead,
        context: &'a mut RequestContext,
    ) -> Self {
        Self {
            client,
            head,
            context,
            resources,
            subrequests,
            is_nested: false,
        }
    }

    pub(crate) fn state(&mut self) -> &mut FilterState {
        self.context.filter_state()
    }

    pub(crate) fn variables(&self) -> Variables<'_> {
        Variables::new(self.client, self.head, self.context)
    }

    fn is_matched_again(&self) -> bool {
        (self.context.filter_state.as_deref()).is_some_and(FilterState::is_matched_again)
    }

    fn redirected_by(&self) -> Option<&Origin> {
        self.context.filter_state.as_ref()?.redirected_by.as_deref()
    }

    /// The route to a backend that one of this route's filters calls.
    pub(crate) fn subrequest_route(&self, backend: &Backend) -> Option<Arc<Route>> {
        let route = &self.context.route.as_ref()?.route;
        route.subrequest_route(backend).cloned()
    }

    pub(crate) fn redirect(
        &mut self,
        status: StatusCode,
        url: String,
    ) -> Result<Decision, Failure> {
        let edit = HeaderEdit::Set(LOCATION, Value::Literal(rewrite::location_header(url)?));
        self.state()
            .response_edits
            .push(edit.when(ApplyWhen::Always));
        Ok(Decision::Respond(status))
    }
}

fn check_upgrade(head: &RequestHead, allowed: &[Name]) -> Result<(), Failure> {
    let Some(original) = &head.upgrade else {
        return Ok(());
    };
    match allowed
        .iter()
        .any(|name| name.as_bytes().eq_ignore_ascii_case(original.as_bytes()))
    {
        true => Ok(()),
        false => Err(Failure::Forbidden("this upgrade is not switched on")),
    }
}
