//! Finds a request's route, and follows it through filters, splits and other tables.

use std::rc::Rc;

use super::connection::Client;
use super::failure::Failure;
use super::filters::{self, Next};
use super::record::Record;
use super::routes::LocalRoute;
use super::{readings, target};
use crate::table::{Lookup, Onward, Table};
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
    let lookup = Lookup {
        host: "",
        path: "/",
        query: "",
        method: &head.method,
        headers: &head.headers,
    };
    let route = client
        .listener()
        .table
        .borrow_mut()
        .load()
        .route(&lookup)
        .map(|route| client.worker.routes.get(route));
    follow(route.ok_or(Failure::NoRoute)?, client, head, record)?;
    record.route.clone().ok_or(Failure::NoRoute)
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
                let share = split
                    .next(client.worker.index)
                    .ok_or(Failure::RuleRefused)?;
                client.worker.routes.get(share)
            }
            (Next::Proceed, Some(Onward::Table(table))) => find(client, &table.load(), head)?,
            _ => return Ok(next),
        };
    }
    Err(Failure::Loop)
}

fn find(client: &Client, table: &Table, head: &RequestHead) -> Result<Rc<LocalRoute>, Failure> {
    let manners = &client.listener().manners;
    let host = target::host_name(head, manners.host_port)?;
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
