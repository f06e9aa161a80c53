//! A TLS handshake or an HTTP/2 preface that never ends.

use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;

use crate::harness::*;

#[tokio::test]
async fn other_requests_open_their_own_connection_past_a_stalled_handshake() {
    for alpn in [None, Some("h2"), Some("http/1.1")] {
        let (front, mut calls) = Backend::scripted().await;
        let (front, app) = match alpn {
            None => (front.h2c(), Backend::echo().await),
            Some(alpn) => (front.https(), Backend::tls(&[alpn], echo).await),
        };
        let proxy = Proxy::start_with(route("/").to(&front), &["--connect-timeout", "1h"]).await;
        let mut first = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await;
        let _stalled = calls.next_socket().await;
        let relaying = tokio::spawn(async move {
            loop {
                let mut from_proxy = calls.next_socket().await;
                let mut to_app = TcpStream::connect(app.address).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut from_proxy, &mut to_app).await });
            }
        });
        assert_eq!(proxy.get("/").await.status, 200, "{alpn:?}");
        assert!(first.read_headers().await.starts_with("HTTP/1.1 200"));
        relaying.abort();
    }
}
