//! The sidecar's way out.

use http::Request;
use serde_json::json;

use crate::harness::*;

const OUTBOUND: &str = "--outbound=127.0.0.1:0";

/// A Service in `default`, whose ports are given by name, number and target.
fn service(name: &str, ports: &[(&str, u16, u16)]) -> String {
    let list = |pick: fn(u16, u16) -> u16| -> Vec<_> {
        ports
            .iter()
            .map(|&(name, port, target)| json!({"name": name, "port": pick(port, target)}))
            .collect()
    };
    let metadata = json!({"name": name, "labels": {"kubernetes.io/service-name": name}});
    let service = json!({"kind": "Service", "metadata": metadata, "spec": {"clusterIPs": ["192.0.2.1"], "ports": list(|port, _| port)}});
    let slice = json!({
        "kind": "EndpointSlice", "metadata": metadata,
        "ports": list(|_, target| target), "endpoints": [{"addresses": ["127.0.0.1"]}],
    });
    format!("---\n{service}\n---\n{slice}\n")
}

#[tokio::test]
async fn a_service_is_reached_by_each_name_and_port_and_by_proxy_form() {
    let (web, stats) = (Backend::echo().await, Backend::with_text("stats").await);
    let manifests = service(
        "web",
        &[
            ("http", 80, web.address.port()),
            ("stats", 9090, stats.address.port()),
        ],
    );
    let ingress = route("/").host("public.test").to(&web);
    let proxy = Proxy::start_as("sidecar", format!("{manifests}{ingress}"), &[OUTBOUND]).await;
    for name in [
        "web",
        "WEB.default:80",
        "web.default.svc",
        "web.default.svc.cluster.local.",
        "192.0.2.1",
    ] {
        assert_eq!(proxy.get_from(name, "/").await.saw("host"), [name]);
    }
    assert_eq!(proxy.get_from("web:9090", "/").await.text(), "stats");
    for name in ["web:81", "web.other", "public.test"] {
        assert_eq!(proxy.get_from(name, "/").await.status, 404, "{name}");
    }
    let request = Request::get("http://web/a?b")
        .header("proxy-authorization", "secret")
        .header("x-request-id", "ours");
    let response = Client::http1(proxy.http)
        .await
        .fetch(request.body(body("")).unwrap())
        .await;
    assert_eq!(
        (response.header("echo-uri"), response.saw("x-request-id")),
        ("/a?b", vec!["ours"])
    );
    assert!(
        response.saw("proxy-authorization").is_empty()
            && response.saw("x-forwarded-for").is_empty()
    );
}

#[tokio::test]
async fn a_traffic_routes_name_is_split_and_a_dead_pod_is_passed_over() {
    let (v1, v2, dead) = (
        Backend::with_text("v1").await,
        Backend::with_text("v2").await,
        Backend::echo().await,
    );
    let traffic =
        json!([{"revisionName": "v1", "percent": 75}, {"revisionName": "v2", "percent": 25}]);
    let shop = json!({"apiVersion": "gunwale.dev/v1alpha1", "kind": "TrafficRoute", "metadata": {"name": "shop"}, "spec": {"className": "any", "traffic": traffic}});
    let manifests = format!(
        "{shop}\n{}{}",
        route("/").named("v1").to(&v1).to(&dead),
        revision("v2", &v2)
    );
    drop(dead);
    let proxy = Proxy::start_as("sidecar", manifests, &[OUTBOUND]).await;
    for name in ["shop", "shop.default.svc.cluster.local"] {
        let mut seen = Vec::new();
        for _ in 0..4 {
            seen.push(proxy.get_from(name, "/").await.text());
        }
        seen.sort();
        assert_eq!(seen, ["v1", "v1", "v1", "v2"]);
    }
}

#[tokio::test]
async fn two_sidecars_verify_each_other_and_send_nothing_in_plain_text() {
    let (app, ca) = (Backend::echo().await, Identity::new_ca("ca.test"));
    let theirs = Mount::of(&ca.issue("web.default.svc"), &ca);
    let flags = [
        "sidecar",
        &format!("--inbound=127.0.0.1:0={}", app.address),
        "--client-ca",
        &theirs.path("ca.crt"),
    ];
    let callee = Proxy::run(Proxy::command().args(flags).args(theirs.pair_flags())).await;

    let (plain, tls) = (app.address.port(), callee.http.port());
    let ports = [
        ("stats", 9090, plain),
        ("http", 80, plain),
        ("tls", 8443, tls),
    ];
    let manifests = service("web", &ports) + &service("impostor", &ports);
    let without_80 = service("web", &[ports[0], ("http", 8080, plain), ports[2]]);
    let ours = Mount::of(&ca.issue("caller.default.svc"), &ca);
    let ([cert, key], trust) = (
        ours.pair_flags(),
        format!("--outbound-ca={}", ours.path("ca.crt")),
    );
    let caller = Proxy::start_as("sidecar", &manifests, &[OUTBOUND, &cert, &key, &trust]).await;
    let identity = async || {
        caller
            .get_from("web", "/")
            .await
            .saw("x-forwarded-client-cert")
            .concat()
    };
    assert!(identity().await.ends_with("DNS=caller.default.svc"));
    let id = caller.logged("status", 200).await["request_id"].take();
    assert_eq!(callee.logged("request_id", id).await["protocol"], "HTTP/2");

    assert_eq!(caller.get_from("impostor", "/").await.status, 502);
    assert_eq!(caller.get_from("web:9090", "/").await.status, 503);
    ours.swap(&ca.issue("renewed.default.svc"), &ca);
    eventually("the new certificate", async || {
        let seen = identity().await;
        assert!(!seen.is_empty());
        seen.ends_with("DNS=renewed.default.svc")
    })
    .await;

    let careful = Proxy::start_as("sidecar", without_80, &[OUTBOUND, &cert, &key, &trust]).await;
    for (host, status) in [("web", 200), ("web:8443", 200), ("web:9090", 503)] {
        assert_eq!(careful.get_from(host, "/").await.status, status, "{host}");
    }

    let lenient = Proxy::start_as(
        "sidecar",
        &manifests,
        &[OUTBOUND, &cert, &key, &trust, "--outbound-allow-plain"],
    )
    .await;
    assert_eq!(lenient.get_from("web:9090", "/").await.status, 200);
    assert_eq!(
        lenient.get_from("web", "/").await.saw("x-forwarded-proto"),
        ["https"]
    );
}
