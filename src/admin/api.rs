//! What is under `/api`.

use std::net::{IpAddr, SocketAddr};

use http::header::{CONTENT_TYPE, HOST};
use http::uri::Authority;
use http::{HeaderValue, Request, Response};
use serde_json::{Value, json};

use crate::telemetry::ControlState;

/// The Host counts too: a web page can have its own name resolve to loopback.
pub(super) fn is_local<B>(request: &Request<B>, peer: SocketAddr) -> bool {
    let host = request
        .headers()
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    peer.ip().to_canonical().is_loopback() && host.is_some_and(|host| is_ours(host.host()))
}

/// As this replica serves them, whether or not they are stored anywhere.
pub(super) fn status(state: &ControlState) -> Response<String> {
    let statuses = state.served().statuses.clone();
    let objects = statuses.iter().map(|(origin, status)| {
        let status: Value = serde_json::from_str(status).unwrap_or_default();
        json!({"kind": origin.kind, "namespace": origin.namespace, "name": origin.name, "status": status})
    });
    let mut response = Response::new(format!(
        "{:#}\n",
        json!({"objects": objects.collect::<Vec<_>>()})
    ));
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
