//! ExternalName Services, against a DNS server of our own.

use std::net::Ipv4Addr;

use hickory_resolver::proto::op::ResponseCode;
use serde_json::json;

use crate::harness::*;

impl Dns {
    async fn proxy(&self, port: u16) -> Proxy {
        let flags = [
            "--external-names",
            "--dns-server",
            &self.address.to_string(),
        ];
        Proxy::start_with(manifests("API.example.test.", port), &flags).await
    }
}

fn manifests(name: &str, port: u16) -> String {
    let backend = json!({"service": {"name": "api", "port": {"number": port}}});
    json!([
        {"kind": "Service", "metadata": {"name": "api"}, "spec": {"type": "ExternalName", "externalName": name}},
        {"kind": "Ingress", "metadata": {"name": "api"}, "spec": {"defaultBackend": backend}},
    ])
    .to_string()
}

#[tokio::test]
async fn a_name_is_resolved_before_readiness_and_again_when_its_ttl_expires() {
    let (dns, app) = (Dns::start().await, Backend::echo().await);
    let port = app.address.port();
    let proxy = dns.proxy(port).await;
    assert_eq!(proxy.get("/").await.saw("host"), ["app.test"]);

    let moved = tokio::net::TcpListener::bind(("127.0.0.2", port))
        .await
        .unwrap();
    dns.answer.send_replace(Ok([127, 0, 0, 2].into())).unwrap();
    let updates = async || proxy.metric("gunwale_endpoint_updates_total").await == 2.0;
    eventually("the new address", updates).await;
    let _client = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await;
    soon("a connection there", moved.accept()).await.unwrap();
}

#[tokio::test]
async fn addresses_outlast_a_failing_server_but_not_a_deleted_name() {
    let (dns, app) = (Dns::start().await, Backend::echo().await);
    let proxy = dns.proxy(app.address.port()).await;
    let _ = dns.answer.send_replace(Err(ResponseCode::ServFail));
    proxy.wait_for_log("keeping its addresses").await;
    assert_eq!(proxy.get("/").await.status, 200);
    assert!(proxy.metric("gunwale_dns_failures_total").await > 0.0);

    let _ = dns.answer.send_replace(Err(ResponseCode::NXDomain));
    proxy.wait_for_log("api.example.test has no address").await;
    eventually("503", async || proxy.get("/").await.status == 503).await;
    let _ = dns.answer.send_replace(Ok(Ipv4Addr::LOCALHOST));
    eventually("200", async || proxy.get("/").await.status == 200).await;
}

#[tokio::test]
async fn external_names_are_off_unless_asked_for() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(manifests("127.0.0.1", app.address.port())).await;
    assert_eq!(proxy.get("/").await.status, 503);
    proxy.wait_for_log("--external-names").await;
}

#[tokio::test]
async fn a_name_that_leads_back_to_us_is_a_loop() {
    let (dns, app) = (Dns::start().await, Backend::echo().await);
    let proxy = dns.proxy(app.address.port()).await;
    proxy
        .apply(manifests("api.example.test", proxy.http.port()))
        .await;
    eventually("508", async || proxy.get("/").await.status == 508).await;
    assert_eq!(
        proxy
            .metric("gunwale_request_failures_total reason=\"loop\"")
            .await,
        1.0
    );
}
