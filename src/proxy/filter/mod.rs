//! Applies one filter to a request. The pipeline calls this for each filter of a route, in order.

pub(crate) mod auth;
pub(crate) mod condition;
pub(crate) mod cors;
pub(crate) mod loops;
pub(crate) mod mirror;
pub(crate) mod rewrite;

use std::rc::Rc;

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::future::LocalBoxFuture;
use http::StatusCode;
use http::header::LOCATION;
use tokio::time::Instant;

use crate::model::{ApplyWhen, Backend, Filter, HeaderEdit, Name, SplitPreference, Template};
use crate::proxy::context::RequestContext;
use crate::proxy::context::affinity::Session;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::filter_state::FilterState;
use crate::proxy::context::variables::Variables;
use crate::proxy::error::failure::Failure;
use crate::proxy::forward::compress;
use crate::proxy::tls::identity::X_FORWARDED_CLIENT_CERT;
use crate::proxy::worker::routes::LocalRoute;
use crate::wire::RequestHead;

/// What becomes of a request that has not failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    /// The request goes on to the next filter, or to the rule's action after the last filter.
    Continue,
    RedirectToHttps(StatusCode),
    /// The proxy responds itself, with the body that is in the filter state.
    Respond(StatusCode),
}

pub(crate) enum FilterStatus<'filter, 'scope> {
    Done(Decision),
    /// The filter is a condition that holds, so these filters run next.
    Enter(&'filter [Filter]),
    Wait(Wait<'scope>),
}

pub(crate) struct Wait<'a> {
    /// The pipeline drops this future when the client leaves or the request's deadline passes.
    pub(crate) decision: LocalBoxFuture<'a, Result<Decision, Failure>>,
    /// What the request fails with if the deadline passes first.
    pub(crate) on_timeout: Failure,
}

/// What a filter may read and change.
pub(crate) struct FilterContext<'a> {
    pub(crate) route: &'a Rc<LocalRoute>,
    pub(crate) client: &'a DownstreamConnection,
    pub(crate) head: &'a mut RequestHead,
    pub(crate) context: &'a mut RequestContext,
    pub(crate) deadline: Option<Instant>,
    /// Whether the filter is inside a condition.
    pub(crate) is_nested: bool,
}

