//! Requests that we make ourselves, to a filter's backend.

use std::net::IpAddr;
use std::task::{Context, Poll};

use super::connection::Client;
use super::exchange::Downstream;
use super::failure::Failure;
use super::forward::forward;
use super::intake::Intake;
use super::outlet::Outlet;
use super::record::Record;
use super::routes::LocalRoute;
use crate::wire::{BodyWriter, Error, Frame, ReplyHead, ReplyWriter, RequestHead, Timer, http1};

/// Gives the reply's head, and drops its body. `sender` is the client behind a trusted proxy.
pub(super) async fn call(
    route: &LocalRoute,
    client: &Client,
    sender: Option<IpAddr>,
    head: &RequestHead,
    body: Vec<Frame>,
) -> Result<ReplyHead, Failure> {
    let (mut sink, pool) = (
        Sink::default(),
        route.pool.as_ref().ok_or(Failure::RuleRefused)?,
    );
    // The same types as a request that needs care, so that they share one copy of the code.
    let (mut body, mut reply, mut timer) =
        (Intake::of(body), Outlet::new(&mut sink), Timer::default());
    let mut downstream = Downstream::new(
        client,
        Some(route),
        head,
        (&mut body, &mut reply, &mut timer),
        Record::unstamped(client),
    );
    downstream.record.sender.address = sender;
    let forwarded = forward(pool, &mut downstream).await;
    forwarded
        .inspect_err(|failure| tracing::debug!("a call to {} failed: {failure}", pool.name))?;
    drop(downstream);
    drop(reply);
    Ok(sink.head)
}

#[derive(Default)]
struct Sink {
    head: ReplyHead,
}

impl BodyWriter for Sink {
    fn poll_room(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn push(&mut self, _: Frame) -> Result<(), Error> {
        Ok(())
    }

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn poll_abandoned(&mut self, _: &mut Context<'_>) -> Poll<Error> {
        Poll::Pending
    }
}

impl ReplyWriter for Sink {
    fn push_head(&mut self, head: ReplyHead) -> Result<(), Error> {
        self.head = head;
        Ok(())
    }

    fn abort(&mut self, _: Error) {}

    fn http1_connection(&self) -> Option<&http1::Connection> {
        None
    }
}
