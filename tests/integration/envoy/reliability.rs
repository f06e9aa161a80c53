//! Deadlines, health checks and ejections, which take more than one request to show.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use serde_json::json;

use super::*;

const ROUTE: &str = "/route_config/virtual_hosts/0/routes/0/route";
const CLUSTER: &str = "/static_resources/clusters/0";

async fn serve(document: Value) -> Proxy {
    Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await
}

fn with_route(app: &Backend, route: Value) -> Value {
    let route = with(route, "/cluster", "app".into());
    with(
        bootstrap(app.address.port()),
        &format!("{FILTER}{ROUTE}"),
        route,
    )
}

fn with_endpoints(backends: [&Backend; 2]) -> Value {
    let endpoints = backends.map(|one| json!({"endpoint": {"address": at(one.address.port())}}));
    let pointer = format!("{CLUSTER}/load_assignment/endpoints/0/lb_endpoints");
    with(bootstrap(1), &pointer, json!(endpoints))
}

fn grpc_call(timeout: &str, content: Body) -> Request<Body> {
    let request = Request::post("/a.B/C").header("content-type", "application/grpc");
    request
        .header("grpc-timeout", timeout)
        .body(content)
        .unwrap()
}

#[tokio::test]
async fn a_grpc_deadline_ends_a_call_that_still_sends_and_ejects_nothing() {
    let app = Backend::new(|_| std::future::pending()).await;
    let route = json!({"max_stream_duration": {"grpc_timeout_header_max": "0s"}});
    let outliers = json!({"consecutive_5xx": 1, "max_ejection_percent": 100});
    let document = with(
        with_route(&app, route),
        &format!("{CLUSTER}/outlier_detection"),
        outliers,
    );
    let never_panics = json!({"healthy_panic_threshold": {}});
    let proxy = serve(with(
        document,
        &format!("{CLUSTER}/common_lb_config"),
        never_panics,
    ))
    .await;
    let mut client = Client::h2c(proxy.http).await;
    for _ in 0..2 {
        let (_sender, content) = streaming();
        let response = client.fetch(grpc_call("50m", content)).await;
        assert_eq!(response.header("grpc-status"), "4");
    }
}

#[tokio::test]
async fn max_grpc_timeout_replaces_the_routes_timeout_for_grpc_only() {
    let app = Backend::new(async |request| {
        tokio::time::sleep(Duration::from_millis(300)).await;
        echo(request).await
    })
    .await;
    let proxy = serve(with_route(
        &app,
        json!({"timeout": "0.05s", "max_grpc_timeout": "0s"}),
    ))
    .await;
    let mut client = Client::h2c(proxy.http).await;
    assert_eq!(client.fetch(grpc_call("1M", body("a"))).await.text(), "a");
    let late = client.fetch(grpc_call("50m", body("a"))).await;
    assert_eq!(late.header("grpc-status"), "14");
    assert_eq!(client.get("/").await.status, 504);
}

