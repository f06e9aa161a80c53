//! Wraps a response that a rule compresses, throttles or replaces.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use super::compress;
use super::encoder::Encoder;
use crate::model::{BandwidthLimit, Compression};
use crate::proxy::worker::quota::Quota;
use crate::wire::{BodyWriter, Error, Frame, ResponseHead, ResponseWriter, Timer, http1};

/// A throttled response is sent in this many parts a second.
const PARTS_PER_SECOND: u64 = 10;

pub(crate) struct ResponseBody<'a> {
    client: &'a mut dyn ResponseWriter,
    /// A response with one of these statuses is not sent, and `push_head` fails.
    pub(crate) intercepted_statuses: &'a [StatusCode],
    pub(crate) intercepted: Option<ResponseHead>,
    /// The first compression that suits the response is used.
    pub(crate) compression: Option<(&'a [Arc<Compression>], &'a Quota)>,
    pub(crate) bandwidth_limit: Option<BandwidthLimit>,
    encoder: Option<Box<Encoder>>,
    /// The unsent output of the last frame that was pushed.
    queue: VecDeque<Frame>,
    sent: u64,
    next_part: Option<Instant>,
    timer: Timer,
}

impl<'a> ResponseBody<'a> {
    pub(crate) fn new(client: &'a mut dyn ResponseWriter) -> Self {
        Self {
            client,
            intercepted_statuses: &[],
            intercepted: None,
            compression: None,
            bandwidth_limit: None,
            encoder: None,
            queue: VecDeque::new(),
            sent: 0,
            next_part: None,
            timer: Timer::default(),
        }
    }

    /// Passes all that has been pushed to the client. With `flushes`, the encoder holds nothing back.
    fn poll_output(&mut self, cx: &mut Context<'_>, flushes: bool) -> Poll<Result<(), Error>> {
        ready!(self.poll_queue(cx))?;
        while let Some(encoder) = &mut self.encoder {
            let Poll::Ready(frame) = encoder.poll_frame(cx, flushes)? else {
                ready!(self.client.poll_flush(cx))?;
                return Poll::Pending;
            };
            let Some(frame) = frame else { break };
            if frame.ends_body() {
                self.encoder = None;
            }
            self.queue.push_back(frame);
            ready!(self.poll_queue(cx))?;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_queue(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while !self.queue.is_empty() {
            if let Some(due) = self.next_part.filter(|&due| due > Instant::now()) {
                ready!(self.client.poll_flush(cx))?;
                ready!(self.timer.poll_until(cx, due));
            }
            ready!(self.client.poll_ready(cx))?;
            if let Some(part) = self.next_part() {
                self.client.push(part)?;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn next_part(&mut self) -> Option<Frame> {
        let Some(bandwidth_limit) = self.bandwidth_limit else {
            return self.queue.pop_front();
        };
        let free = bandwidth_limit.after.saturating_sub(self.sent);
        let most = free + bandwidth_limit.bytes_per_second.div_ceil(PARTS_PER_SECOND);
        let part = match self.queue.front_mut()? {
            Frame::Data(data) | Frame::Last(data) if data.len() as u64 > most => {
                Frame::Data(data.split_to(most as usize))
            }
            _ => self.queue.pop_front()?,
        };
        let length = part.data_len() as u64;
        let pause = length.saturating_sub(free) as f64 / bandwidth_limit.bytes_per_second as f64;
        (self.sent, self.next_part) = (
            self.sent + length,
            Some(Instant::now() + Duration::from_secs_f64(pause)),
        );
        Some(part)
    }
}

impl BodyWriter for ResponseBody<'_> {
    fn takes_pipes(&self) -> bool {
        self.encoder.is_none() && self.bandwidth_limit.is_none() && self.client.takes_pipes()
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.poll_output(cx, false))?;
        self.client.poll_ready(cx)
    }

    fn push(&mut self, frame: Frame) -> Result<(), Error> {
        match &mut self.encoder {
            Some(encoder) => encoder.push(frame),
            None => self.queue.push_back(frame),
        }
        Ok(())
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        // The backend has paused, so the encoder must release the data that it holds.
        ready!(self.poll_output(cx, true))?;
        self.client.poll_flush(cx)
    }

    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        self.client.poll_closed(cx)
    }
}

impl ResponseWriter for ResponseBody<'_> {
    fn push_head(&mut self, mut head: ResponseHead) -> Result<(), Error> {
        if self.intercepted_statuses.contains(&head.status) {
            self.intercepted = Some(head);
            return Err(Error::Closed);
        }
        self.encoder = self
            .compression
            .and_then(|(accepted, quota)| compress::start(accepted, quota, &mut head));
        self.client.push_head(head)
    }

    fn abort(&mut self, cause: Error) {
        self.client.abort(cause);
    }

    fn http1_connection(&self) -> Option<&http1::Connection> {
        self.client.http1_connection()
    }
}
