//! Finds a request's route, and follows it through filters, splits and other tables.

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Method};

use super::affinity::Session;
use super::connection::Client;
use super::failure::Failure;
use super::filters::{self, Next};
use super::record::Record;
use super::routes::LocalRoute;
use super::{readings, target};
use crate::model::{Demand, Handling};
use crate::table::{Lookup, Onward, Route, Split, Table};
use crate::wire::RequestHead;

/// That one request may pass.
const MAX_ROUTES: usize = 8;

/// Leaves in the record the last route that had a say.
pub(super) fn decide(
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    let listener = client.listener();
    target::normalise(head, &listener.manners)?;
    let route = find(client, listener.table.borrow_mut().load(), head)?;
    follow(route, client, head, record)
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
    follow(
        find_for_stream(client).ok_or(Failure::NoRoute)?,
        client,
        head,
        record,
    )?;
    record.route.clone().ok_or(Failure::NoRoute)
}

pub(super) fn find_for_stream(client: &Client) -> Option<Rc<LocalRoute>> {
    let lookup = Lookup {
        host: client.server_name.as_deref().unwrap_or_default(),
        path: "/",
        query: "",
        method: &Method::GET,
        headers: &HeaderMap::new(),
    };
    let mut table = client.listener().table.borrow_mut();
    Some(client.worker.routes.get(table.load().route(&lookup)?))
}

#[inline]
fn follow(
    mut route: Rc<LocalRoute>,
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    for _ in 0..MAX_ROUTES {
        record.route = Some(route.clone());
        let next = filters::apply(&route, client, head, record)?;
        route = match (&next, route.onward()) {
            (Next::Proceed, Some(Onward::Split(split))) => {
                let pinned = record
                    .session()
                    .and_then(|session| share_of(session, split, client));
                let share = pinned
                    .or_else(|| split.next(client.worker.index))
                    .ok_or(Failure::RuleRefused)?;
                client.worker.routes.get(share)
            }
            (Next::Proceed, Some(Onward::Table(table))) => find(client, &table.load(), head)?,
            _ => return Ok(next),
        };
    }
    Err(Failure::Loop)
}

#[cold]
fn share_of<'s>(session: &Session, split: &'s Split, client: &Client) -> Option<&'s Arc<Route>> {
    split.shares().find(|share| {
        let local = client.worker.routes.get(share);
        local
            .pool
            .as_ref()
            .is_some_and(|pool| session.endpoint_in(pool).is_some())
    })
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
            let demand = wanted.clients.as_ref().map(|policy| policy.demand);
            is_same && (client.identity.is_some() || demand != Some(Demand::Valid))
        }
    }
}

fn find(client: &Client, table: &Table, head: &RequestHead) -> Result<Rc<LocalRoute>, Failure> {
    let manners = &client.listener().manners;
    let host = target::host_name(head, manners.host_port)?;
    if table.has_receptions() && client.is_tls() && !is_received_for(&host, client, table) {
        return Err(Failure::Misdirected);
    }
    let (path, query) = head.target.split_at(head.path().len());
    let lookup = Lookup {
        host: &host,
        path,
        query,
        method: &head.method,
        headers: &head.headers,
    };
    let route = table.route(&lookup).ok_or(Failure::NoRoute)?;
    if manners.normalises_paths && !readings::all_agree(table, &lookup, route) {
        return Err(Failure::AmbiguousPath);
    }
    Ok(client.worker.routes.get(route))
}
