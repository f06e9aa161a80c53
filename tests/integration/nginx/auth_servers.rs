use super::*;

const URL: &str = "auth-url: http://auth.default.svc/check?host=$host";
const SIGNED_IN: &str = "cookie: session=ann";

/// Judges by the cookie.
pub(super) async fn auth_server() -> (Backend, RecordedRequests) {
    RecordedRequests::start(|call| match call.saw("cookie")[..] {
        ["session=ann"] => with_status(202)
            .header("x-user", "ann")
            .header("x-private", "1")
            .header("set-cookie", "fresh=1"),
        ["session=quiet"] => with_status(202).header("x-user", "ann"),
        ["session=bare"] => with_status(200),
        ["session=banned"] => with_status(403),
        ["session=odd"] => with_status(302),
        _ => with_status(401).header("www-authenticate", "Bearer"),
    })
    .await
}

#[tokio::test]
async fn the_auth_server_gets_the_requests_details_and_decides() {
    let (server, mut heard) = auth_server().await;
    let edge = Edge::serve(&[
        &at("/", &[URL, "auth-response-headers: X-User, X-Groups"]),
        &service("auth", &[&server]),
    ])
    .await;
    let forged = [
        "x-user: root",
        "x-groups: admin",
        "x_groups: admin",
        "x-original-url: http://public.test/",
    ];
    let response = edge
        .send(
            "POST",
            "/a?b",
            &[&forged[..], &[SIGNED_IN]].concat(),
            "data",
        )
        .await;
    assert_eq!(
        (response.text(), response.saw("x-user")),
        ("data".into(), vec!["ann"])
    );
    assert!(
        ["x-groups", "x_groups", "x-private"]
            .iter()
            .all(|name| response.saw(name).is_empty())
    );
    let call = heard.next().await;
    assert_eq!(
        [
            call.header("echo-method"),
            call.header("echo-uri"),
            &call.text()
        ],
        ["GET", "/check?host=app.test", ""]
    );
    for (name, value) in [
        ("host", "auth.default.svc"),
        ("x-original-url", "http://app.test/a?b"),
        ("x-original-method", "POST"),
        ("x-auth-request-redirect", "/a?b"),
        ("x-real-ip", "127.0.0.1"),
    ] {
        assert_eq!(call.saw(name), [value]);
    }
    assert!(
        edge.get("/", &["cookie: session=bare", "x-user: root"])
            .await
            .saw("x-user")
            .is_empty()
    );
    assert_eq!(edge.status("/", &["cookie: session=banned"]).await, 403);
    assert_eq!(edge.status("/", &["cookie: session=odd"]).await, 500);
    let refusal = edge.get("/", &[]).await;
    assert_eq!(
        (refusal.status, refusal.header("www-authenticate")),
        (401, "Bearer")
    );
    assert_eq!(server.connections(), 1);

    drop(server);
    assert_eq!(edge.status("/", &[SIGNED_IN]).await, 500);
}

#[tokio::test]
async fn an_unauthenticated_client_is_sent_to_sign_in_and_back() {
    let (server, _heard) = auth_server().await;
    let edge = Edge::serve(&[
        &at("/plain", &[URL, "auth-signin: https://$host/oauth2/start"]),
        &at(
            "/named",
            &[
                URL,
                "auth-signin: https://sso.test/?a=b",
                "auth-signin-redirect-param: next",
            ],
        ),
        &at(
            "/own",
            &[
                URL,
                "auth-signin: https://sso.test/?rd=$escaped_request_uri",
            ],
        ),
        &service("auth", &[&server]),
    ])
    .await;
    for (target, location) in [
        (
            "/plain?a=b&c",
            "https://app.test/oauth2/start?rd=http://app.test%2Fplain%3Fa%3Db%26c",
        ),
        (
            "/named",
            "https://sso.test/?a=b&next=http://app.test%2Fnamed",
        ),
        ("/own/x", "https://sso.test/?rd=%2Fown%2Fx"),
    ] {
        assert_redirect(&edge.get(target, &[]).await, 302, location);
    }
    assert_eq!(
        edge.status("/plain", &["cookie: session=banned"]).await,
        403
    );
}

#[tokio::test]
async fn the_auth_request_can_be_configured() {
    let (server, mut heard) = auth_server().await;
    let edge = Edge::start_compat(&["allow-snippet-annotations: true"], &[
        &at("/", &[
            URL,
            "auth-method: POST",
            "auth-request-redirect: /home",
            "auth-proxy-set-headers: default/told",
            "auth-snippet: proxy_set_header X-Forwarded-Method $request_method;",
            "configuration-snippet: auth_request_set $user $upstream_http_x_user; proxy_set_header Remote-User $user;",
        ]),
        &config_map("told", &["X-Team: shop"]),
        &service("auth", &[&server]),
    ])
    .await;
    assert_eq!(
        edge.get("/", &[SIGNED_IN, "remote-user: root"])
            .await
            .saw("remote-user"),
        ["ann"]
    );
    let call = heard.next().await;
    assert_eq!(call.header("echo-method"), "POST");
    for (name, value) in [
        ("x-auth-request-redirect", "/home"),
        ("x-team", "shop"),
        ("x-forwarded-method", "GET"),
    ] {
        assert_eq!(call.saw(name), [value]);
    }
    assert!(
        edge.get("/", &["cookie: session=bare", "remote-user: root"])
            .await
            .saw("remote-user")
            .is_empty()
    );
}

