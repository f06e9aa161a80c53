//! The numbers, searches and suggested requests that lead a reader to the cause of a fault.

use http::Response;
use serde_json::{Value, json};

use super::column;
use crate::harness::*;

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

async fn failing() -> Backend {
    Backend::new(|_| async { Response::builder().status(500).body(body("")).unwrap() }).await
}

/// The requests and the server errors of each share.
async fn shares(proxy: &Proxy, host: &str) -> Value {
    let splits = proxy.api(&format!("/api/page/splits?q=%22{host}%22")).await;
    // Knative adds a rule for its probes.
    let mut all = splits["items"].as_array().unwrap().iter();
    let split = all.find(|one| !one["rule"]["match"].to_string().contains(" if "));
    let shares = split.unwrap()["shares"].as_array().unwrap().iter();
    (shares.map(|one| json!([one["requests"], one["serverErrors"]]))).collect()
}

#[tokio::test]
async fn each_share_counts_its_own_requests_through_a_change_of_weights() {
    let (old, new) = (Backend::echo().await, failing().await);
    let manifests = |percent: u32| {
        let traffic = json!([
            {"revisionName": "v1", "percent": 100 - percent},
            {"name": "next", "revisionName": "v2", "percent": percent},
        ]);
        let route = json!({
            "apiVersion": "gunwale.dev/v1alpha1", "kind": "TrafficRoute", "metadata": {"name": "blog"},
            "spec": {"domain": "blog.test", "traffic": traffic},
        });
        format!(
            "{route}\n{}{}",
            service("v1", &[&old]),
            service("v2", &[&new])
        )
    };
    let proxy = Proxy::start(manifests(20)).await;
    let mut client = Client::http1(proxy.http).await;
    for (host, count) in [("blog.test", 100), ("next.blog.test", 200)] {
        for _ in 0..count {
            let request = http::Request::get("/").header("host", host);
            client.fetch(request.body(body("")).unwrap()).await;
        }
    }
    proxy.api("/api/explain?url=blog.test").await;
    eventually("the last request", async || {
        shares(&proxy, "next.blog.test").await == json!([[200, 200]])
    })
    .await;
    assert_eq!(
        shares(&proxy, "blog.test").await,
        json!([[80, 0], [20, 20]])
    );
    assert_eq!(
        proxy.metric(r#"gunwale_requests_total code="500""#).await,
        220.0
    );
    proxy.apply(manifests(50)).await;
    assert_eq!(
        shares(&proxy, "blog.test").await,
        json!([[80, 0], [20, 20]])
    );
}

#[tokio::test]
async fn a_share_that_leads_to_another_table_counts_its_requests_once() {
    let app = Backend::echo().await;
    let ingress = |name: &str, rule: Value| {
        let annotations = json!({"networking.knative.dev/ingress.class": "ours"});
        let ingress = json!({
            "apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "Ingress",
            "metadata": {"name": name, "annotations": annotations}, "spec": {"rules": [rule]},
        });
        format!("---\n{ingress}\n")
    };
    let share = |name, percent| json!({"serviceName": name, "servicePort": 80, "percent": percent});
    let inner = "app.default.svc.cluster.local";
    let path = json!({"rewriteHost": inner, "splits": [share("app", 75), share("v1", 25)]});
    let alias = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "app"},
        "spec": {"type": "ExternalName", "externalName": "internal.edge.svc.cluster.local"},
    });
    let mapping = ingress(
        "mapping",
        json!({"hosts": ["app.test"], "http": {"paths": [path]}}),
    );
    let paths = json!([{"splits": [share("v1", 100)]}]);
    let target = json!({"hosts": [inner], "visibility": "ClusterLocal", "http": {"paths": paths}});
    let without_target = format!("{alias}\n{mapping}{}", service("v1", &[&app]));
    let proxy = Proxy::start_with(&without_target, &crate::knative::FLAGS).await;
    let send = async |expected: Value| {
        let mut client = Client::http1(proxy.http).await;
        for _ in 0..4 {
            client.get("/").await;
        }
        eventually("the counts", async || {
            shares(&proxy, "app.test").await == expected
        })
        .await;
    };
    send(json!([[3, 0], [1, 0]])).await;
    proxy
        .apply(without_target + &ingress("target", target))
        .await;
    send(json!([[6, 0], [2, 0]])).await;
}

