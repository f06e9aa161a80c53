//! For random routes and requests, what `explain` says is what the proxy does.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fastrand::Rng;
use http::Request;
use serde_json::{Value, json};

use super::{explained, gateway_object, ingress};
use crate::harness::*;

const SERVICES: [&str; 4] = ["red", "green", "empty", "absent"];
const EMPTY_SLICE: &str = "---\nkind: EndpointSlice\naddressType: IPv4\nmetadata: {name: empty, labels: {kubernetes.io/service-name: empty}}\n";
const HOSTS: [&str; 4] = ["a.test", "b.a.test", "*.test", "*.a.test"];
const PATHS: [&str; 5] = ["/", "/a", "/a/", "/a/b", "/ab"];
const ASKED_HOSTS: [&str; 6] = [
    "a.test", "a.test", "A.test.", "b.a.test", "c.a.test", "c.test",
];
const TARGETS: [&str; 12] = [
    "/",
    "/a",
    "/a",
    "/a/",
    "/A",
    "/ab?v=1",
    "/a/b/c?v=1",
    "/x/../a/b",
    "/%61",
    "/a%2Fb",
    "//a",
    "/a/%zz",
];
const HEADERS: [(&str, &str); 6] = [
    ("x-v", "always"),
    ("x-v", "never"),
    ("x-forwarded-for", "10.1.1.1"),
    ("x_real_ip", "10.2.2.2"),
    ("origin", "https://else.test"),
    ("keep-alive", "5"),
];

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

fn any_service(rng: &mut Rng) -> &'static str {
    SERVICES[pick(rng, &[0, 0, 0, 1, 1, 1, 2, 3])]
}

