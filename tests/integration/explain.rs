//! `gunwale explain`, on files and on a running proxy.

mod agreement;

use serde_json::{Value, json};

use crate::check::{Outcome, run};
use crate::harness::*;

const SHOP: &str = "\
kind: Ingress
metadata: {name: shop}
spec:
  rules:
  - host: shop.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /cart, pathType: Prefix, backend: {service: {name: cart, port: {number: 80}}}}
      - {path: /login, pathType: Exact, backend: {service: {name: login, port: {name: http}}}}
";

fn explain(manifests: &str, words: &[&str]) -> Outcome {
    run(&[&["explain", "--from", "-"], words].concat(), manifests)
}

fn explained(manifests: &str, words: &[&str]) -> Value {
    let outcome = explain(manifests, &[words, &["--output=json"]].concat());
    serde_json::from_str(&outcome.stdout).expect(&outcome.stderr)
}

fn reasons(manifests: &str, words: &[&str]) -> Vec<String> {
    let all = explained(manifests, words)["nearMisses"].take();
    let reason = |miss: &Value| {
        format!(
            "{}: {}",
            miss["object"]["name"].as_str().unwrap(),
            miss["reason"].as_str().unwrap()
        )
    };
    all.as_array().unwrap().iter().map(reason).collect()
}

fn ingress(name: &str, host: &str, path: &str, annotations: Value) -> String {
    let backend = json!({"service": {"name": name, "port": {"number": 80}}});
    let rule = json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}});
    let annotations = annotations.as_object().into_iter().flatten();
    let annotations = annotations
        .map(|(name, value)| (format!("nginx.ingress.kubernetes.io/{name}"), value.clone()));
    let metadata = json!({"name": name, "annotations": serde_json::Map::from_iter(annotations)});
    format!(
        "---\n{}\n",
        json!({"kind": "Ingress", "metadata": metadata, "spec": {"ingressClassName": "nginx", "rules": [rule]}})
    )
}

fn gateway_object(kind: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: gateway.networking.k8s.io/v1\nkind: {kind}\nmetadata: {{name: edge}}\nspec: {{{spec}}}\n"
    )
}

fn gateway(listener: &str, kind: &str, rules: &str) -> String {
    gateway_object(
        "Gateway",
        &format!("gatewayClassName: any, listeners: [{{name: one, {listener}}}]"),
    ) + &gateway_object(
        kind,
        &format!("parentRefs: [name: edge], hostnames: [gate.test], rules: [{rules}]"),
    )
}

#[test]
fn explain_shows_every_step_of_a_request() {
    let outcome = explain(
        SHOP,
        &[
            "-X",
            "POST",
            "-H",
            "X-Forwarded-For: 10.0.0.1",
            "shop.test/x/../carts?a=1#top",
        ],
    );
    let expected = "\
Listener     http, HTTP on 0.0.0.0:8080
Rule         shop.test prefix / -> default/web:80
               of Ingress default/shop (<stdin>:8)
Near misses  shop.test prefix /cart, of Ingress default/shop (<stdin>:9)
               a prefix matches only whole segments

Backend      default/web:80, by HTTP/1.1
It gets      POST /x/../carts?a=1
             host: shop.test
             x-forwarded-for: 192.0.2.1
             x-forwarded-proto: http
             x-forwarded-host: shop.test
             x-request-id: (a new id)
             content-length: 0

Notes        The endpoints of default/web:80 are not known here, and are assumed to be ready.
";
    assert_eq!((outcome.status, &*outcome.stdout), (0, expected));
}

#[test]
fn each_near_miss_says_why_it_lost() {
    let all = [
        SHOP.to_owned(),
        ingress("twin", "shop.test", "/cart", json!({})),
        ingress("wild", "*.test", "/promo", json!({})),
    ]
    .concat();
    let outranked = "shop: it matches too, but the winner has precedence";
    for (url, expected) in [
        (
            "shop.test/Cart",
            &["shop: its path differs in upper and lower case"][..],
        ),
        (
            "shop.test/login/",
            &["shop: its path differs by a final slash"],
        ),
        (
            "shop.test/login/now",
            &["shop: it needs an exact match, and the request's path is longer"],
        ),
        ("shop.test/card", &["shop: its path does not match"]),
        ("shop.test/else", &[]),
        (
            "shop.test/cart",
            &[
                r#"twin: path "/cart" on host shop.test is taken by the older Ingress default/shop"#,
                outranked,
            ],
        ),
        (
            "shop.test/promo",
            &["wild: it matches too, but the winner's host is more specific"],
        ),
        (
            "a.b.test/promo",
            &["wild: its wildcard matches only one label"],
        ),
        (
            "shop.tset/",
            &["shop: it would match, but its host is spelt differently"],
        ),
    ] {
        assert_eq!(reasons(&all, &[url]), expected, "{url}");
    }
    let narrow =
        ingress("own", "a.test", "/own", json!({})) + &ingress("wild", "*.test", "/", json!({}));
    assert_eq!(
        reasons(&narrow, &["a.test/x"]),
        [
            "wild: it matches, but requests for a.test never go on to a less specific host",
            "own: its path does not match"
        ]
    );
    let rules = "{matches: [{method: PUT}, {headers: [{name: x-beta, value: on1}]}], backendRefs: [{name: a, port: 80}]}";
    assert_eq!(
        reasons(
            &gateway("protocol: HTTP, port: 80", "HTTPRoute", rules),
            &["gate.test"]
        ),
        [
            r#"edge: its path matches, but it needs: method is "PUT""#,
            r#"edge: its path matches, but it needs: header x-beta is "on1""#
        ]
    );
}

