//! Bytes of any kind: a connection to a TCP listener, or a tunnel that CONNECT asks for. Each
//! counts as one request, with the status 200 once the backend is reached.

use std::future::poll_fn;

use http::StatusCode;

use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::exchange::Downstream;
use super::failure::Failure;
use super::forward::record_result;
use super::timeouts::Timeouts;
use super::wait::unless_cancelled;
use super::{routing, tunnel};
use crate::upstream::{InFlight, Pool};
use crate::wire::http1::Connection;
use crate::wire::{BodyReader, RequestHead, ResponseHead, ResponseWriter, Timer, proxy_protocol};

pub(super) fn spawn(client: DownstreamConnection, connection: Connection) {
    tokio::task::spawn_local(async move {
        let mut head = Box::<RequestHead>::default();
        let mut context = RequestContext::start(&client, &mut head);
        let relayed = serve(&client, &connection, &mut head, &mut context).await;
        context.finish(&client, &head, relayed.err());
    });
}

async fn serve(
    client: &DownstreamConnection,
    connection: &Connection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<(), Failure> {
    let route = routing::decide_stream(client, head, context)?;
    let pool = route.pool.as_ref().ok_or(Failure::RuleRefused)?;
    let timeouts = route
        .timeouts
        .as_deref()
        .unwrap_or(&client.worker.routes.timeouts);
    let _admission = pool.admit().ok_or(Failure::BackendFull)?;
    let (_endpoint, backend) = Box::pin(open(pool, timeouts, context)).await?;
    if context
        .filter_state
        .as_ref()
        .is_some_and(|filter_state| filter_state.sends_proxy_protocol)
    {
        let ends = connection.ends().map_err(|_| Failure::ClientGone)?;
        connection.feed(proxy_protocol::announce(client.ip, ends).as_bytes());
    }
    tunnel::relay(
        connection,
        &backend,
        timeouts.stream_idle_timeout,
        &mut Timer::default(),
        &mut context.outcome,
    )
    .await
}

pub(super) async fn connect(
    pool: &Pool,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    let _admission = pool.admit().ok_or(Failure::BackendFull)?;
    let opening = open(pool, downstream.timeouts, &mut downstream.context);
    let (_endpoint, backend) = unless_cancelled(downstream.response, None, opening).await?;
    let response = &mut *downstream.response;
    response
        .push_head(ResponseHead::new(StatusCode::OK))
        .map_err(Failure::from_client)?;
    poll_fn(|cx| response.poll_flush(cx))
        .await
        .map_err(Failure::from_client)?;
    tunnel::after_switch(&backend, downstream).await
}

async fn open(
    pool: &Pool,
    timeouts: &Timeouts,
    context: &mut RequestContext,
) -> Result<(InFlight, Connection), Failure> {
    let mut endpoint = pool.pick().ok_or(Failure::NoEndpoint)?;
    let mut tried = Vec::new();
    loop {
        context.note_attempt(&endpoint);
        let failure = match endpoint.open_stream(timeouts.connect_timeout).await {
            Ok(backend) => {
                pool.note_success(&endpoint);
                context.outcome.status = StatusCode::OK.as_u16();
                return Ok((endpoint, backend));
            }
            Err(cause) => Failure::Connect(cause),
        };
        record_result(pool, &endpoint, Err(failure), &mut context.outcome);
        tried.push((*endpoint).clone());
        let next = (context.outcome.attempts <= timeouts.retries).then(|| pool.pick_except(&tried));
        endpoint = next.flatten().ok_or(failure)?;
    }
}
