//! What `explain`, `check` and the metrics say about backends and objects that do not work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use http::Response;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;

use crate::check::{check, run};
use crate::harness::*;

/// The state of the only endpoint, and the number of available endpoints.
async fn health(proxy: &Proxy) -> String {
    let backend = proxy.api("/api/page/backends").await["items"][0].take();
    let state = backend["endpoints"][0]["state"].as_str().unwrap();
    format!("{state} {}", backend["available"])
}

async fn until_health(proxy: &Proxy, expected: &str) {
    eventually(expected, async || health(proxy).await == expected).await;
}

/// The socket refuses connections until it listens.
fn closed_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

#[tokio::test(flavor = "multi_thread")]
async fn the_only_endpoint_is_unreachable_until_it_responds() {
    let socket = closed_port();
    let address = socket.local_addr().unwrap();
    let proxy = Proxy::start(route("/").host("app.test").to_address(address)).await;
    assert_eq!(proxy.get_from("app.test", "/").await.status, 502);
    until_health(&proxy, "unreachable 0").await;
    let server = format!("--server={}", proxy.admin);
    let text = run(&["explain", &server, "app.test"], "").stdout;
    assert!(text.contains(&format!("{address} unreachable")), "{text}");

    let listener = socket.listen(1).unwrap();
    let responding = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.readable().await.unwrap();
        let response = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";
        stream.write_all(response).await.unwrap();
        stream
    };
    let (response, _stream) = tokio::join!(proxy.get_from("app.test", "/"), responding);
    assert_eq!(response.status, 200);
    until_health(&proxy, "healthy 1").await;
}

#[tokio::test]
async fn the_only_endpoint_is_failing_after_five_errors_in_a_row() {
    let status = Arc::new(AtomicU16::new(500));
    let shared = status.clone();
    let app = Backend::new(move |_| {
        let response = Response::builder().status(shared.load(Relaxed));
        std::future::ready(response.body(body("")).unwrap())
    })
    .await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::http1(proxy.http).await;
    for _ in 0..5 {
        assert_eq!(health(&proxy).await, "healthy 1");
        assert_eq!(client.get("/").await.status, 500);
    }
    until_health(&proxy, "failing 0").await;
    status.store(200, Relaxed);
    assert_eq!(client.get("/").await.status, 200);
    until_health(&proxy, "healthy 1").await;
}

#[test]
fn without_a_proxy_explain_claims_no_health() {
    let manifests = route("/").host("app.test");
    let manifests = manifests
        .to_address(([192, 0, 2, 7], 80).into())
        .to_string();
    let explain = |output| run(&["explain", "--from=-", "app.test", output], &manifests).stdout;
    let text = explain("--output=text");
    assert!(text.contains("192.0.2.7:80 unchecked"), "{text}");
    assert!(
        text.contains("--server") && !text.contains("healthy"),
        "{text}"
    );
    let json: Value = explain("--output=json").parse().unwrap();
    let endpoint = &json["outcomes"][0]["backend"]["endpoints"][0];
    assert_eq!(endpoint["state"], "unchecked");
}

#[test]
fn in_files_a_backend_without_ready_endpoints_is_a_note_with_the_cause() {
    for (port, is_ready, cause) in [
        ("http", false, "1 not ready"),
        ("other", true, "targetPort"),
    ] {
        let manifests = format!(
            "
kind: Ingress
metadata: {{name: web}}
spec: {{defaultBackend: {{service: {{name: web, port: {{number: 80}}}}}}}}
---
kind: Service
metadata: {{name: web}}
spec: {{ports: [{{name: http, port: 80}}]}}
---
kind: EndpointSlice
metadata: {{name: web, labels: {{kubernetes.io/service-name: web}}}}
addressType: IPv4
ports: [{{name: {port}, port: 8080}}]
endpoints: [{{addresses: [192.0.2.7], conditions: {{ready: {is_ready}}}}}]
"
        );
        let outcome = check(&manifests, &[]);
        assert_eq!(outcome.status, 0, "{}", outcome.stdout);
        assert!(outcome.stdout.contains(cause), "{}", outcome.stdout);
    }
}

#[tokio::test]
async fn a_metric_names_each_object_while_it_has_a_problem() {
    let app = Backend::echo().await;
    let good = route("/").named("web").to(&app).to_string();
    let broken = "---\nkind: Ingress\nmetadata: {name: api, namespace: shop}\n\
                  spec: {defaultBackend: {service: {name: absent, port: {number: 80}}}}\n";
    let proxy = Proxy::start(good.clone() + broken).await;
    let problems = async || {
        let text = proxy.admin_get("/metrics").await.text();
        let lines = text
            .lines()
            .filter(|line| line.starts_with("gunwale_object_problem"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let labels =
        r#"kind="Ingress",namespace="shop",name="api",verdict="refused",reason="ServiceNotFound""#;
    assert_eq!(
        problems().await,
        [format!("gunwale_object_problem{{{labels}}} 1")]
    );
    proxy.apply(good).await;
    eventually("no problem", async || problems().await.is_empty()).await;
}

#[test]
fn events_cannot_be_renewed_too_seldom_or_too_often() {
    for time in ["0s", "16m", "soon"] {
        let outcome = run(&["ingress", "--from=-", "--event-renewal", time], "");
        assert_eq!(outcome.status, 2);
        assert!(
            outcome.stderr.contains("from 1s to 15m"),
            "{}",
            outcome.stderr
        );
    }
}
