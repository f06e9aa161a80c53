//! One stream: its state, and the reader and the writer of its bodies.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::take;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::Instant;

use super::Reason;
use super::hpack::encode;
use super::session::SharedSession;
use super::window::Window;
use crate::wire::{BodyReader, BodyWriter, Error, Frame, ResponseHead, Timer};

/// A stream takes no more data while this much of its data waits in the output. So the source of a
/// stalled stream gets no new credit.
const MAX_UNFLUSHED: usize = 8 * 1024;

pub(super) type SharedStream = Rc<RefCell<Stream>>;

pub(super) struct Stream {
    pub(super) id: u32,
    /// The number of readers and writers. It is zero until the proxy accepts a request.
    pub(super) handles: u8,
    /// The reader and the writer are always in one task.
    task: Option<Waker>,
    is_woken: bool,
    /// The cause, if the stream was reset or its connection failed.
    pub(super) error: Option<Error>,

    pub(super) is_head_request: bool,
    pub(super) has_final_headers: bool,
    pub(super) responses: VecDeque<ResponseHead>,
    /// The payloads are joined, so a small frame takes no more memory than its length.
    data: Vec<u8>,
    pub(super) trailers: Option<Box<HeaderMap>>,
    /// What remains of the `Content-Length`.
    pub(super) body_left: Option<u64>,
    pub(super) window: Window,
    pub(super) has_received_all: bool,

    pub(super) send_window: i64,
    /// Data that waits for a window or for room in the output.
    pub(super) unsent: Bytes,
    pub(super) unsent_is_last: bool,
    pub(super) is_queued: bool,
    /// How much of the stream's data is in the output, and the position at which that data ends.
    pub(super) unflushed: usize,
    pub(super) data_end: u64,
    pub(super) awaits_flush: bool,
    pub(super) has_sent_all: bool,
}

