//! Requests through the installed chart to real pods.

use std::collections::BTreeSet;
use std::net::IpAddr;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn http_reaches_every_pod_and_is_logged_with_its_request_id() {
    let ns = Namespace::new();
    ns.deploy_backend(2);
    ns.apply(ns.ingress("web", "web.test"));
    let pods = ns.install("");
    assert_eq!(pods.len(), 2);
    ns.await_rollout("app");
    until_status(&pods, "web.test", 200).await;

    let mut client = Client::connect(pods[0].http).await.unwrap();
    let mut reached = BTreeSet::new();
    until("backend pods reached", 2, async || {
        reached.insert(client.get("web.test", "/").await.unwrap().seen["pod"].to_string());
        reached.len()
    })
    .await;
    assert_eq!(client.get("other.test", "/").await.unwrap().status, 404);

    let request = Request::get("/a").header("host", "web.test");
    let response = client
        .send(request.header("x-request-id", "trace-me"), "")
        .await
        .unwrap();
    assert_eq!(response.seen["path"], "/a");
    assert_eq!(response.seen["headers"]["x-request-id"], "trace-me");
    assert_eq!(response.seen["headers"]["x-forwarded-proto"], "http");
    assert!(response.headers.contains_key("date") && response.headers.contains_key("server"));

    let backend = ns.get(&format!("pod {}", response.seen["pod"].as_str().unwrap()));
    let endpoint = format!("{}:8080", backend["status"]["podIP"].as_str().unwrap());
    until("the access log", Some(json!([200, endpoint])), async || {
        let log = ns.kubectl(&format!("logs {}", pods[0].name));
        let mut entries = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let entry = entries.find(|entry| entry["request_id"] == "trace-me")?;
        Some(json!([entry["status"], entry["endpoint"]]))
    })
    .await;

    ns.kubectl("scale deployment app --replicas=0");
    until_status(&pods, "web.test", 503).await;
    ns.kubectl("delete ingress web");
    until_status(&pods, "web.test", 404).await;
}

#[tokio::test]
async fn https_follows_its_secret() {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    let mut ingress = ns.ingress("web", "web.test");
    ingress["spec"]["tls"] = json!([{"hosts": ["web.test"], "secretName": "tls"}]);
    ns.apply(ingress);
    // An issuer needs plain HTTP to work before the Secret exists.
    let pods = ns.install("");
    until_status(&pods, "web.test", 200).await;

    let (first, second) = (Certificate::new("web.test"), Certificate::new("web.test"));
    ns.apply_secret("tls", &first);
    first.until_served(&pods, true).await;
    let tls = first.connect(pods[0].https, "http/1.1").await.unwrap();
    let mut client = Client::over(tls).await.unwrap();
    let response = client.get("web.test", "/").await.unwrap();
    assert_eq!(response.seen["headers"]["x-forwarded-proto"], "https");

    ns.apply_secret("tls", &second);
    second.until_served(&pods, true).await;
    assert_eq!(client.get("web.test", "/").await.unwrap().status, 200);

    ns.kubectl("delete secret tls");
    second.until_served(&pods, false).await;
}

#[tokio::test]
async fn grpc_streams_both_ways_and_ends_with_trailers() {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    let certificate = Certificate::new("grpc.test");
    ns.apply_secret("tls", &certificate);
    let mut ingress = ns.ingress("grpc", "grpc.test");
    ingress["spec"]["tls"] = json!([{"hosts": ["grpc.test"], "secretName": "tls"}]);
    ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] =
        json!({"number": 81});
    ns.apply(ingress);
    let pods = ns.install("");
    until_status(&pods, "grpc.test", 200).await;

    // No waiting here: a replica that is ready has its certificates.
    let tls = certificate.connect(pods[0].https, "h2").await.unwrap();
    tokio::time::timeout(TEST_TIMEOUT, call_echo(tls, "https"))
        .await
        .unwrap();
    let plain = tokio::net::TcpStream::connect(pods[1].http).await.unwrap();
    tokio::time::timeout(TEST_TIMEOUT, call_echo(plain, "http"))
        .await
        .unwrap();
}

#[tokio::test]
async fn with_ipv6_the_service_answers_in_both_families() {
    if testbed("").is_none() {
        return skip("a dual-stack Service");
    }
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", "web.test"));
    ns.install("replicaCount=1,ipv6=true,service.type=ClusterIP");
    let ips = ns.get(&format!("service {}", ns.name))["spec"]["clusterIPs"].take();
    let [v4, v6]: [IpAddr; 2] = serde_json::from_value(ips).unwrap();
    for ip in [v4, v6] {
        until("a client of the same family", Some(true), async || {
            let response = get((ip, 80).into(), "web.test", "/").await.ok()?;
            let client = response.seen["headers"]["x-forwarded-for"].as_str()?;
            Some(client.parse::<IpAddr>().ok()?.is_ipv6() == ip.is_ipv6())
        })
        .await;
    }
    until("status", json!([{"ip": v4}, {"ip": v6}]), async || {
        ns.addresses("web")
    })
    .await;
}

#[tokio::test]
async fn an_external_name_is_resolved_by_the_clusters_dns() {
    let (ns, elsewhere) = (Namespace::new(), Namespace::new());
    elsewhere.deploy_backend(1);
    let point_at = |service: &str| {
        ns.apply(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "app"},
            "spec": {
                "type": "ExternalName",
                "externalName": format!("{service}.{}.svc.cluster.local", elsewhere.name),
                "ports": [{"name": "http", "port": 80}],
            },
        }));
    };
    point_at("app");
    ns.apply(ns.ingress("web", "web.test"));
    let pods = ns.install("replicaCount=1,externalNames=true");
    until_status(&pods, "web.test", 200).await;

    point_at("absent");
    until_status(&pods, "web.test", 503).await;
    point_at("app");
    until_status(&pods, "web.test", 200).await;
}

async fn call_echo(
    io: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin + 'static,
    scheme: &str,
) {
    let (mut client, connection) = h2::client::handshake(io).await.unwrap();
    tokio::spawn(connection);
    let call = |method| {
        let request = Request::post(format!("{scheme}://grpc.test/test.Echo/{method}"));
        let request = request.header("content-type", "application/grpc");
        request.header("te", "trailers").body(()).unwrap()
    };

    let (response, mut upload) = client.send_request(call("Stream"), false).unwrap();
    let mut download = response.await.unwrap().into_body();
    for text in ["one", "second"] {
        let message = [&[0, 0, 0, 0, text.len() as u8], text.as_bytes()].concat();
        upload.send_data(message.clone().into(), false).unwrap();
        let mut echo = Vec::new();
        while echo.len() < message.len() {
            echo.extend(download.data().await.unwrap().unwrap());
        }
        assert_eq!(echo, message);
    }
    upload.send_data(Bytes::new(), true).unwrap();
    assert_eq!(
        download.trailers().await.unwrap().unwrap()["grpc-status"],
        "0"
    );

    let mut client = client.ready().await.unwrap();
    let (response, _) = client.send_request(call("Unknown"), true).unwrap();
    let trailers_only = response.await.unwrap();
    assert_eq!(trailers_only.headers()["grpc-status"], "12");
    assert!(trailers_only.body().is_end_stream());
}
