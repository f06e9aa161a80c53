use std::time::{Duration, Instant};

use super::*;

#[tokio::test]
async fn a_body_over_the_limit_gets_413_with_or_without_content_length() {
    let (sink, _heard) = RecordedRequests::start(|_| with_status(200)).await;
    let edge = Edge::serve(&[
        &at("/small", &["proxy-body-size: 1k"]),
        &at("/sink", &["proxy-body-size: 1K"]).to("sink"),
        &service("sink", &[&sink]),
    ])
    .await;
    for mut client in edge.proxy.every_client().await {
        assert_eq!(client.post("/small", noise(1024)).await.body, noise(1024));
        assert_eq!(client.post("/small", noise(1025)).await.status, 413);
    }
    let head = "POST /sink HTTP/1.1\r\nhost: app.test\r\ntransfer-encoding: chunked\r\n\r\n";
    let chunk = format!("300\r\n{}\r\n", "x".repeat(0x300));
    assert_eq!(
        edge.proxy
            .raw(format!("{head}{chunk}0\r\n\r\n"))
            .await
            .status()
            .await,
        200
    );
    assert_eq!(
        edge.proxy
            .raw(format!("{head}{chunk}{chunk}0\r\n\r\n"))
            .await
            .status()
            .await,
        413
    );
}

#[tokio::test]
async fn a_buffered_request_reaches_the_backend_with_its_length() {
    let edge = Edge::serve(&[
        &at("/on", &["proxy-request-buffering: on"]),
        &at("/off", &["proxy-request-buffering: off"]),
    ])
    .await;
    for (path, length) in [("/on", &["6"][..]), ("/off", &[])] {
        let (feeder, content) = streaming();
        tokio::spawn(async move { feeder.data("abc").await && feeder.data("def").await });
        let response = Client::http1(edge.proxy.http)
            .await
            .fetch(Request::post(path).body(content).unwrap())
            .await;
        assert_eq!(
            (&response.saw("content-length")[..], &*response.text()),
            (length, "abcdef")
        );
    }
}

#[tokio::test]
async fn each_wait_for_the_backend_has_its_own_limit() {
    let (silent, _calls) = Backend::scripted().await;
    // Its queue is full, so further connections are never completed.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let full = socket.listen(0).unwrap();
    let _queued = Raw::connect(full.local_addr().unwrap()).await;
    let long = [
        "--connect-timeout=1h",
        "--reply-timeout=1h",
        "--stall-timeout=1h",
    ];
    let once = "proxy-next-upstream: off";
    let edge = Edge::serve_with(
        &[
            &at("/connect", &["proxy-connect-timeout: 1", once]).to("full"),
            &at("/read", &["proxy-read-timeout: 1", once]).to("silent"),
            &at("/send", &["proxy-send-timeout: 1", once]).to("silent"),
            &service("silent", &[&silent]),
            &service_at("full", &[full.local_addr().unwrap()]),
        ],
        &long,
    )
    .await;
    let upload = async {
        let (feeder, content) = streaming();
        tokio::spawn(async move { while feeder.data(noise(1 << 16)).await {} });
        let request = Request::post("/send").body(content).unwrap();
        Client::h2c(edge.proxy.http)
            .await
            .send(request)
            .await
            .unwrap()
            .status()
            .as_u16()
    };
    let statuses = tokio::join!(
        edge.status("/connect", &[]),
        edge.status("/read", &[]),
        upload
    );
    assert_eq!(statuses, (504, 504, 504));
}

#[tokio::test]
async fn the_backend_is_called_in_the_named_protocol() {
    let (plain, secure) = (
        Backend::echo().await,
        Backend::tls(&["h2", "http/1.1"], echo).await,
    );
    let edge = Edge::serve(&[
        &at("/https", &["backend-protocol: https"]).to("secure"),
        &at("/grpcs", &["backend-protocol: GRPCS"]).to("secure"),
        &at("/grpc", &["backend-protocol: GRPC"]).to("plain"),
        &at("/auto", &["backend-protocol: AUTO_HTTP"]).to("secure"),
        &service_at("plain", &[plain.address]),
        &service_at("secure", &[secure.address]),
    ])
    .await;
    for (path, version) in [
        ("/https", "HTTP/1.1"),
        ("/grpcs", "HTTP/2.0"),
        ("/grpc", "HTTP/2.0"),
    ] {
        assert_eq!(edge.get(path, &[]).await.header("echo-version"), version);
    }
    assert_eq!(edge.secure().await.get("/auto").await.status, 200);
    assert_eq!(edge.status("/auto", &[]).await, 502);
}

