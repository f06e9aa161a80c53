//! The wait for an auth server ends with the client, and with the request's timeout.

use std::time::Duration;

use tokio::net::TcpStream;

use super::*;

const ADMITTED: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// An auth call that is left alone lasts 30 s.
async fn assert_closed(mut call: Raw) {
    let closed = tokio::time::timeout(Duration::from_secs(15), call.rest()).await;
    assert!(closed.is_ok(), "the call outlived its client");
}

#[tokio::test]
async fn a_reset_stream_ends_its_auth_call_and_leaves_room_for_others() {
    let ((auth, mut calls), app) = (Backend::scripted().await, Backend::echo().await);
    let manifests = [
        ingress("app", "/", &[AUTH_URL]),
        service("auth", &[&auth]),
        service("app", &[&app]),
    ];
    let flags = ["--max-streams=8", "--max-service-requests=9"];
    let proxy = Proxy::start_with(manifests.concat(), &flags).await;
    let tcp = TcpStream::connect(proxy.http).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(tcp).await.unwrap();
    tokio::spawn(connection);

    let mut held = std::collections::VecDeque::new();
    for _ in 0..40 {
        sender = sender.ready().await.unwrap();
        let request = Request::get("http://app.test/").body(()).unwrap();
        let stream = sender.send_request(request, true).unwrap();
        held.push_back((stream, calls.next().await.0));
        if held.len() == 8 {
            let ((_response, mut stream), call) = held.pop_front().unwrap();
            stream.send_reset(h2::Reason::CANCEL);
            assert_closed(call).await;
        }
    }
    let admit = async { calls.next().await.0.send(ADMITTED).await };
    assert_eq!(tokio::join!(proxy.get("/"), admit).0.status, 200);
    assert_eq!(proxy.logged("status", 499).await["failure"], "client_gone");
}

#[tokio::test]
async fn a_closed_http1_connection_ends_its_auth_call() {
    let ((auth, mut calls), app) = (Backend::scripted().await, Backend::echo().await);
    let manifests = [
        ingress("app", "/", &[AUTH_URL]),
        service("auth", &[&auth]),
        service("app", &[&app]),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    let get = "GET / HTTP/1.1\r\nhost: app.test\r\n\r\n";
    let post = "POST / HTTP/1.1\r\nhost: app.test\r\ncontent-length: 4\r\n\r\n";
    let large = format!(
        "GET / HTTP/1.1\r\nhost: app.test\r\ncookie: {}\r\n\r\n",
        "a".repeat(40_000)
    );
    for (request, sent_later) in [
        (get, ""),
        (get, get),
        (get, &large),
        (post, ""),
        (post, "da"),
        (post, "data"),
    ] {
        let mut client = proxy.raw(request).await;
        let (call, _) = calls.next().await;
        client.send(sent_later).await;
        drop(client);
        assert_closed(call).await;
    }
    assert_eq!(app.connections(), 0);
}

/// An HTTPRoute with an auth server and `timeouts.request`, in front of two pods.
async fn serve_with_timeout(
    auth: &Backend,
    pods: &[Backend; 2],
    timeout: &str,
) -> (Proxy, SocketAddr) {
    let edge = gateway_address();
    let rule =
        json!({"timeouts": {"request": timeout}, "backendRefs": [{"name": "app", "port": 80}]});
    let manifests = [
        gateway(edge),
        http_route("app", &[AUTH_URL], rule),
        service("auth", &[auth]),
        service("app", &pods.each_ref()),
    ];
    (Proxy::start(manifests.concat()).await, edge)
}

#[tokio::test]
async fn the_request_timeout_covers_the_auth_call() {
    let (auth, _calls) = Backend::scripted().await;
    let pods = [Backend::echo().await, Backend::echo().await];
    let (proxy, edge) = serve_with_timeout(&auth, &pods, "50ms").await;
    for mut client in [Client::http1(edge).await, Client::h2c(edge).await] {
        assert_eq!(client.get("/").await.status, 504);
        assert_eq!(client.post("/", "data").await.status, 504);
    }
    assert_eq!(proxy.logged("status", 504).await["failure"], "auth_failed");
    assert_eq!(pods.each_ref().map(Backend::connections), [0, 0]);
}

#[tokio::test]
async fn a_pod_is_not_ejected_for_the_time_that_the_auth_server_took() {
    let auth = Backend::new(|request| async move {
        if request.headers().contains_key("x-slow") {
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
        Response::new(body(""))
    })
    .await;
    let silent = || Backend::new(|_| std::future::pending());
    let pods = [silent().await, silent().await];
    let (proxy, edge) = serve_with_timeout(&auth, &pods, "1s").await;
    let client = Client::h2c(edge).await;
    let slow = || get_with("/", &[("x-slow", "1")]);
    let requests = (0..16).map(|_| async { client.share().fetch(slow()).await.status });
    assert_eq!(futures_util::future::join_all(requests).await, [504; 16]);
    assert_eq!(proxy.metric("gunwale_ejections_total").await, 0.0);
}

#[tokio::test]
async fn a_silent_pod_is_ejected_behind_a_slow_auth_server_if_the_others_respond() {
    let auth = Backend::new(|_| async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        Response::new(body(""))
    })
    .await;
    let pods = [
        Backend::echo().await,
        Backend::new(|_| std::future::pending()).await,
    ];
    let (proxy, edge) = serve_with_timeout(&auth, &pods, "500ms").await;
    let mut client = Client::h2c(edge).await;
    eventually("an ejection", async || {
        client.get("/").await;
        proxy.metric("gunwale_ejections_total").await > 0.0
    })
    .await;
}
