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
use crate::table::Lookup;
use crate::wire::{self, BodyReader, ReplyWriter, RequestHead, Timer};

/// Returns the time at which the reply ended.
pub(super) async fn handle(
    client: &Client,
    head: &mut RequestHead,
    body: &mut impl BodyReader,
    reply: &mut impl ReplyWriter,
    timer: &mut Timer,
) -> Instant {
    let mut record = Record::start(client, head);
    let route = find_route(client, head);
    record.route = route.as_ref().ok().cloned();
    let next = match &route {
        Ok(route) => filters::apply(route.filters(), head, &record.sender),
        Err(failure) => Err(*failure),
    };
    let route = route.as_deref().ok();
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
        (Ok(Next::RedirectToHttps), _) => {
            downstream.body.discard_what_has_arrived();
            let (reply, record) = (&mut *downstream.reply, &mut downstream.record);
            respond::with_https_redirect(client, head, reply, record).await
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

fn find_route(client: &Client, head: &mut RequestHead) -> Result<Rc<LocalRoute>, Failure> {
    target::normalise(head)?;
    let host = target::host_name(head.host.as_ref())?;
    let lookup = Lookup {
        host: &host,
        path: head.path(),
        method: &head.method,
        headers: &head.headers,
    };
    let mut table = client.listener().table.borrow_mut();
    let table = table.load();
    let route = table.route(&lookup).ok_or(Failure::NoRoute)?;
    if !readings::all_agree(table, &lookup, route) {
        return Err(Failure::AmbiguousPath);
    }
    Ok(client.worker.routes.get(route))
}
