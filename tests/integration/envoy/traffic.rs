//! What one request and its answer cannot show.

use serde_json::json;

use super::*;

const ROUTE: &str = "/route_config/virtual_hosts/0/routes/0/route";

async fn serve(document: Value) -> Proxy {
    Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await
}

#[tokio::test]
async fn weights_hold() {
    let (app, next) = (
        Backend::with_text("app").await,
        Backend::with_text("next").await,
    );
    let mut document = bootstrap(app.address.port());
    let cluster = bootstrap(next.address.port())["static_resources"]["clusters"][0].take();
    let clusters = document["static_resources"]["clusters"]
        .as_array_mut()
        .unwrap();
    clusters.push(with(cluster, "/name", "next".into()));
    let weights = json!([{"name": "app", "weight": 3}, {"name": "next", "weight": 1}]);
    let route = json!({"weighted_clusters": {"clusters": weights}});
    let proxy = serve(with(document, &format!("{FILTER}{ROUTE}"), route)).await;
    let (mut client, mut count) = (Client::http1(proxy.http).await, 0);
    for _ in 0..100 {
        count += usize::from(client.get("/").await.text() == "next");
    }
    assert!((24..=26).contains(&count), "{count}");
}

#[tokio::test]
async fn only_a_retry_policy_brings_a_second_attempt() {
    let policy = json!({"retry_on": "reset"});
    for (policy, attempts) in [(Value::Null, 1), (policy, 2)] {
        let app = Backend::accepting(async |tcp| drop(Raw::new(tcp).read_headers().await)).await;
        let pointer = format!("{FILTER}{ROUTE}/retry_policy");
        let proxy = serve(with(bootstrap(app.address.port()), &pointer, policy)).await;
        assert_eq!(
            (proxy.get("/").await.status, app.connections()),
            (503, attempts)
        );
    }
}

#[tokio::test]
async fn a_websocket_passes_from_behind_a_load_balancer_and_is_logged() {
    let (app, mut calls) = Backend::scripted().await;
    let extension =
        |kind| json!([{"name": "x", "typed_config": {"@type": format!("{TYPES}.{kind}")}}]);
    let mut document = bootstrap(app.address.port());
    for (key, value) in [
        ("upgrade_configs", json!([{"upgrade_type": "websocket"}])),
        (
            "access_log",
            extension("access_loggers.stream.v3.StdoutAccessLog"),
        ),
    ] {
        document = with(document, &format!("{FILTER}/{key}"), value);
    }
    let filters = extension("filters.listener.proxy_protocol.v3.ProxyProtocol");
    let proxy = serve(with(
        document,
        "/static_resources/listeners/0/listener_filters",
        filters,
    ))
    .await;
    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n";
    let header = "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n";
    let mut client = proxy
        .raw(format!("{header}GET / HTTP/1.1\r\nHost: a\r\n{upgrade}"))
        .await;
    let (mut server, _) = calls.next().await;
    server
        .send(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}hi"))
        .await;
    assert!(client.read_headers().await.starts_with("HTTP/1.1 101"));
    assert_eq!(client.take(2).await, b"hi");
    drop((client, server));
    assert_eq!(proxy.logged("status", 101).await["client"], "192.0.2.1");
}

#[tokio::test]
async fn the_verified_client_replaces_a_claimed_one() {
    let (app, ca) = (Backend::echo().await, Identity::new_ca("ca.test"));
    let inline = |pem: String| json!({"inline_string": pem});
    let server = Identity::new("app.test");
    let pair = json!({"certificate_chain": inline(server.certificate_pem()), "private_key": inline(server.key_pem())});
    let common = json!({
        "tls_certificates": [pair], "alpn_protocols": ["h2"],
        "validation_context": {"trusted_ca": inline(ca.certificate_pem())},
    });
    let document = with_tls(
        bootstrap(app.address.port()),
        json!({"common_tls_context": common}),
    );
    let pointer = format!("{FILTER}/forward_client_cert_details");
    let proxy = serve(with(document, &pointer, "SANITIZE_SET".into())).await;
    for (connector, name) in [
        (ca.issue("cart.test").client(), "cart.test"),
        (tls_client(&["h2"]), ""),
    ] {
        let mut client =
            Client::over(connect_tls(proxy.http, "app.test", &connector).await, true).await;
        let request = http::Request::get("/").header("x-forwarded-client-cert", "DNS=admin");
        let response = client.fetch(request.body(body("")).unwrap()).await;
        let seen = response.saw("x-forwarded-client-cert").concat();
        assert_eq!(
            (
                response.status,
                seen.split_once("DNS=").unwrap_or_default().1
            ),
            (200, name)
        );
    }
}

