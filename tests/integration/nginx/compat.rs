//! `--compat ingress-nginx`.

use std::io::Read;

use super::*;

#[tokio::test]
async fn nginx_defaults_apply() {
    let shop = scripted_backend().await;
    let password = ["auth-type: basic", "auth-secret: users"];
    let edge = Edge::start_compat(
        &[],
        &[
            &at("/", &[]).to("shop").tls(),
            &at("/", &[]).host("plain.test"),
            &at("/", &password).host("staff.test").tls(),
            &at("/.well-known/acme-challenge/token", &[])
                .host("staff.test")
                .named("solver"),
            &users(),
            &service("shop", &[&shop]),
        ],
    )
    .await;
    assert_redirect(&edge.get("/a", &[]).await, 308, "https://app.test/a");
    assert_eq!(
        edge.status("/.well-known/acme-challenge/token", &["host: staff.test"])
            .await,
        200
    );
    assert_eq!(edge.status("/healthz", &["host: unknown.test"]).await, 200);
    assert_eq!(edge.status("/", &["host: unknown.test"]).await, 404);
    let head = "POST / HTTP/1.1\r\nhost: plain.test\r\ncontent-length: 1048577\r\n\r\n";
    assert_eq!(edge.proxy.raw(head).await.status().await, 413);

    let forged = [
        "x-forwarded-for: 10.0.0.1",
        "x-real-ip: 10.0.0.1",
        "x-forwarded-proto: http",
        "proxy: evil",
        "x_user: root",
        "x-reply-server: shop",
    ];
    let response = edge
        .secure()
        .await
        .fetch(request("GET", "/", &forged).map(|()| body("")))
        .await;
    assert_eq!(
        response.header("strict-transport-security"),
        "max-age=31536000; includeSubDomains"
    );
    for (name, value) in [
        ("x-forwarded-for", "127.0.0.1"),
        ("x-real-ip", "127.0.0.1"),
        ("x-original-forwarded-for", "10.0.0.1"),
        ("x-forwarded-host", "app.test"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-scheme", "https"),
        ("x-scheme", "https"),
    ] {
        assert_eq!(response.saw(name), [value], "{name}");
    }
    assert_eq!(response.saw("x-request-id")[0].len(), 32);
    assert!(
        response.saw("proxy").is_empty()
            && response.saw("x_user").is_empty()
            && !response.headers.contains_key("server")
    );
}

#[tokio::test]
async fn nginx_path_rules_apply() {
    let edge = Edge::start_compat(
        &[],
        &[
            &at("/docs/", &[]),
            &at("/shop", &[]),
            &at("/shop", &[]).host("regex.test"),
            &at("/api/.*", &["use-regex: true"])
                .host("regex.test")
                .named("api"),
        ],
    )
    .await;
    assert_redirect(
        &edge.get("/docs?a", &[]).await,
        301,
        "http://app.test/docs/?a",
    );
    assert_eq!(edge.status("/SHOPping", &[]).await, 404);
    assert_eq!(edge.status("/SHOPping", &["host: regex.test"]).await, 200);
}

#[tokio::test]
async fn the_config_map_sets_defaults_and_is_followed() {
    let ingresses = joined(&[
        &at("/", &[]),
        &at(
            "/own",
            &[
                "allowlist-source-range: 192.0.2.0/24",
                "custom-headers: default/extra",
            ],
        ),
    ]);
    let maps = config_map("extra", &["X-Team: shop"]) + &config_map("in", &["X-Edge: $host"]);
    let edge = Edge::start_compat(
        &[
            "use-forwarded-headers: true",
            "whitelist-source-range: 10.0.0.0/8",
            "block-user-agents: ~*bot",
            "hsts: false",
            "proxy-set-headers: default/in",
            "add-headers: default/in",
            "global-allowed-response-headers: X-Team",
        ],
        &[&ingresses, &maps],
    )
    .await;
    let (inside, partner) = ("x-forwarded-for: 10.0.0.1", "x-forwarded-for: 192.0.2.1");
    let response = edge.get("/", &[inside]).await;
    assert_eq!(
        (
            response.saw("x-edge"),
            response.header("x-edge"),
            response.saw("x-real-ip")
        ),
        (vec!["app.test"], "app.test", vec!["10.0.0.1"])
    );
    assert_eq!(edge.get("/own", &[partner]).await.header("x-team"), "shop");
    for (path, headers) in [
        ("/", &[partner][..]),
        ("/own", &[inside]),
        ("/", &[inside, "user-agent: Bot"]),
    ] {
        assert_eq!(edge.status(path, headers).await, 403, "{path} {headers:?}");
    }
    assert!(
        !edge
            .secure()
            .await
            .get("/")
            .await
            .headers
            .contains_key("strict-transport-security")
    );

    edge.apply(&[&config_map("controller", &[]), &ingresses, &maps])
        .await;
    assert_eq!(
        edge.get("/", &[partner]).await.saw("x-real-ip"),
        ["127.0.0.1"]
    );
    assert_eq!(edge.status("/own", &[partner]).await, 503);
}

#[tokio::test]
async fn responses_are_compressed_for_those_who_ask() {
    let shop = scripted_backend().await;
    let edge = Edge::start_compat(
        &["use-gzip: true", "enable-brotli: true"],
        &[&at("/", &[]).to("shop"), &service("shop", &[&shop])],
    )
    .await;
    let (text, html) = (
        "A line of text.\n".repeat(20_000),
        "x-reply-content-type: text/html; charset=utf-8",
    );
    for (accepted, coding) in [
        ("gzip", "gzip"),
        ("gzip, br", "br"),
        ("br;q=0, gzip", "gzip"),
    ] {
        let response = edge
            .send(
                "POST",
                "/",
                &[
                    html,
                    &format!("accept-encoding: {accepted}"),
                    "x-reply-etag: \"1\"",
                ],
                text.clone(),
            )
            .await;
        assert_eq!(
            (response.header("content-encoding"), response.header("etag")),
            (coding, "W/\"1\"")
        );
        let mut decoder: Box<dyn Read> = match coding {
            "br" => Box::new(brotli::Decompressor::new(&response.body[..], 4096)),
            _ => Box::new(flate2::read::GzDecoder::new(&response.body[..])),
        };
        assert!(
            std::io::read_to_string(&mut decoder).unwrap() == text
                && response.body.len() < text.len() / 10
        );
    }
    let gzip = "accept-encoding: gzip";
    for headers in [
        &[html][..],
        &[gzip, "x-reply-content-type: image/png"],
        &[gzip, html, "x-reply-content-encoding: zstd"],
        &[gzip, html, "x-want: 206"],
    ] {
        assert!(
            edge.send("POST", "/", headers, text.clone()).await.text() == text,
            "{headers:?}"
        );
    }
}

#[tokio::test]
async fn nginx_metrics_tell_a_canary_from_its_primary() {
    let new = Backend::with_text("new").await;
    let edge = Edge::start_compat(
        &[],
        &[
            &at("/shop", &[]).named("shop"),
            &at("/shop", &["canary: true", "canary-by-header: canary"])
                .named("shop-canary")
                .to("new"),
            &service("new", &[&new]),
        ],
    )
    .await;
    for headers in [&[][..], &[], &["canary: always"]] {
        assert_eq!(edge.status("/shop/cart", headers).await, 200);
    }
    assert_eq!(edge.send("ODD", "/shop", &[], "").await.status, 200);
    edge.proxy.printed("ODD").await;
    let labels = r#"namespace="default" ingress="shop" host="app.test" path="/shop" method="GET" status="200" controller_class="k8s.io/ingress-nginx""#;
    for name in [
        "requests",
        "request_duration_seconds_count",
        "response_duration_seconds_count",
        "response_size_count",
    ] {
        for (canary, count) in [("", 2.0), ("default-new-80", 1.0)] {
            assert_eq!(
                edge.proxy
                    .metric(&format!(
                        r#"nginx_ingress_controller_{name} {labels} canary="{canary}""#
                    ))
                    .await,
                count,
                "{name}"
            );
        }
    }
    assert_eq!(
        edge.proxy
            .metric("nginx_ingress_controller_config_last_reload_successful")
            .await,
        1.0
    );
    assert!(
        !edge
            .proxy
            .admin_get("/metrics")
            .await
            .text()
            .contains("ODD")
    );
}

#[tokio::test]
async fn the_nginx_log_format_is_written_and_stays_one_line() {
    let agent = "user-agent: a \"b\"";
    let usual = Edge::start_compat(&[], &[&at("/", &[])]).await;
    usual.get("/a?b", &[agent]).await;
    let line = &usual.proxy.printed("/a?b").await[0];
    assert!(
        line.starts_with("127.0.0.1 - - [")
            && line.contains(r#"] "GET /a?b HTTP/1.1" 200 0 "-" "a \x22b\x22" "#),
        "{line}"
    );
    assert!(
        line.contains(&format!(" [default-app-80] [] {} ", usual.app.address)),
        "{line}"
    );

    let format = r#"log-format-upstream: {"status": $status, "agent": "$http_user_agent", "uri": "$uri", "ingress": "$ingress_name"}"#;
    let own = Edge::start_compat(&[format, "log-format-escape-json: true"], &[&at("/", &[])]).await;
    own.get("/a%0Ab", &[agent]).await;
    assert_eq!(
        own.proxy.logged("status", 200).await,
        json!({"status": 200, "agent": "a \"b\"", "uri": "/a%0Ab", "ingress": "at"})
    );
}

#[tokio::test]
async fn tcp_and_udp_services_get_their_ports() {
    let (pod, mut calls) = Backend::scripted().await;
    let dns = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let ip = spare_address();
    let udp = service_at("dns", &[dns.local_addr().unwrap()])
        .replace(r#""port":"#, r#""protocol":"UDP","port":"#);
    let http = format!("--http={ip}:0");
    let flags = [
        COMPAT[0],
        &http,
        "--tcp-services-configmap=default/tcp",
        "--udp-services-configmap=default/udp",
    ];
    let _edge = Edge::start(
        &[
            &config_map(
                "tcp",
                &[
                    "15432: default/db:80",
                    "15433: default/db:80:PROXY:PROXY",
                    "bad: entry",
                ],
            ),
            &config_map("udp", &["15353: default/dns:80"]),
            &service("db", &[&pod]),
            &udp,
        ],
        &flags,
    )
    .await;
    let announced = "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\nhello\r\n\r\n";
    for (port, sent, start) in [
        (15432, "hello\r\n\r\n", "hello"),
        (15433, announced, "PROXY TCP4 192.0.2.1 "),
    ] {
        let mut client = Raw::connect((ip, port).into()).await;
        client.send(sent).await;
        let (_server, got) = calls.next().await;
        assert!(
            got.starts_with(start) && got.ends_with("hello\r\n\r\n"),
            "{got}"
        );
    }
    let client = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    client.send_to(b"query", (ip, 15353)).await.unwrap();
    assert_eq!(soon("a datagram", dns.recv(&mut [0; 16])).await.unwrap(), 5);
}

#[tokio::test]
async fn an_unsupported_global_access_control_keeps_a_new_pod_unready() {
    let (folder, app) = (tempfile::TempDir::new().unwrap(), Backend::echo().await);
    let write = |keys| {
        let manifests = joined(&[
            &config_map("controller", keys),
            &at("/", &[]),
            &service("app", &[&app]),
        ]);
        std::fs::write(folder.path().join("next.tmp"), manifests).unwrap();
        std::fs::rename(
            folder.path().join("next.tmp"),
            folder.path().join("all.yaml"),
        )
        .unwrap();
    };
    write(&["enable-modsecurity: true"]);
    let proxy = Proxy::listening(
        Proxy::command()
            .args(["ingress", "--from"])
            .arg(folder.path())
            .args(COMPAT),
    )
    .await;
    proxy.wait_for_log("enable-modsecurity").await;
    assert_eq!(proxy.admin_get("/readyz").await.status, 503);
    write(&["proxy-body-size: 1"]);
    proxy.until_ready().await;

    // One that is running keeps the settings that it has.
    write(&["block-cidrs: everyone"]);
    proxy.wait_for_log("block-cidrs").await;
    assert_eq!(proxy.admin_get("/readyz").await.status, 200);
    assert_eq!(
        Client::http1(proxy.http).await.post("/", "ab").await.status,
        413
    );
}

#[tokio::test]
async fn global_access_control_covers_the_default_backend_and_outlasts_its_config_map() {
    let ingress = at("/", &["server-snippet: location /ping { return 204; }"]);
    let keys = config_map(
        "controller",
        &[
            "block-cidrs: 127.0.0.0/8",
            "allow-snippet-annotations: true",
        ],
    );
    let edge = Edge::start(
        &[&keys, &ingress],
        &[
            COMPAT[0],
            COMPAT[1],
            "--default-backend-service=default/app",
        ],
    )
    .await;
    edge.apply(&[&ingress, &at("/new", &[])]).await;
    edge.proxy.wait_for_log("does not exist").await;
    for (host, path) in [
        ("host: app.test", "/new"),
        ("host: app.test", "/ping"),
        ("host: unknown.test", "/"),
    ] {
        assert_eq!(edge.status(path, &[host]).await, 403, "{host} {path}");
    }
}
