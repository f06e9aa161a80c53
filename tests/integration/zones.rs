//! Keeping traffic in its zone.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

const FLAGS: [&str; 3] = ["--zone-aware", "--zone", "a"];

fn manifests<'b>(backends: impl IntoIterator<Item = (&'b str, &'b Backend)>) -> String {
    slices(backends) + &route("/").to_string()
}

fn slices<'b>(backends: impl IntoIterator<Item = (&'b str, &'b Backend)>) -> String {
    let slices = backends.into_iter().enumerate().map(|(index, (zone, backend))| {
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"name": format!("app-{index}"), "labels": {"kubernetes.io/service-name": "app"}},
            "ports": [{"port": backend.address.port()}],
            "endpoints": [{"addresses": [backend.address.ip()], "zone": zone}],
        });
        format!("---\n{slice}\n")
    });
    slices.collect()
}

#[tokio::test]
async fn traffic_stays_in_its_zone_and_none_fails_when_that_dies() {
    let near = join_all(["a"; 6].map(Backend::with_text)).await;
    let far = Backend::with_text("b").await;
    let all = near
        .iter()
        .map(|backend| ("a", backend))
        .chain([("b", &far)]);
    let proxy = Proxy::start_with(manifests(all), &FLAGS).await;
    let client = Client::h2c(proxy.http).await;
    let burst = async || join_all((0..100).map(async |_| client.share().get("/").await)).await;
    assert!(burst().await.iter().all(|response| response.text() == "a"));
    assert_eq!(
        proxy
            .metric("gunwale_zone_requests_total zone=\"same\"")
            .await,
        100.0
    );

    drop(near);
    for _ in 0..3 {
        assert!(burst().await.iter().all(|response| response.status == 200));
    }
    assert!(
        proxy
            .metric("gunwale_zone_requests_total zone=\"other\"")
            .await
            >= 200.0
    );
}

#[tokio::test]
async fn a_busy_zone_spills_over_at_its_threshold() {
    let ((near, mut calls), far) = (Backend::scripted().await, Backend::with_text("b").await);
    let flags = [&FLAGS[..], &["--zone-spill-requests", "3"]].concat();
    let proxy = Proxy::start_with(manifests([("a", &near), ("b", &far)]), &flags).await;
    let mut waiting = Vec::new();
    for _ in 0..3 {
        let client = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await;
        waiting.push((client, calls.next().await));
    }
    assert_eq!(far.connections(), 0);
    for _ in 0..5 {
        assert_eq!(proxy.get("/").await.text(), "b");
    }
}

#[tokio::test]
async fn an_unknown_zone_is_a_warning_and_zones_are_off_unless_asked_for() {
    let (a, b) = (Backend::with_text("a").await, Backend::with_text("b").await);
    for (flags, warning) in [
        (&FLAGS[..1], "our zone is unknown"),
        (&FLAGS[1..], "no effect"),
    ] {
        let proxy = Proxy::start_with(manifests([("a", &a), ("b", &b)]), flags).await;
        proxy.wait_for_log(warning).await;
        assert_ne!(proxy.get("/").await.text(), proxy.get("/").await.text());
    }
}

#[tokio::test]
async fn a_retry_finds_a_healthy_endpoint_whichever_zone_is_down() {
    let (mut near, far) = (
        join_all(["a"; 4].map(Backend::with_text)).await,
        join_all(["b"; 4].map(Backend::with_text)).await,
    );
    let all =
        (near.iter().map(|backend| ("a", backend))).chain(far.iter().map(|backend| ("b", backend)));
    let proxy = Proxy::start_with(manifests(all), &FLAGS).await;
    drop((near.pop(), far));
    for _ in 0..40 {
        assert_eq!(proxy.get("/").await.text(), "a");
    }
}

#[tokio::test]
async fn a_remote_endpoint_whose_slow_start_ended_unused_takes_retries() {
    let (near, far) = (
        join_all(["a"; 6].map(Backend::with_text)).await,
        Backend::with_text("b").await,
    );
    let flags = [&FLAGS[..], &["--slow-start", "1ms"]].concat();
    let local = || near.iter().map(|backend| ("a", backend));
    let proxy = Proxy::start_with(manifests(local()), &flags).await;
    proxy.apply(manifests(local().chain([("b", &far)]))).await;
    assert_eq!(proxy.get("/").await.text(), "a");
    drop(near);
    for _ in 0..20 {
        assert_eq!(proxy.get("/").await.status, 200);
    }
}

#[tokio::test]
async fn a_failing_zone_is_left_even_if_too_large_to_eject() {
    let failing = || {
        Backend::new(|_| async {
            http::Response::builder()
                .status(503)
                .body(body(""))
                .unwrap()
        })
    };
    let (near, far) = (
        [failing().await, failing().await],
        Backend::with_text("b").await,
    );
    let proxy = Proxy::start_with(
        manifests([("a", &near[0]), ("a", &near[1]), ("b", &far)]),
        &FLAGS,
    )
    .await;
    let mut served = 0;
    for _ in 0..50 {
        served += u32::from(proxy.get("/").await.status == 200);
    }
    assert!(served >= 10, "{served}");
}

#[tokio::test]
async fn a_sidecars_calls_stay_in_its_zone_while_the_zone_is_healthy() {
    let (near, far) = (Backend::with_text("a").await, Backend::with_text("b").await);
    let service = json!({"kind": "Service", "metadata": {"name": "app"}, "spec": {"clusterIP": "192.0.2.1", "ports": [{"port": 80}]}});
    let slices = slices([("a", &near), ("b", &far)]);
    let flags = [&FLAGS[..], &["--outbound=127.0.0.1:0"]].concat();
    let proxy = Proxy::start_as("sidecar", format!("{service}\n{slices}"), &flags).await;
    for name in ["app", "192.0.2.1"].repeat(5) {
        assert_eq!(proxy.get_from(name, "/").await.text(), "a");
    }
    drop(near);
    assert_eq!(proxy.get_from("app", "/").await.text(), "b");
}
