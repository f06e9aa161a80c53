//! No request gets past an access control, whatever other feature it meets.

mod auth_cache;
mod connection_auth;
mod crossed;
mod paths;
mod trailers;
mod waits;

use std::net::SocketAddr;

use http::{Request, Response};
use serde_json::{Map, Value, json};

use crate::harness::*;

/// No client of these tests has this address, unless it says so through a trusted proxy.
const OFFICE: &str = "192.0.2.0/24";
const AUTH_URL: (&str, &str) = ("auth-url", "http://auth.default.svc/check");

fn annotations(prefix: &str, all: &[(&str, &str)]) -> Map<String, Value> {
    let entry = |(name, value): &(&str, &str)| (format!("{prefix}/{name}"), json!(value));
    all.iter().map(entry).collect()
}

/// For `app.test` and the Service `app`. Each annotation is under nginx's prefix.
fn ingress(name: &str, path: &str, all: &[(&str, &str)]) -> String {
    ingress_to("app", name, path, all)
}

fn ingress_to(service: &str, name: &str, path: &str, all: &[(&str, &str)]) -> String {
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    let paths = json!([{"path": path, "pathType": "ImplementationSpecific", "backend": backend}]);
    let object = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": name, "annotations": annotations("nginx.ingress.kubernetes.io", all)},
        "spec": {"ingressClassName": "nginx", "rules": [{"host": "app.test", "http": {"paths": paths}}]},
    });
    format!("---\n{object}\n")
}

fn gateway_address() -> SocketAddr {
    (spare_address(), 18080).into()
}

/// The Gateway `edge`.
fn gateway(address: SocketAddr) -> String {
    let listener = json!({"name": "http", "protocol": "HTTP", "port": address.port()});
    let object = json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "edge"},
        "spec": {"gatewayClassName": "any", "addresses": [{"value": address.ip()}], "listeners": [listener]},
    });
    format!("---\n{object}\n")
}

/// Each annotation is under `gunwale.dev/`.
fn http_route(name: &str, all: &[(&str, &str)], rule: Value) -> String {
    let object = json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute",
        "metadata": {"name": name, "annotations": annotations("gunwale.dev", all)},
        "spec": {"parentRefs": [{"name": "edge"}], "rules": [rule]},
    });
    format!("---\n{object}\n")
}

fn rewrite_prefix(to: &str) -> Value {
    json!({"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": to}}})
}

fn get_with(target: &str, headers: &[(&str, &str)]) -> Request<Body> {
    let head = headers
        .iter()
        .fold(Request::get(target), |head, (name, value)| {
            head.header(*name, *value)
        });
    head.body(body("")).unwrap()
}
