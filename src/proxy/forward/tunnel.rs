//! Relays bytes both ways between two connections, as after WebSocket's protocol switch.

use super::exchange::DownstreamRequest;
use super::record_result;
use super::wait::unless_cancelled;
use crate::proxy::context::RequestContext;
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::timeouts::Timeouts;
use crate::upstream::{InFlight, Pool, ProbeKind};
use crate::wire::ResponseHead;
use http::StatusCode;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use crate::telemetry::Outcome;
use crate::wire::http1::{Connection, Reader, Writer};
use crate::wire::{BodyReader, Relay, RelayError, ResponseWriter, Timer};

pub(crate) async fn after_upgrade(
    backend: &Connection,
    downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    let client = downstream.response.http1_connection();
    let client = client.ok_or(Failure::BadRequest("only HTTP/1.1 can switch protocols"))?;
    let (limit, outcome) = (
        downstream.timeouts.stream_idle_timeout,
        &mut downstream.context.outcome,
    );
    relay(client, backend, limit, downstream.timer, outcome).await
}

pub(crate) async fn relay(
    connection: &Connection,
    backend: &Connection,
    idle_limit: Duration,
    timer: &mut Timer,
    outcome: &mut Outcome,
) -> Result<(), Failure> {
    let (mut up, mut down) = (
        Direction::new(connection, backend),
        Direction::new(backend, connection),
    );
    let mut last_progress = Instant::now();
    poll_fn(|cx| {
        let (polled_up, polled_down) = (up.poll(cx), down.poll(cx));
        if (outcome.bytes_received, outcome.bytes_sent) != (up.relay.bytes, down.relay.bytes) {
            (outcome.bytes_received, outcome.bytes_sent) = (up.relay.bytes, down.relay.bytes);
            last_progress = Instant::now();
        }
        if let Some(cause) = connection.aborted() {
            return Poll::Ready(Err(Failure::from_client(cause)));
        }
        match (polled_up, polled_down) {
            (Err(RelayError::Read(cause)), _) | (_, Err(RelayError::Write(cause))) => {
                Poll::Ready(Err(Failure::from_client(cause)))
            }
            (_, Err(RelayError::Read(cause))) => Poll::Ready(Err(Failure::Backend(cause))),
            // A backend that has stopped reading may still be sending, so both directions must end.
            _ if up.has_ended && down.has_ended => Poll::Ready(Ok(())),
            _ => timer
                .poll_until(cx, last_progress + idle_limit)
                .map(|()| Err(Failure::IdleTimeout)),
        }
    })
    .await
}

/// Each direction ends independently, which forwards a half-close.
struct Direction<'c> {
    reader: Reader<'c>,
    writer: Writer<'c>,
    relay: Relay,
    has_ended: bool,
}

impl<'c> Direction<'c> {
    fn new(from: &'c Connection, to: &'c Connection) -> Self {
        Self {
            reader: Reader::raw(from),
            writer: Writer::raw(to),
            relay: Relay::new(true),
            has_ended: false,
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Result<(), RelayError> {
        if !self.has_ended
            && let Poll::Ready(ended) = self.relay.poll(cx, &mut self.reader, &mut self.writer)
        {
            self.has_ended = true;
            return ended;
        }
        Ok(())
    }
}

/// Opens the tunnel that a CONNECT request asks for.
pub(crate) async fn connect(
    pool: &Pool,
    downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    downstream.client.worker.heavy_services.admit(pool)?;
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
    after_upgrade(&backend, downstream).await
}

/// Connects to an endpoint of the pool, and tries other endpoints if that fails.
pub(crate) async fn open(
    pool: &Pool,
    timeouts: &Timeouts,
    context: &mut RequestContext,
) -> Result<(InFlight, Connection), Failure> {
    let mut endpoint = pool.pick().ok_or(Failure::NoEndpoint)?;
    let mut tried = Vec::new();
    loop {
        context.note_attempt(&endpoint);
        endpoint.waiting.begin(ProbeKind::Connect);
        let failure = match endpoint.open_stream(timeouts.connect_timeout).await {
            Ok(backend) => {
                endpoint.waiting.end();
                context.outcome.status = StatusCode::OK.as_u16();
                record_result(pool, &endpoint, Ok(()), &mut context.outcome);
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
