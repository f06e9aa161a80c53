//! The servers and tokens that the cases of HTTP filters need.

use std::collections::BTreeMap;

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use prost::Message;
use regex::{Captures, Regex};

use crate::harness::*;

/// Each proxy adds its own choice of these to a call.
const PROXY_HEADERS: [&str; 5] = [
    "cdn-loop",
    "content-length",
    "x-envoy-expected-rq-timeout-ms",
    "x-envoy-internal",
    "x-forwarded-for",
];

/// Gunwale sends this only if the body could have been partial.
const WHOLE_BODY: (&str, &str) = ("x-envoy-auth-partial-body", "false");

pub(super) struct FilterPeers {
    key: SigningKey,
    /// It has the id of `key`, and no proxy trusts it.
    stranger: SigningKey,
    key_server: KeyServer,
    servers: [(&'static str, Backend); 4],
}

impl FilterPeers {
    pub(super) async fn new() -> Self {
        let [key, stranger] = [(); 2].map(|()| SigningKey::new("one", "ES256"));
        Self {
            key_server: KeyServer::start(&[&key]).await,
            key,
            stranger,
            servers: [
                ("$HTTP_AUTH", Backend::new(http_auth).await),
                ("$GRPC_AUTH", Backend::new(grpc_auth).await),
                ("$GRPC_APP", Backend::new(grpc_app).await),
                ("$DOCUMENTS", Backend::new(document).await),
            ],
        }
    }

    pub(super) fn fill_bootstrap(&self, text: &str) -> String {
        let keys = [("$KEY_SERVER", &self.key_server.backend)];
        let servers = self.servers.iter().map(|(blank, server)| (*blank, server));
        let text = text.replace("$KEY_SET", &key_set(&[&self.key]));
        (servers.chain(keys)).fold(text, |text, (blank, server)| {
            text.replace(blank, &server.address.port().to_string())
        })
    }

    /// Signs the claims in each `JWT(...)`. `FORGED(...)` gets a wrong signature.
    pub(super) fn fill_request(&self, line: &str) -> String {
        let sign = |found: &Captures<'_>| {
            let key = if &found[1] == "JWT" {
                &self.key
            } else {
                &self.stranger
            };
            key.sign(&serde_json::from_str(&found[2]).unwrap())
        };
        let blank = Regex::new(r"(JWT|FORGED)\((.*?)\)").unwrap();
        blank.replace_all(line, sign).into_owned()
    }
}

/// A token's signature differs in each run.
pub(super) fn without_tokens(text: &str) -> String {
    let token = Regex::new(r"eyJ[\w-]+\.[\w-]+\.[\w-]+").unwrap();
    token.replace_all(text, "TOKEN").into_owned()
}

fn listed<'a>(headers: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let headers = headers
        .filter(|&(name, value)| !PROXY_HEADERS.contains(&name) && (name, value) != WHOLE_BODY);
    let mut all = Vec::from_iter(headers.map(|(name, value)| match name {
        "x-request-id" => name.to_owned(),
        _ => format!("{name}={value}"),
    }));
    all.sort();
    all.join(" ")
}

fn pairs(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    (headers.iter()).map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
}

/// Decides by `Authorization`, and describes the call in `x-asked`.
async fn http_auth(request: Request<Incoming>) -> Response<Body> {
    let (head, content) = request.into_parts();
    let content = content.collect().await.unwrap().to_bytes();
    let headers = listed(pairs(&head.headers));
    let (status, text) = match head
        .headers
        .get("authorization")
        .map(|value| value.as_bytes())
    {
        Some(b"good") => (200, ""),
        Some(b"forged") => {
            let response = Response::builder();
            let response =
                response.header("x-envoy-auth-headers-to-remove", "x-role, Authorization");
            return response.body(body("")).unwrap();
        }
        Some(b"broken") => (500, ""),
        Some(b"slow") => std::future::pending().await,
        Some(b"old") => (302, ""),
        _ => (401, "who are you?"),
    };
    let response = Response::builder()
        .status(status)
        .header(
            "x-asked",
            format!("{} {} {headers} {content:?}", head.method, head.uri),
        )
        .header("x-user", "ann")
        .header("x-group", "staff")
        .header("x-private", "1")
        .header("location", "/sign-in")
        .header("set-cookie", "a=1");
    response.body(body(text)).unwrap()
}

