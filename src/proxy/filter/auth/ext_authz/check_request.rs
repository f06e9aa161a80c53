//! The call `envoy.service.auth.v3.Authorization/Check`. Only the fields that are sent are declared.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, COOKIE};
use http::{HeaderValue, Method, Version};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Message;

use super::PARTIAL_BODY;
use crate::model::{CertificatePart, ExtAuthz};
use crate::proxy::filter::FilterContext;
use crate::proxy::worker::generated_headers::X_REQUEST_ID;
use crate::wire::{Frame, RequestHead};

const METHOD: &str = "/envoy.service.auth.v3.Authorization/Check";
const PEM_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

// These fields contain the body, so they are encoded without prost, which would copy the body.
const ATTRIBUTES: u8 = 1;
const REQUEST: u8 = 4;
const HTTP: u8 = 2;
const BODY: u8 = 11;
const RAW_BODY: u8 = 12;

#[derive(Message)]
struct AttributeContext {
    #[prost(message, optional, tag = "1")]
    source: Option<Peer>,
    #[prost(btree_map = "string, string", tag = "10")]
    context_extensions: BTreeMap<String, String>,
}

#[derive(Message)]
struct Peer {
    #[prost(message, optional, tag = "1")]
    address: Option<Address>,
    #[prost(string, tag = "4")]
    principal: String,
    #[prost(string, tag = "5")]
    certificate: String,
}

#[derive(Message)]
struct Address {
    #[prost(message, optional, tag = "1")]
    socket_address: Option<SocketAddress>,
}

#[derive(Message)]
struct SocketAddress {
    #[prost(string, tag = "2")]
    address: String,
}

#[derive(Message)]
struct Request {
    #[prost(message, optional, tag = "1")]
    time: Option<Timestamp>,
}

#[derive(Message)]
struct Timestamp {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}

#[derive(Message)]
struct HttpRequest {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    method: String,
    #[prost(btree_map = "string, string", tag = "3")]
    headers: BTreeMap<String, String>,
    #[prost(string, tag = "4")]
    path: String,
    #[prost(string, tag = "5")]
    host: String,
    #[prost(string, tag = "6")]
    scheme: String,
    #[prost(int64, tag = "9")]
    size: i64,
    #[prost(string, tag = "10")]
    protocol: String,
}

pub(super) fn request(
    call: &ExtAuthz,
    authority: &HeaderValue,
    ctx: &FilterContext<'_>,
    body: Bytes,
    is_partial: Option<bool>,
) -> (RequestHead, Vec<Frame>) {
    let mut head = RequestHead {
        method: Method::POST,
        host: Some(authority.clone()),
        target: METHOD.to_owned(),
        version: Version::HTTP_2,
        has_body: true,
        accepts_trailers: true,
        ..RequestHead::default()
    };
    let (headers, timeout) = (&mut head.headers, call.timeout.as_millis());
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    let timeout = HeaderValue::try_from(format!("{timeout}m"));
    headers.insert("grpc-timeout", timeout.expect("the text is ASCII"));

    // A server reads one of the two fields. If that field were empty, it would check nothing.
    let mut parts = Vec::new();
    if !body.is_empty() {
        for (tag, bytes) in [(BODY, as_text(&body)), (RAW_BODY, body.clone())] {
            parts.extend([field_start(tag, bytes.len()).into(), bytes]);
        }
    }
    let rest: usize = parts.iter().map(Bytes::len).sum();
    let open = |tag, content: Vec<u8>| [field_start(tag, content.len() + rest), content].concat();
    let http = open(
        HTTP,
        http_request(call, ctx, &body, is_partial).encode_to_vec(),
    );
    let request = open(REQUEST, [now().encode_to_vec(), http].concat());
    let message = open(
        ATTRIBUTES,
        [attributes(call, ctx).encode_to_vec(), request].concat(),
    );
    let length = ((message.len() + rest) as u32).to_be_bytes();
    parts.insert(0, [&[0][..], &length, &message].concat().into());

    let last = parts.pop().map(Frame::Last);
    let frames = parts.into_iter().map(Frame::Data).chain(last);
    (head, frames.collect())
}

