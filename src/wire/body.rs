//! The two ends of a message body, and the relay between them.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::timeout;

use super::fields::grpc_status;
use super::{Error, Piped, ResponseHead, TimeSlice, http1};

#[derive(Debug)]
pub enum Frame {
    Data(Bytes),
    /// Only a reader that was polled with `may_pipe` returns this frame.
    Piped(Piped),
    /// Ends the body, and may be empty.
    Last(Bytes),
    /// Ends the body.
    Trailers(Box<HeaderMap>),
}

impl Frame {
    pub fn data_len(&self) -> usize {
        match self {
            Self::Data(data) | Self::Last(data) => data.len(),
            Self::Piped(piped) => piped.len(),
            Self::Trailers(_) => 0,
        }
    }

    pub fn ends_body(&self) -> bool {
        matches!(self, Self::Last(_) | Self::Trailers(_))
    }

    pub fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Data(data) => Some(Self::Data(data.clone())),
            Self::Piped(_) => None,
            Self::Last(data) => Some(Self::Last(data.clone())),
            Self::Trailers(trailers) => Some(Self::Trailers(trailers.clone())),
        }
    }
}

pub trait BodyReader {
    fn poll_frame(&mut self, cx: &mut Context<'_>, may_pipe: bool) -> Poll<Result<Frame, Error>>;
}

pub trait BodyWriter {
    fn takes_pipes(&self) -> bool {
        false
    }
    /// Returns `Ready` when there is room for a frame.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>>;
    fn push(&mut self, frame: Frame) -> Result<(), Error>;
    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>>;
    /// Returns `Ready` once the peer no longer wants the message.
    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<Error>;
}

/// Reads a backend's response: any interim headers, the final headers, then the body.
pub trait ResponseReader: BodyReader {
    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<ResponseHead, Error>>;
}

/// Writes a response to a client: any interim headers, the final headers, then the body.
pub trait ResponseWriter: BodyWriter {
    fn push_head(&mut self, head: ResponseHead) -> Result<(), Error>;
    /// Ends the response so that the client cannot mistake it for a complete response.
    fn abort(&mut self, cause: Error);
    /// The underlying connection, if this response is its only user.
    fn http1_connection(&self) -> Option<&http1::Connection>;
}

/// Discards the rest of a body. Returns whether the body ended within `limit`.
pub async fn skip_body(reader: &mut impl BodyReader, limit: Duration) -> bool {
    let skipping = async {
        let mut slice = TimeSlice::default();
        loop {
            let frame = poll_fn(|cx| reader.poll_frame(cx, false)).await?;
            if frame.ends_body() {
                return Ok::<(), Error>(());
            }
            slice.spend_on(&frame);
            drop(frame);
            poll_fn(|cx| slice.poll_proceed(cx)).await;
        }
    };
    timeout(limit, skipping).await == Ok(Ok(()))
}

#[derive(Clone, Copy, Debug)]
pub enum RelayError {
    Read(Error),
    Write(Error),
}

/// Moves one body from a reader to a writer, no faster than the writer takes it.
#[derive(Default)]
pub struct Relay {
    pub bytes: u64,
    /// Whether the last poll stopped to wait for the reader, rather than for the writer.
    pub awaits_reader: bool,
    /// The `grpc-status` from the trailers.
    pub grpc_status: Option<u8>,
    has_read_all: bool,
    slice: TimeSlice,
}

impl Relay {
    /// For a message without a body, the relay only flushes the headers.
    pub fn new(has_body: bool) -> Self {
        Self {
            has_read_all: !has_body,
            ..Self::default()
        }
    }

    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut impl BodyReader,
        writer: &mut impl BodyWriter,
    ) -> Poll<Result<(), RelayError>> {
        self.awaits_reader = false;
        while !self.has_read_all {
            if self.slice.is_used_up() {
                // What has been read must not wait for the next slice.
                ready!(writer.poll_flush(cx)).map_err(RelayError::Write)?;
                ready!(self.slice.poll_proceed(cx));
            }
            ready!(writer.poll_ready(cx)).map_err(RelayError::Write)?;
            // Flushing only when the reader is empty puts the headers and a small body in one
            // write.
            let Poll::Ready(frame) = reader.poll_frame(cx, writer.takes_pipes()) else {
                ready!(writer.poll_flush(cx)).map_err(RelayError::Write)?;
                self.awaits_reader = true;
                return writer
                    .poll_closed(cx)
                    .map(|cause| Err(RelayError::Write(cause)));
            };
            let frame = frame.map_err(|cause| {
                // A peer's last bytes, such as a WebSocket close frame, often come just before a
                // reset.
                if !matches!(cause, Error::Malformed(_)) {
                    let _ = writer.poll_flush(cx);
                }
                RelayError::Read(cause)
            })?;
            self.bytes += frame.data_len() as u64;
            self.slice.spend_on(&frame);
            self.has_read_all = frame.ends_body();
            if let Frame::Trailers(trailers) = &frame {
                self.grpc_status = grpc_status(trailers);
            }
            writer.push(frame).map_err(RelayError::Write)?;
        }
        writer.poll_flush(cx).map_err(RelayError::Write)
    }
}
