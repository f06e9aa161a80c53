//! The client side of a stream, which sends a request.

use std::fmt::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use http::header::{CONTENT_LENGTH, TE};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Method, Request, StatusCode, Uri, Version, response};

use super::{Reader, Writer};
use crate::wire::fields::merge_content_length;
use crate::wire::message::response_may_have_body;
use crate::wire::{BodyReader, Error, Frame, RequestHead, ResponseHead, ResponseReader};

pub fn send_request(
    sender: &mut SendRequest<Bytes>,
    head: &RequestHead,
    scheme: Scheme,
) -> Result<(Writer, ClientReader), Error> {
    let mut request = Request::new(());
    *request.method_mut() = head.method.clone();
    *request.uri_mut() =
        uri(head, scheme).map_err(|_| Error::Malformed("invalid target for HTTP/2"))?;
    *request.version_mut() = Version::HTTP_2;
    // The headers are cloned, because a retry needs the original.
    *request.headers_mut() = head.headers.clone();
    if let Some(length) = head.content_length {
        request.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
    if head.accepts_trailers {
        request
            .headers_mut()
            .insert(TE, const { HeaderValue::from_static("trailers") });
    }
    let (response, stream) = sender
        .send_request(request, !head.has_body)
        .map_err(|_| Error::Unprocessed)?;
    let reader = ClientReader {
        response,
        body: None,
        to_head_request: head.method == Method::HEAD,
    };
    Ok((Writer::new(stream, None), reader))
}

fn uri(head: &RequestHead, scheme: Scheme) -> Result<Uri, http::Error> {
    let authority =
        Authority::try_from(head.host.as_ref().map_or(&b""[..], HeaderValue::as_bytes))?;
    let target = PathAndQuery::try_from(head.target.as_str())
        .or_else(|_| PathAndQuery::try_from(escape_non_uri_characters(&head.target)))?;
    Uri::builder()
        .scheme(scheme)
        .authority(authority)
        .path_and_query(target)
        .build()
}

/// HTTP/1 clients send some characters unescaped that the `http` crate cannot represent.
fn escape_non_uri_characters(target: &str) -> String {
    target
        .chars()
        .fold(String::new(), |mut escaped, character| {
            let _ = match character {
                '"' | '<' | '>' | '`' => write!(escaped, "%{:02X}", u32::from(character)),
                _ => escaped.write_char(character),
            };
            escaped
        })
}

pub struct ClientReader {
    response: ResponseFuture,
    body: Option<Reader>,
    to_head_request: bool,
}

impl ResponseReader for ClientReader {
    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<ResponseHead, Error>> {
        if let Some(interim) = ready!(self.response.poll_informational(cx)) {
            let (parts, ()) = interim.map_err(failure_before_response)?.into_parts();
            return Poll::Ready(response_head(parts, false, false));
        }
        let (parts, body) = ready!(Pin::new(&mut self.response).poll(cx))
            .map_err(failure_before_response)?
            .into_parts();
        let may_have_body = response_may_have_body(parts.status, self.to_head_request);
        let head = response_head(parts, may_have_body, body.is_end_stream());
        self.body = Some(Reader(body));
        Poll::Ready(head)
    }
}

impl BodyReader for ClientReader {
    fn poll_frame(&mut self, cx: &mut Context<'_>, may_pipe: bool) -> Poll<Result<Frame, Error>> {
        self.body
            .as_mut()
            .ok_or(Error::Closed)?
            .poll_frame(cx, may_pipe)
    }
}

fn response_head(
    parts: response::Parts,
    may_have_body: bool,
    has_ended: bool,
) -> Result<ResponseHead, Error> {
    let response::Parts {
        status,
        mut headers,
        ..
    } = parts;
    if status == StatusCode::SWITCHING_PROTOCOLS {
        return Err(Error::Malformed("101 in HTTP/2"));
    }
    let mut content_length = None;
    if let Some(value) = headers.remove(CONTENT_LENGTH) {
        merge_content_length(&mut content_length, value.as_bytes())?;
    }
    if may_have_body && has_ended {
        content_length = Some(0);
    } else if status.is_informational() || status == StatusCode::NO_CONTENT {
        content_length = None;
    }
    Ok(ResponseHead {
        status,
        headers,
        content_length,
        has_body: may_have_body && !has_ended,
        ..ResponseHead::default()
    })
}

/// RFC 9113 §8.7. Only streams above a GOAWAY's last id get the GOAWAY as their error. A failing
/// peer may not have tracked that id, so only a graceful GOAWAY proves that a request was not
/// processed.
fn failure_before_response(error: h2::Error) -> Error {
    match error.reason() {
        Some(h2::Reason::REFUSED_STREAM) if error.is_remote() && error.is_reset() => {
            Error::Unprocessed
        }
        Some(h2::Reason::NO_ERROR) if error.is_remote() && error.is_go_away() => Error::Unprocessed,
        _ => error.into(),
    }
}