/// The key and the length of a length-delimited field. The tag must be less than 16.
fn field_start(tag: u8, length: usize) -> Vec<u8> {
    let mut start = vec![tag << 3 | 2];
    prost::encode_length_delimiter(length, &mut start).expect("a Vec can grow");
    start
}

fn attributes(call: &ExtAuthz, ctx: &FilterContext<'_>) -> AttributeContext {
    let address = ctx.context.address(ctx.client).to_string();
    let socket_address = Some(SocketAddress { address });
    let address = Some(Address { socket_address });
    let mut names = (ctx.client.identity.iter()).flat_map(|identity| identity.verified_names());
    let principal = names.next().cloned();
    let certificate = (ctx.client.identity.as_ref())
        .filter(|_| call.options.sends_certificate && principal.is_some())
        .and_then(|identity| identity.part(CertificatePart::Pem))
        .unwrap_or_default();
    AttributeContext {
        source: Some(Peer {
            address,
            principal: principal.unwrap_or_default(),
            certificate: utf8_percent_encode(&certificate, PEM_ESCAPES).to_string(),
        }),
        context_extensions: call.options.context.clone(),
    }
}

fn now() -> Request {
    let time = SystemTime::UNIX_EPOCH.elapsed().ok();
    Request {
        time: time.map(|time| Timestamp {
            seconds: time.as_secs(),
            nanos: time.subsec_nanos(),
        }),
    }
}

fn http_request(
    call: &ExtAuthz,
    ctx: &FilterContext<'_>,
    body: &[u8],
    is_partial: Option<bool>,
) -> HttpRequest {
    let head = &*ctx.head;
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let size = match head.has_body && (call.max_body_size == 0 || is_partial == Some(true)) {
        true => head.content_length,
        false => Some(body.len() as u64),
    };
    let mut request = HttpRequest {
        id: (head.headers.get(&X_REQUEST_ID).map(text)).unwrap_or_default(),
        method: head.method.to_string(),
        headers: BTreeMap::new(),
        path: head.target.clone(),
        host: head.host.as_ref().map(text).unwrap_or_default(),
        scheme: text(&ctx.context.client_info.scheme()),
        size: size.and_then(|size| size.try_into().ok()).unwrap_or(-1),
        protocol: match head.version {
            Version::HTTP_2 => "HTTP/2".to_owned(),
            other => format!("{other:?}"),
        },
    };
    for name in head.headers.keys() {
        if call.sends_header(name) {
            let values = Vec::from_iter(head.headers.get_all(name).iter().map(text));
            let separator = if name == COOKIE { "; " } else { "," };
            (request.headers).insert(name.to_string(), values.join(separator));
        }
    }
    // Policies that were written for Envoy read these among the headers.
    if call.request_headers.is_none() {
        let pseudo = [
            (":authority", &request.host),
            (":method", &request.method),
            (":path", &request.path),
            (":scheme", &request.scheme),
        ];
        (request.headers).extend(pseudo.map(|(name, value)| (name.to_owned(), value.clone())));
        let length = head.content_length.map(|length| length.to_string());
        (request.headers).extend(length.map(|length| ("content-length".to_owned(), length)));
    }
    (request.headers).extend(is_partial.map(|flag| (PARTIAL_BODY.to_owned(), flag.to_string())));
    request
}

/// A protobuf string must be UTF-8. Each other byte becomes `!`, so the text is no longer.
fn as_text(body: &Bytes) -> Bytes {
    if str::from_utf8(body).is_ok() {
        return body.clone();
    }
    let mut text = Vec::with_capacity(body.len());
    for chunk in body.utf8_chunks() {
        text.extend_from_slice(chunk.valid().as_bytes());
        text.resize(text.len() + chunk.invalid().len(), b'!');
    }
    text.into()
}