#[derive(Message)]
struct CheckRequest {
    #[prost(message, required, tag = "1")]
    attributes: Attributes,
}

#[derive(Message)]
struct Attributes {
    #[prost(message, required, tag = "1")]
    source: Peer,
    #[prost(message, required, tag = "4")]
    request: AttributesRequest,
    #[prost(btree_map = "string, string", tag = "10")]
    context: BTreeMap<String, String>,
}

#[derive(Message)]
struct Peer {
    #[prost(string, tag = "4")]
    principal: String,
    #[prost(string, tag = "5")]
    certificate: String,
}

#[derive(Message)]
struct AttributesRequest {
    #[prost(message, required, tag = "2")]
    http: HttpRequest,
}

#[derive(Message)]
struct HttpRequest {
    #[prost(btree_map = "string, string", tag = "3")]
    headers: BTreeMap<String, String>,
    #[prost(string, tag = "4")]
    path: String,
    #[prost(string, tag = "11")]
    body: String,
}

fn field(tag: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(tag, &content.as_ref().to_vec(), &mut encoded);
    encoded
}

async fn grpc_auth(request: Request<Incoming>) -> Response<Body> {
    let (head, content) = request.into_parts();
    let content = content.collect().await.unwrap().to_bytes();
    let Attributes {
        source,
        request,
        context,
    } = CheckRequest::decode(&content[5..]).unwrap().attributes;
    let (
        HttpRequest {
            headers,
            path,
            body,
        },
        key,
    ) = (request.http, head.headers.get("x-key"));
    let names = listed(headers.iter().map(|(name, value)| (&**name, &**value)));
    let mut asked = format!(
        "{} {key:?} {path} {names} {context:?} {body:?}",
        head.uri.host().unwrap()
    );
    if !source.principal.is_empty() {
        // A certificate differs in each run, so only its form is compared.
        let content = Regex::new("%0A(?:[A-Za-z0-9]|%0A|%2B|%2F|%3D)+%0A").unwrap();
        let certificate = content.replace(&source.certificate, "CONTENT");
        asked += &format!(" {} {certificate:?}", source.principal);
    }
    let header = field(2, field(1, [field(1, "x-asked"), field(2, asked)].concat()));
    match headers.get("authorization").map(String::as_str) {
        Some("good") => grpc_response(&[field(1, ""), field(3, header)].concat(), "0"),
        Some("broken") => grpc_response(b"", "13"),
        _ => {
            let denial = [field(1, b"\x08\x91\x03"), header, field(3, "who are you?")];
            grpc_response(
                &[field(1, b"\x08\x10"), field(2, denial.concat())].concat(),
                "0",
            )
        }
    }
}

/// Responds with the request's message.
async fn grpc_app(request: Request<Incoming>) -> Response<Body> {
    let is_grpc = request.headers()["content-type"] == "application/grpc+proto"
        || request.headers()["content-type"] == "application/grpc";
    let content = request.into_body().collect().await.unwrap().to_bytes();
    match content.get(5..).filter(|_| is_grpc) {
        Some(message) => grpc_response(message, "0"),
        None => Response::new(body("not gRPC")),
    }
}

fn grpc_response(message: &[u8], status: &'static str) -> Response<Body> {
    let (sender, content) = streaming();
    let framed = [&(message.len() as u64).to_be_bytes()[3..], message].concat();
    tokio::spawn(async move {
        sender.data(framed).await;
        sender.trailer("grpc-status", status).await;
    });
    let head = Response::builder().header("content-type", "application/grpc");
    head.body(content).unwrap()
}

/// The query is a media type, a length and optionally a status, with `&` between them.
async fn document(request: Request<Incoming>) -> Response<Body> {
    let mut parts = request.uri().query().unwrap().split('&');
    let (kind, length) = (parts.next().unwrap(), parts.next().unwrap());
    let mut head = Response::builder().status(parts.next().unwrap_or("200"));
    if !kind.is_empty() {
        head = head.header("content-type", kind);
    }
    let asked = request.headers().contains_key("accept-encoding");
    let head = head.header("x-saw-accept-encoding", asked.to_string());
    head.body(body("a".repeat(length.parse().unwrap())))
        .unwrap()
}
