//! What the admin page is given, and who may see it. tests/page has the page itself.

mod diagnosis;

use http::{Request, Response};
use serde_json::{Value, json};

use crate::harness::*;

fn column(list: &Value, field: &str) -> Value {
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(field).unwrap().clone())
        .collect()
}

#[tokio::test]
async fn routes_are_searched_and_paged_with_their_source_and_problems() {
    let app = Backend::echo().await;
    let routes = (0..30).map(|index| route(&format!("/r{index:02}")).to(&app).to_string());
    let proxy = Proxy::start(
        routes.collect::<String>()
            + &route("/odd")
                .annotated("gunwale.dev/nonsense", "1")
                .to_string(),
    )
    .await;

    let found = proxy
        .api("/api/page/routes?q=APP.test/r1+ingress&offset=8&limit=5")
        .await;
    assert_eq!(
        (&found["total"], column(&found, "/match")),
        (&json!(10), json!(["prefix /r18", "prefix /r19"]))
    );
    assert!(
        found["items"][0]["object"]["file"]
            .as_str()
            .unwrap()
            .ends_with("manifests.yaml")
    );
    for list in ["routes?q=degraded", "problems"] {
        assert_eq!(
            column(
                &proxy.api(&format!("/api/page/{list}")).await,
                "/problems/0/reason"
            ),
            json!(["UnknownAnnotation"])
        );
    }
}

#[tokio::test]
async fn a_failing_endpoint_shows_as_ejected_and_its_failures_outlast_a_scanners() {
    let (well, ill) = (
        Backend::echo().await,
        Backend::new(|_| async { Response::builder().status(500).body(body("")).unwrap() }).await,
    );
    let proxy = Proxy::start(route("/api").to(&well).to(&ill)).await;
    eventually("an ejection", async || {
        proxy.get("/api/a;sid=hush?token=hush").await;
        proxy.api("/api/page/backends").await["items"][0]["available"] == 1
    })
    .await;
    let worst = proxy.api("/api/page/backends").await["items"][0]["endpoints"][0].take();
    assert_eq!(
        (&worst["address"], &worst["ejections"]),
        (&json!(ill.address), &json!(1))
    );

    let mut scanner = Client::http1(proxy.http).await;
    for _ in 0..200 {
        scanner.get("/wp-admin").await;
    }
    let failures = proxy.api("/api/page/failures").await;
    assert_eq!(
        (&failures["total"], &failures["items"][0]["reason"]),
        (&json!(55), &json!("no_route"))
    );
    assert_eq!(
        column(
            &proxy.api("/api/page/failures?q=backend_error").await,
            "/path"
        ),
        json!(vec!["/api/a"; 5])
    );
    assert_eq!(proxy.api("/api/page/overview").await["serverErrors"], 5);
}

#[tokio::test]
async fn certificates_come_by_expiry_and_their_series_go_with_them() {
    let tls = |name: &str, identity| {
        route("/")
            .named(name)
            .host(&format!("{name}.test"))
            .tls(name)
            .to_string()
            + &secret(name, &identity)
    };
    let fresh = tls("a", Identity::new("a.test"));
    let proxy = Proxy::start(fresh.clone() + &tls("z", Identity::expired("z.test"))).await;
    assert_eq!(
        column(&proxy.api("/api/page/certificates").await, "/hosts/0"),
        json!(["z.test", "a.test"])
    );
    let expiry = async || {
        proxy
            .metric(
                r#"gunwale_certificate_expiry_timestamp_seconds host="z.test" namespace="default""#,
            )
            .await
    };
    assert!((1.0..jiff::Timestamp::now().as_second() as f64).contains(&expiry().await));
    proxy.apply(fresh).await;
    assert_eq!(expiry().await, 0.0);
}

#[tokio::test]
async fn the_page_is_read_only_and_not_for_another_sites_name() {
    let proxy = Proxy::start("").await;
    for path in [
        "/",
        "/page/index.html",
        "/api/page/routes",
        "/api/explain?url=a.test",
    ] {
        for (method, host, status) in [
            ("GET", "localhost:1", 200),
            ("GET", "rebound.test", 403),
            ("POST", "localhost", 405),
        ] {
            let request = Request::builder()
                .method(method)
                .uri(path)
                .header("host", host);
            let response = Client::http1(proxy.admin)
                .await
                .fetch(request.body(body("")).unwrap())
                .await;
            assert_eq!(response.status, status, "{method} {host}{path}");
            assert!(
                status != 200
                    || response
                        .header("content-security-policy")
                        .starts_with("default-src 'none'")
            );
        }
    }
}

#[tokio::test]
async fn the_demo_generates_traffic_that_its_log_leaves_out() {
    let demo = Proxy::run(Proxy::command().arg("demo")).await;
    eventually("visitors", async || {
        demo.api("/api/page/overview").await["requests"].as_u64() > Some(5)
    })
    .await;
    demo.get_from("shop.localhost", "/mine").await;
    assert_eq!(
        demo.printed("/mine")
            .await
            .iter()
            .filter(|line| line.starts_with('{'))
            .count(),
        1
    );
}
