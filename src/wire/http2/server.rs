//! The server side of a stream, which writes a response.

use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use h2::Reason;
use h2::server::SendResponse;
use http::header::{CONTENT_LENGTH, EXPECT, Entry, HOST, TE};
use http::{HeaderValue, Response, Version, request};

use super::Writer;
use super::body::reset_cause;
use crate::wire::fields::merge_content_length;
use crate::wire::{BodyWriter, Error, Frame, RequestHead, ResponseHead, ResponseWriter, http1};

pub fn request_head(parts: request::Parts, has_body: bool) -> Result<RequestHead, Error> {
    let request::Parts {
        method,
        uri,
        headers,
        ..
    } = parts;
    let mut head = RequestHead {
        method,
        host: uri
            .authority()
            .and_then(|authority| HeaderValue::from_str(authority.as_str()).ok()),
        target: uri
            .path_and_query()
            .map_or("", |target| target.as_str())
            .to_owned(),
        has_https_scheme: uri.scheme() == Some(&http::uri::Scheme::HTTPS),
        version: Version::HTTP_2,
        headers,
        has_body,
        ..RequestHead::default()
    };
    // Most requests have none of these headers, and one pass is cheaper than four lookups.
    if head
        .headers
        .keys()
        .any(|name| matches!(*name, HOST | CONTENT_LENGTH | TE | EXPECT))
    {
        take_hop_fields(&mut head)?;
    }
    if head.host.is_none() {
        return Err(Error::Malformed("no :authority or Host"));
    }
    Ok(head)
}

fn take_hop_fields(head: &mut RequestHead) -> Result<(), Error> {
    if let Entry::Occupied(entry) = head.headers.entry(HOST) {
        if entry.iter().count() > 1 {
            return Err(Error::Malformed("more than one Host"));
        }
        let host = entry.remove();
        let authority = head.host.get_or_insert_with(|| host.clone());
        if !authority.as_bytes().eq_ignore_ascii_case(host.as_bytes()) {
            return Err(Error::Malformed("Host differs from :authority"));
        }
    }
    if let Entry::Occupied(entry) = head.headers.entry(CONTENT_LENGTH) {
        for value in entry.remove_entry_mult().1 {
            merge_content_length(&mut head.content_length, value.as_bytes())?;
        }
    }
    // `h2` has refused any value but `trailers`.
    head.accepts_trailers = head.headers.remove(TE).is_some();
    if let Entry::Occupied(entry) = head.headers.entry(EXPECT)
        && entry.get().as_bytes().eq_ignore_ascii_case(b"100-continue")
    {
        entry.remove();
        head.expects_continue = head.has_body;
    }
    Ok(())
}

pub struct ServerWriter {
    respond: SendResponse<Bytes>,
    /// The writer is present once the final headers have been sent.
    body: Option<Writer>,
    stall_limit: Duration,
}

impl ServerWriter {
    pub fn new(respond: SendResponse<Bytes>, stall_limit: Duration) -> Self {
        Self {
            respond,
            body: None,
            stall_limit,
        }
    }
}

impl ResponseWriter for ServerWriter {
    fn push_head(&mut self, head: ResponseHead) -> Result<(), Error> {
        let is_interim = head.is_interim();
        let mut response = Response::new(());
        *response.status_mut() = head.status;
        *response.headers_mut() = head.headers;
        if is_interim {
            return Ok(self.respond.send_informational(response)?);
        }
        if let Some(length) = head.content_length {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        let stream = self.respond.send_response(response, !head.has_body)?;
        self.body = Some(Writer::new(stream, Some(self.stall_limit)));
        Ok(())
    }

    fn abort(&mut self, cause: Error) {
        // gRPC clients map the reason to a status. NO_ERROR or REFUSED_STREAM would mislead.
        self.respond.send_reset(match cause {
            Error::Reset(reason @ (Reason::CANCEL | Reason::ENHANCE_YOUR_CALM)) => reason,
            _ => Reason::INTERNAL_ERROR,
        });
    }

    fn http1_connection(&self) -> Option<&http1::Connection> {
        None
    }
}

impl BodyWriter for ServerWriter {
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_flush(cx)
    }

    fn push(&mut self, frame: Frame) -> Result<(), Error> {
        self.body.as_mut().ok_or(Error::Closed)?.push(frame)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.body
            .as_mut()
            .map_or(Poll::Ready(Ok(())), |body| body.poll_flush(cx))
    }

    fn poll_abandoned(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        match &mut self.body {
            Some(body) => body.poll_abandoned(cx),
            None => self.respond.poll_reset(cx).map(reset_cause),
        }
    }
}
