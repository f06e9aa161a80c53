use http_body_util::BodyExt;
use tokio::sync::mpsc;

use super::*;

fn filter(kind: &str, settings: &str) -> String {
    let field = match kind {
        "URLRewrite" => "urlRewrite".to_owned(),
        "CORS" => "cors".to_owned(),
        _ => kind[..1].to_lowercase() + &kind[1..],
    };
    format!("{{type: {kind}, {field}: {{{settings}}}}}")
}

#[tokio::test]
async fn headers_host_and_path_are_edited_by_the_rule_and_then_by_the_backend() {
    let app = Backend::echo().await;
    let own = [
        filter(
            "RequestHeaderModifier",
            "set: [{name: a, value: rule}], add: [{name: b, value: rule}], remove: [C]",
        ),
        filter(
            "ResponseHeaderModifier",
            "set: [{name: r, value: rule}], remove: [echo-method]",
        ),
        filter(
            "URLRewrite",
            "hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /}",
        ),
    ];
    let backends = filter("RequestHeaderModifier", "set: [{name: a, value: backend}]");
    let rule = format!(
        "matches: [path: {{value: /x}}, path: {{value: /long/}}], filters: [{}], backendRefs: [{{name: app, port: 80, filters: [{backends}]}}]",
        own.join(", ")
    );
    let (_proxy, edge) = serve(http_route("app", "", &[&rule]) + &service("app", &[&app])).await;
    let response = edge
        .send(
            Request::get("/x/y?q")
                .header("a", "1")
                .header("b", "1")
                .header("c", "1"),
            "",
        )
        .await;
    assert_eq!(
        [response.saw("a"), response.saw("b"), response.saw("c")],
        [&["backend"][..], &["1", "rule"], &[]]
    );
    assert_eq!(
        (
            response.saw("host"),
            response.header("echo-uri"),
            response.header("r")
        ),
        (vec!["inner.test"], "/y?q", "rule")
    );
    assert!(!response.headers.contains_key("echo-method"));
    assert_eq!(edge.get("app.test", "/long").await.header("echo-uri"), "/");
}

#[tokio::test]
async fn a_redirect_has_the_listeners_port_unless_it_names_a_scheme_or_a_port() {
    let cases = [
        ("hostname: new.test", "http://new.test:18080/0/a?q"),
        ("scheme: https", "https://app.test/1/a?q"),
        ("port: 80", "http://app.test/2/a?q"),
        ("scheme: https, port: 80", "https://app.test:80/3/a?q"),
        (
            "path: {type: ReplacePrefixMatch, replacePrefixMatch: /b/}",
            "http://app.test:18080/b/a?q",
        ),
        (
            "statusCode: 308, path: {type: ReplaceFullPath, replaceFullPath: '/é b'}",
            "http://app.test:18080/%C3%A9%20b?q",
        ),
    ];
    let rules: Vec<_> = (0..)
        .zip(cases)
        .map(|(index, (settings, _))| {
            under(
                &format!("/{index}"),
                &format!("filters: [{}]", filter("RequestRedirect", settings)),
            )
        })
        .collect();
    let (_proxy, edge) = serve(http_route(
        "app",
        "",
        &Vec::from_iter(rules.iter().map(String::as_str)),
    ))
    .await;
    for (index, (settings, location)) in (0..).zip(cases) {
        let response = edge.get("app.test:1", &format!("/{index}/a?q")).await;
        assert_eq!(
            (response.status, response.header("location")),
            (if settings.contains("308") { 308 } else { 302 }, location)
        );
    }
}

#[tokio::test]
async fn cors_answers_preflights_and_overrules_the_backend() {
    let app = Backend::new(|_| async {
        http::Response::builder()
            .header("access-control-allow-origin", "*")
            .body(body("app"))
            .unwrap()
    })
    .await;
    let cors = filter(
        "CORS",
        "allowOrigins: ['https://*.a.test', 'http://b.test:81'], allowMethods: ['*'], allowHeaders: [x, y], allowCredentials: true",
    );
    let (_proxy, edge) = serve(
        http_route("app", "", &[&format!("filters: [{cors}], {}", to("app"))])
            + &service("app", &[&app]),
    )
    .await;
    for (origin, is_allowed) in [
        ("https://x.y.a.test", true),
        ("https://x.a.test:443", true),
        ("http://b.test:81", true),
        ("https://a.test", false),
        ("https://x.a.test.evil.test", false),
        ("https://evil.test/.a.test", false),
        ("http://x.a.test", false),
        ("http://b.test", false),
        ("", false),
    ] {
        let preflight = Request::options("/")
            .header("origin", origin)
            .header("access-control-request-method", "PUT");
        let (preflight, actual) = (
            edge.send(preflight, "").await,
            edge.send(Request::get("/").header("origin", origin), "")
                .await,
        );
        assert_eq!(
            (preflight.status, &*preflight.text(), &*actual.text()),
            (200, "", "app")
        );
        for response in [&preflight, &actual] {
            let allowed = response.headers.get("access-control-allow-origin");
            assert_eq!(
                allowed.map(|value| value.to_str().unwrap()),
                is_allowed.then_some(origin)
            );
            assert_eq!(response.header("vary"), "Origin");
        }
        if is_allowed {
            let granted = [
                "allow-methods",
                "allow-headers",
                "allow-credentials",
                "max-age",
            ];
            assert_eq!(
                granted.map(|name| preflight.header(&format!("access-control-{name}"))),
                ["PUT", "x, y", "true", "5"]
            );
        }
    }
}

#[tokio::test]
async fn a_mirror_gets_a_copy_and_no_client_waits_for_it() {
    let (sender, mut copies) = mpsc::unbounded_channel();
    let stuck = Backend::new(move |request| {
        let sender = sender.clone();
        async move {
            let (head, content) = request.into_parts();
            sender
                .send((
                    head.uri.to_string(),
                    content.collect().await.unwrap().to_bytes(),
                ))
                .unwrap();
            std::future::pending().await
        }
    })
    .await;
    let app = Backend::echo().await;
    let mirror = |name, more| {
        filter(
            "RequestMirror",
            &format!("backendRef: {{name: {name}, port: 80}}, {more}"),
        )
    };
    let filters = [
        mirror("absent", ""),
        mirror("app", "percent: 0"),
        mirror("stuck", ""),
    ]
    .join(", ");
    let route = http_route(
        "app",
        "",
        &[&format!("filters: [{filters}], {}", to("app"))],
    );
    let (proxy, edge) =
        serve(route + &service("app", &[&app]) + &service("stuck", &[&stuck])).await;
    let mut client = Client::http1(edge.at(18080)).await;
    let large = noise(1 << 20);
    assert_eq!(client.post("/too-large", large.clone()).await.body, large);
    for (path, content) in [("/empty?q", ""), ("/small", "content")] {
        assert_eq!(client.post(path, content).await.text(), content);
        assert_eq!(
            soon("a copy", copies.recv()).await.unwrap(),
            (path.to_owned(), content.into())
        );
    }
    assert_eq!(proxy.metric("gunwale_requests_total").await, 3.0);
}
