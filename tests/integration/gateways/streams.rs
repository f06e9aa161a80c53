//! TCP and UDP.

use std::collections::BTreeSet;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::task::JoinHandle;

use super::*;

fn stream_route(kind: &str, name: &str, backends: &str) -> String {
    object(
        kind,
        name,
        &format!("parentRefs: [name: edge], rules: [{backends}]"),
    )
}

#[tokio::test]
async fn tcp_goes_to_the_oldest_route_whole_and_with_its_half_close() {
    let app = Backend::accepting(|mut tcp| async move {
        let (mut reader, mut writer) = tcp.split();
        tokio::io::copy(&mut reader, &mut writer).await.unwrap();
        writer.write_all(b"bye").await.unwrap();
    })
    .await;
    let edge = Gateway::new("edge");
    let proxy = Proxy::start(
        [
            edge.with(&["{name: tcp, protocol: TCP, port: 18090}"]),
            stream_route("TCPRoute", "a", &to("app")),
            stream_route("TCPRoute", "b", &to("absent")),
            // It must not make us wrap the client's bytes in TLS.
            service("app", &[&app]).replace(r#""appProtocol":null"#, r#""appProtocol":"https""#),
        ]
        .concat(),
    )
    .await;
    let (sent, mut received) = (noise(8 << 20), Vec::new());
    let (mut reader, mut writer) = TcpStream::connect(edge.at(18090))
        .await
        .unwrap()
        .into_split();
    let sending = async {
        writer.write_all(&sent).await.unwrap();
        writer.shutdown().await.unwrap();
    };
    soon("the echo", async {
        tokio::join!(sending, reader.read_to_end(&mut received))
    })
    .await
    .1
    .unwrap();
    assert!(received == [&sent[..], b"bye"].concat());
    assert_eq!(
        proxy.logged("protocol", "TCP").await["bytes_received"],
        sent.len()
    );
}

/// Answers each datagram with its own name before it.
struct Responder(SocketAddr, JoinHandle<()>);

impl Responder {
    async fn new(name: u8) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        Self(
            socket.local_addr().unwrap(),
            tokio::spawn(async move {
                let mut buffer = vec![name; 65_536];
                while let Ok((length, peer)) = socket.recv_from(&mut buffer[1..]).await {
                    socket.send_to(&buffer[..=length], peer).await.unwrap();
                }
            }),
        )
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.1.abort();
    }
}

fn udp_manifests(edge: Gateway, responders: &[&Responder]) -> String {
    let addresses: Vec<_> = responders.iter().map(|responder| responder.0).collect();
    let service =
        service_at("app", &addresses).replace(r#""port":"#, r#""protocol":"UDP","port":"#);
    edge.with(&["{name: udp, protocol: UDP, port: 18080}", HTTP])
        + &stream_route("UDPRoute", "app", &to("app"))
        + &service
}

async fn udp_client(edge: Gateway) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket.connect(edge.at(18080)).await.unwrap();
    socket
}

/// Returns who answered.
async fn ask(client: &UdpSocket, question: &[u8]) -> u8 {
    client.send(question).await.unwrap();
    let mut answer = vec![0; 65_536];
    let length = soon("an answer", client.recv(&mut answer)).await.unwrap();
    assert!(answer[1..length] == *question);
    answer[0]
}

#[tokio::test]
async fn a_udp_flow_keeps_to_one_endpoint_for_as_long_as_that_is_listed() {
    let (edge, a, b) = (
        Gateway::new("edge"),
        Responder::new(b'a').await,
        Responder::new(b'b').await,
    );
    let proxy = Proxy::start(udp_manifests(edge, &[&a, &b])).await;
    let (clients, mut reached) = (
        [udp_client(edge).await, udp_client(edge).await],
        BTreeSet::new(),
    );
    for client in &clients {
        let first = ask(client, b"").await;
        assert_eq!(
            [
                ask(client, b"again").await,
                ask(client, &noise(60_000)).await
            ],
            [first; 2]
        );
        reached.insert(first);
    }
    assert_eq!(reached.len(), 2);
    assert_eq!(edge.get("app.test", "/").await.status, 404);

    proxy.apply(udp_manifests(edge, &[&b])).await;
    for client in &clients {
        eventually("the flow to move", async || ask(client, b"?").await == b'b').await;
    }
    assert_eq!(proxy.logged("protocol", "UDP").await["status"], 200);
}

#[tokio::test]
async fn new_udp_flows_displace_quiet_ones() {
    let (edge, app) = (Gateway::new("edge"), Responder::new(b'a').await);
    let proxy = Proxy::start_with(udp_manifests(edge, &[&app]), &["--max-connections=160"]).await;
    let mut clients = Vec::new();
    for index in 0..100 {
        clients.push(udp_client(edge).await);
        ask(&clients[index], b"?").await;
    }
    eventually("all but 20 to end", async || {
        proxy.metric("gunwale_requests_total").await == 80.0
    })
    .await;
    ask(&clients[0], b"back").await;
}

#[tokio::test]
async fn a_udp_flow_follows_its_route_though_its_service_stays_in_use() {
    let (edge, a, b) = (
        Gateway::new("edge"),
        Responder::new(b'a').await,
        Responder::new(b'b').await,
    );
    let manifests = |backend: &str| {
        let route = |name: &str, backend: &str| {
            let rules = format!("rules: [{{{}}}]", to(backend));
            object(
                "UDPRoute",
                name,
                &format!("parentRefs: [{{name: edge, sectionName: {name}}}], {rules}"),
            )
        };
        let udp = |name, at: &Responder| {
            service_at(name, &[at.0]).replace("\"port\":", "\"protocol\":\"UDP\",\"port\":")
        };
        let listeners = [
            "{name: one, protocol: UDP, port: 18080}",
            "{name: two, protocol: UDP, port: 18081}",
        ];
        [
            edge.with(&listeners),
            route("one", backend),
            route("two", "a"),
            udp("a", &a),
            udp("b", &b),
        ]
        .concat()
    };
    let (proxy, client) = (Proxy::start(manifests("a")).await, udp_client(edge).await);
    assert_eq!(ask(&client, b"?").await, b'a');
    proxy.apply(manifests("b")).await;
    eventually("the flow to move", async || {
        ask(&client, b"?").await == b'b'
    })
    .await;
}
