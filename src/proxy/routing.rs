//! Finds a request's route, and follows it through filters, splits and other tables.

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Method};

use super::connection::Client;
use super::failure::Failure;
use super::filters::{self, Next};
use super::forwarded::Sender;
use super::marks::Marks;
use super::record::Record;
use super::routes::LocalRoute;
use super::{readings, target};
use crate::model::{Demand, Handling, Manners, Steer, plainest_path};
use crate::table::{Lookup, Onward, Route, Split, Table};
use crate::wire::RequestHead;

/// That one request may pass.
pub(super) const MAX_ROUTES: usize = 8;

/// Leaves in the record the last route that had a say.
pub(super) fn decide(
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    let listener = client.listener();
    target::normalise(head, &listener.manners)?;
    let route = find(
        client,
        listener.table.borrow_mut().load(),
        head,
        &record.sender,
        None,
    )?;
    let next = follow((route, 0), client, head, record)?;
    if head.names_https {
        target::check_https(
            &listener.manners,
            record.route.as_ref().map(|route| route.action()),
        )?;
    }
    Ok(next)
}

/// Goes on after the filter that had to wait.
pub(super) fn resume(
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    let route = record.route.clone().ok_or(Failure::NoRoute)?;
    follow((route, record.marks().paused_at + 1), client, head, record)
}

/// The same for a connection that carries no requests, and whose `head` is empty.
pub(super) fn decide_stream(
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Rc<LocalRoute>, Failure> {
    head.host = client
        .server_name
        .as_deref()
        .and_then(|name| name.try_into().ok());
    match follow(
        (find_for_stream(client).ok_or(Failure::NoRoute)?, 0),
        client,
        head,
        record,
    )? {
        Next::Proceed => record.route.clone().ok_or(Failure::NoRoute),
        _ => Err(Failure::RuleRefused),
    }
}

pub(super) fn find_for_stream(client: &Client) -> Option<Rc<LocalRoute>> {
    let mut table = client.listener().table.borrow_mut();
    let route = with_stream_lookup(client, |lookup| table.load().route(lookup))?;
    Some(client.worker.routes.get(route))
}

/// It is looked up as a CONNECT, which no request on such a listener can be.
pub(super) fn with_stream_lookup<T>(client: &Client, read: impl FnOnce(&Lookup<'_>) -> T) -> T {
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
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    for _ in 0..MAX_ROUTES {
        record.route = Some(route.clone());
        let next = filters::apply((&route, std::mem::take(&mut start)), client, head, record)?;
        if route.onward().is_some() && head.has_body && !route.filters().is_empty() {
            record.marks().earlier_routes.push(route.clone());
        }
        route = match (&next, route.onward()) {
            (Next::Proceed, Some(Onward::Split(split))) => {
                let deal = || {
                    let signed_in =
                        client
                            .signed_in
                            .share_in(split, &client.worker.routes, &record.sender);
                    signed_in.or_else(|| split.next(client.worker.index))
                };
                let share = match &mut record.marks {
                    Some(marks) => steer(marks, split, client, deal),
                    None => deal(),
                };
                client.worker.routes.get(share.ok_or(Failure::RuleRefused)?)
            }
            (Next::Proceed, Some(Onward::Table(table))) => {
                let host = record
                    .marks
                    .as_mut()
                    .and_then(|marks| marks.matched_as.take());
                find(client, &table.load(), head, &record.sender, host.as_deref())?
            }
            _ => return Ok(next),
        };
    }
    Err(Failure::Loop)
}

/// `deal` is asked only if the weights decide.
#[cold]
pub(super) fn steer<'s>(
    marks: &mut Marks,
    split: &'s Split,
    client: &Client,
    deal: impl FnOnce() -> Option<&'s Arc<Route>>,
) -> Option<&'s Arc<Route>> {
    let pool = |share: &Arc<Route>| client.worker.routes.get(share).pool.clone();
    let pinned = marks.session.as_ref().and_then(|session| {
        split
            .shares()
            .find(|share| pool(share).is_some_and(|pool| session.endpoint_in(&pool).is_some()))
    });
    let share = match marks.steer.take() {
        Some(Steer::Insist(index)) => split.shares().nth(index.into()),
        Some(Steer::Prefer(index)) => pinned.or_else(|| split.shares().nth(index.into())),
        _ => pinned.or_else(deal),
    }?;
    match std::mem::take(&mut marks.avoids_empty_shares)
        && pool(share).is_some_and(|pool| pool.is_empty())
    {
        true => split.shares().next(),
        false => Some(share),
    }
}

/// Browsers reuse a connection for any host that its certificate covers, and others may try.
fn is_received_for(host: &str, client: &Client, table: &Table) -> bool {
    let Some(wanted) = table.reception(host) else {
        return true;
    };
    let asked_for = client.server_name.as_deref();
    let is_same = asked_for.is_some_and(|name| {
        name == host
            || table
                .reception(name)
                .is_some_and(|own| Arc::ptr_eq(own, wanted))
    });
    match wanted.handling {
        // Such a host has no rules, and no other connection would fare better.
        Handling::Refuse => true,
        Handling::Terminate | Handling::Passthrough => false,
        Handling::Https => {
            // The policy may be newer than the connection.
            is_same
                && (wanted.clients.as_ref()).is_none_or(|policy| {
                    client.is_vouched_for(policy) || policy.demand != Demand::Valid
                })
        }
    }
}

pub(super) fn find(
    client: &Client,
    table: &Table,
    head: &RequestHead,
    sender: &Sender,
    matched_as: Option<&str>,
) -> Result<Rc<LocalRoute>, Failure> {
    let manners = &client.listener().manners;
    let host = target::host_name(head, manners.host_port)?;
    if table.has_receptions() && client.is_tls() && !is_received_for(&host, client, table) {
        return Err(Failure::Misdirected);
    }
    with_lookup(
        matched_as.unwrap_or(&host),
        head,
        manners,
        |as_sent, lookup| {
            let route = table.route(lookup).ok_or(Failure::NoRoute)?;
            if route.is_undecided(lookup.path) {
                return Err(Failure::UNDECIDED);
            }
            let is_unambiguous = match manners.normalises_paths {
                true => readings::rules_agree(table, as_sent, lookup.path, route),
                false => readings::avoids_denials(table, as_sent, route),
            };
            let route = client.worker.routes.get(route);
            if !is_unambiguous
                || (route.denies_by_condition
                    && !readings::conditions_agree(&route, client, head, sender))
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
    manners: &Manners,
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
    let plainest = manners.matches_plainest_path.then(|| plainest_path(path));
    let path = plainest.as_deref().unwrap_or(path);
    read(&lookup, &Lookup { path, ..lookup })
}
