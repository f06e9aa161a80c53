//! What annotations and flags ask for a rule or a Service: timeouts, limits, slow start, health checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::join_all;
use http::Response;
use http_body_util::BodyExt;
use serde_json::json;

use crate::harness::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n";

#[tokio::test]
async fn a_rule_can_have_its_own_timeouts() {
    let (silent, mut calls) = Backend::scripted().await;
    let (mute, _sockets) = Backend::scripted().await;
    let mute = mute.h2c();
    let tuned = |path, name| route(path).annotated(&format!("gunwale.dev/{name}"), "50ms");
    let proxy = Proxy::start_with(
        format!(
            "{}{}{}",
            tuned("/", "stream-idle-timeout").to(&silent),
            tuned("/reply", "reply-timeout").to(&silent),
            tuned("/connect", "connect-timeout").to(&mute),
        ),
        &["--connect-timeout", "1h"],
    )
    .await;
    let _streaming = proxy.raw(GET).await;
    let (mut backend, _) = calls.next().await;
    backend.send("HTTP/1.1 200 OK\r\n\r\n").await;
    proxy.logged("failure", "idle_timeout").await;
    assert_eq!(proxy.get("/reply").await.status, 504);
    proxy.get("/connect").await;
    assert_eq!(
        proxy.logged("path", "/connect").await["failure"],
        "connect_timeout"
    );
}

#[tokio::test]
async fn a_rule_can_have_its_own_number_of_retries() {
    for retries in [0, 4] {
        let app =
            Backend::accepting(|tcp| async { drop(Raw::new(tcp).read_headers().await) }).await;
        let route = route("/")
            .to(&app)
            .annotated("gunwale.dev/retries", &retries.to_string());
        assert_eq!(Proxy::start(route).await.get("/").await.status, 502);
        assert_eq!(app.connections(), retries + 1);
    }
}

#[tokio::test]
async fn a_stuck_service_cannot_starve_another() {
    let ((stuck, _calls), well) = (Backend::scripted().await, Backend::echo().await);
    let manifests = format!("{}{}", route("/").to(&stuck), route("/well").to(&well));
    let proxy = Proxy::start_with(manifests, &["--max-connections", "100"]).await;
    let mut waiting = join_all((0..50).map(|_| proxy.raw(GET))).await;
    eventually("the Service to fill", async || stuck.connections() == 50).await;

    let mut client = Client::http1(proxy.http).await;
    for _ in 0..200 {
        assert_eq!(client.get("/").await.status, 503);
        assert_eq!(client.get("/well").await.status, 200);
    }
    assert_eq!(stuck.connections(), 50);
    assert_eq!(
        proxy
            .metric("gunwale_request_failures_total reason=\"backend_full\"")
            .await,
        200.0
    );

    waiting.pop();
    proxy.logged("failure", "client_gone").await;
    let _next = proxy.raw(GET).await;
    eventually("the place to be taken", async || stuck.connections() == 51).await;
}

#[tokio::test]
async fn a_services_own_cap_holds_across_workers() {
    let (app, mut calls) = Backend::scripted().await;
    let route = route("/").to(&app).with("max-requests", "3");
    let proxy = Proxy::start_with(route, &["--workers", "2"]).await;
    let mut waiting = Vec::new();
    for _ in 0..3 {
        waiting.push((proxy.raw(GET).await, calls.next().await.0));
    }
    for _ in 0..2 {
        assert_eq!(proxy.get("/").await.status, 503);
    }
    waiting[0]
        .1
        .send("HTTP/1.1 204 OK\r\nconnection: close\r\n\r\n")
        .await;
    proxy.logged("status", 204).await;
    let _admitted = (proxy.raw(GET).await, calls.next().await);
}

#[tokio::test]
async fn a_new_endpoint_starts_with_a_small_share_even_under_load() {
    let (old, new) = (
        Backend::with_text("old").await,
        Backend::with_text("new").await,
    );
    let proxy = Proxy::start_with(route("/").to(&old), &["--slow-start", "1h"]).await;
    proxy.apply(route("/").to(&old).to(&new)).await;
    let client = Client::h2c(proxy.http).await;
    let responses = join_all((0..1000).map(async |_| client.share().get("/").await.text())).await;
    let share = responses.iter().filter(|text| *text == "new").count();
    assert!((1..200).contains(&share), "{share}");
}

/// Answers requests with its name, and its health checks of either kind as `is_well` says.
async fn checked(name: &'static str, is_well: Arc<AtomicBool>) -> Backend {
    Backend::new(move |request| {
        let is_well = is_well.load(SeqCst);
        async move {
            match request.uri().path() {
                "/healthz" => Response::builder()
                    .status(if is_well { 204 } else { 500 })
                    .body(body(""))
                    .unwrap(),
                "/grpc.health.v1.Health/Check" => {
                    let asked = request.collect().await.unwrap().to_bytes();
                    let status = if is_well && asked == b"\0\0\0\0\x06\x0a\x04shop"[..] {
                        1
                    } else {
                        2
                    };
                    let (feeder, response) = streaming();
                    tokio::spawn(async move {
                        feeder.data(vec![0, 0, 0, 0, 2, 8, status]).await;
                        feeder.trailer("grpc-status", "0").await;
                    });
                    Response::new(response)
                }
                _ => Response::new(body(name)),
            }
        }
    })
    .await
}

