//! Nothing is reachable that no rule exposes.

use http::Request;

use crate::harness::*;

async fn status(proxy: &Proxy, start: &str, host: &str) -> u16 {
    proxy
        .raw(format!("{start} HTTP/1.1\r\nHost: {host}\r\n\r\n"))
        .await
        .status()
        .await
}

#[tokio::test]
async fn the_host_is_matched_without_case_port_or_final_dot() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    assert_eq!(
        proxy.get_from("APP.test.:8080", "/").await.saw("host"),
        ["APP.test.:8080"]
    );
    for host in [
        "other.test",
        "x.app.test",
        "app.test..",
        "[::1]:80",
        &app.address.to_string(),
    ] {
        assert_eq!(status(&proxy, "GET /", host).await, 404, "{host}");
    }
    for host in [
        "",
        ":80",
        "user@app.test",
        "app.test:80@other",
        "app.test/x",
        "app.test:x",
        "app.test other",
        "app.test,other",
    ] {
        assert_eq!(status(&proxy, "GET /", host).await, 400, "{host}");
    }
}

#[tokio::test]
async fn the_target_names_a_rule_and_never_an_address() {
    let (app, hidden) = (Backend::echo().await, Backend::echo().await);
    let proxy = Proxy::start(route("/").to(&app)).await;
    let response = proxy.get_from("other.test", "http://app.test/a?b").await;
    assert_eq!(
        (response.header("echo-uri"), response.saw("host")),
        ("/a?b", vec!["app.test"])
    );

    let address = hidden.address;
    assert_eq!(
        status(&proxy, &format!("GET http://{address}/"), "app.test").await,
        404
    );
    assert_eq!(
        status(
            &proxy,
            &format!("GET http://app.test@{address}/"),
            "app.test"
        )
        .await,
        400
    );
    assert_eq!(
        status(&proxy, &format!("CONNECT {address}"), "app.test").await,
        405
    );
    for start in [
        "GET a",
        "GET ftp://app.test/",
        "OPTIONS *",
        "GET /a#/../b",
        "GET /%zz",
    ] {
        assert_eq!(status(&proxy, start, "app.test").await, 400, "{start}");
    }
    assert_eq!(hidden.connections(), 0);
}

#[tokio::test]
async fn a_host_header_that_differs_from_the_uri_authority_is_refused() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::h2c(proxy.http).await;
    for (host, status) in [("other.test", 400), ("App.test", 200)] {
        assert_eq!(
            client
                .fetch(
                    Request::get("/")
                        .header("host", host)
                        .body(body(""))
                        .unwrap()
                )
                .await
                .status,
            status
        );
    }
}

#[tokio::test]
async fn the_backend_gets_only_paths_inside_the_rule() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/public").to(&app)).await;
    for (sent, got) in [
        ("/x/../%70ublic/./a?/../%zz", "/public/a?/../%zz"),
        ("/public/group%2fproject", "/public/group%2fproject"),
        ("/public//a;v=1", "/public//a;v=1"),
    ] {
        assert_eq!(proxy.get(sent).await.header("echo-uri"), got);
    }
    for outside in [
        "/publicx",
        "/public/../admin",
        "/public/%2e%2E/admin",
        "/public%2Fa",
        "/PUBLIC",
    ] {
        assert_eq!(proxy.get(outside).await.status, 404, "{outside}");
    }
}

#[tokio::test]
async fn no_other_interpretation_of_a_path_escapes_its_rule() {
    let (app, site) = (Backend::echo().await, Backend::echo().await);
    let protected = route("/admin")
        .to(&site)
        .annotated("gunwale.dev/https-redirect", "true");
    let proxy = Proxy::start(format!(
        "{}{}{protected}",
        route("/public").to(&app),
        route("/").to(&site)
    ))
    .await;
    for trick in [
        "/public/..%2Fx",
        "/public/..;/x",
        "/public/..\\x",
        "/public/%2e%2e%5cx",
        "/public/a%2F%2F..%2F..%2Fx",
        "//admin",
        "/admin;x",
        "/admin%2Fx",
        "/x%2F..%2Fadmin",
    ] {
        assert_eq!(
            status(&proxy, &format!("GET {trick}"), "app.test").await,
            400,
            "{trick}"
        );
    }
    assert_eq!((app.connections(), site.connections()), (0, 0));
    // The rule for `/` exposes this path of its backend however it is read.
    assert_eq!(proxy.get("/public;v=1").await.status, 200);
    assert_eq!(app.connections(), 0);
}

#[tokio::test]
async fn a_rule_without_endpoints_answers_503_rather_than_give_way() {
    let site = Backend::echo().await;
    let proxy = Proxy::start(format!("{}{}", route("/").to(&site), route("/api"))).await;
    assert_eq!(proxy.get("/api/x").await.status, 503);
    assert_eq!(proxy.logged("status", 503).await["failure"], "no_endpoint");
}

#[tokio::test]
async fn plain_http_is_redirected_only_when_asked() {
    let app = Backend::echo().await;
    let strict = route("/strict")
        .to(&app)
        .annotated("gunwale.dev/https-redirect", "true");
    let proxy = Proxy::start(format!(
        "{}{strict}{}",
        route("/").to(&app).tls("app"),
        secret("app", &Identity::new("app.test"))
    ))
    .await;
    assert_eq!(proxy.get("/").await.status, 200);
    let response = proxy.get_from("app.test:8080", "/strict/a?b").await;
    assert_eq!(
        (response.status, response.header("location")),
        (308, "https://app.test/strict/a?b")
    );
    assert_eq!(
        Client::tls(proxy.https, "h2")
            .await
            .get("/strict")
            .await
            .status,
        200
    );
}
