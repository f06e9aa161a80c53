//! Balancing, connection reuse, retries, and changes under load.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::future::join_all;
use http::Response;
use http_body_util::BodyExt;
use tokio::net::{TcpSocket, TcpStream};

use crate::harness::*;

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

#[tokio::test]
async fn idle_endpoints_take_turns_on_one_connection_each() {
    let backends = [
        Backend::with_text("a").await,
        Backend::with_text("b").await,
        Backend::with_text("c").await,
    ];
    let proxy = Proxy::start(
        backends
            .iter()
            .fold(route("/"), |route, backend| route.to(backend)),
    )
    .await;
    let mut shares = BTreeMap::new();
    for _ in 0..30 {
        *shares.entry(proxy.get("/").await.text()).or_insert(0) += 1;
    }
    assert_eq!(shares.into_values().collect::<Vec<_>>(), [10; 3]);
    assert_eq!(backends.each_ref().map(Backend::connections), [1; 3]);
}

#[tokio::test]
async fn a_busy_endpoint_is_passed_over() {
    let ((stuck, mut calls), quick) =
        (Backend::scripted().await, Backend::with_text("quick").await);
    let proxy = Proxy::start(route("/").to(&stuck)).await;
    let _waiting = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await;
    let _held = calls.next().await;
    proxy.apply(route("/").to(&stuck).to(&quick)).await;
    for _ in 0..10 {
        assert_eq!(proxy.get("/").await.text(), "quick");
    }
}

#[tokio::test]
async fn an_endpoint_change_swaps_no_table_and_lets_requests_finish() {
    let ((old, mut calls), new) = (Backend::scripted().await, Backend::with_text("new").await);
    let proxy = Proxy::start(route("/").to(&old)).await;
    let mut in_flight = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await;
    let (mut backend, _) = calls.next().await;

    proxy.apply(route("/").to(&new)).await;
    assert_eq!(proxy.get("/").await.text(), "new");
    assert_eq!(proxy.metric("gunwale_table_swaps_total").await, 1.0);

    backend.send(OK).await;
    assert_eq!(in_flight.status().await, 200);
    assert_eq!(
        backend.rest().await.unwrap(),
        "",
        "the removed endpoint's connection is closed"
    );
}

#[tokio::test]
async fn swaps_drop_no_request_or_connection_and_reach_open_ones() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/app").to(&app)).await;
    let is_done = AtomicBool::new(false);
    let load = join_all(proxy.every_client().await.map(async |mut client| {
        while !is_done.load(SeqCst) {
            assert_eq!(client.get("/app").await.status, 200);
        }
        assert_eq!(client.get("/v19").await.status, 503);
    }));
    tokio::join!(load, async {
        let mut manifests = route("/app").to(&app).to_string();
        for version in 0..20 {
            manifests += &route(&format!("/v{version}")).to_string();
            proxy.apply(&manifests).await;
        }
        is_done.store(true, SeqCst);
    });
    assert!(app.connections() <= 4);
}

#[tokio::test]
async fn any_request_moves_on_from_an_endpoint_that_refuses_to_connect() {
    let app = Backend::echo().await;
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = closed.local_addr().unwrap();
    let proxy = Proxy::start(format!(
        "{}{}",
        route("/").to(&app).to_address(closed),
        route("/dead").to_address(closed)
    ))
    .await;
    for _ in 0..4 {
        assert_eq!(
            Client::h2c(proxy.http)
                .await
                .post("/", noise(200_000))
                .await
                .body,
            noise(200_000)
        );
    }
    assert_eq!(proxy.get("/dead").await.status, 502);
    assert_eq!(
        proxy.metric("gunwale_retries_total").await,
        2.0,
        "only every other request meets it"
    );
    let entry = proxy.logged("failure", "connect_failed").await;
    assert_eq!(
        (&entry["attempts"], &entry["failure_detail"]),
        (&1.into(), &"connection refused".into())
    );
}

#[tokio::test]
async fn a_request_that_the_backend_got_is_repeated_only_if_idempotent() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let request =
        |method| format!("{method} / HTTP/1.1\r\nHost: app.test\r\nContent-Length: 4\r\n\r\nbody");

    let mut client = proxy.raw(request("POST")).await;
    drop(calls.next().await);
    assert_eq!(client.status().await, 502);
    assert_eq!(app.connections(), 1);

    client.send(request("PUT")).await;
    let (_, first) = calls.next().await;
    let (mut backend, second) = calls.next().await;
    assert_eq!((second, backend.take(4).await), (first, b"body".into()));
    backend.send(OK).await;
    assert_eq!(client.status().await, 200);
    assert_eq!(proxy.logged("method", "PUT").await["attempts"], 2);
    assert_eq!(proxy.metric("gunwale_retries_total").await, 1.0);
}

#[tokio::test]
async fn nothing_is_repeated_once_a_response_has_begun() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for beginning in ["HTTP/1.1 200 OK\r\ncont", "HTTP/1.1 100 Continue\r\n\r\n"] {
        let (response, ()) = tokio::join!(proxy.get("/"), async {
            calls.next().await.0.send(beginning).await
        });
        assert_eq!(response.status, 502);
    }
    assert_eq!(app.connections(), 2);
}

#[tokio::test]
async fn retries_are_capped_and_budgeted() {
    let app = Backend::accepting(|tcp| async { drop(Raw::new(tcp).read_headers().await) }).await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::http1(proxy.http).await;
    assert_eq!(client.get("/").await.status, 502);
    assert_eq!(app.connections(), 3);
    for _ in 1..300 {
        client.get("/").await;
    }
    assert!(
        app.connections() <= 300 + 100 + 300 / 5,
        "{}",
        app.connections()
    );
}

