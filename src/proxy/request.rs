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
use super::routing::decide;
use super::{care, respond};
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
    if let Some(tracer) = &client.worker.tracer {
        record.begin_span(tracer, client, head);
    }
    let next = decide(client, head, &mut record);
    if record
        .marks
        .as_ref()
        .is_some_and(|marks| marks.care.is_some())
    {
        return Box::pin(care::handle(
            client,
            head,
            (body, reply, timer),
            record,
            next,
        ))
        .await;
    }
    let route = record.route.clone();
    let route = route.as_deref();
    let mut downstream = Downstream::new(client, route, head, (body, reply, timer), record);
    let served = match (next, route.and_then(|route| route.pool.as_ref())) {
        (Ok(Next::Proceed), Some(pool)) if head.method != Method::CONNECT => {
            forward(pool, &mut downstream).await
        }
        // Boxed, so that the usual request does not carry its size.
        (Ok(next), _) => Box::pin(act(next, route, &mut downstream)).await,
        (Err(failure), _) => Err(failure),
    };
    if let Err(failure) = served {
        Box::pin(fail(failure, &mut downstream)).await;
    }
    downstream.record.finish(client, head, served.err())
}

/// Tells the client, or cuts its reply if that has begun.
pub(super) async fn fail(
    failure: Failure,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) {
    let Downstream {
        client,
        head,
        body,
        reply,
        record,
        ..
    } = downstream;
    match failure {
        Failure::Backend(cause) if record.has_replied() => {
            // Lets an HTTP/2 connection send what is queued, which a reset would discard.
            tokio::task::yield_now().await;
            reply.abort(cause);
        }
        _ if record.has_replied() || failure == Failure::ClientGone => {
            reply.abort(wire::Error::Closed)
        }
        _ => {
            body.discard_what_has_arrived();
            respond::with_failure(client, head, failure, *reply, record).await;
        }
    }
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
    Box::pin(respond::with_failure(
        client,
        &head,
        failure,
        reply,
        &mut record,
    ))
    .await;
    record.finish(client, &head, Some(failure))
}
