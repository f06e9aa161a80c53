//! Retries, timeouts and sessions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use http::Response;

use super::*;

/// Fails the first two of every three requests: with the status in the path, or by never answering.
async fn flaky() -> (Backend, Arc<AtomicU32>) {
    let count = Arc::new(AtomicU32::new(0));
    let seen = count.clone();
    let backend = Backend::new(move |request| {
        let fails = seen.fetch_add(1, SeqCst) % 3 < 2;
        async move {
            match request.uri().query().unwrap().parse::<u16>() {
                _ if !fails => echo(request).await,
                Ok(status) => Response::builder()
                    .status(status)
                    .body(body("theirs"))
                    .unwrap(),
                Err(_) => std::future::pending().await,
            }
        }
    });
    (backend.await, count)
}

#[tokio::test]
async fn only_the_listed_statuses_are_retried_and_the_last_response_is_passed_on() {
    let (app, count) = flaky().await;
    let rule = |attempts: u8| {
        under(
            &format!("/{attempts}"),
            &format!(
                "retry: {{codes: [500], attempts: {attempts}, backoff: 1ms}}, {}",
                to("app")
            ),
        )
    };
    let (_proxy, edge) =
        serve(http_route("app", "", &[&rule(0), &rule(1), &rule(2)]) + &service("app", &[&app]))
            .await;
    for (target, expected) in [
        ("/2?500", (200, "mine", 3)),
        ("/1?500", (500, "theirs", 2)),
        ("/0?500", (500, "theirs", 1)),
        ("/2?503", (503, "theirs", 1)),
    ] {
        count.store(0, SeqCst);
        let response = edge.send(Request::post(target), "mine").await;
        assert_eq!(
            (response.status, &*response.text(), count.load(SeqCst)),
            expected,
            "{target}"
        );
    }
}

#[tokio::test]
async fn a_slow_attempt_is_retried_until_the_requests_own_time_is_up() {
    let (app, count) = flaky().await;
    let rules = [
        under(
            "/each",
            &format!(
                "timeouts: {{backendRequest: 500ms}}, retry: {{attempts: 2}}, {}",
                to("app")
            ),
        ),
        under(
            "/whole",
            &format!(
                "timeouts: {{request: 500ms}}, retry: {{attempts: 2}}, {}",
                to("app")
            ),
        ),
        under(
            "/waiting",
            &format!(
                "timeouts: {{request: 500ms}}, retry: {{codes: [500], backoff: 1h}}, {}",
                to("app")
            ),
        ),
    ];
    let (_proxy, edge) = serve(
        http_route("app", "", &rules.each_ref().map(String::as_str)) + &service("app", &[&app]),
    )
    .await;
    for (target, expected) in [
        ("/each?hang", (200, 3)),
        ("/whole?hang", (504, 1)),
        ("/waiting?500", (504, 1)),
    ] {
        count.store(0, SeqCst);
        assert_eq!(
            (
                edge.get("app.test", target).await.status,
                count.load(SeqCst)
            ),
            expected,
            "{target}"
        );
    }
}

#[tokio::test]
async fn a_session_holds_across_replicas_and_weights_until_its_endpoint_goes() {
    let [a, b, c] = [
        Backend::with_text("a").await,
        Backend::with_text("b").await,
        Backend::with_text("c").await,
    ];
    let manifests = |old: &[&Backend], weights: [u8; 2]| {
        let shares = format!(
            "backendRefs: [{{name: old, port: 80, weight: {}}}, {{name: new, port: 80, weight: {}}}]",
            weights[0], weights[1]
        );
        let session = "sessionPersistence: {absoluteTimeout: 1h, cookie: {name: id, lifetimeType: Permanent}}";
        http_route("app", "", &[&format!("{session}, {shares}")])
            + &service("old", old)
            + &service("new", &[&c])
    };
    let (_first, one) = serve(manifests(&[&a, &b], [1, 0])).await;
    let (second, other) = serve(manifests(&[&a, &b], [0, 1])).await;
    let first = one.get("app.test", "/").await;
    let (cookie, attributes) = first.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/; Max-Age=3600; HttpOnly");
    let with = async |edge: Gateway, cookie: &str| {
        edge.send(
            Request::get("/").header("cookie", format!("xid=1; {cookie}")),
            "",
        )
        .await
    };
    for edge in [one, other].repeat(3) {
        let response = with(edge, cookie).await;
        assert_eq!(
            (response.text(), response.headers.get("set-cookie")),
            (first.text(), None)
        );
    }
    let expired = format!("{}.0.0", cookie.split_once('.').unwrap().0);
    for unknown in [&expired, "id=nonsense"] {
        assert_eq!(with(other, unknown).await.text(), "c");
    }

    let survivor = if first.text() == "a" { &b } else { &a };
    second
        .apply(other.with(&[HTTP]) + &manifests(&[survivor], [0, 1]))
        .await;
    let moved = with(other, cookie).await;
    assert!(moved.text() == "c" && moved.header("set-cookie").starts_with("id="));
}

#[tokio::test]
async fn a_session_may_be_in_a_header_as_older_crds_spell_it() {
    let [a, b] = [Backend::with_text("a").await, Backend::with_text("b").await];
    let rule = format!(
        "sessionPersistence: {{type: Header, sessionName: x-session, idleTimeout: 1h}}, {}",
        to("app")
    );
    let (_proxy, edge) = serve(http_route("app", "", &[&rule]) + &service("app", &[&a, &b])).await;
    let mut reached = BTreeSet::new();
    for _ in 0..2 {
        let first = edge.get("app.test", "/").await;
        for _ in 0..3 {
            let again = Request::get("/").header("x-session", first.header("x-session"));
            assert_eq!(edge.send(again, "").await.text(), first.text());
        }
        reached.insert(first.text());
    }
    assert_eq!(reached.len(), 2);
}