#[tokio::test]
async fn max_stream_duration_cuts_a_response_and_per_try_timeout_does_not() {
    let (app, mut calls) = Backend::scripted().await;
    let route = json!({
        "max_stream_duration": {"max_stream_duration": "3s"},
        "retry_policy": {"retry_on": "5xx", "per_try_timeout": "1s"},
    });
    let proxy = serve(with_route(&app, route)).await;
    let mut client = proxy.raw("GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    let (mut backend, _) = calls.next().await;
    backend
        .send("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n")
        .await;
    assert!(client.read_headers().await.starts_with("HTTP/1.1 200"));
    tokio::time::sleep(Duration::from_millis(1200)).await;
    backend.send("late").await;
    assert_eq!(client.take(4).await, b"late");
    assert_eq!(client.rest().await.unwrap_or_default(), "");
}

#[tokio::test]
async fn an_endpoint_leaves_and_returns_by_its_health_check() {
    let is_well = Arc::new(AtomicBool::new(false));
    let state = is_well.clone();
    let sick = Backend::new(move |request: Request<Incoming>| {
        let headers = request.headers();
        let passes = state.load(Relaxed)
            && request.uri() == "/health"
            && headers["host"] == "app"
            && headers["user-agent"] == "Envoy/HC";
        let response = Response::builder().status(if passes { 200 } else { 404 });
        async move { response.body(body("sick")).unwrap() }
    })
    .await;
    let well = Backend::with_text("well").await;
    let check = json!({
        "timeout": "5s", "interval": "0.05s", "unhealthy_threshold": 1000, "healthy_threshold": 2,
        "http_health_check": {"path": "/health"},
    });
    let pointer = format!("{CLUSTER}/health_checks");
    let proxy = serve(with(with_endpoints([&sick, &well]), &pointer, check)).await;
    proxy
        .wait_for_log("fails its health check: status 404")
        .await;
    for _ in 0..10 {
        assert_eq!(proxy.get("/").await.text(), "well");
    }
    is_well.store(true, Relaxed);
    eventually("its return", async || proxy.get("/").await.text() == "sick").await;
}

#[tokio::test]
async fn an_outlier_is_ejected_after_its_count_and_for_its_time() {
    let failing = async |_| Response::builder().status(500).body(body("")).unwrap();
    let (bad, good) = (Backend::new(failing).await, Backend::echo().await);
    let outliers =
        json!({"consecutive_5xx": 2, "base_ejection_time": "2s", "max_ejection_percent": 50});
    let pointer = format!("{CLUSTER}/outlier_detection");
    let proxy = serve(with(with_endpoints([&bad, &good]), &pointer, outliers)).await;
    let (mut client, mut failures) = (Client::http1(proxy.http).await, 0);
    for _ in 0..20 {
        failures += usize::from(client.get("/").await.status == 500);
    }
    assert_eq!(failures, 2);
    eventually("its return", async || client.get("/").await.status == 500).await;
}

#[tokio::test]
async fn a_connection_is_closed_after_its_requests_or_a_folded_header() {
    for (limit, header) in [(1, "a: b"), (0, "a: b\r\n c")] {
        let (app, mut calls) = Backend::scripted().await;
        let pointer = format!("{CLUSTER}/max_requests_per_connection");
        let proxy = serve(with(bootstrap(app.address.port()), &pointer, limit.into())).await;
        let mut client = proxy.raw("GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
        let (mut backend, _) = calls.next().await;
        let response = format!("HTTP/1.1 200 OK\r\n{header}\r\ncontent-length: 0\r\n\r\n");
        backend.send(response).await;
        assert!(client.read_headers().await.starts_with("HTTP/1.1 200"));
        assert_eq!(backend.rest().await.unwrap(), "");
    }
}

#[tokio::test]
async fn each_chain_has_its_certificate_and_drains_with_its_listener() {
    let app = Backend::echo().await;
    let identities = ["a.test", "b.test"].map(|name| (name, Identity::new(name)));
    let chains = identities.each_ref().map(|(name, identity)| {
        let pair = json!({
            "certificate_chain": {"inline_string": identity.certificate_pem()},
            "private_key": {"inline_string": identity.key_pem()},
        });
        let context = json!({"common_tls_context": {"tls_certificates": [pair]}});
        let mut document = with_tls(bootstrap(1), context);
        let chain = document["static_resources"]["listeners"][0]["filter_chains"][0].take();
        with(
            chain,
            "/filter_chain_match",
            json!({"server_names": [name]}),
        )
    });
    let inspector = format!("{TYPES}.filters.listener.tls_inspector.v3.TlsInspector");
    let listener = json!({
        "address": at(0), "filter_chains": chains,
        "listener_filters": [{"name": "tls", "typed_config": {"@type": inspector}}],
    });
    let document = bootstrap(app.address.port());
    let mut proxy = serve(with(
        document,
        "/static_resources/listeners",
        json!([listener]),
    ))
    .await;
    let mut idle_clients = Vec::new();
    for (name, identity) in &identities {
        let stream = connect_tls(proxy.http, name, &tls_client(&[])).await;
        assert!(identity.is_presented_on(&stream));
        let mut client = Client::over(stream, false).await;
        assert_eq!(client.get("/").await.status, 200);
        idle_clients.push(client);
    }
    proxy.terminate();
    assert!(proxy.exited().await.success());
}

#[tokio::test]
async fn request_timeout_limits_an_upload_and_not_the_wait_for_the_backend() {
    let app = Backend::new(|request: Request<Incoming>| async {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        echo(request).await
    })
    .await;
    let pointer = format!("{FILTER}/request_timeout");
    let proxy = serve(with(bootstrap(app.address.port()), &pointer, "1s".into())).await;
    let head = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\n";
    let mut partial = proxy.raw(format!("{head}a")).await;
    let mut whole = proxy.raw(format!("{head}ab")).await;
    assert_eq!((partial.status().await, whole.status().await), (408, 200));
}

#[tokio::test]
async fn a_routes_response_headers_are_added_to_a_failure() {
    let app = Backend::accepting(async |_| {}).await;
    let document = with(
        bootstrap(app.address.port()),
        &format!("{FILTER}/route_config/response_headers_to_add"),
        json!([{"header": {"key": "x-frame-options", "value": "DENY"}}]),
    );
    let response = serve(document).await.get("/").await;
    assert_eq!(response.status, 503);
    assert_eq!(response.header("x-frame-options"), "DENY");
}

#[tokio::test]
async fn a_mirror_gets_the_rewritten_request_for_a_shadow_host() {
    let (app, (mirror, mut calls)) = (Backend::echo().await, Backend::scripted().await);
    let never = json!({"cluster": "mirror", "runtime_fraction": {"default_value": {}}});
    let policies = json!([never, {"cluster": "mirror"}]);
    let route = json!({"prefix_rewrite": "/new/", "request_mirror_policies": policies});
    let mut document = with_route(&app, route);
    let cluster = bootstrap(mirror.address.port()).pointer(CLUSTER).cloned();
    let clusters = document["static_resources"]["clusters"].as_array_mut();
    (clusters.unwrap()).push(with(cluster.unwrap(), "/name", "mirror".into()));
    let proxy = serve(document).await;
    let request = "POST /a HTTP/1.1\r\nhost: app.test:81\r\ncontent-length: 2\r\n\r\nab";
    assert_eq!(proxy.raw(request).await.status().await, 200);
    let (mut copy, head) = calls.next().await;
    assert!(head.starts_with("POST /new/a "), "{head}");
    assert!(head.contains("host: app.test-shadow:81\r\n"), "{head}");
    assert_eq!(copy.take(2).await, b"ab");
}
