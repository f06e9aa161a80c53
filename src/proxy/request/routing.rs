//! Finds a request's route in a table, and its backend in a split.

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Method};

use super::{ambiguity_check, raw_path};
use crate::model::{ClientAuthMode, HttpOptions, SplitPreference, TlsMode, decoded_merged_path};
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::filter_state::FilterState;
use crate::proxy::context::forwarded::ClientInfo;
use crate::proxy::context::target;
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::routes::LocalRoute;
use crate::table::{Lookup, Route, Split, Table};
use crate::wire::RequestHead;

pub(crate) fn find_for_stream(client: &DownstreamConnection) -> Option<Rc<LocalRoute>> {
    let mut table = client.listener().table.borrow_mut();
    let route = with_stream_lookup(client, |lookup| table.load().route(lookup))?;
    Some(client.worker.routes.get(route))
}

/// A stream is looked up as a CONNECT, a method that no HTTP request on such a listener can have.
pub(crate) fn with_stream_lookup<T>(
    client: &DownstreamConnection,
    read: impl FnOnce(&Lookup<'_>) -> T,
) -> T {
    read(&Lookup {
        host: (client.original_destination.as_deref())
            .or(client.server_name.as_deref())
            .unwrap_or_default(),
        path: "/",
        query: "",
        method: &Method::CONNECT,
        headers: &HeaderMap::new(),
        upgrade: None,
    })
}

/// A session or a filter may choose the backend of a split. If neither does, `by_weight` chooses.
#[cold]
pub(crate) fn choose_backend<'s>(
    filter_state: &mut FilterState,
    split: &'s Split,
    client: &DownstreamConnection,
    by_weight: impl FnOnce() -> Option<&'s Arc<Route>>,
) -> Option<&'s Arc<Route>> {
    let pool = |backend: &Arc<Route>| client.worker.routes.get(only_port(backend)?).pool.clone();
    if std::mem::take(&mut filter_state.needs_first_backend)
        && pool(split.backends().next()?).is_some_and(|pool| pool.is_empty())
    {
        filter_state.split_preference = Some(SplitPreference::Require(0));
    }
    let pinned = filter_state.session.as_ref().and_then(|session| {
        let has_session =
            |backend: &Arc<Route>| pool(backend).is_some_and(|pool| session.belongs_to(&pool));
        (split.backends()).find(|backend| any_leaf(backend, &has_session))
    });
    let backend = match filter_state.split_preference.take() {
        Some(SplitPreference::Require(index)) => split.backends().nth(index.into()),
        Some(SplitPreference::Prefer(index)) => {
            pinned.or_else(|| split.backends().nth(index.into()))
        }
        _ => pinned.or_else(by_weight),
    }?;
    match std::mem::take(&mut filter_state.avoids_empty_backends)
        && pool(backend).is_some_and(|pool| pool.is_empty())
    {
        true => split.backends().next(),
        false => Some(backend),
    }
}

fn any_leaf(route: &Arc<Route>, test: &dyn Fn(&Arc<Route>) -> bool) -> bool {
    match route.split() {
        Some(split) => split.backends().any(|backend| any_leaf(backend, test)),
        None => test(route),
    }
}

/// Looks through splits that only choose between protocols for one Service port.
fn only_port(route: &Arc<Route>) -> Option<&Arc<Route>> {
    let Some(split) = route.split() else {
        return Some(route);
    };
    let mut leaves = split.backends().map(only_port);
    let first = leaves.next()??;
    let service = |route: &Arc<Route>| route.service.as_ref().map(Arc::as_ptr);
    (leaves.all(|other| other.map(service) == Some(service(first)))).then_some(first)
}

/// Browsers reuse a connection for any host that its certificate covers, and other clients may try
/// any host.
fn is_authoritative_for(host: &str, client: &DownstreamConnection, table: &Table) -> bool {
    let Some(wanted) = table.sni_config(host) else {
        return true;
    };
    let sni = client.server_name.as_deref();
    let is_same = sni.is_some_and(|name| {
        name == host
            || table
                .sni_config(name)
                .is_some_and(|own| Arc::ptr_eq(own, wanted))
    });
    match wanted.handling {
        // Such a host has no rules, so a 421 and a new connection would not help.
        TlsMode::Refuse => true,
        TlsMode::Terminate => false,
        TlsMode::Passthrough => wanted.is_enforced_by_rules(),
        // A new connection would have no SNI either. The host's rules check the certificate.
        TlsMode::Https if client.lacks_sni && wanted.is_enforced_by_rules() => true,
        TlsMode::Https => {
            // The policy may be newer than the connection.
            is_same
                && (wanted.clients.as_ref()).is_none_or(|policy| {
                    client.is_verified_by(policy) || policy.mode != ClientAuthMode::Valid
                })
        }
    }
}

/// Also decides whether the backend gets the path as it was sent.
#[inline]
pub(crate) fn find(
    client: &DownstreamConnection,
    table: &Table,
    head: &mut RequestHead,
    client_info: &ClientInfo,
    matched_as: Option<&str>,
) -> Result<Rc<LocalRoute>, Failure> {
    let matched_as = matched_as.or(client.original_destination.as_deref());
    let route = find_route(client, table, head, client_info, matched_as)?;
    if head.raw_target.is_some() {
        raw_path::keep_if_safe(&route, client, table, head, client_info, matched_as)?;
    }
    Ok(route)
}

fn find_route(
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
            if http_options.has_strict_request_line {
                // Decoding has copied the path unless it is plain.
                let is_plain = head.raw_target.is_none() && std::ptr::eq(as_sent.path, lookup.path);
                target::check_strictly(head, &host, is_plain)?;
            }
            let route = table.route(lookup).ok_or(Failure::NoRoute)?;
            if route.is_undecided(lookup.path) {
                return Err(Failure::UNDECIDED);
            }
            let is_unambiguous = match http_options.normalises_paths {
                true => ambiguity_check::rules_agree(table, as_sent, lookup.path, route),
                false => ambiguity_check::avoids_denials(table, as_sent, route),
            };
            let route = client.worker.routes.get(route);
            if !is_unambiguous
                || (route.denies_by_condition
                    && !ambiguity_check::conditions_agree(&route, client, head, client_info))
            {
                return Err(Failure::AmbiguousPath);
            }
            Ok(route)
        },
    )
}

/// Gives `read` the request as it will be forwarded, and as it is matched.
#[inline]
pub(crate) fn with_lookup<T>(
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
        upgrade: head.upgrade.as_ref(),
    };
    let decoded = http_options
        .matches_decoded_path
        .then(|| decoded_merged_path(path));
    let path = decoded.as_deref().unwrap_or(path);
    read(&lookup, &Lookup { path, ..lookup })
}
