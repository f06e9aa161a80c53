//! ExternalName Services, against a DNS server of our own.

use std::net::{Ipv4Addr, SocketAddr};

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};
use serde_json::json;
use tokio::net::UdpSocket;
use tokio::sync::watch;

use crate::harness::*;

struct Dns {
    address: SocketAddr,
    /// What `api.example.test` resolves to, for one second.
    answer: watch::Sender<Result<Ipv4Addr, ResponseCode>>,
}

impl Dns {
    async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let (answer, current) = watch::channel(Ok(Ipv4Addr::LOCALHOST));
        tokio::spawn(async move {
            let mut datagram = [0; 1500];
            while let Ok((length, peer)) = socket.recv_from(&mut datagram).await {
                let mut reply = Message::from_vec(&datagram[..length])
                    .unwrap()
                    .into_response();
                let query = reply.queries[0].clone();
                assert_eq!(query.name().to_ascii(), "api.example.test.");
                match *current.borrow() {
                    // As from a cache, whatever has become of the name's servers.
                    _ if query.query_type() != RecordType::A => {}
                    Ok(ip) => {
                        reply.add_answer(Record::from_rdata(
                            query.name().clone(),
                            1,
                            RData::A(ip.into()),
                        ));
                    }
                    Err(code) => reply.metadata.response_code = code,
                }
                let _ = socket.send_to(&reply.to_vec().unwrap(), peer).await;
            }
        });
        Self { address, answer }
    }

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
async fn a_name_is_resolved_before_we_are_ready_and_again_when_it_runs_out() {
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
    proxy.said("keeping its addresses").await;
    assert_eq!(proxy.get("/").await.status, 200);
    assert!(proxy.metric("gunwale_dns_failures_total").await > 0.0);

    let _ = dns.answer.send_replace(Err(ResponseCode::NXDomain));
    proxy.said("api.example.test has no address").await;
    eventually("503", async || proxy.get("/").await.status == 503).await;
    let _ = dns.answer.send_replace(Ok(Ipv4Addr::LOCALHOST));
    eventually("200", async || proxy.get("/").await.status == 200).await;
}

#[tokio::test]
async fn external_names_are_off_unless_asked_for() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(manifests("127.0.0.1", app.address.port())).await;
    assert_eq!(proxy.get("/").await.status, 503);
    proxy.said("--external-names").await;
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
