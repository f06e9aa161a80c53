//! The server side of a stream, which receives a request and writes a response.

use std::task::{Context, Poll};
use std::time::Duration;

use http::Method;

use super::hpack::encode;
use super::session::MAX_QUEUED;
use super::stream::Handle;
use super::{Reader, Reason, SharedSession, Writer};
use crate::wire::{BodyWriter, Error, Frame, RequestHead, ResponseHead, ResponseWriter, http1};

pub struct IncomingRequest {
    /// An invalid request still has a method, which decides whether its response has a body.
    pub head: Result<RequestHead, (Method, Error)>,
    pub body: Reader,
    pub response: ServerWriter,
}

impl IncomingRequest {
    /// Takes the next request. A client that does not read its responses gets no more of them.
    pub fn accept(shared: &SharedSession, stall_limit: Duration) -> Option<Self> {
        let session = &mut *shared.borrow_mut();
        if session.output.len() > 2 * MAX_QUEUED {
            return None;
        }
        let Some((stream, head)) = session.arrivals.pop_front() else {
            // An idle connection holds no queue.
            (session.arrivals, session.unaccepted_resets) = Default::default();
            return None;
        };
        let (body, writer) = Handle::pair(shared, stream, Some(stall_limit));
        Some(Self {
            head,
            body,
            response: ServerWriter(writer),
        })
    }
}

pub struct ServerWriter(Writer);

impl ResponseWriter for ServerWriter {
    fn push_head(&mut self, head: ResponseHead) -> Result<(), Error> {
        self.0
            .send_headers(!head.has_body && !head.is_interim(), |out| {
                encode::status(out, head.status);
                encode::headers(out, &head.headers);
                encode::content_length(out, head.content_length);
            })
    }

    fn abort(&mut self, cause: Error) {
        // gRPC clients map the reason to a status. NO_ERROR or REFUSED_STREAM would mislead.
        let reason = match cause {
            Error::Reset(reason @ (Reason::CANCEL | Reason::ENHANCE_YOUR_CALM)) => reason,
            _ => Reason::INTERNAL_ERROR,
        };
        let Handle { session, stream } = &self.0.handle;
        (session.borrow_mut()).reset(&mut stream.borrow_mut(), reason, Error::Closed);
    }

    fn http1_connection(&self) -> Option<&http1::Connection> {
        None
    }
}

impl BodyWriter for ServerWriter {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_ready(cx)
    }

    fn push(&mut self, frame: Frame) -> Result<(), Error> {
        self.0.push(frame)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.poll_flush(cx)
    }

    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        self.0.poll_closed(cx)
    }
}
