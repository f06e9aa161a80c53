//! Finds a request's route, and follows it through filters, splits and other tables.

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Method};

use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::failure::Failure;
use super::filter_state::FilterState;
use super::filters::{self, Next};
use super::forwarded::ClientInfo;
use super::routes::LocalRoute;
use super::{path_ambiguity, target};
use crate::model::{ClientAuthMode, HttpOptions, SplitPreference, TlsMode, decoded_merged_path};
use crate::table::{Lookup, NextRoute, Route, Split, Table};
use crate::wire::RequestHead;

/// That one request may pass.
pub(super) const MAX_ROUTES: usize = 8;

/// Leaves in the record the last route that had a say.
pub(super) fn decide(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    let listener = client.listener();
    target::normalise(head, &listener.http_options)?;
    let route = find(
        client,
        listener.table.borrow_mut().load(),
        head,
        &context.client_info,
        None,
    )?;
    let next = follow((route, 0), client, head, context)?;
    if head.names_https {
        target::check_https(
            &listener.http_options,
            context.route.as_ref().map(|route| route.action()),
        )?;
    }
    Ok(next)
}

/// Goes on after the filter that had to wait.
pub(super) fn resume(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    let route = context.route.clone().ok_or(Failure::NoRoute)?;
    follow(
        (route, context.filter_state().paused_at + 1),
        client,
        head,
        context,
    )
}

/// The same for a connection that carries no requests, and whose `head` is empty.
pub(super) fn decide_stream(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Rc<LocalRoute>, Failure> {
    head.host = client
        .server_name
        .as_deref()
        .and_then(|name| name.try_into().ok());
    match follow(
        (find_for_stream(client).ok_or(Failure::NoRoute)?, 0),
        client,
        head,
        context,
    )? {
        Next::Proceed => context.route.clone().ok_or(Failure::NoRoute),
        _ => Err(Failure::RuleRefused),
    }
}

pub(super) fn find_for_stream(client: &DownstreamConnection) -> Option<Rc<LocalRoute>> {
    let mut table = client.listener().table.borrow_mut();
    let route = with_stream_lookup(client, |lookup| table.load().route(lookup))?;
    Some(client.worker.routes.get(route))
}

/// It is looked up as a CONNECT, which no request on such a listener can be.
pub(super) fn with_stream_lookup<T>(
    client: &DownstreamConnection,
    read: impl FnOnce(&Lookup<'_>) -> T,
) -> T {
    read(&Lookup {
        host: client.server_name.as_deref().unwrap_or_default(),
        path: "/",
        query: "",
        method: &Method::CONNECT,
        headers: &HeaderMap::new(),
    })
}

#[inline]
fn follow(
    (mut route, mut start): (Rc<LocalRoute>, usize),
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    for _ in 0..MAX_ROUTES {
        context.route = Some(route.clone());
        let next = filters::apply((&route, std::mem::take(&mut start)), client, head, context)?;
        if route.next_route().is_some() && head.has_body && !route.filters().is_empty() {
            context.filter_state().earlier_routes.push(route.clone());
        }
        route = match (&next, route.next_route()) {
            (Next::Proceed, Some(NextRoute::Split(split))) => {
                let by_weight = || {
                    let signed_in = client.signed_in.share_in(
                        split,
                        &client.worker.routes,
                        &context.client_info,
                    );
                    signed_in.or_else(|| split.next(client.worker.index))
                };
                let share = match &mut context.filter_state {
                    Some(filter_state) => choose_share(filter_state, split, client, by_weight),
                    None => by_weight(),
                };
                client.worker.routes.get(share.ok_or(Failure::RuleRefused)?)
            }
            (Next::Proceed, Some(NextRoute::Table(table))) => {
                let host = context
                    .filter_state
                    .as_mut()
                    .and_then(|filter_state| filter_state.matched_as.take());
                find(
                    client,
                    &table.load(),
                    head,
                    &context.client_info,
                    host.as_deref(),
                )?
            }
            _ => return Ok(next),
        };
    }
    Err(Failure::Loop)
}

/// `deal` is asked only if the weights decide.
#[cold]
pub(super) fn choose_share<'s>(
    filter_state: &mut FilterState,
    split: &'s Split,
    client: &DownstreamConnection,
    by_weight: impl FnOnce() -> Option<&'s Arc<Route>>,
) -> Option<&'s Arc<Route>> {
    let pool = |share: &Arc<Route>| client.worker.routes.get(share).pool.clone();
    let pinned = filter_state.session.as_ref().and_then(|session| {
        split
            .shares()
            .find(|share| pool(share).is_some_and(|pool| session.endpoint_in(&pool).is_some()))
    });
    let share = match filter_state.split_preference.take() {
        Some(SplitPreference::Require(index)) => split.shares().nth(index.into()),
        Some(SplitPreference::Prefer(index)) => pinned.or_else(|| split.shares().nth(index.into())),
        _ => pinned.or_else(by_weight),
    }?;
    match std::mem::take(&mut filter_state.avoids_empty_shares)
        && pool(share).is_some_and(|pool| pool.is_empty())
    {
        true => split.shares().next(),
        false => Some(share),
    }
}