#[test]
fn expect_sets_the_exit_status() {
    let canary = json!({"canary": "true", "canary-weight": "10", "canary-by-header": "x-canary"});
    let all = SHOP.to_owned() + &ingress("cart-v2", "shop.test", "/cart", canary);
    for (words, status) in [
        ("shop.test/ --expect web", 0),
        ("shop.test/ --expect default/web:80", 0),
        ("shop.test/login --expect default/login", 0),
        ("shop.test/ --expect web:81", 1),
        ("shop.test/ --expect other/web", 1),
        ("shop.test/ --expect we", 1),
        ("shop.test/ --expect web,cart", 1),
        ("shop.test/ --expect=", 1),
        ("shop.test/cart --expect cart", 1),
        ("shop.test/cart --expect cart --expect cart-v2", 0),
        ("shop.test/cart -H x-canary:always --expect cart-v2", 0),
        ("else.test/ --expect web", 1),
        ("else.test/", 0),
    ] {
        assert_eq!(
            explain(&all, &Vec::from_iter(words.split(' '))).status,
            status,
            "{words}"
        );
    }
    let said = explain(&all, &["else.test", "--expect=web"]).stderr;
    assert_eq!(said, "error: expected web, but found the answer 404\n");
    let outcomes = explained(&all, &["shop.test/cart"])["outcomes"].take();
    assert_eq!(
        [0, 1].map(|index| outcomes[index]["percent"].as_f64()),
        [Some(90.0), Some(10.0)]
    );
}

#[test]
fn access_controls_are_evaluated_or_reported_as_assumed() {
    let access_controls = json!({"whitelist-source-range": "10.0.0.0/8", "auth-url": "http://auth.test/", "auth-response-headers": "x-user"});
    let all = ingress("app", "app.test", "/", access_controls);
    let denied = explained(&all, &["app.test"]);
    assert_eq!(denied["outcomes"][0]["answer"]["status"], 403);
    assert!(denied["notes"].to_string().contains("--client"));
    assert_eq!(explain(&all, &["app.test", "--expect=app"]).status, 1);

    let admitted = explain(
        &all,
        &[
            "app.test",
            "--client=10.1.1.1",
            "-H",
            "X-User: admin",
            "--expect=app",
        ],
    );
    assert_eq!(admitted.status, 0);
    assert!(
        admitted
            .stdout
            .contains("authenticate by asking auth.test:80\n               is assumed to pass")
    );
    assert!(!admitted.stdout.contains("admin"), "{}", admitted.stdout);
}

#[test]
fn the_url_chooses_the_listener_and_the_certificate() {
    let to = "{backendRefs: [{name: db, port: 5432}]}";
    let passthrough = gateway(
        "protocol: TLS, port: 443, tls: {mode: Passthrough}",
        "TLSRoute",
        to,
    );
    let all = [
        route("/").tls("app").to_string(),
        secret("app", &Identity::new("app.test")),
        passthrough,
    ]
    .concat();
    let ours = explained(&all, &["https://app.test/"]);
    assert_eq!(
        (&ours["listener"]["name"], &ours["certificate"]["names"]),
        (&json!("https"), &json!(["app.test"]))
    );
    for (port, note) in [
        (8443, "a self-signed one is shown"),
        (443, "none, for no_route"),
    ] {
        let shown = explain(&all, &[&format!("https://else.test:{port}/")]).stdout;
        assert!(shown.contains(note), "{shown}");
    }

    let passed = explained(&all, &["https://gate.test/"]);
    assert_eq!(
        passed["outcomes"][0]["backend"]["service"],
        "default/db:5432"
    );
    assert!(passed["certificate"].is_null() && passed["outcomes"][0]["request"].is_null());
    assert_eq!(
        explain(
            &all,
            &["https://gate.test/", "--listener=https", "--expect=db"]
        )
        .status,
        1
    );

    for protocol in ["TCP", "UDP"] {
        let all = gateway(
            &format!("protocol: {protocol}, port: 5432"),
            &format!("{protocol}Route"),
            to,
        )
        .replace("hostnames: [gate.test],", "");
        assert_eq!(
            explain(&all, &[&format!("{protocol}://any:5432"), "--expect=db"]).status,
            0
        );
        assert!(
            explain(&all, &[&format!("{protocol}://any:1")])
                .stderr
                .contains("on port 1; there are")
        );
    }
}

