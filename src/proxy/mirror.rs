//! Copies of requests, sent by tasks of their own so that no client waits for one.

use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::connection::Client;
use super::exchange::Downstream;
use super::forward::forward;
use super::record::Record;
use super::replay::Replay;
use super::routes::LocalRoute;
use crate::wire::{
    BodyReader, BodyWriter, Error, Frame, ReplyHead, ReplyWriter, RequestHead, Timer, http1,
};

/// For each worker. Beyond this, copies are dropped.
const MAX_IN_FLIGHT: u32 = 512;

pub(super) struct Copy {
    route: Rc<LocalRoute>,
    head: RequestHead,
}

impl Copy {
    pub(super) fn new(route: Rc<LocalRoute>, head: &RequestHead) -> Self {
        let head = RequestHead {
            expects_continue: false,
            ..head.clone()
        };
        Self { route, head }
    }

    pub(super) fn send(self, client: &Client, body: &[Frame]) {
        let in_flight = &client.worker.mirrors_in_flight;
        if in_flight.get() >= MAX_IN_FLIGHT {
            return;
        }
        in_flight.update(|count| count + 1);
        let client = client.shadow();
        let frames: Vec<_> = body.iter().filter_map(Frame::try_clone).collect();
        tokio::task::spawn_local(async move {
            self.forward(&client, Kept(frames.into_iter())).await;
            client.worker.mirrors_in_flight.update(|count| count - 1);
        });
    }

    async fn forward(&self, client: &Client, mut body: Kept) {
        let (Some(pool), Some(patience)) = (&self.route.pool, &self.route.patience) else {
            return;
        };
        let mut downstream = Downstream {
            client,
            patience,
            head: &self.head,
            body: Replay::new(&mut body, self.head.content_length),
            reply: &mut Discard,
            timer: &mut Timer::default(),
            record: Record::unstamped(client),
            deadline: patience.total_timeout.map(|total| Instant::now() + total),
        };
        if let Err(failure) = forward(pool, &mut downstream).await {
            tracing::debug!("a copy for {} failed: {failure}", pool.name);
        }
    }
}

struct Kept(std::vec::IntoIter<Frame>);

impl BodyReader for Kept {
    fn poll_frame(&mut self, _: &mut Context<'_>, _: bool) -> Poll<Result<Frame, Error>> {
        Poll::Ready(self.0.next().ok_or(Error::Closed))
    }
}

struct Discard;

impl BodyWriter for Discard {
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

impl ReplyWriter for Discard {
    fn push_head(&mut self, _: ReplyHead) -> Result<(), Error> {
        Ok(())
    }

    fn abort(&mut self, _: Error) {}

    fn http1_connection(&self) -> Option<&http1::Connection> {
        None
    }
}
