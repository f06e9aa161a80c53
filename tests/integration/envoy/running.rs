//! What changes while it runs: secrets, and orders from the admin port.

use serde_json::json;
use tokio::net::TcpStream;

use super::*;

async fn is_presented(proxy: &Proxy, identity: &Identity) -> bool {
    identity.is_presented_on(&connect_tls(proxy.http, "app.test", &tls_client(&[])).await)
}

#[tokio::test]
async fn a_pair_in_files_is_waited_for_and_followed() {
    let mount = Mount::empty();
    let file = |name| json!({"filename": mount.path(name)});
    let pair = json!({"certificate_chain": file("tls.crt"), "private_key": file("tls.key")});
    let context = json!({"common_tls_context": {"tls_certificates": [pair]}});
    let saved = BootstrapFile::new(with_tls(bootstrap(1), context).to_string());
    let proxy = Proxy::listening(&mut saved.command()).await;
    proxy.wait_for_log("tls.crt").await;
    assert_eq!(proxy.admin_get("/ready").await.status, 503);
    for identity in ["app.test"; 2].map(Identity::new) {
        mount.swap(&identity, &identity);
        proxy.until_ready().await;
        eventually("the pair", async || is_presented(&proxy, &identity).await).await;
    }
    assert_eq!(proxy.admin_get("/ready").await.text(), "LIVE\n");
}

#[tokio::test]
async fn an_sds_file_is_followed_and_a_bad_one_changes_nothing() {
    let (app, sds) = (Backend::echo().await, BootstrapFile::new(""));
    let save = |server: &Identity, validation: Value| {
        let kind = format!("{TYPES}.transport_sockets.tls.v3.Secret");
        let pair = json!({
            "certificateChain": {"inlineString": server.certificate_pem()},
            "privateKey": {"inlineString": server.key_pem()},
        });
        let resources = json!({"resources": [
            {"@type": kind, "name": "pair", "tlsCertificate": pair},
            {"@type": kind, "name": "trust", "validationContext": validation},
        ]});
        std::fs::write(sds.path(), resources.to_string()).unwrap();
    };
    let trusting = |ca: &Identity| json!({"trustedCa": {"inlineString": ca.certificate_pem()}});
    let [first, second] = ["app.test"; 2].map(Identity::new);
    let [ca, next_ca] = ["ca.test", "next.test"].map(Identity::new_ca);
    save(&first, trusting(&ca));
    let secret =
        |name| json!({"name": name, "sds_config": {"path_config_source": {"path": sds.path()}}});
    let common = json!({
        "alpn_protocols": ["h2"],
        "tls_certificate_sds_secret_configs": [secret("pair")],
        "validation_context_sds_secret_config": secret("trust"),
    });
    let context = json!({"require_client_certificate": true, "common_tls_context": common});
    let saved = BootstrapFile::new(with_tls(bootstrap(app.address.port()), context).to_string());
    let proxy = Proxy::run(&mut saved.command()).await;
    let admits = async |ca: &Identity| {
        let stream = connect_tls(proxy.http, "app.test", &ca.issue("cart.test").client()).await;
        let request = http::Request::get("/").body(body("")).unwrap();
        Client::over(stream, true).await.send(request).await.is_ok()
    };
    assert!(is_presented(&proxy, &first).await && admits(&ca).await && !admits(&next_ca).await);

    save(&second, trusting(&next_ca));
    eventually("the second", async || is_presented(&proxy, &second).await).await;
    assert!(!admits(&ca).await && admits(&next_ca).await);

    save(
        &second,
        with(trusting(&ca), "/crl", json!({"filename": "crl"})),
    );
    assert!(
        proxy
            .wait_for_log("crl: is not supported")
            .await
            .contains("last good")
    );
    std::fs::write(sds.path(), "{\"resources\": [").unwrap();
    let stale = async || proxy.metric("gunwale_last_good").await;
    proxy.wait_for_log("envoy.yaml:1: ").await;
    eventually("the metric", async || stale().await > 0.0).await;
    assert!(is_presented(&proxy, &second).await && !admits(&ca).await && admits(&next_ca).await);
}

/// Its first listener is inbound, and its second is not.
async fn two_listeners(app: &Backend, flags: &[&str]) -> Proxy {
    let mut document = bootstrap(app.address.port());
    let listeners = document["static_resources"]["listeners"]
        .as_array_mut()
        .unwrap();
    listeners.push(listeners[0].clone());
    listeners[0]["traffic_direction"] = "INBOUND".into();
    Proxy::run(
        BootstrapFile::new(document.to_string())
            .command()
            .args(flags),
    )
    .await
}

