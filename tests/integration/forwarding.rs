//! Messages arrive whole, over every pair of protocols.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use crate::harness::*;

/// Runs `check` with a client of each kind on a backend of each kind.
async fn on_every_pair(check: impl AsyncFn(&mut Client, &str)) {
    let backends = Backend::every_echo().await;
    let paths = ["/http1", "/h2c", "/tls-http1", "/tls-h2"];
    let manifests: String = paths
        .iter()
        .zip(&backends)
        .map(|(path, backend)| route(path).to(backend).to_string())
        .collect();
    let proxy = Proxy::start(manifests).await;
    for (index, client) in proxy.every_client().await.iter_mut().enumerate() {
        for path in paths {
            eprintln!("client {index} to {path}");
            check(client, path).await;
        }
    }
}

async fn next_data(body: &mut Incoming) -> bytes::Bytes {
    soon("data", body.frame())
        .await
        .unwrap()
        .unwrap()
        .into_data()
        .unwrap()
}

#[tokio::test]
async fn the_backend_is_called_in_its_own_protocol() {
    on_every_pair(async |client, path| {
        let response = client.get(&format!("{path}/a?b=%2f&c")).await;
        let (version, origin) = match path {
            "/h2c" => ("HTTP/2.0", "http://app.test"),
            "/tls-h2" => ("HTTP/2.0", "https://app.test"),
            _ => ("HTTP/1.1", ""),
        };
        assert_eq!(response.header("echo-version"), version);
        assert_eq!(
            response.header("echo-uri"),
            format!("{origin}{path}/a?b=%2f&c")
        );
        assert!(
            response.saw("transfer-encoding").is_empty()
                && response.saw("content-length").is_empty()
        );
    })
    .await;
}

