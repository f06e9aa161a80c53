//! Takes a request from its first route to its last: it matches a route, runs that route's filters,
//! and follows a split or another table. Live requests, TCP and UDP streams and `explain` all run
//! this.

use std::rc::Rc;
use std::slice::Iter;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::{left_policies, read_body, rematch, routing};
use crate::model::Filter;
use crate::proxy::context::connection::{DownstreamConnection, TrafficKind};
use crate::proxy::context::{RequestContext, target};
use crate::proxy::error::failure::Failure;
use crate::proxy::filter;
use crate::proxy::filter::auth::oidc;
use crate::proxy::filter::{Decision, FilterContext, FilterStatus, Wait};
use crate::proxy::forward::wait::unless_cancelled;
use crate::proxy::oidc::CookieJar;
use crate::proxy::worker::routes::LocalRoute;
use crate::table::{NextRoute, Route, Split, Table};
use crate::wire::{BodyReader, RequestHead, ResponseWriter};

/// One match may lead through at most this many routes.
const MAX_ROUTES: u8 = 8;

/// What differs between a real request and a dry run. Only a dry run uses the `on_` methods.
pub(crate) trait Environment {
    async fn wait(
        &mut self,
        wait: Wait<'_>,
        deadline: Option<Instant>,
    ) -> Result<Decision, Failure>;

    /// Only a live request has a body to read.
    async fn read_body(
        &mut self,
        _max_size: u64,
        _: &mut FilterContext<'_>,
        _deadline: Option<Instant>,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Picks a backend of a split that no session or filter has decided.
    fn choose_by_weight<'s>(&mut self, split: &'s Split, worker: usize) -> Option<&'s Arc<Route>> {
        split.next(worker)
    }

    /// The request is about to be matched in this table, under `_host` or else its own host.
    fn on_lookup(&mut self, _: &Table, _: &RequestHead, _host: Option<&str>) {}

    fn on_route(&mut self, _: &LocalRoute, _: &RequestHead) {}

    /// The filter has let the request pass, through `_branch` if it has nested filters.
    fn on_filter(&mut self, _: &Filter, _branch: Option<&[Filter]>, _: &mut FilterContext<'_>) {}
}

/// A request from a client, whose waits end when the client leaves or the deadline passes.
pub(crate) struct Live<'a, R, W> {
    pub(crate) client: &'a DownstreamConnection,
    pub(crate) body: &'a mut R,
    pub(crate) response: &'a mut W,
}

impl<R: BodyReader, W: ResponseWriter> Environment for Live<'_, R, W> {
    async fn read_body(
        &mut self,
        max_size: u64,
        ctx: &mut FilterContext<'_>,
        deadline: Option<Instant>,
    ) -> Result<(), Failure> {
        let (client, body, response) = (self.client, &mut *self.body, &mut *self.response);
        let reading = read_body::read_whole(max_size, client, body, response, ctx, deadline);
        Box::pin(reading).await
    }

    async fn wait(
        &mut self,
        wait: Wait<'_>,
        deadline: Option<Instant>,
    ) -> Result<Decision, Failure> {
        match Box::pin(unless_cancelled(self.response, deadline, wait.decision)).await {
            Err(Failure::ResponseTimeout) => Err(wait.on_timeout),
            other => other,
        }
    }
}

/// A TCP connection or a UDP flow. It has no request for a filter to wait on.
struct Stream;

impl Environment for Stream {
    async fn wait(&mut self, _: Wait<'_>, _: Option<Instant>) -> Result<Decision, Failure> {
        Err(Failure::RuleRefused)
    }
}

/// Leaves the last route that the request reached in `context.route`.
#[inline]
pub(crate) async fn run(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
    environment: &mut impl Environment,
) -> Result<Decision, Failure> {
    let mut route = first_route(client, head, context, environment)?;
    if context.filter_state.is_some() {
        apply_left_policies(&route, client, head, context)?;
    }
    let mut routes_left = MAX_ROUTES;
    while routes_left > 0 {
        routes_left -= 1;
        context.route = Some(route.clone());
        environment.on_route(&route, head);
        let mut decision = Decision::Continue;
        if !route.filters().is_empty() {
            if route.matches_again {
                rematch::save_headers(head, context);
            }
            if route.edits_request_headers {
                keep_received_headers(client, head, context);
            }
            let total_timeout = route.timeouts.as_ref().and_then(|all| all.total_timeout);
            let deadline = total_timeout.map(|total| context.started + total);
            let mut ctx = FilterContext::new(
                client,
                &client.worker.filter_resources,
                client,
                head,
                context,
            );
            decision = run_filters(route.filters(), &mut ctx, deadline, environment).await?;
            if decision == Decision::MatchAgain {
                let on_lookup = |table: &Table, head: &RequestHead, host: Option<&str>| {
                    environment.on_lookup(table, head, host)
                };
                route = rematch::find(client, head, context, on_lookup)?;
                apply_left_policies(&route, client, head, context)?;
                routes_left = MAX_ROUTES;
                continue;
            }
        }
        let Some(next) = route
            .next_route()
            .filter(|_| decision == Decision::Continue)
        else {
            if head.has_https_scheme {
                target::check_https(&client.listener().http_options, route.action())?;
            }
            return Ok(decision);
        };
        if head.has_body && !route.filters().is_empty() {
            context.filter_state().earlier_routes.push(route.clone());
        }
        route = next_route(next, client, head, context, environment)?;
    }
    Err(Failure::Loop)
}

