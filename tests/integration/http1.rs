//! HTTP/1 as odd, old and hostile peers speak it.

use crate::harness::*;

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

#[tokio::test]
async fn ambiguous_requests_are_refused_and_reach_nobody() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for (fields, status) in [
        ("Content-Length: 4\r\nTransfer-Encoding: chunked", 400),
        ("Content-Length: 4\r\nContent-Length: 5", 400),
        ("Content-Length: 4, 5", 400),
        ("Content-Length: +4", 400),
        ("Content-Length: -1", 400),
        ("Content-Length: 0x4", 400),
        ("Content-Length:", 400),
        ("Content-Length: 18446744073709551620", 400),
        ("Content-Length : 4", 400),
        ("Transfer-Encoding: gzip, chunked", 501),
        (
            "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
            501,
        ),
        ("Transfer-Encoding: identity", 501),
        ("Transfer-Encoding:\r\n chunked", 400),
        ("X: a\rTransfer-Encoding: chunked", 400),
        ("X: a\0b", 400),
        ("Host: other.test", 400),
    ] {
        let smuggled = "GET /smuggled HTTP/1.1\r\nHost: app.test\r\n\r\n";
        let mut client = proxy
            .raw(format!(
                "POST / HTTP/1.1\r\nHost: app.test\r\n{fields}\r\n\r\n0\r\n\r\n{smuggled}"
            ))
            .await;
        assert_eq!(client.status().await, status, "{fields}");
        assert_eq!(client.rest().await.unwrap(), "", "{fields}");
    }
    for request in [
        "GET / HTTP/1.1\r\n\r\n",
        "POST / HTTP/1.0\r\nHost: app.test\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "GET / HTTP/1.2\r\nHost: app.test\r\n\r\n",
        "GET /a b HTTP/1.1\r\nHost: app.test\r\n\r\n",
        "\x16\x03\x01\x02\x00",
    ] {
        assert_eq!(proxy.raw(request).await.status().await, 400, "{request:?}");
    }
    assert_eq!(app.connections(), 0);
}

#[tokio::test]
async fn a_malformed_chunk_ends_the_request_unfinished() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for chunk in [
        "2\nab\r\n",
        "2;a\nb\r\nab\r\n",
        "2\r\nabc\r\n",
        "2\r\nab\n",
        "+2\r\nab\r\n",
        " 2\r\nab\r\n",
        "2 2\r\nab\r\n",
        "\r\n",
        "10000000000000002\r\nab\r\n",
        "0\r\n\n",
        "0\r\nGET / HTTP/1.1\r\n\r\n",
    ] {
        let mut client = proxy
            .raw("POST / HTTP/1.1\r\nHost: app.test\r\nTransfer-Encoding: chunked\r\n\r\n")
            .await;
        let (mut backend, _) = calls.next().await;
        client.send(format!("{chunk}0\r\n\r\n")).await;
        assert_eq!(client.status().await, 400, "{chunk:?}");
        assert!(
            !backend.rest().await.unwrap().contains("0\r\n"),
            "{chunk:?}"
        );
    }
}

#[tokio::test]
async fn a_body_is_framed_afresh_and_its_trailers_cannot_pose_as_headers() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let _client = proxy
        .raw("GET / HTTP/1.1\r\nHost: app.test\r\nTransfer-Encoding: CHUNKED\r\n\r\n00A ;x=\"y\"\r\n0123456789\r\n0\r\nHost: b\r\nX-Forwarded-For: c\r\nSum: 1\r\n\r\n")
        .await;
    let (mut backend, head) = calls.next().await;
    assert!(
        head.ends_with("Transfer-Encoding: chunked\r\n\r\n"),
        "{head}"
    );
    assert_eq!(
        backend.read_headers().await,
        "a\r\n0123456789\r\n0\r\nsum: 1\r\n\r\n"
    );
}

#[tokio::test]
async fn pipelined_and_dribbled_requests_are_answered_in_order() {
    let app = Backend::new(|request| async move {
        use http_body_util::BodyExt;
        http::Response::new(body(request.collect().await.unwrap().to_bytes()))
    })
    .await;
    let proxy = Proxy::start(route("/app").to(&app)).await;
    let requests = "POST /app HTTP/1.1\r\nHost: app.test\r\nContent-Length: 3\r\n\r\none\r\n\
                    GET /missing HTTP/1.1\nHost: app.test\n\n\
                    POST /app HTTP/1.1\r\nHost: app.test\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntwo\r\n0\r\n\r\n";
    for piece in [requests.len(), 1] {
        let mut client = Raw::connect(proxy.http).await;
        for bytes in requests.as_bytes().chunks(piece) {
            client.send(bytes).await;
            tokio::task::yield_now().await;
        }
        assert!(
            client
                .until("\r\n\r\none")
                .await
                .starts_with("HTTP/1.1 200")
        );
        assert_eq!(client.status().await, 404);
        assert!(
            client
                .until("\r\n\r\ntwo")
                .await
                .starts_with("HTTP/1.1 200")
        );
    }
}

