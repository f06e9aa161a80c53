use super::*;

#[tokio::test]
async fn the_most_specific_match_wins_whatever_the_order() {
    let (_backends, services) = named_backends(&[
        "short", "long", "method", "header", "query", "regex", "exact",
    ])
    .await;
    let rule = |matches: &str, service| format!("matches: [{{{matches}}}], {}", to(service));
    let rules = [
        rule("path: {value: /a}", "short"),
        rule(
            "path: {value: /a/b}, queryParams: [{name: q, value: '1'}]",
            "query",
        ),
        rule("path: {value: /a/b/}", "long"),
        rule(
            "path: {value: /a/b}, headers: [{name: X-Try, type: RegularExpression, value: 'v\\d'}]",
            "header",
        ),
        rule("path: {value: /a/b}, method: PUT", "method"),
        rule(
            "path: {type: RegularExpression, value: '/a/b/\\d+|/z'}",
            "regex",
        ),
        rule("path: {type: Exact, value: /a/b/7}", "exact"),
    ];
    let (_proxy, edge) =
        serve(services + &http_route("app", "", &rules.each_ref().map(String::as_str))).await;
    for (method, target, header, expected) in [
        ("GET", "/a/bc", "", "short"),
        ("GET", "/a/b", "v12", "long"),
        ("GET", "/a/b?x&q=1", "", "query"),
        ("GET", "/a/b?q=1", "v1", "header"),
        ("PUT", "/a/b?q=1", "v1", "method"),
        ("PUT", "/a/b/8", "", "regex"),
        ("GET", "/a/b/8/", "", "long"),
        ("GET", "/a/b/7", "", "exact"),
    ] {
        let head = Request::builder()
            .method(method)
            .uri(target)
            .header("x-try", header);
        assert_eq!(
            edge.send(head, "").await.text(),
            expected,
            "{method} {target}"
        );
    }
    assert_eq!(edge.get("app.test", "/zz").await.status, 404);
}

#[tokio::test]
async fn a_miss_falls_through_within_its_listener_and_no_further() {
    let (_backends, services) = named_backends(&["exact", "wild", "own", "other"]).await;
    let on = |listener: &str, name: &str, hostnames, path| {
        http_route(name, hostnames, &[&under(path, &to(name))]).replace(
            "name: edge",
            &format!("{{name: edge, sectionName: {listener}}}"),
        )
    };
    let edge = Gateway::new("edge");
    let _proxy = Proxy::start(
        [
            edge.with(&[
                HTTP,
                "{name: shop, protocol: HTTP, port: 18080, hostname: '*.shop.test'}",
            ]),
            on("shop", "exact", "a.b.shop.test", "/exact"),
            on("shop", "wild", "'*.b.shop.test'", "/wild"),
            on("shop", "own", "", "/own"),
            on("http", "other", "a.b.shop.test, '*.test'", "/"),
            services,
        ]
        .concat(),
    )
    .await;
    for name in ["exact", "wild", "own"] {
        assert_eq!(
            edge.get("A.b.shop.test:1", &format!("/{name}"))
                .await
                .text(),
            name
        );
    }
    assert_eq!(edge.get("a.b.shop.test", "/other").await.status, 404);
    assert_eq!(edge.get("shop.test", "/own").await.text(), "other");
}

#[tokio::test]
async fn a_routes_own_hostname_outranks_its_path_and_its_age() {
    let (_backends, services) = named_backends(&["wide", "narrow"]).await;
    let edge = Gateway::new("edge");
    let _proxy = Proxy::start(
        [
            edge.with(&["{name: http, protocol: HTTP, port: 18080, hostname: app.test}"]),
            http_route("a", "'*.test'", &[&under("/x/y", &to("wide")), &to("wide")]),
            http_route("b", "app.test", &[&under("/x", &to("narrow"))]),
            services,
        ]
        .concat(),
    )
    .await;
    assert_eq!(edge.get("app.test", "/x/y").await.text(), "narrow");
    assert_eq!(edge.get("app.test", "/").await.text(), "wide");
}