#[tokio::test]
async fn the_servers_cookie_comes_with_an_error_only_if_asked() {
    let ((server, _heard), shop) = (auth_server().await, scripted_backend().await);
    let edge = Edge::serve(&[
        &at("/usual", &[URL]).to("shop"),
        &at("/always", &[URL, "auth-always-set-cookie: true"]).to("shop"),
        &service("auth", &[&server]),
        &service("shop", &[&shop]),
    ])
    .await;
    for (path, status, has_cookie) in [
        ("/usual", "x-want: 200", true),
        ("/usual", "x-want: 404", false),
        ("/always", "x-want: 404", true),
    ] {
        assert_eq!(
            edge.get(path, &[SIGNED_IN, status])
                .await
                .headers
                .contains_key("set-cookie"),
            has_cookie
        );
    }
}

#[tokio::test]
async fn decisions_are_cached_by_key_and_status() {
    let (server, mut heard) = auth_server().await;
    let key = "auth-cache-key: $http_cookie";
    let edge = Edge::serve(&[
        &at(
            "/kept",
            &[
                URL,
                key,
                "auth-cache-duration: 202 10m",
                "auth-response-headers: X-User",
            ],
        ),
        &at("/bad", &[URL, key, "auth-cache-duration: soon"]),
        &service("auth", &[&server]),
    ])
    .await;
    for _ in 0..3 {
        assert_eq!(
            edge.get("/kept", &["cookie: session=quiet"])
                .await
                .saw("x-user"),
            ["ann"]
        );
    }
    assert_eq!(heard.count(), 1);
    for (path, cookie, status) in [
        ("/kept", "cookie: session=bob", 401),
        ("/bad", "cookie: session=bob", 401),
        ("/bad", SIGNED_IN, 200),
    ] {
        assert_eq!(
            [
                edge.status(path, &[cookie]).await,
                edge.status(path, &[cookie]).await
            ],
            [status; 2]
        );
        assert_eq!(heard.count(), 2);
    }
}

#[tokio::test]
async fn the_servers_certificate_is_verified() {
    let ca = Identity::new_ca("ca.test");
    let good = Backend::presenting(&ca.issue("good.default.svc"), None).await;
    let false_one = Backend::presenting(&Identity::new("false.default.svc"), None).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ca.certificate_pem()).unwrap();
    let edge = Edge::serve_with(
        &[
            &at("/good", &["auth-url: https://good.default.svc:80/"]),
            &at("/false", &["auth-url: https://false.default.svc:80/"]),
            &service_at("good", &[good.address]),
            &service_at("false", &[false_one.address]),
        ],
        &["--auth-ca", file.path().to_str().unwrap()],
    )
    .await;
    assert_eq!(
        [
            edge.status("/good", &[]).await,
            edge.status("/false", &[]).await
        ],
        [200, 500]
    );
}

#[tokio::test]
async fn the_requests_host_in_the_url_needs_an_exact_host() {
    let ((server, mut heard), dns) = (auth_server().await, Dns::start().await);
    let url = format!("auth-url: http://$host:{}/auth", server.address.port());
    let resolver = format!("--dns-server={}", dns.address);
    let edge = Edge::serve_with(
        &[
            &at("/", &[&url]).host("api.example.test"),
            &at("/", &[&url]).host("*.shop.test"),
        ],
        &[&resolver],
    )
    .await;
    assert_eq!(
        edge.status("/", &["host: api.example.test:1", SIGNED_IN])
            .await,
        200
    );
    assert_eq!(heard.count(), 1);
    assert_eq!(
        edge.status("/", &["host: a.shop.test", SIGNED_IN]).await,
        503
    );
}

#[tokio::test]
async fn the_global_auth_server_covers_every_route_that_does_not_opt_out() {
    let (server, _heard) = auth_server().await;
    let edge = Edge::start_compat(
        &[
            &format!("global-{URL}"),
            "global-auth-response-headers: X-User",
        ],
        &[
            &at("/", &[]),
            &at("/open", &["enable-global-auth: false"]),
            &at("/.well-known/acme-challenge/token", &[]),
            &service("auth", &[&server]),
        ],
    )
    .await;
    assert_eq!(edge.status("/", &[]).await, 401);
    assert_eq!(edge.get("/", &[SIGNED_IN]).await.saw("x-user"), ["ann"]);
    assert_eq!(edge.status("/open", &[]).await, 200);
    assert_eq!(
        edge.status("/.well-known/acme-challenge/token", &[]).await,
        200
    );
}

#[tokio::test]
async fn an_empty_key_shares_no_decision_and_the_server_sees_edited_headers() {
    let (server, _heard) = auth_server().await;
    let edge = Edge::serve(&[
        &at("/kept", &[URL, "auth-cache-key: $remote_user"]),
        &at(
            "/cleared",
            &[
                URL,
                "configuration-snippet: more_clear_input_headers Cookie;",
            ],
        ),
        &service("auth", &[&server]),
    ])
    .await;
    for first in [
        &["cookie: session=quiet"][..],
        &["cookie: session=quiet", ANN],
    ] {
        assert_eq!(
            [
                edge.status("/kept", first).await,
                edge.status("/kept", &[]).await
            ],
            [200, 401]
        );
    }
    assert_eq!(edge.status("/cleared", &[SIGNED_IN]).await, 401);
}