#[tokio::test]
async fn a_backend_that_begins_to_fail_comes_first_until_it_recovers() {
    let (well, ill) = (Backend::echo().await, failing().await);
    let manifests =
        |backend| route("/a").to(&well).to_string() + &route("/z").to(backend).to_string();
    let proxy = Proxy::start(route("/z")).await;
    let mut client = Client::http1(proxy.http).await;
    for (backend, requests, first) in [
        (&well, 200, json!(["default/app-a:80", false, false])),
        (&ill, 4, json!(["default/app-z:80", true, true])),
        (&well, 16, json!(["default/app-a:80", false, false])),
    ] {
        proxy.apply(manifests(backend)).await;
        for _ in 0..requests {
            client.get("/z").await;
        }
        eventually("the first backend", async || {
            let one = proxy.api("/api/page/backends").await["items"][0].take();
            json!([one["service"], one["isFailing"], one["needsAttention"]]) == first
        })
        .await;
    }
}

#[tokio::test]
async fn a_scanner_pushes_out_no_other_failure() {
    let app = Backend::echo().await;
    let closed = route("/closed").to(&app).annotated(
        "nginx.ingress.kubernetes.io/allowlist-source-range",
        "192.0.2.0/24",
    );
    let proxy = Proxy::start(format!("{closed}{}", route("/empty"))).await;
    let mut client = Client::http1(proxy.http).await;
    assert_eq!(client.get("/empty").await.status, 503);
    assert_eq!(client.get("/closed").await.status, 403);
    for _ in 0..200 {
        client.get("/wp-admin").await;
    }
    let failures = proxy.api("/api/page/failures?first=serverErrors").await;
    let expected = [vec![503], vec![404; 50], vec![403]].concat();
    assert_eq!(column(&failures, "/status"), json!(expected));
}

#[tokio::test]
async fn every_suggested_request_reaches_its_own_rule() {
    let patterns = [
        r"/users/[0-9]+/posts/\d{4}$",
        r"/(cart|basket)/[a-f0-9]{8}-x",
        r"/.*\.(png|jpg)$",
        r"/api/(?!internal)[^/]+/items",
        r"/look/(?=.*z)\w+$",
        r"/wiki(/|$)(.*)",
        r"/opt/?x+y?",
        r"/v[12]/thing$",
        r"/v1/thing.*",
    ];
    let routes = patterns.iter().enumerate().map(|(index, pattern)| {
        let one = route(pattern).named(&format!("r{index}"));
        let one = one.annotated("nginx.ingress.kubernetes.io/use-regex", "true");
        one.to_string().replace("Prefix", "ImplementationSpecific")
    });
    let gateway = r#"---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec: {gatewayClassName: any, addresses: [{value: ADDRESS}], listeners: [{name: web, port: 18080, protocol: HTTP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: picky}
spec:
  parentRefs: [{name: edge}]
  hostnames: ["*.app.test"]
  rules:
  - matches:
    - path: {type: RegularExpression, value: "/o/[A-Z]{2}[0-9]+"}
      method: PUT
      headers: [{name: x-v, type: RegularExpression, value: "v[2-4]"}, {name: x-w, value: "a b"}]
      queryParams: [{name: q, value: "1"}]
    - path: {type: PathPrefix, value: /p}
    - path: {type: Exact, value: /p}
"#;
    let manifests =
        routes.collect::<String>() + &gateway.replace("ADDRESS", &spare_address().to_string());
    let proxy = Proxy::start(manifests).await;
    let rules = proxy.api("/api/page/routes").await["items"].take();
    assert_eq!(
        rules.as_array().unwrap().len(),
        patterns.len() + 3,
        "{rules:#}"
    );
    for rule in rules.as_array().unwrap() {
        let field = |name: &str| rule["example"][name].as_str().unwrap_or_default();
        let fields = ["url", "method", "listener"].map(|name| (name, field(name)));
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .extend_pairs(field("headers").lines().map(|line| ("header", line)))
            .finish();
        assert!(rule["example"].is_object(), "{rule:#}");
        let answer = proxy.api(&format!("/api/explain?{query}")).await;
        assert_eq!(answer["rule"]["match"], rule["match"], "{rule:#}");
    }
}

