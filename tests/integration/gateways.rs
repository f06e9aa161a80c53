//! Gateway API, from files.

mod filters;
mod listeners;
mod matching;
mod refusals;
mod resilience;
mod statuses;
mod streams;
mod tls;

use std::net::{IpAddr, SocketAddr};

use http::Request;
use serde_json::Value;

use crate::harness::*;

const HTTP: &str = "{name: http, protocol: HTTP, port: 18080}";

/// A Gateway's ports are fixed, so each has a loopback address of its own.
#[derive(Clone, Copy)]
struct Gateway(&'static str, IpAddr);

impl Gateway {
    fn new(name: &'static str) -> Self {
        Self(name, spare_address())
    }

    fn with(self, listeners: &[&str]) -> String {
        self.with_spec(listeners, "")
    }

    fn with_spec(self, listeners: &[&str], more: &str) -> String {
        let (Self(name, ip), listeners) = (self, listeners.join(", "));
        object(
            "Gateway",
            name,
            &format!(
                "gatewayClassName: any, addresses: [value: {ip}], listeners: [{listeners}], {more}"
            ),
        )
    }

    fn at(self, port: u16) -> SocketAddr {
        (self.1, port).into()
    }

    async fn get(self, host: &str, target: &str) -> FullResponse {
        self.send(Request::get(target).header("host", host), "")
            .await
    }

    async fn send(self, head: http::request::Builder, content: &'static str) -> FullResponse {
        Client::http1(self.at(18080))
            .await
            .fetch(head.body(body(content)).unwrap())
            .await
    }
}

/// `name` may start with `NAMESPACE/`.
fn object(kind: &str, name: &str, spec: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let head = format!("apiVersion: gateway.networking.k8s.io/v1\nkind: {kind}");
    format!("---\n{head}\nmetadata: {{name: {name}, namespace: {namespace}}}\nspec: {{{spec}}}\n")
}

/// An HTTPRoute of the Gateway `edge`.
fn http_route(name: &str, hostnames: &str, rules: &[&str]) -> String {
    let rules: Vec<_> = rules.iter().map(|rule| format!("{{{rule}}}")).collect();
    object(
        "HTTPRoute",
        name,
        &format!(
            "parentRefs: [name: edge], hostnames: [{hostnames}], rules: [{}]",
            rules.join(", ")
        ),
    )
}

fn to(service: &str) -> String {
    format!("backendRefs: [{{name: {service}, port: 80}}]")
}

fn under(prefix: &str, rest: &str) -> String {
    format!("matches: [path: {{value: {prefix}}}], {rest}")
}

/// A Service for each name, whose backend answers with that name.
async fn named_backends(names: &[&'static str]) -> (Vec<Backend>, String) {
    let (mut backends, mut services) = (Vec::new(), String::new());
    for name in names {
        let backend = Backend::with_text(name).await;
        services += &service(name, &[&backend]);
        backends.push(backend);
    }
    (backends, services)
}

/// The Gateway `edge` with one HTTP listener.
async fn serve(manifests: String) -> (Proxy, Gateway) {
    let edge = Gateway::new("edge");
    (Proxy::start(edge.with(&[HTTP]) + &manifests).await, edge)
}

/// Such as `Accepted ResolvedRefs=BackendNotFound`: those that are true, and why others are not.
fn conditions(holder: &Value) -> String {
    let all = holder["conditions"]
        .as_array()
        .unwrap_or_else(|| panic!("no conditions in {holder}"));
    let words = all
        .iter()
        .filter(|one| one["reason"] != "NoConflicts")
        .map(|one| {
            let [kind, reason] = ["type", "reason"].map(|field| one[field].as_str().unwrap());
            match one["status"] == "True" {
                true => kind.to_owned(),
                false => format!("{kind}={reason}"),
            }
        });
    words.collect::<Vec<_>>().join(" ")
}
