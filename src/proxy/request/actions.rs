//! What a request's last route does with it: forward it, or respond without a backend.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Method, StatusCode};
use tokio::time::timeout;

use super::respond;
use crate::model::{Action, HostPort, Redirect};
use crate::proxy::context::target;
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::Decision;
use crate::proxy::forward::exchange::Downstream;
use crate::proxy::forward::wait::unless_cancelled;
use crate::proxy::forward::{forward, tunnel};
use crate::proxy::worker::routes::LocalRoute;
use crate::upstream::{Pool, Unresolved};
use crate::wire::{self, BodyReader, ResponseHead, ResponseWriter};

pub(crate) enum RouteAction<'r> {
    Forward(&'r Pool),
    Redirect(Cow<'r, Redirect>),
    /// If the body is `None`, the body in the filter state is sent.
    Respond(StatusCode, Option<&'r Bytes>),
    Resolve {
        port: u16,
        uses_tls: bool,
    },
}

#[inline]
pub(crate) fn choose<'r>(
    decision: Decision,
    route: Option<&'r LocalRoute>,
    method: &Method,
) -> Result<RouteAction<'r>, Failure> {
    let route = route.ok_or(Failure::NoRoute)?;
    match (decision, &route.pool) {
        (Decision::Continue, Some(pool)) if method != Method::CONNECT => {
            Ok(RouteAction::Forward(pool))
        }
        _ => choose_without_pool(decision, route, method),
    }
}

fn choose_without_pool<'r>(
    decision: Decision,
    route: &'r LocalRoute,
    method: &Method,
) -> Result<RouteAction<'r>, Failure> {
    Ok(match (decision, route.action()) {
        (Decision::RedirectToHttps(status), _) => {
            RouteAction::Redirect(Cow::Owned(Redirect::to_https(status)))
        }
        (Decision::Continue, &Action::Resolve { port, uses_tls }) => {
            RouteAction::Resolve { port, uses_tls }
        }
        _ if method == Method::CONNECT => return Err(Failure::ConnectRefused),
        (Decision::Continue, Action::Redirect(redirect)) => {
            RouteAction::Redirect(Cow::Borrowed(redirect))
        }
        (Decision::Continue, Action::Respond(status, body)) => {
            RouteAction::Respond(*status, Some(body))
        }
        (Decision::Respond(status), _) => RouteAction::Respond(status, None),
        (Decision::Continue, Action::Fail) => return Err(Failure::RuleFailed),
        _ => return Err(Failure::RuleRefused),
    })
}

pub(crate) async fn perform(
    action: RouteAction<'_>,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    let (client, head) = (downstream.client, downstream.head);
    let redirect = match action {
        RouteAction::Forward(pool) => return forward(pool, downstream).await,
        RouteAction::Resolve { port, uses_tls } => {
            return resolve(port, uses_tls, downstream).await;
        }
        RouteAction::Redirect(redirect) => redirect,
        RouteAction::Respond(status, body) => {
            let body =
                body.unwrap_or_else(|| &downstream.context.filter_state().direct_response_body);
            return respond_with(status, body.clone(), downstream).await;
        }
    };
    downstream.body.discard_what_has_arrived();
    respond::with_redirect(
        client,
        head,
        &redirect,
        downstream.response,
        &mut downstream.context,
    )
    .await
}

pub(crate) async fn respond_with(
    status: StatusCode,
    body: Bytes,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    downstream.body.discard_what_has_arrived();
    let Downstream {
        client,
        head,
        response,
        context,
        ..
    } = downstream;
    respond::with_direct_response(
        client,
        head,
        ResponseHead::new(status),
        body,
        *response,
        context,
    )
    .await
}

async fn resolve(
    port: u16,
    uses_tls: bool,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    let head = downstream.head;
    let (host, is_tunnel) = (
        target::host_name(head, HostPort::Ignored)?,
        head.method == Method::CONNECT,
    );
    // A tunnel's bytes are the client's own, and cannot be moved to another port.
    if is_tunnel && target::name_and_port(head)?.1.parse() != Ok(port) {
        return Err(Failure::Forbidden("no rule allows it"));
    }
    let external_pools = &downstream.client.worker.routes.external_pools;
    let finding = external_pools.pool(&host, port, (uses_tls || head.names_https) && !is_tunnel);
    let found = async {
        match timeout(downstream.timeouts.connect_timeout, finding).await {
            Ok(Ok(pool)) => Ok(pool),
            Ok(Err(Unresolved::Forbidden(cause))) => Err(Failure::Forbidden(cause)),
            Ok(Err(Unresolved::NoAddress)) | Err(_) => Err(Failure::NoAddress),
        }
    };
    let pool = unless_cancelled(downstream.response, downstream.deadline, found).await?;
    match is_tunnel {
        true => tunnel::connect(&pool, downstream).await,
        false => forward(&pool, downstream).await,
    }
}

/// Sends the client an error response, or aborts a response that has already begun.
pub(crate) async fn fail(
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
            // Yielding lets an HTTP/2 connection send its queued data, which a reset would discard.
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
