//! One request, whatever its protocol: normalise, match, filter, forward, record.

use std::rc::Rc;

use http::{Method, Version};
use tokio::time::Instant;

use super::connection::Client;
use super::exchange::Downstream;
use super::failure::Failure;
use super::filters::{self, Next};
use super::forward::forward;
use super::record::Record;
use super::replay::Replay;
use super::routes::LocalRoute;
use super::{readings, respond, target};
use crate::table::{Lookup, Onward, Table};
use crate::wire::{self, BodyReader, ReplyWriter, RequestHead, Timer};

/// That one request may pass, by splits and by being matched again.
const MAX_ROUTES: usize = 8;

/// Returns the time at which the reply ended.
pub(super) async fn handle(
    client: &Client,
    head: &mut RequestHead,
    body: &mut impl BodyReader,
    reply: &mut impl ReplyWriter,
    timer: &mut Timer,
) -> Instant {
    let mut record = Record::start(client, head);
    let next = decide(client, head, &mut record);
    let route = record.route.clone();
    let route = route.as_deref();
    let tuned = route.and_then(|route| route.patience.as_deref());
    let mut downstream = Downstream {
        client,
        patience: tuned.unwrap_or(&client.worker.routes.patience),
        head,
        body: Replay::new(body, head.content_length),
        reply,
        timer,
        record,
    };
    let served = match (next, route.and_then(|route| route.pool.as_ref())) {
        (Ok(Next::Forward), Some(pool)) => forward(pool, &mut downstream).await,
        (Ok(Next::Forward), None) => Err(Failure::RuleRefused),
        (Ok(Next::RedirectToHttps(status)), _) => {
            downstream.body.discard_what_has_arrived();
            let (reply, record) = (&mut *downstream.reply, &mut downstream.record);
            respond::with_https_redirect(client, head, status, reply, record).await
        }
        (Err(failure), _) => Err(failure),
    };
    let Downstream {
        mut body,
        reply,
        mut record,
        ..
    } = downstream;
    match served {
        Ok(()) => {}
        Err(Failure::Backend(cause)) if record.has_replied() => {
            // Lets an HTTP/2 connection send what is queued, which a reset would discard.
            tokio::task::yield_now().await;
            reply.abort(cause);
        }
        Err(failure) if record.has_replied() || failure == Failure::ClientGone => {
            reply.abort(wire::Error::Closed)
        }
        Err(failure) => {
            body.discard_what_has_arrived();
            respond::with_failure(client, head, failure, reply, &mut record).await;
        }
    }
    record.finish(client, head, served.err())
}

/// Answers a request whose head could not be read.
pub(super) async fn reject(
    client: &Client,
    method: Method,
    version: Version,
    failure: Failure,
    reply: &mut impl ReplyWriter,
) -> Instant {
    let mut head = RequestHead {
        method,
        version,
        ..RequestHead::default()
    };
    let mut record = Record::start(client, &mut head);
    respond::with_failure(client, &head, failure, reply, &mut record).await;
    record.finish(client, &head, Some(failure))
}

/// Leaves in the record the last route that had a say.
fn decide(client: &Client, head: &mut RequestHead, record: &mut Record) -> Result<Next, Failure> {
    target::normalise(head)?;
    let mut route = find_route(client, client.listener().table.borrow_mut().load(), head)?;
    for _ in 0..MAX_ROUTES {
        record.route = Some(route.clone());
        let next = filters::apply(route.filters(), head, record)?;
        route = match (&next, route.onward()) {
            (Next::Forward, Some(Onward::Split(split))) => {
                let share = split
                    .next(client.worker.index)
                    .ok_or(Failure::RuleRefused)?;
                client.worker.routes.get(share)
            }
            (Next::Forward, Some(Onward::Table(table))) => find_route(client, &table.load(), head)?,
            _ => return Ok(next),
        };
    }
    Err(Failure::Loop)
}

fn find_route(
    client: &Client,
    table: &Table,
    head: &RequestHead,
) -> Result<Rc<LocalRoute>, Failure> {
    let host = target::host_name(head.host.as_ref())?;
    let lookup = Lookup {
        host: &host,
        path: head.path(),
        method: &head.method,
        headers: &head.headers,
    };
    let route = table.route(&lookup).ok_or(Failure::NoRoute)?;
    if !readings::all_agree(table, &lookup, route) {
        return Err(Failure::AmbiguousPath);
    }
    Ok(client.worker.routes.get(route))
}
