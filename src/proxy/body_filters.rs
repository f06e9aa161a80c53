//! The way of a request whose rule must wait for a verdict, or has a hand in its bodies. It is
//! apart from the usual one, which so pays for none of this.

use std::future::poll_fn;

use bytes::Bytes;
use http::{HeaderName, Method, StatusCode};
use tokio::time::Instant;

use super::actions::{act, answer};
use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::exchange::{Downstream, is_grpc};
use super::failure::Failure;
use super::filters::Next;
use super::forward::forward;
use super::request::fail;
use super::request_body::RequestBody;
use super::response_body::ResponseBody;
use super::variables::Variables;
use super::wait::unless_cancelled;
use super::{auth, routing, trailers};
use crate::model::ErrorPages;
use crate::wire::{BodyReader, Frame, RequestHead, ResponseHead, ResponseWriter, Timer};

static X_CODE: HeaderName = HeaderName::from_static("x-code");

pub(super) async fn handle(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    (body, response, timer): (&mut dyn BodyReader, &mut dyn ResponseWriter, &mut Timer),
    mut context: RequestContext,
    mut next: Result<Next, Failure>,
) -> Instant {
    while next == Ok(Next::Authenticate) {
        next = match authenticate(client, head, response, &mut context).await {
            Ok(Next::Proceed) => routing::resume(client, head, &mut context),
            refusal => refusal,
        };
    }
    let (body_filters, route) = (
        context
            .filter_state()
            .body_filters
            .take()
            .unwrap_or_default(),
        context.route.clone(),
    );
    let pool = route
        .as_ref()
        .and_then(|route| route.pool.as_ref())
        .filter(|_| head.method != Method::CONNECT);
    let mut body = RequestBody::new(body, body_filters.max_body_size);
    if body_filters.buffers_body && next == Ok(Next::Proceed) && pool.is_some() && !is_grpc(head) {
        next = buffer(client, head, &mut body, response).await.and(next);
    }
    context.filter_state().waited = context.started.elapsed();

    let pages = body_filters
        .error_pages
        .as_ref()
        .and_then(|(pages, route)| Some((&**pages, route.pool.as_ref()?)));
    let pages = pages.filter(|(_, pool)| !pool.is_empty());
    let replaced = pages.map_or(&[][..], |(pages, _)| &pages.statuses);
    let mut response = ResponseBody::new(response);
    (response.bandwidth_limit, response.withholds) = (body_filters.bandwidth_limit, replaced);
    response.compression = body_filters
        .compression
        .as_deref()
        .map(|settings| (settings, &client.worker.encoders));
    let (for_stand_in, for_page);
    let mut downstream = Downstream::new(
        client,
        route.as_deref(),
        head,
        (&mut body, &mut response, timer),
        context,
    );
    let mut served = match (next, pool, pages) {
        (Ok(Next::Proceed), Some(own), Some((pages, pool)))
            if pages.stands_in && own.is_empty() =>
        {
            for_stand_in = redirect_to(pages, StatusCode::SERVICE_UNAVAILABLE, &mut downstream);
            (downstream.head, downstream.response.withholds) = (&for_stand_in, &[]);
            forward(pool, &mut downstream).await
        }
        (Ok(Next::Proceed), Some(pool), _) => {
            if pages.is_some_and(|(pages, _)| !pages.replaces_backends) {
                downstream.response.withholds = &[];
            }
            forward(pool, &mut downstream).await
        }
        (Ok(next), ..) => act(next, route.as_deref(), &mut downstream).await,
        (Err(failure), ..) => Err(failure),
    };
    if let Some(whole) = downstream.body.whole() {
        let variables = Variables::new(client, head, &downstream.context);
        for copy in body_filters.copies {
            let frames = whole.iter().filter_map(Frame::try_clone);
            copy.send(
                client,
                frames
                    .map(|frame| trailers::sanitise(frame, variables))
                    .collect(),
            );
        }
    }
    if downstream.response.withheld.is_some() {
        served = Ok(());
    } else if let Err(failure) = served {
        downstream.response.withholds = replaced;
        fail(failure, &mut downstream).await;
    }
    if let Some((status, (pages, pool))) = downstream.response.withheld.zip(pages) {
        for_page = page_request(redirect_to(pages, status, &mut downstream));
        (downstream.head, downstream.response.withholds) = (&for_page, &[]);
        (downstream.context.outcome.status, downstream.deadline) = (0, None);
        match forward(pool, &mut downstream).await {
            Ok(()) => {}
            Err(failure) if downstream.context.has_responded() => {
                fail(failure, &mut downstream).await
            }
            Err(_) => served = served.and(answer(status, Bytes::new(), &mut downstream).await),
        }
    }
    downstream.context.finish(client, head, served.err())
}

/// The time that this takes counts against the rule's total timeout.
async fn authenticate(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    response: &mut dyn ResponseWriter,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    let total_timeout =
        (context.route.as_ref()).and_then(|route| route.timeouts.as_ref()?.total_timeout);
    let deadline = total_timeout.map(|total| context.started + total);
    let next = unless_cancelled(response, deadline, auth::check(client, head, context)).await;
    context.filter_state().auth_time = context.started.elapsed();
    next.map_err(|failure| match failure {
        Failure::ReplyTimeout => Failure::AuthTimeout,
        other => other,
    })
}

async fn buffer(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    body: &mut RequestBody<'_>,
    response: &mut dyn ResponseWriter,
) -> Result<(), Failure> {
    if std::mem::take(&mut head.expects_continue) {
        response
            .push_head(ResponseHead::new(StatusCode::CONTINUE))
            .map_err(Failure::from_client)?;
        poll_fn(|cx| response.poll_flush(cx))
            .await
            .map_err(Failure::from_client)?;
    }
    head.content_length = body.buffer(client).await?;
    Ok(())
}

fn redirect_to(
    pages: &ErrorPages,
    status: StatusCode,
    downstream: &mut Downstream<'_, RequestBody<'_>, ResponseBody<'_>>,
) -> RequestHead {
    // Or the client would be tied to an endpoint of that backend.
    downstream.context.filter_state().session = None;
    error_page_request(
        pages,
        status,
        Variables::new(downstream.client, downstream.head, &downstream.context),
    )
}

/// The request, with what the error pages' backend is told of it.
pub(super) fn error_page_request(
    pages: &ErrorPages,
    status: StatusCode,
    variables: Variables<'_>,
) -> RequestHead {
    let mut head = variables.head.clone();
    let told = pages
        .headers
        .iter()
        .map(|(name, value)| (name, variables.header(value).ok().flatten()));
    for (name, value) in told.chain([(&X_CODE, Some(status.as_u16().into()))]) {
        head.headers.remove(name);
        value.map(|value| head.headers.try_insert(name, value));
    }
    head
}

fn page_request(head: RequestHead) -> RequestHead {
    RequestHead {
        method: if head.method == Method::HEAD {
            Method::HEAD
        } else {
            Method::GET
        },
        target: "/".to_owned(),
        host: head.host,
        version: head.version,
        headers: head.headers,
        ..RequestHead::default()
    }
}