#[tokio::test]
async fn an_endpoint_is_out_while_it_fails_its_health_check() {
    for (annotation, value, cause) in [
        ("health-check-path", "/healthz", "status 500"),
        ("health-check-grpc", "shop", "it is not serving"),
    ] {
        let states = [true, false].map(|is_well| Arc::new(AtomicBool::new(is_well)));
        let (a, b) = (
            checked("a", states[0].clone()).await,
            checked("b", states[1].clone()).await,
        );
        let route = route("/").to(&a).to(&b).with(annotation, value);
        let proxy = Proxy::start(route.with("health-check-interval", "100ms")).await;
        let unhealthy = async |count| {
            let holds = async || proxy.metric("gunwale_unhealthy_endpoints").await == count;
            eventually("the checks", holds).await;
        };
        let warning = proxy.wait_for_log("fails its health check").await;
        assert!(
            warning.contains(&b.address.to_string()) && warning.ends_with(cause),
            "{warning}"
        );
        for _ in 0..10 {
            assert_eq!(proxy.get("/").await.text(), "a");
        }

        states[0].store(false, SeqCst);
        unhealthy(2.0).await;
        assert_eq!(
            proxy.get("/").await.status,
            200,
            "one that fails beats none"
        );

        states[1].store(true, SeqCst);
        unhealthy(1.0).await;
        for _ in 0..10 {
            assert_eq!(proxy.get("/").await.text(), "b");
        }

        proxy.apply(crate::harness::route("/").to(&a).to(&b)).await;
        unhealthy(0.0).await;
    }
}

#[tokio::test]
async fn one_broken_connection_counts_once_towards_ejection() {
    let ((shared, mut calls), (other, _held)) =
        (Backend::scripted().await, Backend::scripted().await);
    let shared = shared.h2c();
    let proxy = Proxy::start(route("/").to(&shared)).await;
    let client = Client::h2c(proxy.http).await;
    let requests = join_all((0..10).map(async |_| client.share().post("/", "").await.status));
    let (statuses, ()) = tokio::join!(requests, async {
        let mut connection = h2::server::handshake(calls.next_socket().await)
            .await
            .unwrap();
        let mut streams = Vec::new();
        while streams.len() < 10 {
            streams.push(connection.accept().await);
        }
        proxy
            .apply(route("/").to(&shared).to_address(other.address))
            .await;
        // So that the proxy has seen the second endpoint, without which it would eject none.
        let _probe = proxy.raw(GET).await;
        let _second = proxy.raw(GET).await;
        eventually("both to be known", async || other.connections() > 0).await;
        drop(connection);
    });
    assert_eq!(statuses, [502; 10]);
    assert_eq!(proxy.metric("gunwale_ejections_total").await, 0.0);
}

#[tokio::test]
async fn the_cap_covers_all_of_a_services_ports() {
    let (stuck, mut calls) = Backend::scripted().await;
    let path = |path, port| json!({"path": path, "backend": {"service": {"name": "app", "port": {"number": port}}}});
    let ports = |a, b| json!([{"name": "a", "port": a}, {"name": "b", "port": b}]);
    let manifests = json!([
        {"kind": "Ingress", "metadata": {"name": "app"}, "spec": {"rules": [{"http": {"paths": [path("/", 1), path("/b", 2)]}}]}},
        {"kind": "Service", "metadata": {"name": "app"}, "spec": {"ports": ports(1, 2)}},
        {
            "kind": "EndpointSlice", "metadata": {"name": "app", "labels": {"kubernetes.io/service-name": "app"}},
            "ports": ports(stuck.address.port(), stuck.address.port()), "endpoints": [{"addresses": ["127.0.0.1"]}],
        },
    ]);
    let proxy = Proxy::start_with(manifests, &["--max-service-requests", "1"]).await;
    let _waiting = (proxy.raw(GET).await, calls.next().await);
    assert_eq!(proxy.get("/b").await.status, 503);
}

#[tokio::test]
async fn a_stalled_connect_with_a_long_timeout_blocks_no_other_rule_for_long() {
    let (app, mut calls) = Backend::scripted().await;
    let app = app.h2c();
    let long_timeout = route("/")
        .to(&app)
        .annotated("gunwale.dev/connect-timeout", "1h");
    let paths = json!([{"path": "/hasty", "backend": {"service": {"name": "app"}}}]);
    let short_timeout = json!({"kind": "Ingress", "metadata": {"name": "hasty"}, "spec": {"rules": [{"host": "app.test", "http": {"paths": paths}}]}});
    let proxy = Proxy::start_with(
        format!("{long_timeout}---\n{short_timeout}"),
        &["--connect-timeout", "50ms"],
    )
    .await;
    let _stalled = (proxy.raw(GET).await, calls.next_socket().await);
    for _ in 0..2 {
        assert_eq!(proxy.get("/hasty").await.status, 504);
    }
    calls.next_socket().await;
}