#[tokio::test]
async fn header_names_are_in_lower_case_and_a_normalised_path_is_forwarded() {
    let (app, mut calls) = Backend::scripted().await;
    let pointer = format!("{FILTER}/normalize_path");
    let proxy = serve(with(bootstrap(app.address.port()), &pointer, true.into())).await;
    let mut client =
        (proxy.raw("GET /a/../%7E HTTP/1.1\r\nHost: a\r\nSOAPAction: b\r\n\r\n")).await;
    let (mut backend, head) = calls.next().await;
    assert!(
        head.starts_with("GET /~ HTTP/1.1\r\nhost: a\r\nsoapaction: b\r\n"),
        "{head}"
    );
    backend
        .send("HTTP/1.1 200 OK\r\nETag: c\r\nContent-Length: 0\r\n\r\n")
        .await;
    let head = client.read_headers().await;
    assert!(
        head.contains("etag: c") && head.contains("content-length: 0"),
        "{head}"
    );
}

/// Sends each path to a listener that does not normalise paths, and that blocks some.
async fn assert_refused_and_forwarded(refused: &[&str], forwarded: &[&str]) {
    let app = Backend::echo().await;
    let blocked = |matcher| json!({"match": matcher, "direct_response": {"status": 403}});
    let routes = json!([
        {"match": {"path": "/admin/th%C3%A9"}, "route": {"cluster": "app"}},
        blocked(json!({"path": "/secret.txt"})),
        blocked(json!({"path": "/jobs:purge"})),
        blocked(json!({"prefix": "/admin/"})),
        blocked(json!({"prefix": "/caf%C3%A9/"})),
        blocked(json!({"prefix": "/menü/"})),
        {"match": {"prefix": "/"}, "route": {"cluster": "app"}},
    ]);
    let pointer = format!("{FILTER}/route_config/virtual_hosts/0/routes");
    let proxy = serve(with(bootstrap(app.address.port()), &pointer, routes)).await;
    let get = async |path: &str| {
        let request = format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n");
        proxy.raw(request).await.read_headers().await
    };
    let mut admitted = Vec::new();
    for path in refused {
        if !get(path).await.starts_with("HTTP/1.1 400") {
            admitted.push(path);
        }
    }
    assert!(admitted.is_empty(), "{admitted:?}");
    for path in forwarded {
        let head = get(path).await;
        assert!(head.contains(&format!("echo-uri: {path}\r\n")), "{head}");
    }
}

#[tokio::test]
async fn a_final_dot_segment_does_not_reach_a_blocked_file() {
    let refused = [
        "/secret.txt/.",
        "/secret.txt/%2e",
        "/secret.txt/x/..",
        "/secret.txt%2F.",
        "/jobs%3Apurge/.",
    ];
    assert_refused_and_forwarded(&refused, &["/secret.txt/", "/other.txt/."]).await;
}

#[tokio::test]
async fn a_blocked_path_is_not_reached_by_resolving_dot_segments_last_or_never() {
    let refused = [
        "/a//../secret.txt",
        "/a/b%2F../../secret.txt",
        "/a/;b/../secret.txt",
        "/a/b\\../../admin/x",
        "/%61dmin/../x",
    ];
    assert_refused_and_forwarded(&refused, &["/a//../other.txt", "/a/../b%2Fc"]).await;
}

#[tokio::test]
async fn a_blocked_path_outside_ascii_is_not_reached_in_another_spelling() {
    let refused = ["/café/x", "/caf%c3%a9/x", "/caf%c3%a9/%zz", "/men%C3%BC/x"];
    let forwarded = ["/th%c3%a9/x", "/th%c3%a9/%zz", "/admin/th%C3%A9"];
    assert_refused_and_forwarded(&refused, &forwarded).await;
}
