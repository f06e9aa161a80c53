//! What a rule may do other than forward a request to a Service.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Method, StatusCode};
use tokio::time::timeout;

use super::exchange::Downstream;
use super::failure::Failure;
use super::filters::Next;
use super::forward::forward;
use super::routes::LocalRoute;
use super::wait::unless_cancelled;
use super::{respond, stream, target};
use crate::model::{Action, HostPort, Redirect};
use crate::upstream::Unresolved;
use crate::wire::{BodyReader, ResponseHead, ResponseWriter};

pub(super) enum LocalAction<'r> {
    Redirect(Cow<'r, Redirect>),
    /// Without a body of its own, that among the marks is sent.
    Respond(StatusCode, Option<&'r Bytes>),
    Resolve {
        port: u16,
        uses_tls: bool,
    },
}

pub(super) fn choose<'r>(
    next: Next,
    route: &'r LocalRoute,
    method: &Method,
) -> Result<LocalAction<'r>, Failure> {
    Ok(match (next, route.action()) {
        (Next::RedirectToHttps(status), _) => {
            LocalAction::Redirect(Cow::Owned(Redirect::to_https(status)))
        }
        (Next::Proceed, &Action::Resolve { port, uses_tls }) => {
            LocalAction::Resolve { port, uses_tls }
        }
        _ if method == Method::CONNECT => return Err(Failure::ConnectRefused),
        (Next::Proceed, Action::Redirect(redirect)) => {
            LocalAction::Redirect(Cow::Borrowed(redirect))
        }
        (Next::Proceed, Action::Respond(status, body)) => LocalAction::Respond(*status, Some(body)),
        (Next::Respond(status), _) => LocalAction::Respond(status, None),
        (Next::Proceed, Action::Fail) => return Err(Failure::RuleFailed),
        _ => return Err(Failure::RuleRefused),
    })
}

pub(super) async fn act(
    next: Next,
    route: Option<&LocalRoute>,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    let (client, head) = (downstream.client, downstream.head);
    let redirect = match choose(next, route.ok_or(Failure::NoRoute)?, &head.method)? {
        LocalAction::Redirect(redirect) => redirect,
        LocalAction::Resolve { port, uses_tls } => {
            return resolve(port, uses_tls, downstream).await;
        }
        LocalAction::Respond(status, body) => {
            let body = body
                .unwrap_or_else(|| &downstream.context.filter_state().answer)
                .clone();
            return answer(status, body, downstream).await;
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

pub(super) async fn answer(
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
    respond::with_own(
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
    let outside = &downstream.client.worker.routes.outside;
    let finding = outside.pool(&host, port, (uses_tls || head.names_https) && !is_tunnel);
    let found = async {
        match timeout(downstream.timeouts.connect_timeout, finding).await {
            Ok(Ok(pool)) => Ok(pool),
            Ok(Err(Unresolved::Forbidden(cause))) => Err(Failure::Forbidden(cause)),
            Ok(Err(Unresolved::NoAddress)) | Err(_) => Err(Failure::NoAddress),
        }
    };
    let pool = unless_cancelled(downstream.response, downstream.deadline, found).await?;
    match is_tunnel {
        true => stream::connect(&pool, downstream).await,
        false => forward(&pool, downstream).await,
    }
}