fn any_ingresses(rng: &mut Rng, index: usize) -> String {
    let annotations = [
        json!({}),
        json!({}),
        json!({"rewrite-target": "/new"}),
        json!({"use-regex": "true", "upstream-vhost": "inner.test"}),
        json!({"whitelist-source-range": "10.0.0.0/8"}),
        json!({"permanent-redirect": "https://else.test/moved"}),
        json!({"force-ssl-redirect": "true"}),
        json!({"enable-cors": "true", "app-root": "/a"}),
        json!({"default-backend": "green"}),
        json!({"configuration-snippet": "proxy_set_header X-Path $uri; if ($arg_v) { return 418; }"}),
    ];
    let (host, path, path_type) = (
        pick(rng, &HOSTS),
        pick(rng, &PATHS),
        pick(
            rng,
            &["Prefix", "Prefix", "Exact", "ImplementationSpecific"],
        ),
    );
    let canary = rng
        .bool()
        .then(|| json!({"canary": "true", "canary-weight": "50", "canary-by-header": "x-v"}));
    let both = [Some(pick(rng, &annotations)), canary]
        .into_iter()
        .flatten()
        .enumerate();
    let describe = |(role, annotations)| {
        let name = format!("i{index}-{role}");
        let service = format!(r#""service":{{"name":"{}""#, any_service(rng));
        ingress(&name, host, path, annotations)
            .replace("Prefix", path_type)
            .replace(&format!(r#""service":{{"name":"{name}""#), &service)
    };
    both.map(describe).collect()
}

fn any_http_route(rng: &mut Rng, index: usize) -> String {
    let condition = pick(
        rng,
        &[
            "",
            "",
            "method: POST",
            "headers: [{name: x-v, value: always}]",
            "queryParams: [{name: v, value: '1'}]",
        ],
    );
    let filter = pick(
        rng,
        &[
            "",
            "{type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}}",
            "{type: RequestHeaderModifier, requestHeaderModifier: {add: [{name: x-v, value: more}], remove: [origin]}}",
            "{type: RequestRedirect, requestRedirect: {hostname: else.test}}",
        ],
    );
    let count = if filter.contains("Redirect") {
        0
    } else {
        rng.usize(1..4)
    };
    let backends = Vec::from_iter((0..count).map(|_| {
        format!(
            "{{name: {}, port: 80, weight: {}}}",
            any_service(rng),
            rng.u8(..3)
        )
    }));
    let rule = format!(
        "matches: [{{path: {{value: {}}}, {condition}}}], filters: [{filter}], backendRefs: [{}]",
        pick(rng, &PATHS),
        backends.join(", ")
    );
    let spec = format!(
        "parentRefs: [name: edge], hostnames: ['{}'], rules: [{{{rule}}}]",
        pick(rng, &HOSTS)
    );
    gateway_object("HTTPRoute", &spec).replace(
        "metadata: {name: edge}",
        &format!("metadata: {{name: r{index}}}"),
    )
}

async fn named_echo(name: &'static str) -> Backend {
    Backend::new(move |request| async move {
        let mut response = echo(request).await;
        response.headers_mut().insert(
            "echo-service",
            format!("default/{name}:80").parse().unwrap(),
        );
        response
    })
    .await
}

/// The result has the same form as that of [`explained_outcome`].
fn actual_outcome(response: &FullResponse) -> Value {
    if !response.headers.contains_key("echo-service") {
        return json!([
            response.status,
            response
                .headers
                .get("location")
                .map(|url| url.to_str().unwrap())
        ]);
    }
    let seen = response.headers.iter().filter_map(|(name, value)| {
        Some((name.as_str().strip_prefix("saw-")?, value.to_str().unwrap()))
    });
    json!([
        response.header("echo-service"),
        response.header("echo-method"),
        response.header("echo-uri"),
        by_name(seen)
    ])
}

fn explained_outcome(outcome: &Value) -> Value {
    let (answer, request) = (&outcome["answer"], &outcome["request"]);
    if !answer.is_null() {
        return json!([answer["status"], answer["location"]]);
    }
    let headers = request["headers"].as_array().unwrap().iter();
    let headers = headers.map(|field| (field[0].as_str().unwrap(), field[1].as_str().unwrap()));
    json!([
        outcome["backend"]["service"],
        request["method"],
        request["target"],
        by_name(headers)
    ])
}

fn by_name<'a>(
    fields: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    fields.for_each(|(name, value)| all.entry(name).or_default().push(value));
    all
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_agrees_with_the_proxy() {
    let (red, green) = (named_echo("red").await, named_echo("green").await);
    let services = service("red", &[&red])
        + &service("green", &[&green])
        + &service("empty", &[])
        + EMPTY_SLICE;
    let mut sorts = BTreeMap::<String, usize>::new();
    for seed in 0..16 {
        let (mut rng, gate) = (
            Rng::with_seed(seed),
            SocketAddr::new(spare_address(), 18080),
        );
        let listener = format!(
            "addresses: [value: {}], listeners: [{{name: one, protocol: HTTP, port: 18080}}]",
            gate.ip()
        );
        let mut manifests =
            gateway_object("Gateway", &format!("gatewayClassName: any, {listener}")) + &services;
        manifests.extend(
            (0..8).map(|index| any_ingresses(&mut rng, index) + &any_http_route(&mut rng, index)),
        );
        let flags = [
            "--allow-snippets",
            pick(
                &mut rng,
                &["--compat=ingress-nginx", "--trusted-proxies=127.0.0.0/8"],
            ),
        ];
        let proxy = Proxy::start_with(&manifests, &flags).await;

        for turn in 0..60 {
            let (address, port) = pick(
                &mut rng,
                &[(proxy.http, ""), (proxy.https, ""), (gate, ":18080")],
            );
            let (scheme, listener) = match address {
                _ if address == proxy.http => ("http", "http".to_owned()),
                _ if address == proxy.https => ("https", "https".to_owned()),
                _ => ("http", gate.to_string()),
            };
            let (host, target) = (
                format!("{}{port}", pick(&mut rng, &ASKED_HOSTS)),
                pick(&mut rng, &TARGETS),
            );
            let (method, url) = (
                pick(&mut rng, &["GET", "GET", "POST", "OPTIONS"]),
                format!("{scheme}://{host}{target}"),
            );
            let mut headers = Vec::from_iter(HEADERS.into_iter().filter(|_| rng.u8(..4) == 0));
            headers.push(("x-request-id", "mine"));

            let mut asked = vec![
                ("method", method.to_owned()),
                ("client", "127.0.0.1".into()),
                ("listener", listener),
            ];
            asked.extend(
                headers
                    .iter()
                    .map(|(name, value)| ("header", format!("{name}: {value}"))),
            );
            let query = form_urlencoded::Serializer::new(String::new())
                .append_pair("url", &url)
                .extend_pairs(&asked)
                .finish();
            let said = proxy.api(&format!("/api/explain?{query}")).await;
            let outcomes = said["outcomes"].as_array().unwrap();
            let possible = Vec::from_iter(outcomes.iter().map(explained_outcome));
            let context = format!("seed {seed}, {flags:?}, {url} {asked:?}\n{said:#}");
            let total: f64 = outcomes
                .iter()
                .map(|outcome| outcome["percent"].as_f64().unwrap())
                .sum();
            assert!((total - 100.0).abs() < 0.1, "{context}");

            // Enough for a whole round of any split.
            let mut happened = Vec::new();
            for _ in 0..if possible.len() > 1 { 6 } else { 1 } {
                let head = Request::builder()
                    .method(method)
                    .uri(target)
                    .header("host", &host);
                let request = headers
                    .iter()
                    .fold(head, |head, (name, value)| head.header(*name, *value));
                let mut client = match scheme {
                    "https" => Client::tls(address, "http/1.1").await,
                    _ => Client::http1(address).await,
                };
                happened.push(actual_outcome(
                    &client.fetch(request.body(body("")).unwrap()).await,
                ));
            }
            let agrees = happened.iter().all(|one| possible.contains(one))
                && possible.iter().all(|one| happened.contains(one));
            assert!(agrees, "{happened:#?}\n{context}");
            *sorts.entry(happened[0][0].to_string()).or_default() += 1;

            // Files differ from a proxy only in what they take a missing Service for.
            if turn % 20 == 0 && !said["rule"].to_string().contains("absent") {
                let words = Vec::from_iter(
                    asked
                        .iter()
                        .map(|(name, value)| format!("--{name}={value}")),
                );
                let words =
                    Vec::from_iter(words.iter().map(String::as_str).chain(flags).chain([&*url]));
                let offline = explained(&manifests, &words);
                if !offline.to_string().contains("absent") {
                    assert_eq!(
                        Vec::from_iter(
                            offline["outcomes"]
                                .as_array()
                                .unwrap()
                                .iter()
                                .map(explained_outcome)
                        ),
                        possible,
                        "{context}"
                    );
                }
            }
        }
    }
    for sort in [
        "\"default/red:80\"",
        "301",
        "302",
        "308",
        "400",
        "403",
        "404",
        "500",
        "503",
    ] {
        assert!(
            sorts.contains_key(sort),
            "no request ended in {sort}: {sorts:?}"
        );
    }
}
