//! Replies that we make ourselves.

use std::future::poll_fn;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, StatusCode};

use super::connection::Client;
use super::facts::Facts;
use super::failure::Failure;
use super::record::Record;
use super::reply_edits::{self, Author};
use super::stamps::X_REQUEST_ID;
use super::target;
use crate::model::{HostPort, Redirect, RedirectPort};
use crate::wire::{self, Frame, ReplyHead, ReplyWriter, RequestHead};

pub(super) async fn with_failure(
    client: &Client,
    request: &RequestHead,
    failure: Failure,
    reply: &mut impl ReplyWriter,
    record: &mut Record,
) {
    let (status, _) = failure.describe(&client.listener().manners);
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
    reply_edits::apply(
        Facts::new(client, request, record),
        Author::Failure,
        &mut head,
    );
    let body = format!("{}: {failure}\n", status.as_str());
    // The first failure is the one to report, even if the client has left since.
    let _ = send(client, request, head, body.into(), reply, record).await;
}

pub(super) async fn with_redirect(
    client: &Client,
    request: &RequestHead,
    redirect: &Redirect,
    reply: &mut impl ReplyWriter,
    record: &mut Record,
) -> Result<(), Failure> {
    let location = location(client, request, record.sender.used_tls, redirect)?.try_into();
    let mut head = ReplyHead::new(redirect.status);
    head.headers.insert(
        LOCATION,
        location.map_err(|_| Failure::BadRequest("invalid target"))?,
    );
    with_own(client, request, head, Bytes::new(), reply, record).await
}

pub(super) fn location(
    client: &Client,
    request: &RequestHead,
    used_tls: bool,
    redirect: &Redirect,
) -> Result<String, Failure> {
    let uses_tls = redirect.uses_tls.unwrap_or(used_tls);
    let host = target::host_name(request, HostPort::Ignored)?;
    let port = match (redirect.port, target::name_and_port(request)?.1) {
        (RedirectPort::Set(port), _) => format!(":{port}"),
        (RedirectPort::UnlessUsual(port), _) => {
            // A proxy that has ended TLS before us was not dialled at our port.
            let own = client
                .listener()
                .manners
                .public_port
                .filter(|_| used_tls == client.is_tls());
            let port = port.or(own).map(|port| port.to_string());
            let port = port.filter(|port| port != target::usual_port(uses_tls));
            port.map(|port| format!(":{port}")).unwrap_or_default()
        }
        (RedirectPort::Omit, _) | (RedirectPort::Keep, "") => String::new(),
        (RedirectPort::Keep, port)
            if uses_tls != used_tls && port == target::usual_port(used_tls) =>
        {
            String::new()
        }
        (RedirectPort::Keep, port) => format!(":{port}"),
    };
    let (path, query) = request.target.split_at(request.path().len());
    Ok(format!(
        "{}://{}{port}{}{}",
        if uses_tls { "https" } else { "http" },
        redirect.host.as_deref().unwrap_or(&host),
        redirect
            .path
            .as_ref()
            .map_or(path.into(), |edit| edit.apply(path)),
        if redirect.keeps_query { query } else { "" },
    ))
}

/// A reply that a rule asks for.
pub(super) async fn with_own(
    client: &Client,
    request: &RequestHead,
    mut head: ReplyHead,
    body: Bytes,
    reply: &mut impl ReplyWriter,
    record: &mut Record,
) -> Result<(), Failure> {
    reply_edits::apply(Facts::new(client, request, record), Author::Rule, &mut head);
    if !body.is_empty() && !head.headers.contains_key(CONTENT_TYPE) {
        head.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    }
    send(client, request, head, body, reply, record)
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
    let manners = &client.listener().manners;
    client.worker.stamps.stamp_reply(&mut head.headers, manners);
    if let Some(id) = request.headers.get(&X_REQUEST_ID) {
        head.headers.insert(&X_REQUEST_ID, id.clone());
    }
    let is_bare = matches!(
        head.status,
        StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED
    );
    let has_body = !body.is_empty() && request.method != Method::HEAD && !is_bare;
    record.outcome.status = head.status.as_u16();
    reply.push_head(ReplyHead {
        content_length: (!is_bare).then_some(body.len() as u64),
        has_body,
        ..head
    })?;
    if has_body {
        record.outcome.bytes_sent = body.len() as u64;
        reply.push(Frame::Last(body))?;
    }
    poll_fn(|cx| reply.poll_flush(cx)).await
}
