//! RoutePolicy, from files.

mod authorization;
mod classes;
mod compression;
mod coverage;
mod credentials;
mod external_auth;
mod global_access;
mod grpc_web;
mod mistakes;
mod rate_limit_store;
mod rate_limits;
mod rewrites;
mod settings;
mod sidecars;
mod sign_in;
mod tokens;
mod traffic_route_backends;

use std::net::SocketAddr;

use http::Request;
use serde_json::Value;

use crate::harness::*;

/// The Ingress that `route("/")` makes.
const ON_APP: &str = "targetRefs: [{group: networking.k8s.io, kind: Ingress, name: app}]";
const ON_CLASSES: &str =
    "targetRefs: [{kind: IngressClass, name: gunwale}, {kind: GatewayClass, name: gunwale}]";

/// `name` may start with `NAMESPACE/`. `fields` are the rest of the object, in YAML's flow style.
fn object(kind: &str, name: &str, fields: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let version = match kind {
        "RoutePolicy" | "TrafficRoute" => "gunwale.dev/v1alpha1",
        "Ingress" | "IngressClass" => "networking.k8s.io/v1",
        "Secret" | "ConfigMap" => "v1",
        _ => "gateway.networking.k8s.io/v1",
    };
    let metadata = format!("metadata: {{name: {name}, namespace: {namespace}}}");
    format!("---\n{{apiVersion: {version}, kind: {kind}, {metadata}, {fields}}}\n")
}

fn policy(name: &str, targets: &str, spec: &str) -> String {
    let fields = [targets, spec].into_iter().filter(|one| !one.is_empty());
    let fields = Vec::from_iter(fields).join(", ");
    object("RoutePolicy", name, &format!("spec: {{{fields}}}"))
}

fn secret_with(name: &str, entries: &str) -> String {
    object("Secret", name, &format!("stringData: {{{entries}}}"))
}

/// The Gateway `edge` of the class `gunwale`, with the listener `http`.
fn gateway() -> (String, SocketAddr) {
    let ip = spare_address();
    let listener =
        "{name: http, protocol: HTTP, port: 18080, allowedRoutes: {namespaces: {from: All}}}";
    let spec = format!(
        "spec: {{gatewayClassName: gunwale, addresses: [value: {ip}], listeners: [{listener}]}}"
    );
    (object("Gateway", "edge", &spec), (ip, 18080).into())
}

fn http_route(name: &str, rules: &str) -> String {
    let spec =
        format!("spec: {{parentRefs: [{{name: edge, namespace: default}}], rules: [{rules}]}}");
    object("HTTPRoute", name, &spec)
}

/// An Ingress to an echo backend on `app.test`, under one policy.
async fn protect(spec: &str, more: &str) -> (Proxy, Backend) {
    let backend = Backend::echo().await;
    let manifests = route("/").to(&backend).to_string() + &policy("own", ON_APP, spec) + more;
    (Proxy::start(manifests).await, backend)
}

/// `line` is a target, or a method and a target.
fn request(line: &str, headers: &[(&str, &str)]) -> Request<Body> {
    let (method, target) = line.split_once(' ').unwrap_or(("GET", line));
    let head = Request::builder().method(method).uri(target);
    let head = (headers.iter()).fold(head, |head, (name, value)| head.header(*name, *value));
    head.body(body("")).unwrap()
}

async fn send(address: SocketAddr, line: &str, headers: &[(&str, &str)]) -> FullResponse {
    let mut client = Client::http1(address).await;
    client.fetch(request(line, headers)).await
}

/// The conditions of each ancestor, such as `app Accepted=False/Invalid`.
async fn conditions(proxy: &Proxy, name: &str) -> Vec<String> {
    let status = proxy.status_of("RoutePolicy", name).await;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let describe = |entry: &Value| {
        let all = entry["conditions"].as_array().unwrap().iter().map(|one| {
            let [kind, status, reason] = ["type", "status", "reason"].map(|key| text(&one[key]));
            format!(" {kind}={status}/{reason}")
        });
        text(&entry["ancestorRef"]["name"]) + &String::from_iter(all)
    };
    let ancestors = status["ancestors"].as_array();
    ancestors.into_iter().flatten().map(describe).collect()
}
