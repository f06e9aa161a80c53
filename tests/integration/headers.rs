//! What we add to heads, and take out.

use http::Request;

use crate::harness::*;

#[tokio::test]
async fn forwarded_headers_are_ours_whatever_the_client_claims() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let dropped = [
        "forwarded",
        "x-real-ip",
        "x-forwarded-port",
        "x_forwarded_for",
        "x-forwarded_host",
        "x_request_id",
    ];
    for (mut client, scheme) in proxy
        .every_client()
        .await
        .into_iter()
        .zip(["http", "http", "https", "https"])
    {
        let claims = dropped.iter().chain(&[
            "x-forwarded-for",
            "x-forwarded-for",
            "x-forwarded-proto",
            "x-forwarded-host",
            "x-mine",
        ]);
        let request = claims.fold(Request::get("/"), |request, &name| {
            request.header(name, "claimed")
        });
        let response = client.fetch(request.body(body("")).unwrap()).await;
        assert_eq!(response.saw("x-forwarded-for"), ["127.0.0.1"]);
        assert_eq!(response.saw("x-forwarded-proto"), [scheme]);
        assert_eq!(response.saw("x-forwarded-host"), ["app.test"]);
        assert_eq!(response.saw("x-mine"), ["claimed"]);
        for name in dropped {
            assert!(response.saw(name).is_empty(), "{name}");
        }
    }
}

#[tokio::test]
async fn a_good_request_id_is_kept_and_any_other_replaced() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::http1(proxy.http).await;
    let mut id_for = async |sent: &[&str]| {
        let request = sent.iter().fold(Request::get("/"), |request, &id| {
            request.header("x-request-id", id)
        });
        client
            .fetch(request.body(body("")).unwrap())
            .await
            .saw("x-request-id")
            .join(",")
    };
    for good in [
        "7f1c0a52-0d3e-4b6e-9c1a-2f4e5d6c7b8a",
        "Root=1-abc;Self=2",
        &"a".repeat(128),
    ] {
        assert_eq!(id_for(&[good]).await, good);
    }
    let mut made = std::collections::BTreeSet::new();
    for bad in [
        &[][..],
        &[""],
        &["two words"],
        &["\"quoted\""],
        &["a", "b"],
        &[&"a".repeat(129)],
    ] {
        let id = id_for(bad).await;
        assert!(
            id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "{bad:?} gave {id}"
        );
        assert!(made.insert(id));
    }
}

#[tokio::test]
async fn hop_by_hop_fields_stop_here_both_ways() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let hop = "Connection: x-private, x-forwarded-for, host, upgrade\r\nX-Private: 1\r\nKeep-Alive: timeout=5\r\n\
               Proxy-Connection: keep-alive\r\nTE: gzip\r\nUpgrade: h2c\r\nX-Kept: 1\r\n";
    let mut client = proxy
        .raw(format!("GET / HTTP/1.1\r\nHost: app.test\r\n{hop}\r\n"))
        .await;
    let (mut backend, request) = calls.next().await;
    backend
        .send(format!(
            "HTTP/1.1 204 Nothing Here\r\n{hop}Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n\r\n"
        ))
        .await;
    let response = client.read_headers().await;

    let names = |head: &str| {
        let mut names: Vec<_> = head
            .lines()
            .filter_map(|line| Some(line.split_once(':')?.0.to_ascii_lowercase()))
            .collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!(
        names(&request),
        "host x-forwarded-for x-forwarded-host x-forwarded-proto x-kept x-request-id"
    );
    assert_eq!(names(&response), "date server set-cookie set-cookie x-kept");
    assert!(response.starts_with("HTTP/1.1 204 Nothing Here\r\n"));
}

#[tokio::test]
async fn cookies_split_by_http2_are_joined_for_http1() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let request = Request::get("/")
        .header("cookie", "a=1")
        .header("accept", "*/*")
        .header("cookie", "b=2");
    let response = Client::h2c(proxy.http)
        .await
        .fetch(request.body(body("")).unwrap())
        .await;
    assert_eq!(response.saw("cookie"), ["a=1; b=2"]);
}

#[tokio::test]
async fn responses_have_date_and_server_and_keep_the_backends() {
    let app = Backend::new(|_| async {
        http::Response::builder()
            .header("server", "theirs")
            .body(body(""))
            .unwrap()
    })
    .await;
    let proxy = Proxy::start(route("/app").to(&app)).await;
    for mut client in proxy.every_client().await {
        for (path, server) in [("/app", "theirs"), ("/missing", "gunwale")] {
            let response = client.get(path).await;
            assert_eq!(response.header("server"), server);
            assert!(
                httpdate::parse_http_date(response.header("date"))
                    .unwrap()
                    .elapsed()
                    .unwrap()
                    .as_secs()
                    < 60
            );
        }
    }
}

#[tokio::test]
async fn responses_without_a_body_keep_their_length() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/app").to(&app)).await;
    for mut client in proxy.every_client().await {
        for (method, status) in [("HEAD", 200), ("GET", 304)] {
            let request = Request::builder()
                .method(method)
                .uri("/app")
                .body(body(""))
                .unwrap();
            let (response, ()) = tokio::join!(client.fetch(request), async {
                let (mut backend, _) = calls.next().await;
                backend
                    .send(format!(
                        "HTTP/1.1 {status} \r\ncontent-length: 5\r\nconnection: close\r\n\r\n"
                    ))
                    .await;
            });
            assert_eq!(
                (
                    response.status,
                    response.header("content-length"),
                    response.body.len()
                ),
                (status, "5", 0)
            );
        }
    }
    let mut client = proxy
        .raw("HEAD /missing HTTP/1.1\r\nHost: app.test\r\nConnection: close\r\n\r\n")
        .await;
    assert!(client.read_headers().await.starts_with("HTTP/1.1 404"));
    assert_eq!(client.rest().await.unwrap(), "");
}

#[tokio::test]
async fn large_headers_pass_and_headers_over_the_limit_get_431() {
    let backends = [Backend::echo().await, Backend::echo().await.h2c()];
    let proxy = Proxy::start(format!(
        "{}{}",
        route("/1").to(&backends[0]),
        route("/2").to(&backends[1])
    ))
    .await;
    let with_token = |path: &str, size| {
        Request::get(path)
            .header("token", "t".repeat(size))
            .body(body(""))
            .unwrap()
    };
    for mut client in proxy.every_client().await {
        for path in ["/1", "/2"] {
            assert_eq!(
                client.fetch(with_token(path, 50_000)).await.saw("token")[0].len(),
                50_000
            );
        }
        assert_eq!(client.fetch(with_token("/1", 66_000)).await.status, 431);
    }
}
