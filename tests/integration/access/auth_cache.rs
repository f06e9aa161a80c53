//! The cache of an auth server's responses obeys their headers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

/// The auth server admits `X-Token: good`, and adds the header that the request has in `X-Respond`.
async fn serve(snippet: &str) -> (Proxy, Arc<AtomicUsize>, [Backend; 2]) {
    let calls = Arc::new(AtomicUsize::new(0));
    let count = calls.clone();
    let auth = Backend::new(move |request| {
        count.fetch_add(1, SeqCst);
        let headers = request.headers();
        let (name, value) = headers["x-respond"]
            .to_str()
            .unwrap()
            .split_once(": ")
            .unwrap();
        let is_good = headers.get("x-token").is_some_and(|token| token == "good");
        let response = Response::builder().status(if is_good { 200 } else { 401 });
        std::future::ready(response.header(name, value).body(body("")).unwrap())
    })
    .await;
    let app = Backend::echo().await;
    let cached = ingress(
        "app",
        "/",
        &[
            AUTH_URL,
            ("auth-cache-key", "$http_x_respond"),
            ("auth-snippet", snippet),
        ],
    );
    let proxy = Proxy::start(cached + &service("auth", &[&auth]) + &service("app", &[&app])).await;
    (proxy, calls, [auth, app])
}

async fn status(proxy: &Proxy, token: &str, response_header: &str) -> u16 {
    let request = get_with("/", &[("x-token", token), ("x-respond", response_header)]);
    Client::http1(proxy.http).await.fetch(request).await.status
}

#[tokio::test]
async fn a_response_is_kept_no_longer_than_its_headers_allow() {
    let (proxy, _, _servers) = serve("proxy_buffering on;").await;
    for (header, later) in [
        ("x-other: 1", 200),
        ("cache-control: max-age=600", 200),
        ("cache-control: max-age=0", 401),
        ("cache-control: s-maxage=0, max-age=600", 401),
        ("expires: Thu, 01 Jan 1970 00:00:00 GMT", 401),
        ("x-accel-expires: 0", 401),
        ("vary: *", 401),
    ] {
        assert_eq!(status(&proxy, "good", header).await, 200, "{header}");
        assert_eq!(status(&proxy, "revoked", header).await, later, "{header}");
    }
    for header in ["cache-control: max-age=1", "x-accel-expires: 1"] {
        assert_eq!(status(&proxy, "good", header).await, 200);
        eventually(header, async || {
            status(&proxy, "revoked", header).await == 401
        })
        .await;
    }
}

#[tokio::test]
async fn a_response_that_varies_is_kept_for_each_value() {
    let (proxy, calls, _servers) = serve("proxy_buffering on;").await;
    for (token, expected) in [("good", 200), ("bad", 401)].repeat(3) {
        assert_eq!(
            status(&proxy, token, "vary: Accept, X-Token").await,
            expected
        );
    }
    assert_eq!(calls.load(SeqCst), 2);
}

#[tokio::test]
async fn nothing_is_cached_beside_a_snippet_that_restricts_the_cache() {
    let (proxy, _, _servers) = serve("proxy_no_cache $http_x_token;").await;
    assert_eq!(status(&proxy, "good", "x-other: 1").await, 200);
    assert_eq!(status(&proxy, "revoked", "x-other: 1").await, 401);
}