#[tokio::test]
async fn a_rule_that_cannot_be_served_keeps_its_requests_from_shorter_ones() {
    let (_backends, services) = named_backends(&["app"]).await;
    let filtered = |path, filter: &str| under(path, &format!("filters: [{filter}], {}", to("app")));
    let rules = [
        to("app"),
        under("/absent", &to("absent")),
        under("/none", ""),
        under(
            "/abroad",
            "backendRefs: [{name: app, namespace: other, port: 80}]",
        ),
        filtered(
            "/auth",
            "{type: ExternalAuth, externalAuth: {protocol: HTTP}}",
        ),
        filtered(
            "/extension",
            "{type: ExtensionRef, extensionRef: {group: a.test, kind: Guard, name: a}}",
        ),
        filtered(
            "/framing",
            "{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: te, value: a}]}}",
        ),
        under("/misspelt", &format!("filter: [], {}", to("app"))),
        format!(
            "matches: [path: {{type: RegularExpression, value: '/regex(?=a)'}}], {}",
            to("app")
        ),
    ];
    let unknown = http_route(
        "unknown",
        "",
        &[
            &filtered("/unknown", "{type: Future}"),
            &under("/beside", &to("app")),
        ],
    );
    let (proxy, edge) =
        serve(services + &http_route("app", "", &rules.each_ref().map(String::as_str)) + &unknown)
            .await;
    assert_eq!(edge.get("app.test", "/").await.text(), "app");
    for path in [
        "/absent",
        "/none",
        "/abroad",
        "/auth",
        "/extension",
        "/framing",
        "/misspelt",
        "/regexa",
        "/unknown",
        "/beside",
    ] {
        assert_eq!(edge.get("app.test", path).await.status, 500, "{path}");
    }
    let of = async |name| conditions(&proxy.status_of("HTTPRoute", name).await["parents"][0]);
    assert_eq!(
        of("app").await,
        "Accepted ResolvedRefs=BackendNotFound PartiallyInvalid"
    );
    assert_eq!(
        of("unknown").await,
        "Accepted=UnsupportedValue ResolvedRefs"
    );
}

#[tokio::test]
async fn a_missing_backend_fails_only_its_share() {
    let (_backends, services) = named_backends(&["app", "idle"]).await;
    let shares = "backendRefs: [{name: app, port: 80, weight: 3}, {name: absent, port: 80}, {name: idle, port: 80, weight: 0}]";
    let (_proxy, edge) = serve(services + &http_route("app", "", &[shares])).await;
    let mut served = 0;
    for _ in 0..8 {
        let response = edge.get("app.test", "/").await;
        assert!(response.status == 500 || response.text() == "app");
        served += u8::from(response.status == 200);
    }
    assert_eq!(served, 6);
}

#[tokio::test]
async fn grpc_is_matched_by_service_and_method_and_spoken_over_http2() {
    let app = Backend::echo().await;
    let rule = |method: &str, tag: &str| {
        let filter = format!(
            "{{type: RequestHeaderModifier, requestHeaderModifier: {{set: [{{name: rule, value: {tag}}}]}}}}"
        );
        format!(
            "{{matches: [method: {{{method}}}], filters: [{filter}], {}}}",
            to("app")
        )
    };
    let rules = [
        rule("method: Get", "method"),
        rule("service: a.Shop", "service"),
        rule("service: a.Shop, method: Buy", "both"),
        rule("type: RegularExpression, service: '^b\\..*$'", "regex"),
        format!("{{matches: [method: {{service: Gone}}], {}}}", to("absent")),
    ];
    let route = object(
        "GRPCRoute",
        "app",
        &format!("parentRefs: [name: edge], rules: [{}]", rules.join(", ")),
    );
    let (_proxy, edge) = serve(route + &service("app", &[&app])).await;
    let mut client = Client::h2c(edge.at(18080)).await;
    for (path, expected) in [
        ("/c/Get", "method"),
        ("/a.Shop/Get", "service"),
        ("/a.Shop/Buy", "both"),
        ("/b.X/Get", "regex"),
    ] {
        let response = client.post(path, "x").await;
        assert_eq!(
            (response.saw("rule"), response.header("echo-version")),
            (vec![expected], "HTTP/2.0")
        );
    }
    assert_eq!(client.post("/Gone/Buy", "x").await.status, 503);
    assert_eq!(client.post("/a.Shops/Buy", "x").await.status, 404);
}

#[tokio::test]
async fn a_granted_host_is_not_for_other_namespaces() {
    let (_backends, services) = named_backends(&["app"]).await;
    let edge = Gateway::new("edge");
    let manifests =
        edge.with(&[HTTP]) + &services + &http_route("app", "app.test, bank.test", &[&to("app")]);
    let _proxy = Proxy::start_with(manifests, &["--grant-host=bank.test=bank"]).await;
    assert_eq!(edge.get("app.test", "/").await.status, 200);
    assert_eq!(edge.get("bank.test", "/").await.status, 404);
}

#[tokio::test]
async fn a_faulty_path_keeps_the_requests_that_it_was_meant_for() {
    let (_backends, services) = named_backends(&["app"]).await;
    let faulty = |name, path| {
        http_route(
            name,
            "",
            &[&format!("matches: [path: {path}], {}", to("app"))],
        )
    };
    let manifests = [
        services,
        http_route("sound", "", &[&to("app"), &under("/api/v1", &to("app"))]),
        faulty(
            "lookahead",
            "{type: RegularExpression, value: '.*/secret(?!x(y))'}",
        ),
        faulty("type", "{type: Regex, value: '/u/.*'}"),
        faulty("slash", "{value: admin}"),
        http_route("blank", "''", &[&under("/blank", "")]),
    ];
    let (_proxy, edge) = serve(manifests.concat()).await;
    for (path, status) in [
        ("/api/v1/secret", 500),
        ("/u/a", 500),
        ("/admin", 500),
        ("/api/v1/x", 200),
        ("/blank", 200),
    ] {
        assert_eq!(edge.get("app.test", path).await.status, status, "{path}");
    }
}
