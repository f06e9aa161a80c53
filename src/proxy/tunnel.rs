//! Relays bytes both ways between two connections, as after WebSocket's protocol switch.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::exchange::Downstream;
use super::failure::Failure;
use crate::telemetry::Outcome;
use crate::wire::http1::{Connection, Reader, Writer};
use crate::wire::{BodyReader, Relay, RelayError, ResponseWriter, Timer};

pub(super) async fn after_switch(
    backend: &Connection,
    downstream: &mut Downstream<'_, impl BodyReader, impl ResponseWriter>,
) -> Result<(), Failure> {
    let client = downstream.response.http1_connection();
    let client = client.ok_or(Failure::BadRequest("only HTTP/1.1 can switch protocols"))?;
    let (limit, outcome) = (
        downstream.timeouts.stream_idle_timeout,
        &mut downstream.context.outcome,
    );
    relay(client, backend, limit, downstream.timer, outcome).await
}

pub(super) async fn relay(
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
        match (polled_up, polled_down) {
            (Err(RelayError::Read(cause)), _) | (_, Err(RelayError::Write(cause))) => {
                Poll::Ready(Err(Failure::from_client(cause)))
            }
            (_, Err(RelayError::Read(cause))) => Poll::Ready(Err(Failure::Backend(cause))),
            // A backend that has stopped reading may still have last words on their way down.
            _ if up.has_ended && down.has_ended => Poll::Ready(Ok(())),
            _ => timer
                .poll_until(cx, last_progress + idle_limit)
                .map(|()| Err(Failure::IdleTimeout)),
        }
    })
    .await
}

/// Ends by itself, which passes a half-close on.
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
