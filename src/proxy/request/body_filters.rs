//! Serves a request whose filters limit, buffer, mirror, convert, compress, slow down or replace a
//! body. The wrappers here use dynamic dispatch, which other requests do not pay for.

use http::StatusCode;
use http::header::TRAILER;

use super::actions::{RouteAction, fail, perform};
use super::error_pages::{self, Pages};
use super::read_body::send_continue;
use crate::model::{Action, HttpVersion, Protocol};
use crate::proxy::context::RequestContext;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::filter_state::MirrorRequest;
use crate::proxy::context::variables::Variables;
use crate::proxy::context::whole_body::Replay;
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::body::buffered::BufferedBody;
use crate::proxy::filter::body::grpc_web::{GrpcWebCall, GrpcWebResponse, TextBody};
use crate::proxy::filter::body::request::RequestBody;
use crate::proxy::filter::body::response::ResponseBody;
use crate::proxy::filter::{Subrequests, mirror};
use crate::proxy::forward::exchange::DownstreamRequest;
use crate::proxy::forward::{forward, subrequest, trailers};
use crate::proxy::worker::routes::LocalRoute;
use crate::wire::{BodyReader, Frame, RequestHead, ResponseHead, ResponseWriter, Timer};

/// Responds to the client, also after a failure.
pub(crate) async fn serve(
    mut action: Result<RouteAction<'_>, Failure>,
    client: &DownstreamConnection,
    head: &mut RequestHead,
    body: &mut dyn BodyReader,
    response: &mut dyn ResponseWriter,
    timer: &mut Timer,
    mut context: RequestContext,
) -> (RequestContext, Result<(), Failure>) {
    let mut body_filters = context
        .filter_state()
        .body_filters
        .take()
        .unwrap_or_default();
    let route = context.route.clone();
    let mut replay;
    let body: &mut dyn BodyReader = match &mut body_filters.whole_body {
        Some(read) => {
            replay = Replay { read, rest: body };
            &mut replay
        }
        None => body,
    };
    let mut body = RequestBody::new(body, body_filters.max_body_size);

    let forwards = matches!(action, Ok(RouteAction::Forward(_)));
    let is_for_http1 = forwards && route.as_deref().is_some_and(speaks_only_http1);
    // A backend that cannot speak gRPC may speak gRPC-Web itself.
    let converts = body_filters.converts_grpc_web && !is_for_http1;
    let call = converts.then(|| GrpcWebCall::of(head)).flatten();
    let (mut grpc_head, mut text_body, mut web_response, mut buffered);
    let (head, response): (_, &mut dyn ResponseWriter) = match &call {
        Some(call) => {
            if call.sends_text {
                text_body = TextBody::new(body);
                body = RequestBody::new(&mut text_body, None);
            }
            for copy in &mut body_filters.copies {
                copy.head = call.to_grpc(&copy.head);
            }
            (grpc_head, web_response) = (call.to_grpc(head), GrpcWebResponse::new(response, call));
            (&mut grpc_head, &mut web_response)
        }
        None => (head, response),
    };
    let pages = (body_filters.error_pages.as_ref())
        .map(|(settings, route)| Pages::new(settings, route, client));
    let has_reader = matches!(action, Ok(RouteAction::Forward(pool)) if !pool.is_empty())
        || (forwards && pages.as_ref().is_some_and(|pages| pages.fallback.is_some()));
    if body_filters.buffers_body && has_reader && (is_for_http1 || !head.is_grpc()) {
        let copies = std::mem::take(&mut body_filters.copies);
        match buffer(client, head, &mut body, response, &context, copies).await {
            Ok(whole) => {
                buffered = whole;
                body = RequestBody::new(&mut buffered, None);
            }
            Err(failure) => action = Err(failure),
        }
    }
    context.filter_state().waited = context.started.elapsed();

    let replaced = pages.as_ref().map_or(&[][..], |pages| pages.statuses);
    let mut response = ResponseBody::new(response);
    response.bandwidth_limit = body_filters.bandwidth_limit;
    response.compression = (!body_filters.compressions.is_empty())
        .then_some((&body_filters.compressions[..], &client.worker.encoders));
    response.intercepted_statuses = match (&action, &pages) {
        (Ok(RouteAction::Forward(_)), Some(pages)) if !pages.settings.replaces_backends => &[],
        // A filter's own text is an error page already.
        (Ok(RouteAction::Respond(_)), _)
            if !context.filter_state().direct_response_body.is_empty() =>
        {
            &[]
        }
        _ => replaced,
    };
    let (for_fallback, for_page);
    let mut downstream = DownstreamRequest::new(
        client,
        route.as_deref(),
        head,
        &mut body,
        &mut response,
        timer,
        context,
    );
    let mut served = match (action, &pages) {
        (Ok(RouteAction::Forward(own)), Some(pages))
            if own.is_empty()
                && let Some(pool) = pages.fallback.as_ref().and_then(|one| one.pool.as_ref()) =>
        {
            // Otherwise the client would be pinned to an endpoint of the fallback.
            downstream.context.filter_state().session = None;
            for_fallback =
                pages.fallback_request(Variables::new(client, head, &downstream.context));
            downstream.head = &for_fallback;
            if !pages.settings.repeats_request {
                downstream.response.intercepted_statuses = &[];
            }
            forward(pool, &mut downstream).await
        }
        (Ok(action), _) => perform(action, &mut downstream).await,
        (Err(failure), _) => Err(failure),
    };
    if let Some(whole) = downstream.body.whole() {
        let variables = Variables::new(client, head, &downstream.context);
        for copy in body_filters.copies {
            let frames = whole.iter().filter_map(Frame::try_clone);
            let frames = frames.map(|frame| trailers::sanitise(frame, variables));
            client.mirror(copy, frames.collect());
        }
    }
    let mut intercepted = downstream.response.intercepted.take();
    // An error page outranks a redirect that comes with the error.
    if let Some(redirect) = &downstream.context.filter_state().backend_redirect
        && (downstream.response.intercepted_statuses).contains(&redirect.status)
    {
        intercepted = Some(ResponseHead::new(redirect.status));
    }
    if let Some(head) = &intercepted {
        served = Ok(());
        if head.status == StatusCode::UNAUTHORIZED {
            error_pages::keep_challenges(&head.headers, &mut downstream);
        }
    } else if let Err(failure) = served
        && failure != Failure::Redirected
    {
        downstream.response.intercepted_statuses = replaced;
        fail(failure, &mut downstream).await;
        intercepted = downstream.response.intercepted.take();
    }
    downstream.response.intercepted_statuses = &[];
    if let Some((status, pages)) = intercepted.map(|head| head.status).zip(pages.as_ref()) {
        downstream.head = head;
        for_page = pages.request(status, &mut downstream);
        downstream.head = &for_page;
        match pages.send(status, head, &mut downstream).await {
            Ok(()) => {}
            Err(Failure::Redirected) => served = Err(Failure::Redirected),
            Err(failure) => {
                fail(failure, &mut downstream).await;
                served = served.and(Err(failure));
            }
        }
    }
    if served == Err(Failure::Redirected) {
        downstream.head = head;
        (
            downstream.response.compression,
            downstream.response.bandwidth_limit,
        ) = (None, None);
        served = Box::pin(super::backend_redirect::follow(&mut downstream)).await;
    }
    (downstream.context, served)
}