pub(crate) fn apply<'filter: 'scope, 'scope>(
    filter: &'filter Filter,
    scope: &'scope mut FilterContext<'_>,
) -> Result<FilterStatus<'filter, 'scope>, Failure> {
    let done = |decision| Ok(FilterStatus::Done(decision));
    let client = scope.client;
    match filter {
        // These filters decide whether the request goes on.
        Filter::RedirectToHttps(_) if scope.context.client_info.used_tls => {}
        Filter::RedirectToHttps(status) => return done(Decision::RedirectToHttps(*status)),
        Filter::Deny => return Err(Failure::Forbidden("no rule allows it")),
        Filter::AllowUpgrades(allowed) => check_upgrade(scope.head, allowed)?,
        Filter::DetectLoops => loops::detect_loop(scope.head)?,
        Filter::IpAccess(list) if list.decision(scope.context.address(client)) == Some(false) => {
            return Err(Failure::Forbidden("its address is not allowed"));
        }
        Filter::IpAccess(_) => {}
        Filter::RateLimit(limit) => {
            let permit = (client.worker.limiter).admit(limit, scope.context.address(client))?;
            scope.state().permits.extend(permit);
        }
        Filter::Authenticate(settings) => {
            return Ok(FilterStatus::Wait(auth::start(settings, scope)));
        }
        Filter::When(branch) if condition::holds(branch, scope)? => {
            return Ok(FilterStatus::Enter(&branch.then));
        }
        Filter::When(_) => {}
        Filter::Respond(response) => {
            scope.state().direct_response_body = scope.variables().bytes(&response.body)?.into();
            return done(scope.respond(response.status, response.location.as_ref())?);
        }
        Filter::Cors(settings) => {
            let edits = cors::response_edits(settings, scope.head).into_iter();
            (scope.state().response_edits).extend(edits.map(|edit| (edit, ApplyWhen::Always)));
            if cors::is_preflight(scope.head) {
                return done(Decision::Respond(StatusCode::OK));
            }
        }

        // These filters set values that later filters read.
        Filter::VerifyClientCertificate(policy) => {
            scope.state().certificate_status = match &client.identity {
                None => "NONE",
                Some(_) if client.is_verified_by(policy) => "SUCCESS",
                Some(_) => "FAILED:unable to verify the first certificate",
            }
        }
        Filter::SetVariable(name, value) => {
            let value = scope.variables().bytes(value)?;
            scope.state().count_generated_bytes(value.len())?;
            scope.state().variables.insert(name.clone(), value);
        }

        // These filters edit the request.
        Filter::RequestHeader(edit) => edit.apply(&mut scope.head.headers),
        Filter::SetRequestHeader(name, value) => {
            let value = scope.variables().header(value)?;
            HeaderEdit::RemoveAlike(name.clone()).apply(&mut scope.head.headers);
            if let Some(value) = value {
                scope.state().count_generated_bytes(value.len())?;
                drop(scope.head.headers.try_insert(name, value));
            }
        }
        Filter::PassClientIdentity => {
            let headers = &mut scope.head.headers;
            match client.identity.as_ref().and_then(|one| one.description()) {
                Some(identity) => drop(headers.insert(&X_FORWARDED_CLIENT_CERT, identity.clone())),
                None => drop(headers.remove(&X_FORWARDED_CLIENT_CERT)),
            }
        }
        Filter::SetHost(host) => {
            rewrite::set_host(host.clone(), scope.head, scope.context.filter_state())
        }
        Filter::SetHostFromTemplate(host) => {
            if let Some(host) = scope.variables().header(host)? {
                rewrite::set_host(host, scope.head, scope.context.filter_state());
            }
        }
        Filter::SetPath(edit) => rewrite::set_path(edit, scope.head, scope.context.filter_state())?,
        Filter::SetTarget(target) => {
            let target = scope.variables().target(target)?;
            rewrite::set_target(target, scope.head, scope.context.filter_state());
        }

        // These filters choose where the request goes.
        Filter::MatchAs(host) => scope.state().matched_as = Some(host.clone()),
        Filter::SessionAffinity(affinity) => {
            scope.state().session = Some(Session::read(affinity, &scope.head.headers))
        }
        Filter::Hash(key, among) => {
            let sum = digest(&SHA256, &scope.variables().bytes(key)?);
            let start = sum.as_ref().first_chunk();
            scope.state().hash = start.map(|start| (u64::from_be_bytes(*start), *among));
        }
        Filter::PreferBackend(SplitPreference::AwayFromEmpty) => {
            scope.state().avoids_empty_backends = true
        }
        Filter::PreferBackend(preference) => {
            _ = scope.state().split_preference.get_or_insert(*preference)
        }
        Filter::Mirror(settings) => mirror::copy(settings, scope),

        // These filters act in the response phase.
        Filter::EditResponseHeader(edit) if scope.is_nested => {
            scope.state().branch_edits.push(edit.clone())
        }
        Filter::ResponseHeader(_) | Filter::EditResponseHeader(_) => {
            let route = scope.route;
            let routes = &mut scope.state().response_filter_routes;
            if routes.last().is_none_or(|last| !Rc::ptr_eq(last, route)) {
                routes.push(route.clone());
            }
        }

        // These filters act on the bodies.
        Filter::LimitBody(most) => match scope.head.content_length {
            Some(length) if length > *most => return Err(Failure::BodyTooLarge),
            None if scope.head.has_body => scope.state().body_filters().max_body_size = Some(*most),
            _ => {}
        },
        Filter::BufferRequest if scope.head.has_body && scope.head.content_length.is_none() => {
            scope.state().body_filters().buffers_body = true
        }
        Filter::BufferRequest => {}
        Filter::Compress(settings) if compress::is_accepted(settings.coding, scope.head) => {
            let chosen = &mut scope.state().body_filters().compression;
            chosen.get_or_insert_with(|| settings.clone());
        }
        Filter::Compress(_) => {}
        Filter::LimitBandwidth(limit) => {
            scope.state().body_filters().bandwidth_limit = Some(*limit)
        }
        Filter::ErrorPages(pages) => {
            let route = scope.subrequest_route(&pages.backend);
            scope.state().body_filters().error_pages = route.map(|route| (pages.clone(), route));
        }

        // A request that has filter state gets the detailed metrics that labels ask for.
        Filter::Label(_) => _ = scope.state(),
        Filter::SkipAccessLog => scope.state().skips_access_log = true,
        Filter::SendProxyProtocol => scope.state().sends_proxy_protocol = true,
    }
    done(Decision::Continue)
}

impl<'a> FilterContext<'a> {
    pub(crate) fn new(
        route: &'a Rc<LocalRoute>,
        client: &'a DownstreamConnection,
        head: &'a mut RequestHead,
        context: &'a mut RequestContext,
    ) -> Self {
        let total_timeout = route.timeouts.as_ref().and_then(|all| all.total_timeout);
        Self {
            deadline: total_timeout.map(|total| context.started + total),
            route,
            client,
            head,
            context,
            is_nested: false,
        }
    }

    /// The context for the filters inside a condition.
    pub(crate) fn nested(&mut self) -> FilterContext<'_> {
        FilterContext {
            head: self.head,
            context: self.context,
            is_nested: true,
            ..*self
        }
    }

    pub(crate) fn state(&mut self) -> &mut FilterState {
        self.context.filter_state()
    }

    pub(crate) fn variables(&self) -> Variables<'_> {
        Variables::new(self.client, self.head, self.context)
    }

    /// The route to a backend that one of this route's filters calls.
    pub(crate) fn subrequest_route(&self, backend: &Backend) -> Option<Rc<LocalRoute>> {
        Some((self.client.worker.routes).get(self.route.route.subrequest_route(backend)?))
    }

    /// With a `location`, the response is a redirect.
    pub(crate) fn respond(
        &mut self,
        status: StatusCode,
        location: Option<&Template>,
    ) -> Result<Decision, Failure> {
        if let Some(location) = location {
            let url = self.variables().url(location)?.try_into();
            let url = url.map_err(|_| Failure::BadRequest("invalid target"))?;
            (self.state().response_edits).push((HeaderEdit::Set(LOCATION, url), ApplyWhen::Always));
        }
        Ok(Decision::Respond(status))
    }
}

fn check_upgrade(head: &RequestHead, allowed: &[Name]) -> Result<(), Failure> {
    let Some(asked) = &head.upgrade else {
        return Ok(());
    };
    match allowed
        .iter()
        .any(|name| name.as_bytes().eq_ignore_ascii_case(asked.as_bytes()))
    {
        true => Ok(()),
        false => Err(Failure::Forbidden("this upgrade is not switched on")),
    }
}
