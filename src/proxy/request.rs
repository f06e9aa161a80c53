//! One request, whatever its protocol: normalise, match, filter, forward, record.

use http::{Method, Version};
use tokio::time::Instant;

use super::actions::act;
use super::connection::Client;
use super::exchange::Downstream;
use super::failure::Failure;
use super::filters::Next;
use super::forward::forward;
use super::record::Record;
use super::replay::Replay;
use super::respond;
use super::routing::decide;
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
    let next = decide(client, head, &mut record);
    let route = record.route.clone();
    let route = route.as_deref();
    let tuned = route.and_then(|route| route.patience.as_deref());
    let patience = tuned.unwrap_or(&client.worker.routes.patience);
    let mut downstream = Downstream {
        client,
        patience,
        head,
        body: Replay::new(body, head.content_length),
        reply,
        timer,
        deadline: (patience.total_timeout.filter(|_| !head.has_body))
            .map(|total| record.started + total),
        record,
    };
    let served = match (next, route.and_then(|route| route.pool.as_ref())) {
        (Ok(Next::Proceed), Some(pool)) if head.method != Method::CONNECT => {
            forward(pool, &mut downstream).await
        }
        // Boxed, so that the usual request does not carry its size.
        (Ok(next), _) => Box::pin(act(next, route, &mut downstream)).await,
        (Err(failure), _) => Err(failure),
    };
    let Downstream {
        mut body,
        reply,
        mut record,
        ..
    } = downstream;
    if let Some(traces) = &mut record.traces
        && let Some(whole) = body.whole()
    {
        traces
            .copies
            .drain(..)
            .for_each(|copy| copy.send(client, whole));
    }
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