#[tokio::test]
async fn a_failed_attempt_is_retried_as_configured() {
    let (failing, mut heard) = RecordedRequests::start(|_| with_status(503)).await;
    let (slow, mut calls) = Backend::scripted().await;
    let on_503 = "proxy-next-upstream: error http_503";
    let edge = Edge::serve(&[
        &at("/default", &[on_503]).to("failing"),
        &at("/five", &[on_503, "proxy-next-upstream-tries: 5"]).to("failing"),
        &at("/any", &["proxy-next-upstream: http_503 non_idempotent"]).to("failing"),
        &at("/other", &["proxy-next-upstream: http_502"]).to("failing"),
        &at(
            "/budget",
            &[
                "proxy-next-upstream: timeout",
                "proxy-read-timeout: 2",
                "proxy-next-upstream-timeout: 1",
            ],
        )
        .to("slow"),
        &service("failing", &[&failing]),
        &service("slow", &[&slow]),
    ])
    .await;
    for (method, path, attempts) in [
        ("GET", "/default", 3),
        ("POST", "/default", 1),
        ("GET", "/five", 5),
        ("POST", "/any", 3),
        ("GET", "/other", 1),
    ] {
        assert_eq!(edge.send(method, path, &[], "").await.status, 503);
        assert_eq!(heard.count(), attempts, "{method} {path}");
    }
    let (status, _held) = tokio::join!(edge.status("/budget", &[]), calls.next());
    assert_eq!((status, slow.connections()), (504, 1));
}

#[tokio::test]
async fn the_backends_own_name_is_kept_from_the_client() {
    let shop = scripted_backend().await;
    let edge = Edge::serve(&[
        &at(
            "/",
            &[
                "upstream-vhost: shop.internal",
                "proxy-redirect-from: http://shop.internal/",
                "proxy-redirect-to: https://$host/shop/",
                "proxy-cookie-domain: shop.internal app.test",
                "proxy-cookie-path: /v1/ /shop/",
            ],
        )
        .to("shop"),
        &service("shop", &[&shop]),
    ])
    .await;
    let response = edge
        .get(
            "/",
            &[
                "x-reply-location: http://shop.internal/cart",
                "x-reply-refresh: 5; url=http://shop.internal/done",
                "x-reply-set-cookie: id=1; Domain=.Shop.Internal; Path=/v1/cart; Secure",
            ],
        )
        .await;
    assert_eq!(response.saw("host"), ["shop.internal"]);
    assert_eq!(response.header("location"), "https://app.test/shop/cart");
    assert_eq!(
        response.header("refresh"),
        "5; url=https://app.test/shop/done"
    );
    assert_eq!(
        response.header("set-cookie"),
        "id=1; Domain=.app.test; Path=/shop/cart; Secure"
    );
    let elsewhere = edge
        .get("/", &["x-reply-location: http://other.test/"])
        .await;
    assert_eq!(elsewhere.header("location"), "http://other.test/");
}

#[tokio::test]
async fn a_response_is_slowed_after_its_first_bytes() {
    let edge = Edge::serve(&[
        &at("/slow", &["limit-rate: 64"]),
        &at("/after", &["limit-rate: 1", "limit-rate-after: 256"]),
    ])
    .await;
    let (content, start) = (noise(160 << 10), Instant::now());
    assert_eq!(
        edge.send("POST", "/slow", &[], content.clone()).await.body,
        content
    );
    assert!(start.elapsed() >= Duration::from_secs(1));
    // At that rate the response would take longer than the test's timeout.
    assert_eq!(
        edge.send("POST", "/after", &[], content.clone()).await.body,
        content
    );
}

#[tokio::test]
async fn a_mirror_gets_a_copy() {
    let (mirror, mut heard) = RecordedRequests::start(|_| with_status(500)).await;
    let edge = Edge::serve(&[
        &at(
            "/whole",
            &["mirror-target: http://mirror.default.svc/copy$request_uri"],
        ),
        &at(
            "/head",
            &[
                "mirror-target: http://mirror.default.svc.cluster.local$request_uri",
                "mirror-host: copy.test",
                "mirror-request-body: off",
            ],
        ),
        &service("mirror", &[&mirror]),
    ])
    .await;
    for (path, copied) in [
        ("/whole?a", ["/copy/whole?a", "mirror.default.svc", "data"]),
        ("/head", ["/head", "copy.test", ""]),
    ] {
        assert_eq!(edge.send("POST", path, &[], "data").await.text(), "data");
        let copy = heard.next().await;
        assert_eq!(
            [copy.header("echo-uri"), copy.saw("host")[0], &copy.text()],
            copied
        );
    }
}
