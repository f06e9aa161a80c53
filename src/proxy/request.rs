//! One request, whatever its protocol: normalise, match, filter, forward, record.

use http::{Method, Version};
use tokio::time::Instant;

use super::actions::act;
use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::exchange::Downstream;
use super::failure::Failure;
use super::filters::Next;
use super::forward::forward;
use super::routing::decide;
use super::{body_filters, respond};
use crate::wire::{self, BodyReader, RequestHead, ResponseWriter, Timer};

/// Returns the time at which the reply ended.
pub(super) async fn handle(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    body: &mut impl BodyReader,
    response: &mut impl ResponseWriter,
    timer: &mut Timer,
) -> Instant {
    let mut context = RequestContext::start(client, head);
    if let Some(tracer) = &client.worker.tracer {
        context.begin_span(tracer, client, head);
    }
    let next = decide(client, head, &mut context);
    if context
        .filter_state
        .as_ref()
        .is_some_and(|filter_state| filter_state.body_filters.is_some())
    {
        return Box::pin(body_filters::handle(
            client,
            head,
            (body, response, timer),
            context,
            next,
        ))
        .await;
    }
    let route = context.route.clone();
    let route = route.as_deref();
    let mut downstream = Downstream::new(client, route, head, (body, response, timer), context);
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
    downstream.context.finish(client, head, served.err())
}

/// Tells the client, or cuts its reply if that has begun.
pub(super) async fn fail(
    failure: Failure,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) {
    let Downstream {
        client,
        head,
        body,
        response,
        context,
        ..
    } = downstream;
    match failure {
        Failure::Backend(cause) if context.has_responded() => {
            // Lets an HTTP/2 connection send what is queued, which a reset would discard.
            tokio::task::yield_now().await;
            response.abort(cause);
        }
        _ if context.has_responded() || failure == Failure::ClientGone => {
            response.abort(wire::Error::Closed)
        }
        _ => {
            body.discard_what_has_arrived();
            respond::with_failure(client, head, failure, *response, context).await;
        }
    }
}

/// Answers a request whose head could not be read.
pub(super) async fn reject(
    client: &DownstreamConnection,
    method: Method,
    version: Version,
    failure: Failure,
    response: &mut impl ResponseWriter,
) -> Instant {
    let mut head = RequestHead {
        method,
        version,
        ..RequestHead::default()
    };
    let mut context = RequestContext::start(client, &mut head);
    Box::pin(respond::with_failure(
        client,
        &head,
        failure,
        response,
        &mut context,
    ))
    .await;
    context.finish(client, &head, Some(failure))
}
