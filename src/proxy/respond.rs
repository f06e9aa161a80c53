//! Replies that we make ourselves.

use std::future::poll_fn;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, StatusCode};

use super::connection::Client;
use super::failure::Failure;
use super::headers::X_REQUEST_ID;
use super::record::Record;
use super::target;
use crate::wire::{self, Frame, ReplyHead, ReplyWriter, RequestHead};

pub(super) async fn with_failure(
    client: &Client,
    request: &RequestHead,
    failure: Failure,
    reply: &mut impl ReplyWriter,
    record: &mut Record,
) {
    let (status, _) = failure.describe();
    let mut head = ReplyHead::new(status);
    head.headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    if status == StatusCode::METHOD_NOT_ALLOWED {
        head.headers.insert(
            ALLOW,
            HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"),
        );
    }
    let body = format!("{}: {failure}\n", status.as_str());
    // The first failure is the one to report, even if the client has left since.
    let _ = Box::pin(send(client, request, head, body.into(), reply, record)).await;
}

pub(super) async fn with_https_redirect(
    client: &Client,
    request: &RequestHead,
    status: StatusCode,
    reply: &mut impl ReplyWriter,
    record: &mut Record,
) -> Result<(), Failure> {
    let location = format!(
        "https://{}{}",
        target::host_name(request.host.as_ref())?,
        request.target
    );
    let mut head = ReplyHead::new(status);
    head.headers.insert(
        LOCATION,
        location
            .try_into()
            .map_err(|_| Failure::BadRequest("invalid target"))?,
    );
    Box::pin(send(client, request, head, Bytes::new(), reply, record))
        .await
        .map_err(Failure::from_client)
}

async fn send(
    client: &Client,
    request: &RequestHead,
    mut head: ReplyHead,
    body: Bytes,
    reply: &mut impl ReplyWriter,
    record: &mut Record,
) -> Result<(), wire::Error> {
    client.worker.stamps.stamp_reply(&mut head.headers);
    if let Some(id) = request.headers.get(&X_REQUEST_ID) {
        head.headers.insert(&X_REQUEST_ID, id.clone());
    }
    let has_body = !body.is_empty() && request.method != Method::HEAD;
    record.outcome.status = head.status.as_u16();
    reply.push_head(ReplyHead {
        content_length: Some(body.len() as u64),
        has_body,
        ..head
    })?;
    if has_body {
        record.outcome.bytes_sent = body.len() as u64;
        reply.push(Frame::Last(body))?;
    }
    poll_fn(|cx| reply.poll_flush(cx)).await
}