impl Stream {
    pub(super) fn new(id: u32, send_window: u32, receive_window: u32) -> Self {
        Self {
            id,
            handles: 0,
            task: None,
            is_woken: false,
            error: None,
            is_head_request: false,
            has_final_headers: false,
            responses: VecDeque::new(),
            data: Vec::new(),
            trailers: None,
            body_left: None,
            window: Window::new(receive_window),
            has_received_all: false,
            send_window: send_window.into(),
            unsent: Bytes::new(),
            unsent_is_last: false,
            is_queued: false,
            unflushed: 0,
            data_end: 0,
            awaits_flush: false,
            has_sent_all: false,
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.error.is_some() || (self.has_sent_all && self.has_received_all)
    }

    /// What has already arrived can still be read.
    pub(super) fn fail(&mut self, error: Error) {
        self.error = Some(error);
        self.wake();
    }

    /// How much received data waits for the reader.
    pub(super) fn unread(&self) -> usize {
        self.data.len()
    }

    /// The reader then finds the stream's error, and never an end of the body.
    pub(super) fn discard_unread(&mut self) {
        (self.data, self.has_received_all) = (Vec::new(), false);
    }

    pub(super) fn can_send(&self) -> bool {
        !self.unsent.is_empty() && self.send_window > 0 && self.error.is_none()
    }

    /// `following` returns how much more data has arrived. With that, the buffer is allocated once
    /// for a read, and is no larger than it must be.
    pub(super) fn buffer(&mut self, data: &[u8], following: impl FnOnce() -> usize) {
        if self.data.capacity() - self.data.len() < data.len() {
            let spare = following().max(self.data.len() / 2);
            self.data
                .reserve_exact(data.len() + spare.min(self.window.available()));
        }
        self.data.extend_from_slice(data);
        self.body_left = self.body_left.map(|left| left - data.len() as u64);
    }

    pub(super) fn wake(&mut self) {
        if !std::mem::replace(&mut self.is_woken, true) {
            self.task.as_ref().inspect(|task| task.wake_by_ref());
        }
    }

    /// Returns the stream's error, or else waits for the next change.
    #[inline]
    pub(super) fn wait(&mut self, cx: &Context<'_>) -> Poll<Error> {
        self.is_woken = false;
        match (self.error, &mut self.task) {
            (Some(error), _) => return Poll::Ready(error),
            (None, Some(task)) => task.clone_from(cx.waker()),
            (None, task) => *task = Some(cx.waker().clone()),
        }
        Poll::Pending
    }
}

/// Dropping the last handle of a stream that has not ended resets the stream.
pub(super) struct Handle {
    pub(super) session: SharedSession,
    pub(super) stream: SharedStream,
}

impl Handle {
    pub(super) fn pair(
        session: &SharedSession,
        stream: SharedStream,
        stall_limit: Option<Duration>,
    ) -> (Reader, Writer) {
        stream.borrow_mut().handles = 2;
        let handle = |stream| Self {
            session: session.clone(),
            stream,
        };
        let writer = Writer {
            handle: handle(stream.clone()),
            stall_limit,
            stalled_since: None,
            timer: Timer::default(),
        };
        (Reader(handle(stream)), writer)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let stream = &mut *self.stream.borrow_mut();
        stream.handles -= 1;
        if stream.handles == 0 && !stream.is_closed() {
            let session = &mut *self.session.borrow_mut();
            // RFC 9113 §8.1: NO_ERROR stops an upload without invalidating the response.
            let is_answered = session.is_server && stream.has_sent_all;
            let reason = if is_answered {
                Reason::NO_ERROR
            } else {
                Reason::CANCEL
            };
            stream.task = None;
            session.reset(stream, reason, Error::Closed);
        }
    }
}

pub struct Reader(pub(super) Handle);

impl Reader {
    /// Whether the peer has sent the whole body.
    pub fn has_arrived(&self) -> bool {
        self.0.stream.borrow().has_received_all
    }
}

impl BodyReader for Reader {
    fn poll_frame(&mut self, cx: &mut Context<'_>, _: bool) -> Poll<Result<Frame, Error>> {
        let stream = &mut *self.0.stream.borrow_mut();
        // The peer gets credit for a frame only now, when that frame has been passed on.
        if stream.window.is_update_due() && !stream.has_received_all && stream.error.is_none() {
            self.0.session.borrow_mut().update_window(stream);
        }
        if stream.data.is_empty() && !stream.has_received_all {
            return stream.wait(cx).map(Err);
        }
        let data = Bytes::from(take(&mut stream.data));
        stream.window.consume(data.len());
        Poll::Ready(Ok(match stream.trailers.take_if(|_| data.is_empty()) {
            Some(trailers) => Frame::Trailers(trailers),
            None if stream.has_received_all && stream.trailers.is_none() => Frame::Last(data),
            None => Frame::Data(data),
        }))
    }
}

pub struct Writer {
    pub(super) handle: Handle,
    stall_limit: Option<Duration>,
    /// The last progress that the writer has seen, and when it saw that progress.
    stalled_since: Option<(u64, Instant)>,
    timer: Timer,
}

impl Writer {
    pub(super) fn send_headers(
        &mut self,
        ends_stream: bool,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Error> {
        let stream = &mut *self.handle.stream.borrow_mut();
        check_writable(stream)?;
        self.handle
            .session
            .borrow_mut()
            .send_headers(stream, ends_stream, encode);
        Ok(())
    }

    fn wait_to_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let stream = &mut *self.handle.stream.borrow_mut();
        if let Poll::Ready(error) = stream.wait(cx) {
            return Poll::Ready(Err(error));
        }
        let Some(limit) = self.stall_limit else {
            return Poll::Pending;
        };
        // A stream that only waits for its turn is not stalled while other streams are sending.
        let progress = match stream.is_queued {
            true => self.handle.session.borrow().data_end,
            false => stream.data_end,
        };
        self.stalled_since.take_if(|(seen, _)| *seen != progress);
        let (_, since) = *self
            .stalled_since
            .get_or_insert_with(|| (progress, Instant::now()));
        (self.timer.poll_until(cx, since + limit)).map(|()| Err(Error::Stalled))
    }
}

fn check_writable(stream: &Stream) -> Result<(), Error> {
    (stream
        .error
        .or(stream.has_sent_all.then_some(Error::Closed)))
    .map_or(Ok(()), Err)
}

impl BodyWriter for Writer {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.poll_flush(cx))?;
        let (stream, mut session) = (
            &mut *self.handle.stream.borrow_mut(),
            self.handle.session.borrow_mut(),
        );
        if stream.unflushed < MAX_UNFLUSHED || stream.data_end <= session.flushed {
            return Poll::Ready(Ok(()));
        }
        // The connection has its own timeout for output that the peer does not read.
        (stream.awaits_flush, session.has_flush_waiters) = (true, true);
        stream.wait(cx).map(Err)
    }

    fn push(&mut self, frame: Frame) -> Result<(), Error> {
        let (data, is_last) = match frame {
            Frame::Data(data) => (data, false),
            Frame::Last(data) => (data, true),
            Frame::Trailers(trailers) => {
                return self.send_headers(true, |out| encode::headers(out, &trailers));
            }
            Frame::Piped(_) => unreachable!("`takes_pipes` is false"),
        };
        let Handle {
            session,
            stream: shared,
        } = &self.handle;
        let stream = &mut *shared.borrow_mut();
        check_writable(stream)?;
        (stream.unsent, stream.unsent_is_last) = (data, is_last);
        session.borrow_mut().send_data(shared, stream);
        self.stalled_since = None;
        Ok(())
    }

    #[inline]
    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.handle.stream.borrow().unsent.is_empty() {
            return Poll::Ready(Ok(()));
        }
        self.wait_to_send(cx)
    }

    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        self.handle.stream.borrow_mut().wait(cx)
    }
}