#[tokio::test]
async fn bodies_of_every_size_arrive_whole() {
    on_every_pair(async |client, path| {
        for size in [0, 1, 1024, 16 * 1024 + 1, 70_000, 3_000_000] {
            let response = client.post(path, noise(size)).await;
            assert!(
                response.body == noise(size),
                "{size} bytes came back as {}",
                response.body.len()
            );
            assert!(size == 0 || response.saw("content-length") == [size.to_string()]);
            if client.is_closed() || response.headers.contains_key("connection") {
                panic!("the connection was not kept");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn both_directions_stream_at_once_and_end_in_trailers() {
    on_every_pair(async |client, path| {
        let (feeder, upload) = streaming();
        let request = Request::post(path)
            .header("te", "trailers")
            .header("trailer", "checksum");
        let mut response = client.send(request.body(upload).unwrap()).await.unwrap();
        for message in ["one", "two", "three"] {
            feeder.data(message).await;
            assert_eq!(next_data(response.body_mut()).await, message);
        }
        feeder.trailer("checksum", "42").await;
        assert_eq!(
            FullResponse::read(response).await.unwrap().trailers["checksum"],
            "42"
        );
    })
    .await;
}

#[tokio::test]
async fn a_grpc_call_keeps_its_unannounced_trailers() {
    let app = Backend::new(|request: Request<Incoming>| async move {
        assert_eq!(request.headers()["te"], "trailers");
        let response = Response::builder().header("content-type", "application/grpc");
        if request.uri().path() == "/missing" {
            return response.header("grpc-status", "12").body(body("")).unwrap();
        }
        let (feeder, messages) = streaming();
        tokio::spawn(async move {
            feeder
                .data(request.collect().await.unwrap().to_bytes())
                .await;
            feeder.trailer("grpc-status", "0").await;
        });
        response.body(messages).unwrap()
    })
    .await
    .h2c();
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::tls(proxy.https, "h2").await;
    let call = |method: &str| {
        let request = Request::post(method)
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        request.body(body("\0\0\0\0\x02hi")).unwrap()
    };

    let response = client.fetch(call("/echo")).await;
    assert_eq!(
        (
            response.text().as_str(),
            response.trailers["grpc-status"].as_bytes()
        ),
        ("\0\0\0\0\x02hi", &b"0"[..])
    );

    let trailers_only = client.send(call("/missing")).await.unwrap();
    assert_eq!(trailers_only.headers()["grpc-status"], "12");
    assert!(trailers_only.body().is_end_stream());
}

#[tokio::test]
async fn server_sent_events_leave_at_once() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for mut client in proxy.every_client().await {
        let (response, mut backend) = tokio::join!(
            client.send(Request::get("/").body(body("")).unwrap()),
            async {
                let (mut backend, _) = calls.next().await;
                backend
                    .send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
                    .await;
                backend
            }
        );
        let mut response = response.unwrap();
        backend.send("data: 1\n\n").await;
        assert_eq!(next_data(response.body_mut()).await, "data: 1\n\n");
        drop(backend);
        assert_eq!(FullResponse::read(response).await.unwrap().text(), "");
    }
}

#[tokio::test]
async fn a_websocket_is_tunnelled_with_half_close_even_to_an_h2c_port() {
    let (app, mut calls) = Backend::scripted().await;
    let app = app.h2c();
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n").await;
    let (mut backend, head) = calls.next().await;
    assert!(
        head.contains("Upgrade: websocket\r\n") && head.contains("Connection: upgrade\r\n"),
        "{head}"
    );

    backend.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nfirst").await;
    let head = client.read_headers().await;
    assert!(
        head.starts_with("HTTP/1.1 101") && head.contains("Upgrade: websocket\r\n"),
        "{head}"
    );
    assert_eq!(client.take(5).await, b"first");

    client.send("last from the client").await;
    client.half_close().await;
    assert_eq!(backend.rest().await.unwrap(), "last from the client");
    backend.send("last from the backend").await;
    drop(backend);
    assert_eq!(client.rest().await.unwrap(), "last from the backend");
    assert!(proxy.logged("status", 101).await["failure"].is_null());
}

#[tokio::test]
async fn a_reader_that_stops_holds_the_backend_back_and_nobody_else() {
    for is_h2c in [false, true] {
        let produced = Arc::new(AtomicUsize::new(0));
        let count = produced.clone();
        let app = Backend::new(move |request: Request<Incoming>| {
            let (count, (feeder, endless)) = (count.clone(), streaming());
            if request.uri().path() == "/endless" {
                tokio::spawn(async move {
                    let chunk = noise(1 << 16);
                    while count.fetch_add(chunk.len(), SeqCst) < 1 << 30
                        && feeder.data(chunk.clone()).await
                    {}
                });
            }
            async { Response::new(endless) }
        })
        .await;
        let app = if is_h2c { app.h2c() } else { app };
        let proxy = Proxy::start(route("/").to(&app)).await;
        let mut stopped = Vec::new();
        for mut client in proxy.every_client().await {
            stopped.push((
                client
                    .send(Request::get("/endless").body(body("")).unwrap())
                    .await,
                client,
            ));
        }
        eventually("the backend to be held back", async || {
            let before = produced.load(SeqCst);
            tokio::time::sleep(Duration::from_millis(200)).await;
            produced.load(SeqCst) == before
        })
        .await;
        // Kernel buffers hold most of this.
        assert!(produced.load(SeqCst) < 128 << 20, "{produced:?}");
        assert_eq!(proxy.get("/other").await.status, 200);
    }
}

#[tokio::test]
async fn a_client_that_leaves_cancels_its_request() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for mut client in proxy.every_client().await {
        let (mut backend, _) = tokio::select! {
            _ = client.get("/") => panic!("no backend responded"),
            call = calls.next() => call,
        };
        assert_eq!(backend.rest().await.unwrap(), "");
    }
    assert_eq!(proxy.logged("failure", "client_gone").await["status"], 499);
}

#[tokio::test]
async fn a_cut_upload_does_not_look_complete() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for mut client in proxy.every_client().await {
        let (feeder, upload) = streaming();
        let (_, rest) = tokio::join!(
            client.send(Request::post("/").body(upload).unwrap()),
            async {
                feeder.data("half").await;
                let (mut backend, _) = calls.next().await;
                backend.until("half\r\n").await;
                feeder.fail().await;
                backend.rest().await.unwrap()
            }
        );
        assert_eq!(rest, "");
    }
}

#[tokio::test]
async fn a_cut_response_does_not_look_complete() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let beginnings = [
        "content-length: 9\r\n\r\nhalf",
        "content-length: 900000\r\n\r\nhalf",
        "transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    ];
    for beginning in beginnings {
        for mut client in proxy.every_client().await {
            let (response, backend) = tokio::join!(
                client.send(Request::get("/").body(body("")).unwrap()),
                async {
                    let (mut backend, _) = calls.next().await;
                    backend
                        .send(format!("HTTP/1.1 200 OK\r\n{beginning}"))
                        .await;
                    backend
                }
            );
            drop(backend);
            assert!(
                FullResponse::read(response.unwrap()).await.is_err(),
                "{beginning}"
            );
        }
    }

    let mut old_client = proxy.raw("GET / HTTP/1.0\r\nHost: app.test\r\n\r\n").await;
    let (mut backend, _) = calls.next().await;
    backend
        .send(format!("HTTP/1.1 200 OK\r\n{}", beginnings[2]))
        .await;
    old_client.until("half").await;
    drop(backend);
    assert!(old_client.rest().await.is_err());
}

#[tokio::test]
async fn a_response_during_an_upload_is_relayed() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for mut client in proxy.every_client().await {
        let (response, _backend) = tokio::join!(client.post("/", noise(20 << 20)), async {
            let (mut backend, _) = calls.next().await;
            backend
                .send("HTTP/1.1 413 Too Big\r\ncontent-length: 2\r\n\r\nno")
                .await;
            backend
        });
        assert_eq!((response.status, response.text().as_str()), (413, "no"));
    }
}

#[tokio::test]
async fn uploads_to_a_stuck_backend_block_no_others_on_their_connection() {
    let (stuck, app) = (
        Backend::accepting(|tcp| async move {
            let _held = tcp;
            std::future::pending().await
        })
        .await
        .h2c(),
        Backend::echo().await,
    );
    let proxy = Proxy::start(format!(
        "{}{}",
        route("/stuck").to(&stuck),
        route("/").to(&app)
    ))
    .await;
    let (mut client, connection) =
        h2::client::handshake(tokio::net::TcpStream::connect(proxy.http).await.unwrap())
            .await
            .unwrap();
    tokio::spawn(connection);
    let mut post = |path: &str| {
        client
            .send_request(
                Request::post(format!("http://app.test{path}"))
                    .body(())
                    .unwrap(),
                false,
            )
            .unwrap()
    };
    let mut held = Vec::new();
    for _ in 0..40 {
        let (response, mut upload) = post("/stuck");
        upload.send_data(noise(256 << 10), false).unwrap();
        held.push((response, upload));
    }
    let (response, mut upload) = post("/");
    upload.send_data(noise(1 << 20), true).unwrap();
    let mut echoed = soon("a response", response).await.unwrap().into_body();
    while let Some(data) = soon("the echo", echoed.data()).await {
        echoed
            .flow_control()
            .release_capacity(data.unwrap().len())
            .unwrap();
    }
    assert_eq!(
        proxy.metric("gunwale_request_failures_total").await,
        0.0,
        "it did not wait for the others to fail"
    );
}

#[tokio::test]
async fn a_large_body_that_pauses_is_not_held_back_and_nor_is_the_next_response() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let request = "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n";
    let mut client = proxy.raw(request).await;
    let (mut backend, _) = calls.next().await;
    for pieces in [
        &[10, 1, 999_988, 1][..],
        &[1_000_000],
        &[600_000, 399_999, 1],
    ] {
        backend
            .send("HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n")
            .await;
        client.read_headers().await;
        for &size in pieces {
            let ((), got) = tokio::join!(backend.send(noise(size)), client.take(size));
            assert!(got == noise(size));
        }
        client.send(request).await;
        backend.read_headers().await;
    }
}
