//! Wraps a request body that a rule limits or buffers.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::time::timeout;

use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::quota::QuotaPermit;
use crate::wire::{BodyReader, Error, Frame, TimeSlice};

/// The limit for one request. The rest of a longer body is streamed.
const MAX_BUFFERED: usize = 8 << 20;
/// The worker's buffer quota is taken in steps of this size.
const STEP: usize = 64 << 10;

pub(crate) struct RequestBody<'a> {
    buffered: VecDeque<Frame>,
    held: Vec<QuotaPermit>,
    source: Option<&'a mut dyn BodyReader>,
    /// How many more bytes may come from the source.
    allowed: u64,
}

impl<'a> RequestBody<'a> {
    pub(crate) fn new(source: &'a mut dyn BodyReader, max_size: Option<u64>) -> Self {
        Self {
            source: Some(source),
            allowed: max_size.unwrap_or(u64::MAX),
            ..Self::of(Vec::new())
        }
    }

    pub(crate) fn of(frames: Vec<Frame>) -> Self {
        Self {
            buffered: frames.into(),
            held: Vec::new(),
            source: None,
            allowed: 0,
        }
    }

    /// Returns the body's length, if the whole body was buffered and has no trailers.
    pub(crate) async fn buffer(
        &mut self,
        client: &DownstreamConnection,
    ) -> Result<Option<u64>, Failure> {
        let mut data = BytesMut::new();
        let mut slice = TimeSlice::default();
        let last = loop {
            poll_fn(|cx| slice.poll_proceed(cx)).await;
            if data.len() >= self.held.len() * STEP {
                match client
                    .worker
                    .buffered_bytes
                    .take(STEP)
                    .filter(|_| data.len() < MAX_BUFFERED)
                {
                    Some(held) => self.held.push(held),
                    None => break None,
                }
                continue;
            }
            let frame = timeout(
                client.limits().stall_timeout,
                poll_fn(|cx| self.poll_frame(cx, false)),
            )
            .await;
            let frame = frame
                .unwrap_or(Err(Error::Stalled))
                .map_err(Failure::from_client)?;
            slice.spend_on(&frame);
            match frame {
                Frame::Data(more) => data.extend_from_slice(&more),
                Frame::Last(more) => {
                    data.extend_from_slice(&more);
                    let length = data.len() as u64;
                    self.buffered.push_back(Frame::Last(data.freeze()));
                    return Ok(Some(length));
                }
                other => break Some(other),
            }
        };
        self.buffered.extend(
            (!data.is_empty())
                .then(|| Frame::Data(data.freeze()))
                .into_iter()
                .chain(last),
        );
        Ok(None)
    }
}

impl BodyReader for RequestBody<'_> {
    fn poll_frame(&mut self, cx: &mut Context<'_>, may_pipe: bool) -> Poll<Result<Frame, Error>> {
        if let Some(frame) = self.buffered.pop_front() {
            return Poll::Ready(Ok(frame));
        }
        let frame = ready!(
            self.source
                .as_mut()
                .ok_or(Error::Closed)?
                .poll_frame(cx, may_pipe)
        )?;
        self.allowed = self
            .allowed
            .checked_sub(frame.data_len() as u64)
            .ok_or(Error::BodyTooLarge)?;
        Poll::Ready(Ok(frame))
    }
}