async fn order(proxy: &Proxy, query: &str) -> u16 {
    let mut admin = Client::http1(proxy.admin).await;
    admin
        .post(&format!("/drain_listeners{query}"), "")
        .await
        .status
}

async fn until_closed(address: std::net::SocketAddr) {
    eventually("a closed port", async || {
        TcpStream::connect(address).await.is_err()
    })
    .await;
}

#[tokio::test]
async fn draining_closes_the_chosen_listeners_and_leaves_their_connections() {
    let app = Backend::echo().await;
    let mut proxy = two_listeners(&app, &[]).await;
    let mut open = [
        Client::http1(proxy.http).await,
        Client::h2c(proxy.http).await,
    ];
    assert_eq!(proxy.admin_get("/drain_listeners").await.status, 405);
    assert_eq!(order(&proxy, "?skip_exit").await, 400);
    assert_eq!(order(&proxy, "?inboundonly").await, 200);
    until_closed(proxy.http).await;
    assert_eq!(Client::http1(proxy.https).await.get("/").await.status, 200);
    assert_eq!(order(&proxy, "").await, 200);
    until_closed(proxy.https).await;
    for client in &mut open {
        assert_eq!(client.get("/").await.status, 200);
    }
    assert_eq!(proxy.admin_get("/ready").await.status, 200);
    proxy.terminate();
    assert!(proxy.exited().await.success());
}

#[tokio::test]
async fn a_graceful_drain_asks_clients_to_close_before_the_listener_closes() {
    let app = Backend::echo().await;
    let proxy = two_listeners(&app, &["--drain-time-s", "0"]).await;
    assert_eq!(order(&proxy, "?graceful&skip_exit").await, 200);
    let is_sent_away = async || proxy.get("/").await.headers.contains_key("connection");
    eventually("Connection: close", is_sent_away).await;
    assert_eq!(order(&proxy, "?graceful").await, 200);
    until_closed(proxy.http).await;
}

#[tokio::test]
async fn requests_are_counted_under_envoys_names_too() {
    let app = Backend::echo().await;
    let proxy = two_listeners(&app, &[]).await;
    assert_eq!(proxy.get("/").await.status, 200);
    eventually("the count", async || {
        proxy.metric("gunwale_requests_total").await == 1.0
    })
    .await;
    let page = proxy.admin_get("/stats/prometheus").await.text();
    for line in [
        "envoy_server_live 1",
        r#"envoy_http_downstream_rq_xx{envoy_response_code_class="2",envoy_http_conn_manager_prefix="in"} 1"#,
        r#"envoy_cluster_upstream_rq{envoy_response_code="200",envoy_cluster_name="app"} 1"#,
        r#"envoy_cluster_upstream_rq_total{envoy_cluster_name="app"} 1"#,
        "# TYPE gunwale_requests_total counter",
    ] {
        assert!(
            page.lines().any(|found| found == line),
            "{line} is not in {page}"
        );
    }
}

#[tokio::test]
async fn limits_hold_for_their_own_listener() {
    let app = Backend::echo().await;
    let mut document = bootstrap(app.address.port());
    let listeners = document["static_resources"]["listeners"]
        .as_array_mut()
        .unwrap();
    listeners.push(listeners[0].clone());
    let options = json!({"idle_timeout": "0.5s"});
    let document = with(
        document,
        &format!("{FILTER}/common_http_protocol_options"),
        options,
    );
    let proxy = Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await;
    let mut long_timeout = Client::http1(proxy.https).await;
    assert_eq!(Raw::connect(proxy.http).await.rest().await.unwrap(), "");
    assert_eq!(long_timeout.get("/").await.status, 200);
}

#[tokio::test]
async fn no_interpretation_of_a_normalised_path_bypasses_a_direct_response() {
    let app = Backend::echo().await;
    let routes = json!([
        {"match": {"prefix": "/admin"}, "direct_response": {"status": 403}},
        {"match": {"prefix": "/"}, "route": {"cluster": "app"}},
    ]);
    let pointer = format!("{FILTER}/route_config/virtual_hosts/0/routes");
    let document = with(bootstrap(app.address.port()), &pointer, routes);
    let document = with(document, &format!("{FILTER}/normalize_path"), true.into());
    let proxy = Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await;
    for (path, status) in [
        ("/a/..;/admin", 400),
        (r"/a\..\admin", 400),
        ("/a;b//c", 200),
    ] {
        let mut raw = proxy
            .raw(format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n"))
            .await;
        assert_eq!(raw.status().await, status, "{path}");
    }
}