#[tokio::test]
async fn the_body_of_a_request_that_we_answer_is_never_read_as_a_request() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/app").to(&app)).await;
    let inner = "GET /app HTTP/1.1\r\nHost: app.test\r\n\r\n";
    let outer = format!(
        "POST /missing HTTP/1.1\r\nHost: app.test\r\nContent-Length: {}\r\n\r\n",
        inner.len()
    );

    let mut prompt = proxy.raw(format!("{outer}{inner}{outer}{inner}")).await;
    assert_eq!([prompt.status().await, prompt.status().await], [404, 404]);

    let mut late = proxy.raw(outer).await;
    assert_eq!(late.status().await, 404);
    late.send(inner).await;
    assert_eq!(late.rest().await.unwrap(), "");
    assert_eq!(app.connections(), 0);
}

#[tokio::test]
async fn continue_comes_only_once_the_request_has_somewhere_to_go() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/app").to(&app)).await;
    let expecting = |path| {
        format!(
            "PUT {path} HTTP/1.1\r\nHost: app.test\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        )
    };
    assert_eq!(proxy.raw(expecting("/missing")).await.status().await, 404);

    let mut client = proxy.raw(expecting("/app")).await;
    assert_eq!(client.read_headers().await, "HTTP/1.1 100 Continue\r\n\r\n");
    client.send("hi").await;
    let (mut backend, _) = calls.next().await;
    assert_eq!(backend.take(2).await, b"hi");
    backend
        .send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
        .await;
    assert_eq!(
        client.read_headers().await,
        "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
    );
    backend.send(OK).await;
    assert_eq!(client.status().await, 200);
}

#[tokio::test]
async fn an_http_1_0_client_gets_no_chunks_and_may_keep_its_connection() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").host("").to(&app)).await;
    let request = "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n";
    let mut client = proxy.raw(request).await;
    let (mut backend, head) = calls.next().await;
    assert!(
        head.starts_with(&format!("GET / HTTP/1.1\r\nhost: {}\r\n", proxy.http)),
        "{head}"
    );
    backend.send(format!("HTTP/1.1 103 \r\n\r\n{OK}")).await;
    assert!(
        client
            .until("ok")
            .await
            .ends_with("connection: keep-alive\r\n\r\nok")
    );

    client.send(request).await;
    backend.read_headers().await;
    backend
        .send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
        .await;
    assert!(
        client
            .rest()
            .await
            .unwrap()
            .ends_with("connection: close\r\n\r\nok")
    );
}

#[tokio::test]
async fn improper_responses_become_502() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for response in [
        "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
        "HTTP/1.1 20 OK\r\n\r\n",
        "\0\0\0\x04\0\0\0\0\0",
    ] {
        let mut client = proxy.raw("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await;
        let (mut backend, _) = calls.next().await;
        backend.send(response).await;
        assert_eq!(client.status().await, 502, "{response:?}");
    }
}

#[tokio::test]
async fn a_backend_connection_is_not_reused_after_anything_odd() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for response in [
        &format!("{OK}{OK}"),
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
    ] {
        let (got, rest) = tokio::join!(proxy.get("/"), async {
            let (mut backend, _) = calls.next().await;
            backend.send(response).await;
            backend.rest().await.unwrap()
        });
        assert_eq!(
            (got.text().as_str(), rest.as_str()),
            ("ok", ""),
            "{response:?}"
        );
    }
}

#[tokio::test]
async fn an_upload_goes_on_after_an_early_success() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let head = "POST / HTTP/1.1\r\nHost: app.test\r\nContent-Length: 4\r\n\r\n";
    let mut client = proxy.raw(head).await;
    let (mut backend, _) = calls.next().await;
    backend.send(OK).await;
    assert_eq!(client.status().await, 200);
    client.send(format!("late{head}")).await;
    assert!(backend.read_headers().await.starts_with("latePOST /"));
}

#[tokio::test]
async fn nothing_after_a_malformed_chunk_is_read_as_a_request() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    for bad in ["zz\r\n0\r\n\r\n", "0\r\nbad trailer\r\n\r\n\r\n"] {
        let head = "POST / HTTP/1.1\r\nHost: app.test\r\nTransfer-Encoding: chunked\r\n\r\n";
        let mut client = proxy
            .raw(format!(
                "{head}{bad}GET / HTTP/1.1\r\nHost: app.test\r\n\r\n"
            ))
            .await;
        assert_eq!(client.status().await, 400);
        assert_eq!(client.rest().await.unwrap(), "");
    }
}

#[tokio::test]
async fn an_unreadable_head_request_gets_no_body() {
    let proxy = Proxy::start(route("/")).await;
    let response = proxy
        .raw("HEAD / HTTP/1.1\r\n\r\n")
        .await
        .rest()
        .await
        .unwrap();
    assert!(
        response.starts_with("HTTP/1.1 400") && response.ends_with("\r\n\r\n"),
        "{response}"
    );
}