/// Browsers reuse a connection for any host that its certificate covers, and others may try.
fn is_authoritative_for(host: &str, client: &DownstreamConnection, table: &Table) -> bool {
    let Some(wanted) = table.sni_config(host) else {
        return true;
    };
    let asked_for = client.server_name.as_deref();
    let is_same = asked_for.is_some_and(|name| {
        name == host
            || table
                .sni_config(name)
                .is_some_and(|own| Arc::ptr_eq(own, wanted))
    });
    match wanted.handling {
        // Such a host has no rules, and no other connection would fare better.
        TlsMode::Refuse => true,
        TlsMode::Terminate | TlsMode::Passthrough => false,
        TlsMode::Https => {
            // The policy may be newer than the connection.
            is_same
                && (wanted.clients.as_ref()).is_none_or(|policy| {
                    client.is_verified_by(policy) || policy.demand != ClientAuthMode::Valid
                })
        }
    }
}

pub(super) fn find(
    client: &DownstreamConnection,
    table: &Table,
    head: &RequestHead,
    client_info: &ClientInfo,
    matched_as: Option<&str>,
) -> Result<Rc<LocalRoute>, Failure> {
    let http_options = &client.listener().http_options;
    let host = target::host_name(head, http_options.host_port)?;
    if table.has_sni_configs() && client.is_tls() && !is_authoritative_for(&host, client, table) {
        return Err(Failure::Misdirected);
    }
    with_lookup(
        matched_as.unwrap_or(&host),
        head,
        http_options,
        |as_sent, lookup| {
            let route = table.route(lookup).ok_or(Failure::NoRoute)?;
            if route.is_undecided(lookup.path) {
                return Err(Failure::UNDECIDED);
            }
            let is_unambiguous = match http_options.normalises_paths {
                true => path_ambiguity::rules_agree(table, as_sent, lookup.path, route),
                false => path_ambiguity::avoids_denials(table, as_sent, route),
            };
            let route = client.worker.routes.get(route);
            if !is_unambiguous
                || (route.denies_by_condition
                    && !path_ambiguity::conditions_agree(&route, client, head, client_info))
            {
                return Err(Failure::AmbiguousPath);
            }
            Ok(route)
        },
    )
}

/// Gives `read` the request as it will be forwarded, and as it is matched.
#[inline]
pub(super) fn with_lookup<T>(
    host: &str,
    head: &RequestHead,
    http_options: &HttpOptions,
    read: impl FnOnce(&Lookup<'_>, &Lookup<'_>) -> T,
) -> T {
    let (path, query) = head.target.split_at(head.path().len());
    let lookup = Lookup {
        host,
        path,
        query,
        method: &head.method,
        headers: &head.headers,
    };
    let decoded = http_options
        .matches_decoded_path
        .then(|| decoded_merged_path(path));
    let path = decoded.as_deref().unwrap_or(path);
    read(&lookup, &Lookup { path, ..lookup })
}