#[test]
fn no_credential_or_control_character_is_shown() {
    let rules = r#"{
        matches: [{headers: [{name: x-api-key, value: hush1}], queryParams: [{name: token, value: hush2}]}],
        filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: authorization, value: hush3}, {name: x-note, value: "a\u009b2J"}]}}],
        backendRefs: [{name: a, port: 80}]}"#;
    let all = gateway("protocol: HTTP, port: 80", "HTTPRoute", rules);
    for output in ["--output=text", "--output=json"] {
        let shown = explain(
            &all,
            &[
                "gate.test/?token=hush2",
                "-Hx-api-key:hush1",
                "-HCookie:hush4",
                "--expect=a",
                output,
            ],
        );
        assert!(
            shown.status == 0 && !shown.stdout.contains("hush"),
            "{}",
            shown.stdout
        );
        assert!(output.ends_with("json") || shown.stdout.contains(r"x-note: a\u{9b}2J"));
    }
}

#[test]
fn an_invalid_query_gets_an_error_with_the_cause() {
    for (words, cause) in [
        (&["ftp://a.test/"][..], "scheme is not"),
        (&["/cart"], "expected a URL"),
        (
            &["http://ann:hush@a.test/"],
            "leave the user and password out",
        ),
        (&["http://a.test:99999/"], "port is not a number"),
        (&["http://bücher.test/"], "ASCII form"),
        (
            &["a.test", "-H", "a: b", "-H", "Bearer hush"],
            "header 2 is not of the form",
        ),
        (&["a.test", "-H", "a: b\r\nc: d"], "header 1 is not"),
        (&["a.test", "-X", "G T"], r#""G T" is not a method"#),
        (&["a.test", "--client=me"], "not an IP address"),
        (
            &["a.test", "--listener=htp"],
            "there are http on 0.0.0.0:8080",
        ),
    ] {
        let Outcome { status, stderr, .. } = explain(SHOP, words);
        assert!(
            status == 2 && stderr.contains(cause) && !stderr.contains("hush"),
            "{stderr}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn explaining_sends_nothing_and_counts_nothing() {
    let (app, copy) = (Backend::echo().await, Backend::echo().await);
    let annotations = json!({"mirror-target": format!("http://{}/", copy.address), "auth-url": format!("http://{}/", copy.address), "limit-rpm": "1"});
    let manifests = ingress("app", "app.test", "/", annotations) + &service("app", &[&app]);
    let proxy = Proxy::start(&manifests).await;
    let server = format!("--server={}", proxy.admin);
    for _ in 0..8 {
        let asked = run(&["explain", &server, "app.test", "--expect=app"], "");
        assert!(
            asked.status == 0 && asked.stdout.contains(&format!("{} healthy", app.address)),
            "{}",
            asked.stderr
        );
    }
    assert!(
        !proxy
            .admin_get("/metrics")
            .await
            .text()
            .contains(r#"name="app""#)
    );
    assert_eq!((app.connections(), copy.connections()), (0, 0));
    assert_eq!(proxy.get("/").await.status, 200);

    let wrong_port = run(
        &[
            "explain",
            &format!("--server=http://{}/", proxy.http),
            "app.test",
        ],
        "",
    );
    assert!(wrong_port.status == 2 && wrong_port.stderr.contains("is it Gunwale's admin port?"));
}

#[test]
fn an_object_that_names_the_host_but_has_no_rule_there_is_named() {
    let of_nginx = ingress("app", "app.test", "/", json!({}));
    assert_eq!(
        reasons(&of_nginx, &["app.test", "--ingress-class=ours"]),
        ["app: it names this host, but has no rule here: it is left to another ingress class"]
    );
    let canary = ingress(
        "next",
        "app.test",
        "/",
        json!({"canary": "true", "canary-by-header": "x-next"}),
    );
    assert_eq!(
        reasons(&canary, &["app.test"]),
        ["next: it is a canary, which is served only with its primary"]
    );
    let steered = explain(&(of_nginx + &canary), &["app.test", "-Hx-next:always"]).stdout;
    for part in [
        "backend 2 of the split\n               applies",
        "does not apply",
        "default/next (<stdin>",
    ] {
        assert!(steered.contains(part), "{steered}");
    }

    let elsewhere = gateway(
        "protocol: HTTP, port: 8000",
        "HTTPRoute",
        "{backendRefs: [{name: a, port: 80}]}",
    );
    assert!(
        explain(&elsewhere, &["gate.test"])
            .stdout
            .contains("on 0.0.0.0:8000.")
    );
    let detached = elsewhere.replace("[name: edge]", "[{name: edge, sectionName: two}]");
    assert!(
        reasons(&detached, &["gate.test:8000"])[0]
            .starts_with("edge: it names this host, but has no rule here: spec.parentRefs")
    );
}
