//! The client side of a stream, which sends a request and reads a response.

use std::task::{Context, Poll};

use http::Method;

use super::frame::MAX_U31;
use super::hpack::encode;
use super::session::MAX_QUEUED;
use super::stream::Handle;
use super::{Reader, SharedSession, Writer};
use crate::wire::{BodyReader, Error, Frame, RequestHead, ResponseHead, ResponseReader};

/// Opens streams. Once it is dropped, the connection ends with its last stream.
pub struct Client(pub SharedSession);

impl Client {
    /// Whether the connection can take requests, now or later.
    pub fn is_open(&self) -> bool {
        let session = self.0.borrow();
        !session.has_failed && session.received_goaway.is_none() && session.last_stream < MAX_U31
    }

    /// How many streams may be open at once. Cancelled requests must not pile up in the output of a
    /// backend that has stopped reading, so such a connection allows none.
    pub fn max_streams(&self) -> u32 {
        let session = self.0.borrow();
        match self.is_open() && session.output.len() <= 4 * MAX_QUEUED {
            true => session.peer_max_streams.min(session.limits.max_streams),
            false => 0,
        }
    }

    pub fn send_request(
        &self,
        head: &RequestHead,
        is_https: bool,
    ) -> Result<(Writer, ClientReader), Error> {
        if !self.is_open() {
            return Err(Error::Unprocessed);
        }
        let stream = {
            let session = &mut *self.0.borrow_mut();
            session.last_stream = (session.last_stream + 1) | 1;
            session.open(session.last_stream)
        };
        stream.borrow_mut().is_head_request = head.method == Method::HEAD;
        let (reader, mut writer) = Handle::pair(&self.0, stream, None);
        writer.send_headers(!head.has_body, |out| {
            encode::method(out, &head.method);
            encode::scheme(out, is_https);
            if let Some(host) = &head.host {
                encode::literal(out, encode::AUTHORITY, host.as_bytes());
            }
            encode::literal(out, encode::PATH, head.target_to_send());
            encode::headers(out, &head.headers);
            encode::content_length(out, head.content_length);
            if head.accepts_trailers {
                encode::te_trailers(out);
            }
        })?;
        Ok((writer, ClientReader(reader)))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let session = &mut *self.0.borrow_mut();
        session.is_retired = true;
        session.wake_writer();
    }
}

pub struct ClientReader(Reader);

impl ResponseReader for ClientReader {
    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<ResponseHead, Error>> {
        let stream = &mut *self.0.0.stream.borrow_mut();
        match stream.responses.pop_front() {
            Some(head) => Poll::Ready(Ok(head)),
            None => stream.wait(cx).map(Err),
        }
    }
}

impl BodyReader for ClientReader {
    fn poll_frame(&mut self, cx: &mut Context<'_>, may_pipe: bool) -> Poll<Result<Frame, Error>> {
        self.0.poll_frame(cx, may_pipe)
    }
}