#[tokio::test]
async fn the_closest_host_is_always_a_near_miss() {
    let site =
        |name: String, host: &str, path: &str| route(path).named(&name).host(host).to_string();
    let similar = (10..30).map(|n| site(format!("s{n}"), &format!("{n}op.test"), "/"));
    let any_host = (0..12).map(|n| site(format!("any{n}"), "", &format!("/p{n}")));
    let manifests = similar.chain(any_host).collect::<String>()
        + &site("shop".into(), "shops.test", "/")
        + &site("wild".into(), "*.example.test", "/")
        + &site("docs".into(), "manual.test", "/v2");
    let proxy = Proxy::start(manifests).await;
    for (url, closest) in [
        ("shop.test/x", "shops.test"),
        ("a.exmaple.test/x", "*.example.test"),
        ("manaul.test/x", "manual.test"),
    ] {
        let misses = proxy.api(&format!("/api/explain?url={url}")).await["nearMisses"].take();
        let mut hosts = misses
            .as_array()
            .unwrap()
            .iter()
            .map(|one| &one["rule"]["host"]);
        assert_eq!(
            hosts.find(|host| *host != "*"),
            Some(&json!(closest)),
            "{url}"
        );
    }
}

#[tokio::test]
async fn a_search_follows_the_matcher_and_quotes_ask_for_a_whole_name() {
    let site = |name: &str, host: &str, path: &str| route(path).named(name).host(host).to_string();
    let canary = route("/api")
        .named("beta")
        .host("shop.test")
        .annotated("nginx.ingress.kubernetes.io/canary", "true")
        .annotated("nginx.ingress.kubernetes.io/canary-weight", "10")
        .to_string();
    let manifests = site("shop", "shop.test", "/")
        + &site("shop-api", "shop.test", "/api")
        + &site("docs", "shop.test", "/Docs")
        + &site("apps", "*.apps.test", "/")
        + &site("rest", "", "/")
        + &canary;
    let proxy = Proxy::start(manifests).await;
    for (search, names) in [
        (
            "https://Shop.test:8443/api/items/7?a={b}",
            json!(["shop-api"]),
        ),
        ("shop.test/apix", json!(["shop"])),
        ("shop.test/Docs/a", json!(["docs"])),
        ("one.apps.test", json!(["apps"])),
        ("http://one.apps.test/a", json!(["apps"])),
        ("two.one.apps.test", json!([])),
        ("http://two.one.apps.test", json!(["rest"])),
        (r#""Ingress default/beta""#, json!(["shop-api"])),
        (r#""Ingress default/shop""#, json!(["shop"])),
        (r#""default/shop:8""#, json!([])),
        (r#""shop.test" api"#, json!(["shop-api"])),
        (r#""default/shop-a"#, json!(["shop-api"])),
    ] {
        let found = proxy
            .api(&format!("/api/page/routes?q={}", encoded(search)))
            .await;
        assert_eq!(column(&found, "/object/name"), names, "{search}");
    }
}

#[tokio::test]
async fn copies_of_a_certificate_name_their_own_secrets_and_do_not_conflict() {
    let (app, identity) = (Backend::echo().await, Identity::new("app.test"));
    let site = |name: &str| {
        route(&format!("/{name}")).to(&app).tls(name).to_string() + &secret(name, &identity)
    };
    let proxy = Proxy::start(site("a") + &site("b")).await;
    let secrets = async || column(&proxy.api("/api/page/certificates").await, "/secret");
    assert_eq!(secrets().await, json!(["default/a"]));
    assert_eq!(proxy.api("/api/page/problems").await["total"], 0);
    proxy.apply(site("b")).await;
    assert_eq!(secrets().await, json!(["default/b"]));
}