#[tokio::test]
async fn a_post_does_not_meet_a_connection_that_closed_while_idle() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::http1(proxy.http).await;
    for _ in 0..20 {
        let (response, mut backend) = tokio::join!(client.post("/", ""), async {
            let (mut backend, _) = calls.next().await;
            backend.send(OK).await;
            backend
        });
        assert_eq!(response.status, 200);
        // Unlike a drop, this is not put off by another test's fork holding the descriptor.
        backend.half_close().await;
    }
}

#[tokio::test]
async fn http2_requests_share_a_connection_up_to_the_backends_limit() {
    let (app, mut calls) = Backend::scripted().await;
    let app = app.h2c();
    let proxy = Proxy::start(route("/").to(&app)).await;
    let client = Client::h2c(proxy.http).await;
    let all_arrived = std::sync::Arc::new(tokio::sync::Barrier::new(80));
    tokio::spawn(async move {
        loop {
            let (tcp, all_arrived) = (calls.next_socket().await, all_arrived.clone());
            tokio::spawn(async move {
                let mut connection = h2::server::Builder::new()
                    .max_concurrent_streams(2)
                    .handshake::<_, Bytes>(tcp)
                    .await
                    .unwrap();
                while let Some(Ok((_, mut respond))) = connection.accept().await {
                    let all_arrived = all_arrived.clone();
                    tokio::spawn(async move {
                        all_arrived.wait().await;
                        respond.send_response(Response::new(()), true).unwrap();
                    });
                }
            });
        }
    });
    let responses = join_all((0..80).map(async |_| client.share().get("/").await.status)).await;
    assert_eq!(responses, [200; 80]);
    // On a busy machine a handshake can be slow enough to cause a second dial.
    assert!((40..50).contains(&app.connections()));
}

#[tokio::test]
async fn a_post_that_http2_proves_unprocessed_is_sent_again() {
    let refused_stream = b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x07";
    let go_away = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";
    for refusal in [&refused_stream[..], go_away] {
        let (app, mut calls) = Backend::scripted().await;
        let app = app.h2c();
        let spare = Backend::new(|request| async {
            Response::new(body(request.collect().await.unwrap().to_bytes()))
        })
        .await
        .h2c();
        let proxy = Proxy::start(route("/").to(&app)).await;
        let mut client = Client::http1(proxy.http).await;
        let (response, _backend) = tokio::join!(client.post("/", "once"), async {
            let mut backend = take_a_whole_request(calls.next_socket().await).await;
            proxy.apply(route("/").to(&app).to(&spare)).await;
            backend.send(refusal).await;
            backend
        });
        assert_eq!((response.status, response.text().as_str()), (200, "once"));
    }
}

/// Just enough HTTP/2 to be sent a request.
async fn take_a_whole_request(tcp: TcpStream) -> Raw {
    let mut raw = Raw::new(tcp);
    raw.until("SM\r\n\r\n").await;
    raw.send(b"\0\0\0\x04\0\0\0\0\0").await;
    loop {
        let header = raw.take(9).await;
        let payload = raw
            .take(u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize)
            .await;
        match header[3..5] {
            [6, 0] => {
                raw.send([&b"\0\0\x08\x06\x01\0\0\0\0"[..], &payload].concat())
                    .await
            }
            [0, 1] => return raw,
            _ => {}
        }
    }
}

async fn answering(status: u16) -> Backend {
    Backend::new(move |_| async move { Response::builder().status(status).body(body("")).unwrap() })
        .await
}

#[tokio::test]
async fn an_endpoint_that_keeps_failing_is_ejected_for_every_worker() {
    let (good, bad) = (answering(404).await, answering(500).await);
    let proxy = Proxy::start_with(route("/").to(&good).to(&bad), &["--workers", "2"]).await;
    let (mut first, mut second) = (
        Client::http1(proxy.http).await,
        Client::http1(proxy.http).await,
    );
    for _ in 0..10 {
        first.get("/").await;
    }

    for _ in 0..4 {
        assert_eq!(
            [first.get("/").await.status, second.get("/").await.status],
            [404; 2]
        );
    }
    assert_eq!(
        proxy.logged("ejections", 1).await["endpoint"],
        bad.address.to_string()
    );
    assert_eq!(proxy.metric("gunwale_ejections_total").await, 1.0);
}

#[tokio::test]
async fn errors_eject_at_most_half() {
    let backends = join_all([503; 4].map(answering)).await;
    let proxy = Proxy::start(
        backends
            .iter()
            .fold(route("/"), |route, backend| route.to(backend)),
    )
    .await;
    let mut client = Client::http1(proxy.http).await;
    for _ in 0..30 {
        assert_eq!(
            client.get("/").await.text(),
            "",
            "a backend answers, not we"
        );
    }
    assert_eq!(proxy.metric("gunwale_ejections_total").await, 2.0);
}

#[tokio::test]
async fn no_get_fails_while_one_of_three_backends_is_killed() {
    let [a, b, doomed] = [
        answering(200).await,
        answering(200).await,
        answering(200).await,
    ];
    let proxy = Proxy::start(route("/").to(&a).to(&b).to(&doomed)).await;
    let is_done = AtomicBool::new(false);
    let load = join_all(proxy.every_client().await.map(async |mut client| {
        while !is_done.load(SeqCst) {
            assert_eq!(client.get("/").await.status, 200);
        }
    }));
    tokio::join!(load, async {
        eventually("load", async || {
            proxy.metric("gunwale_requests_total").await > 100.0
        })
        .await;
        drop(doomed);
        eventually("the ejection", async || {
            proxy.metric("gunwale_ejections_total").await > 0.0
        })
        .await;
        is_done.store(true, SeqCst);
    });
}