/// Runs the pipeline for a TCP connection or a UDP flow, whose `head` is empty.
pub(crate) fn run_stream(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Rc<LocalRoute>, Failure> {
    head.host = (client.server_name.as_deref()).and_then(|name| name.try_into().ok());
    match run(client, head, context, &mut Stream)
        .now_or_never()
        .transpose()?
    {
        Some(Decision::Continue) => context.route.clone().ok_or(Failure::NoRoute),
        _ => Err(Failure::RuleRefused),
    }
}

pub(crate) async fn run_filters(
    all: &[Filter],
    ctx: &mut FilterContext<'_>,
    deadline: Option<Instant>,
    environment: &mut impl Environment,
) -> Result<Decision, Failure> {
    let mut filters = all.iter();
    // The first level of nesting, which every policy has, runs here and so boxes no future.
    let mut entered: Option<(&Filter, &[Filter], Iter<'_, Filter>)> = None;
    loop {
        let Some(filter) = filters.next() else {
            let Some((parent, branch, rest)) = entered.take() else {
                return Ok(Decision::Continue);
            };
            (filters, ctx.is_nested) = (rest, false);
            environment.on_filter(parent, Some(branch), ctx);
            continue;
        };
        let (mut branch, mut max_body_size, mut has_waited) = (None, None, false);
        let result = match filter::apply(filter, ctx)? {
            FilterStatus::Done(decision) => Ok(decision),
            FilterStatus::Wait(wait) => {
                has_waited = true;
                environment.wait(wait, deadline).await
            }
            FilterStatus::Enter(filters) => {
                branch = Some(filters);
                Ok(Decision::Continue)
            }
            FilterStatus::ReadBody(most) => {
                max_body_size = Some(most);
                Ok(Decision::Continue)
            }
        };
        if let Some(most) = max_body_size {
            environment.read_body(most, ctx, deadline).await?;
        }
        if has_waited {
            ctx.context.note_filter_wait();
        }
        let mut decision = result?;
        if let Some(nested) = branch {
            if !ctx.is_nested {
                ctx.is_nested = true;
                entered = Some((
                    filter,
                    nested,
                    std::mem::replace(&mut filters, nested.iter()),
                ));
                continue;
            }
            decision = Box::pin(run_filters(nested, ctx, deadline, environment)).await?;
        }
        if decision != Decision::Continue {
            return Ok(decision);
        }
        environment.on_filter(filter, branch, ctx);
    }
}

#[cold]
fn apply_left_policies(
    route: &LocalRoute,
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<(), Failure> {
    if context.filter_state().left_policies.is_empty() {
        return Ok(());
    }
    keep_received_headers(client, head, context);
    left_policies::apply(route, client, head, context)
}

/// The target of a backend's redirect must see the client's own headers, and no rule's edits.
fn keep_received_headers(
    client: &DownstreamConnection,
    head: &RequestHead,
    context: &mut RequestContext,
) {
    if client.listener().http_options.obeys_accel_headers {
        (context.filter_state().received_headers)
            .get_or_insert_with(|| head.headers.clone().into());
    }
}

#[inline]
fn first_route(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
    environment: &mut impl Environment,
) -> Result<Rc<LocalRoute>, Failure> {
    let listener = client.listener();
    if client.traffic != TrafficKind::Http {
        environment.on_lookup(listener.table.borrow_mut().load(), head, None);
        return routing::find_for_stream(client).ok_or(Failure::NoRoute);
    }
    target::normalise(head, &listener.http_options)?;
    let mut table = listener.table.borrow_mut();
    let table = table.load();
    if table.has_oidc {
        if CookieJar::may_be_in(&head.headers) {
            keep_received_headers(client, head, context);
        }
        oidc::hide_cookies_of_host(table, None, client, head, context);
    }
    environment.on_lookup(table, head, None);
    routing::find(client, table, head, &context.client_info, None)
}

fn next_route(
    next: &NextRoute,
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
    environment: &mut impl Environment,
) -> Result<Rc<LocalRoute>, Failure> {
    let worker = &client.worker;
    match next {
        NextRoute::Split(split) => {
            let mut by_weight = || {
                let connection_auth = (client.connection_auth).backend_in(
                    split,
                    &worker.routes,
                    &context.client_info,
                );
                connection_auth.or_else(|| environment.choose_by_weight(split, worker.index))
            };
            let backend = match &mut context.filter_state {
                Some(state) => routing::choose_backend(state, split, client, by_weight),
                None => by_weight(),
            };
            Ok(worker.routes.get(backend.ok_or(Failure::RuleRefused)?))
        }
        NextRoute::Table(table) => {
            if let Some(share) = context.route.as_ref().filter(|one| one.is_share).cloned() {
                context.filter_state().rerouting_shares.push(share);
            }
            let host = (context.filter_state.as_mut()).and_then(|state| state.matched_as.take());
            let table = table.load();
            if table.has_oidc {
                if CookieJar::may_be_in(&head.headers) {
                    keep_received_headers(client, head, context);
                }
                oidc::hide_cookies_of_host(&table, host.as_deref(), client, head, context);
            }
            environment.on_lookup(&table, head, host.as_deref());
            routing::find(client, &table, head, &context.client_info, host.as_deref())
        }
    }
}
