use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::{RecvStream, SendStream};
use tokio::time::{Sleep, sleep};

use crate::wire::fields::remove_forbidden_trailers;
use crate::wire::{BodyReader, BodyWriter, Error, Frame};

/// A body's last frame needs no backpressure, so up to this size it skips asking for capacity.
const MAX_UNCHECKED: usize = 16 * 1024;

pub struct Reader(pub RecvStream);

impl BodyReader for Reader {
    fn poll_frame(&mut self, cx: &mut Context<'_>, _: bool) -> Poll<Result<Frame, Error>> {
        if let Some(data) = ready!(self.0.poll_data(cx)?) {
            self.0.flow_control().release_capacity(data.len())?;
            return Poll::Ready(Ok(if self.0.is_end_stream() {
                Frame::Last(data)
            } else {
                Frame::Data(data)
            }));
        }
        Poll::Ready(Ok(match ready!(self.0.poll_trailers(cx))? {
            Some(mut trailers) => {
                remove_forbidden_trailers(&mut trailers);
                Frame::Trailers(Box::new(trailers))
            }
            None => Frame::Last(Bytes::new()),
        }))
    }
}

/// Dropping the writer before the body has ended resets the stream.
pub struct Writer {
    pub(super) stream: SendStream<Bytes>,
    /// Data that waits for the peer's flow-control window.
    held: Bytes,
    held_is_last: bool,
    stall_limit: Option<Duration>,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Writer {
    pub(super) fn new(stream: SendStream<Bytes>, stall_limit: Option<Duration>) -> Self {
        Self {
            stream,
            held: Bytes::new(),
            held_is_last: false,
            stall_limit,
            stall: None,
        }
    }

    fn poll_capacity(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Error>> {
        self.stream.reserve_capacity(self.held.len());
        let capacity = match self.stream.capacity() {
            0 => self
                .stream
                .poll_capacity(cx)?
                .map(|granted| granted.ok_or(Error::Closed))?,
            capacity => Poll::Ready(capacity),
        };
        if capacity.is_ready() {
            self.stall = None;
        } else if let Some(limit) = self.stall_limit {
            ready!(
                self.stall
                    .get_or_insert_with(|| Box::pin(sleep(limit)))
                    .as_mut()
                    .poll(cx)
            );
            return Poll::Ready(Err(Error::Stalled));
        }
        capacity.map(Ok)
    }
}

impl BodyWriter for Writer {
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_flush(cx)
    }

    fn push(&mut self, frame: Frame) -> Result<(), Error> {
        let ends_body = frame.ends_body();
        match frame {
            Frame::Last(data) if data.len() <= MAX_UNCHECKED => {
                self.stream.send_data(data, true)?
            }
            Frame::Data(data) | Frame::Last(data) => {
                (self.held, self.held_is_last) = (data, ends_body)
            }
            Frame::Trailers(trailers) => self.stream.send_trailers(*trailers)?,
            Frame::Piped(_) => unreachable!("`takes_pipes` is false"),
        }
        Ok(())
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while !self.held.is_empty() {
            let capacity = ready!(self.poll_capacity(cx))?;
            let data = self.held.split_to(capacity.min(self.held.len()));
            self.stream
                .send_data(data, self.held_is_last && self.held.is_empty())?;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_abandoned(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        self.stream.poll_reset(cx).map(reset_cause)
    }
}

pub(super) fn reset_cause(reset: Result<h2::Reason, h2::Error>) -> Error {
    reset.map_or_else(Error::from, Error::Reset)
}