fn speaks_only_http1(route: &LocalRoute) -> bool {
    matches!(route.action(), Action::Forward(backend) if match &backend.protocol {
        Protocol::Tls(tls) => tls.version == HttpVersion::Http1,
        plain => *plain == Protocol::Http1,
    })
}

/// Gives the request a `Content-Length`, and sends the mirrors their copies.
async fn buffer(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    body: &mut RequestBody<'_>,
    response: &mut dyn ResponseWriter,
    context: &RequestContext,
    copies: Vec<MirrorRequest>,
) -> Result<BufferedBody, Failure> {
    let route = context.route.as_ref().ok_or(Failure::NoRoute)?;
    let (namespace, address) = (&route.rule().origin.namespace, context.address(client));
    send_continue(head, response).await?;
    let whole = BufferedBody::read(body, client, namespace, address).await?;
    let set_length = |head: &mut RequestHead| {
        head.content_length = Some(whole.length);
        // A request that announces trailers would be sent in chunks.
        head.headers.remove(TRAILER);
    };
    set_length(head);
    for mut copy in (copies.into_iter()).filter(|_| whole.length <= mirror::MAX_BODY) {
        set_length(&mut copy.head);
        subrequest::mirror_buffered(client, copy, whole.share());
    }
    Ok(whole)
}
