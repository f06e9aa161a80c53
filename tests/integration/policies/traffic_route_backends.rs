//! A TrafficRoute as the backend of an Ingress path or of a Gateway API rule.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Response;
use http_body_util::BodyExt;
use serde_json::json;

use super::*;
use crate::check::{check, run};

const REFERENCE: &str = "{group: gunwale.dev, kind: TrafficRoute, name: app}";
const RESOURCE: &str = "{resource: {apiGroup: gunwale.dev, kind: TrafficRoute, name: app}}";
pub(super) const ON_TRAFFIC_ROUTE: &str =
    "targetRefs: [{group: gunwale.dev, kind: TrafficRoute, name: app}]";
pub(super) const LATEST: &str = "traffic: [{configurationName: app, percent: 100}]";
const SPLIT: &str = "traffic: [{revisionName: v1, percent: 75}, {revisionName: v2, percent: 25}]";
const STRIP_PREFIX: &str = "filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]";

pub(super) fn traffic_route(spec: &str) -> String {
    object("TrafficRoute", "app", &format!("spec: {{{spec}}}"))
}

fn annotated(object: String, annotations: &str) -> String {
    let metadata = format!("metadata: {{annotations: {{{annotations}}}, ");
    object.replacen("metadata: {", &metadata, 1)
}

/// The Ingress `front`, which sends `/api` on `app.test` to the TrafficRoute.
pub(super) fn ingress() -> String {
    let path = format!("{{path: /api, pathType: Prefix, backend: {RESOURCE}}}");
    let spec = format!("spec: {{rules: [{{host: app.test, http: {{paths: [{path}]}}}}]}}");
    object("Ingress", "front", &spec)
}

/// The HTTPRoute `front`, which sends `/api` to the TrafficRoute.
fn referring_route(more: &str) -> String {
    let rule = format!("{{matches: [path: {{value: /api}}], backendRefs: [{REFERENCE}], {more}}}");
    http_route("front", &rule)
}

async fn counts(address: SocketAddr, target: &str, requests: u32) -> BTreeMap<String, u32> {
    let (mut client, mut counts) = (Client::http1(address).await, BTreeMap::new());
    for _ in 0..requests {
        *counts.entry(client.get(target).await.text()).or_default() += 1;
    }
    counts
}

async fn two_revisions() -> ([Backend; 2], String) {
    let (v1, v2) = (
        Backend::with_text("v1").await,
        Backend::with_text("v2").await,
    );
    let services = revision("v1", &v1) + &revision("v2", &v2);
    ([v1, v2], services)
}

async fn resolved_refs(proxy: &Proxy, kind: &str, name: &str) -> Value {
    let status = proxy.status_of(kind, name).await;
    let mut all = status["parents"][0]["conditions"]
        .as_array()
        .unwrap()
        .iter();
    all.find(|one| one["type"] == "ResolvedRefs").unwrap()["reason"].clone()
}

async fn problems(proxy: &Proxy) -> String {
    proxy.api("/api/page/problems").await.to_string()
}

#[tokio::test]
async fn a_path_a_default_backend_and_a_weighted_backend_follow_the_split() {
    let ((_backends, services), (gateway, edge)) = (two_revisions().await, gateway());
    let other = Backend::with_text("other").await;
    let default = object(
        "Ingress",
        "rest",
        &format!("spec: {{defaultBackend: {RESOURCE}}}"),
    );
    let weighted = format!("{{backendRefs: [{REFERENCE}, {{name: other, port: 80}}]}}");
    let rest = [
        services,
        service("other", &[&other]),
        ingress() + &default,
        gateway + &referring_route("") + &http_route("weighted", &weighted),
    ]
    .concat();
    let proxy = Proxy::start(traffic_route(SPLIT) + &rest).await;
    let expected = BTreeMap::from([("v1".to_owned(), 30), ("v2".to_owned(), 10)]);
    for (address, path) in [(proxy.http, "/api"), (proxy.http, "/else"), (edge, "/api")] {
        assert_eq!(counts(address, path, 40).await, expected, "{address}{path}");
    }
    let mut halved = expected;
    halved.insert("other".into(), 40);
    assert_eq!(counts(edge, "/", 80).await, halved);
    let selector = r#"gunwale_requests_total kind="HTTPRoute" backend="default/v2:80""#;
    eventually("the count", async || proxy.metric(selector).await == 20.0).await;
    assert_eq!(
        resolved_refs(&proxy, "HTTPRoute", "front").await,
        "ResolvedRefs"
    );
    assert!(!problems(&proxy).await.contains("TrafficRoute"));
    let split = proxy.api("/api/page/splits").await["items"][0].take();
    assert_eq!(split["status"]["summary"], "75% v1, 25% v2");
    assert_eq!(split["shares"][1]["percent"], 25.0);

    let all_new = traffic_route("traffic: [{revisionName: v2, percent: 100}]");
    proxy.apply(all_new + &rest).await;
    for address in [proxy.http, edge] {
        assert_eq!(counts(address, "/api", 8).await, [("v2".into(), 8)].into());
    }

    proxy.apply(&rest).await;
    assert_eq!(proxy.get("/api").await.status, 503);
    assert_eq!(send(edge, "/api", &[]).await.status, 500);
    assert_eq!(
        resolved_refs(&proxy, "HTTPRoute", "front").await,
        "BackendNotFound"
    );
    assert!(problems(&proxy).await.contains("TrafficRouteNotFound"));
}

#[tokio::test]
async fn a_route_needs_no_host_while_it_is_a_backend() {
    let ((_backends, services), (gateway, _)) = (two_revisions().await, gateway());
    let alone = services.clone() + &gateway + &traffic_route(SPLIT);
    let proxy = Proxy::start(&alone).await;
    for referrer in [ingress(), referring_route("")] {
        assert!(problems(&proxy).await.contains("NoDomain"));
        proxy.apply(alone.clone() + &referrer).await;
        assert!(!problems(&proxy).await.contains("NoDomain"));
        proxy.apply(&alone).await;
    }

    let manifests =
        |more: &str| services.clone() + &ingress() + &traffic_route(&format!("{more}{SPLIT}"));
    let proxy = Proxy::start_with(manifests(""), &["--route-domain=apps.test"]).await;
    let own_host = async || proxy.get_from("app.default.apps.test", "/").await.status;
    assert_eq!(own_host().await, 200);
    proxy.apply(manifests("public: false, ")).await;
    assert_eq!(own_host().await, 404);
    assert_eq!(proxy.get("/api").await.status, 200);
}

#[tokio::test]
async fn another_namespace_needs_a_grant_and_a_mirror_cannot_name_a_traffic_route() {
    let ((_backends, services), (gateway, edge)) = (two_revisions().await, gateway());
    let reference = REFERENCE.replace("name: app", "name: app, namespace: default");
    let mirror = format!(
        "{{matches: [path: {{value: /m}}], backendRefs: [{{name: v1, port: 80}}], filters: [{{type: RequestMirror, requestMirror: {{backendRef: {REFERENCE}}}}}]}}"
    );
    let rest = [
        services + &gateway + &traffic_route(SPLIT),
        http_route("team/front", &format!("{{backendRefs: [{reference}]}}")),
        http_route("mirror", &mirror),
    ]
    .concat();
    let grant = |to: &str| {
        let from = "{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: team}";
        object(
            "ReferenceGrant",
            "grant",
            &format!("spec: {{from: [{from}], to: [{to}]}}"),
        )
    };
    let for_services = rest.clone() + &grant("{group: '', kind: Service}");
    let proxy = Proxy::start(&for_services).await;
    assert_eq!(
        resolved_refs(&proxy, "HTTPRoute", "mirror").await,
        "InvalidKind"
    );
    for _ in 0..2 {
        assert_eq!(send(edge, "/", &[]).await.status, 500);
        assert_eq!(
            resolved_refs(&proxy, "HTTPRoute", "front").await,
            "RefNotPermitted"
        );
        proxy.apply(rest.clone() + &grant(REFERENCE)).await;
        assert_eq!(send(edge, "/", &[]).await.status, 200);
        assert_eq!(
            resolved_refs(&proxy, "HTTPRoute", "front").await,
            "ResolvedRefs"
        );
        proxy.apply(&for_services).await;
    }
}

#[tokio::test]
async fn the_rules_filters_and_the_policies_of_both_objects_apply() {
    let (backend, (gateway, edge)) = (Backend::echo().await, gateway());
    let keys = "authentication: {apiKey: {secretName: keys}}";
    let own = format!(
        "{keys}, exclude: [hosts: [app.test]], authorization: {{rules: [{{action: Deny, pathPrefixes: [/admin]}}, {{action: Allow}}]}}"
    );
    let on_front = "targetRefs: [{kind: Ingress, name: front}, {kind: HTTPRoute, name: front}]";
    let no_delete = "authorization: {rules: [{action: Deny, methods: [DELETE]}, {action: Allow}]}";
    let rewrite = "nginx.ingress.kubernetes.io/rewrite-target: /$1";
    let rewriting = ingress().replace(
        "/api, pathType: Prefix",
        "'/api/(.*)', pathType: ImplementationSpecific",
    );
    let rest = [
        revision("v1", &backend) + &traffic_route(&format!("domain: own.test, {LATEST}")),
        annotated(rewriting, rewrite),
        gateway + &referring_route(STRIP_PREFIX),
        policy("front", on_front, no_delete) + &policy("own", ON_TRAFFIC_ROUTE, &own),
    ]
    .concat();
    let proxy = Proxy::start(rest.clone() + &secret_with("keys", "ann: key-of-ann")).await;
    let key = [("x-api-key", "key-of-ann")];
    for address in [proxy.http, edge] {
        // The exclusion of the referring rule's host does not open the TrafficRoute.
        assert_eq!(send(address, "/api/cart", &[]).await.status, 401);
        assert_eq!(send(address, "/api/admin", &key).await.status, 403);
        assert_eq!(send(address, "DELETE /api/cart", &key).await.status, 403);
        let response = send(address, "/api/cart", &key).await;
        assert_eq!(response.header("echo-uri"), "/cart");
        assert!(response.saw("x-api-key").is_empty());
    }
    proxy.apply(rest).await;
    for address in [proxy.http, edge] {
        assert_eq!(send(address, "/api/cart", &key).await.status, 503);
    }
    assert!(problems(&proxy).await.contains("TrafficRouteNotReady"));
}

#[tokio::test]
async fn its_annotations_apply_and_a_redirect_undoes_the_rewrite() {
    let (backend, (gateway, edge)) = (Backend::echo().await, gateway());
    let rest = revision("v1", &backend) + &ingress() + &gateway + &referring_route(STRIP_PREFIX);
    let with = |annotation| annotated(traffic_route(LATEST), annotation) + &rest;
    let proxy = Proxy::start(with("gunwale.dev/allowlist-source-range: 10.0.0.0/8")).await;
    for address in [proxy.http, edge] {
        assert_eq!(send(address, "/api/a", &[]).await.status, 403);
    }
    proxy
        .apply(with("gunwale.dev/https-redirect: 'true'"))
        .await;
    let response = send(edge, "/api/a?b", &[]).await;
    assert_eq!(response.header("location"), "https://app.test/api/a?b");
}

#[tokio::test]
async fn a_policy_on_both_objects_counts_once_and_referring_rules_share_a_limit() {
    let (backend, (gateway, edge)) = (Backend::echo().await, gateway());
    let rest = [
        revision("v1", &backend) + &traffic_route(LATEST),
        ingress() + &gateway + &referring_route(""),
    ]
    .concat();
    let both = ON_TRAFFIC_ROUTE.replace("}]", "}, {kind: Ingress, name: front}]");
    let limit = |key| format!("rateLimits: [{{requests: 2, per: 1h, key: {key}}}]");
    for (targets, key) in [(&*both, "ClientIP"), (ON_TRAFFIC_ROUTE, "Route")] {
        let mut proxy = Proxy::start(rest.clone() + &policy("limit", targets, &limit(key))).await;
        for (address, status) in [(proxy.http, 200), (edge, 200), (proxy.http, 429)] {
            assert_eq!(send(address, "/api", &[]).await.status, status, "{key}");
        }
        proxy.terminate();
        proxy.exited().await;
    }
}

#[tokio::test]
async fn the_rules_timeout_overrides_the_traffic_routes_timeout() {
    let (slow, (gateway, edge)) = (slow_backend().await, gateway());
    let manifests = [
        annotated(traffic_route(LATEST), "gunwale.dev/reply-timeout: 10ms"),
        revision("v1", &slow) + &ingress(),
        gateway + &referring_route("timeouts: {request: 1m}"),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    assert_eq!(send(edge, "/api", &[]).await.status, 200);
    assert_eq!(proxy.get("/api").await.status, 504);
}

#[tokio::test]
async fn the_referring_route_chooses_the_protocol() {
    let (backend, (gateway, edge)) = (Backend::echo().await.h2c(), gateway());
    let spec = format!("spec: {{parentRefs: [name: edge], rules: [backendRefs: [{REFERENCE}]]}}");
    let manifests = [
        service_at("v1", &[backend.address]) + &service_at("v2", &[backend.address]),
        traffic_route(SPLIT) + &gateway + &object("GRPCRoute", "front", &spec),
        annotated(
            ingress(),
            "nginx.ingress.kubernetes.io/backend-protocol: GRPC",
        ),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    for address in [proxy.http, edge].repeat(4) {
        let call = request("POST /api/Get", &[("content-type", "application/grpc")]);
        let response = Client::h2c(address).await.fetch(call).await;
        assert_eq!(response.header("echo-version"), "HTTP/2.0");
    }
    assert_eq!(
        resolved_refs(&proxy, "GRPCRoute", "front").await,
        "ResolvedRefs"
    );
}

#[tokio::test]
async fn a_session_stays_on_its_revision() {
    let ((_backends, services), (gateway, edge)) = (two_revisions().await, gateway());
    let other = Backend::with_text("other").await;
    let rule = format!(
        "{{sessionPersistence: {{sessionName: s}}, backendRefs: [{REFERENCE}, {{name: other, port: 80}}]}}"
    );
    let rest = service("other", &[&other]) + &gateway + &http_route("front", &rule);
    let _proxy = Proxy::start(services + &traffic_route(SPLIT) + &rest).await;
    for _ in 0..8 {
        let first = send(edge, "/", &[]).await;
        let cookie = first.header("set-cookie").split(';').next().unwrap();
        for _ in 0..4 {
            let next = send(edge, "/", &[("cookie", cookie)]).await;
            assert_eq!(next.text(), first.text());
        }
    }
}

async fn slow_backend() -> Backend {
    Backend::new(|_| async {
        tokio::time::sleep(Duration::from_millis(150)).await;
        Response::new(body("slow"))
    })
    .await
}

#[tokio::test]
async fn errors_and_latency_through_either_reference_roll_a_revision_back() {
    let (old, slow) = (Backend::with_text("v1").await, slow_backend().await);
    let failing =
        Backend::new(|_| async { Response::builder().status(500).body(body("")).unwrap() }).await;
    let cases = [
        ("abortAboveErrorPercent: 50", &failing, "it failed"),
        (
            "abortAboveLatency: 30ms",
            &slow,
            "its p95 latency was above 30ms",
        ),
    ];
    let cases = cases.iter().flat_map(|case| [(case, true), (case, false)]);
    let aborts = cases.map(async |((limit, new, cause), uses_gateway)| {
        let (gateway, edge) = gateway();
        let first = [
            traffic_route(&format!("rollout: {{{limit}}}, {LATEST}")) + &revision("v1", &old),
            ingress() + &gateway + &referring_route(STRIP_PREFIX),
        ]
        .concat();
        let proxy = Proxy::start(&first).await;
        proxy.apply(first + &revision("v2", new)).await;
        let address = if uses_gateway { edge } else { proxy.http };
        let status = async || proxy.status_of("TrafficRoute", "app").await;
        eventually(limit, async || {
            futures_util::future::join_all((0..10).map(|_| send(address, "/api", &[]))).await;
            status().await["summary"] == "100% v1"
        })
        .await;
        let abort = status().await["aborted"][0].take();
        assert!(
            abort["message"].as_str().unwrap().contains(cause),
            "{abort}"
        );
        for address in [proxy.http, edge] {
            assert_eq!(counts(address, "/api", 4).await, [("v1".into(), 4)].into());
        }
    });
    futures_util::future::join_all(aborts).await;
}

#[tokio::test]
async fn a_slow_upload_does_not_count_as_the_revisions_latency() {
    let old = Backend::with_text("v1").await;
    let new = Backend::new(|request| async {
        let is_failing = request.uri().path() == "/api/fail";
        request.into_body().collect().await.unwrap();
        let status = if is_failing { 500 } else { 200 };
        Response::builder().status(status).body(body("")).unwrap()
    })
    .await;
    let rollout =
        "rollout: {abortAboveLatency: 1s, latencyPercentile: 50, abortAboveErrorPercent: 60}";
    let first = traffic_route(&format!("{rollout}, {LATEST}")) + &revision("v1", &old) + &ingress();
    let proxy = Proxy::start(&first).await;
    proxy.apply(first + &revision("v2", &new)).await;
    let uploads = (0..25).map(async |_| {
        let (feeder, content) = streaming();
        let mut client = Client::http1(proxy.http).await;
        let feeding = async move {
            feeder.data("begun").await;
            tokio::time::sleep(Duration::from_millis(1200)).await;
        };
        let upload = client.fetch(Request::post("/api").body(content).unwrap());
        assert_eq!(tokio::join!(upload, feeding).0.status, 200);
    });
    futures_util::future::join_all(uploads).await;
    // These errors come slowly, so an analysis sees the uploads well before it sees enough errors.
    let status = async || proxy.status_of("TrafficRoute", "app").await;
    eventually("the abort", async || {
        proxy.get("/api/fail").await;
        tokio::time::sleep(Duration::from_millis(30)).await;
        status().await["summary"] == "100% v1"
    })
    .await;
    let abort = status().await["aborted"][0].take();
    assert!(
        abort["message"].as_str().unwrap().starts_with("it failed"),
        "{abort}"
    );
}

#[tokio::test]
async fn check_and_explain_show_the_reference() {
    let (_backends, services) = two_revisions().await;
    let list = "gunwale.dev/allowlist-source-range: 0.0.0.0/0";
    let manifests = services + &annotated(traffic_route(SPLIT), list) + &ingress();
    let checked = check(&manifests, &[]);
    assert_eq!(checked.status, 0, "{}", checked.stdout);
    assert!(
        checked.stdout.contains("TrafficRoute default/app (75% "),
        "{}",
        checked.stdout
    );
    assert!(!checked.stdout.contains("NoDomain"), "{}", checked.stdout);

    let words = [
        "explain",
        "--from=-",
        "--output=json",
        "http://app.test/api",
    ];
    let explained: Value = serde_json::from_str(&run(&words, &manifests).stdout).unwrap();
    let outcomes = explained["outcomes"].as_array().unwrap();
    let shares = outcomes
        .iter()
        .map(|one| json!([one["percent"], one["backend"]["service"]]));
    let expected = json!([[75.0, "default/v1:80"], [25.0, "default/v2:80"]]);
    assert_eq!(Value::from_iter(shares), expected);
    let filters = &outcomes[0]["filters"];
    assert_eq!(
        filters[0]["description"],
        "hand it to TrafficRoute default/app"
    );
    assert_eq!(filters.as_array().unwrap().len(), 2, "{filters}");
}

#[tokio::test]
async fn diff_sees_through_the_reference() {
    let (_backends, services) = two_revisions().await;
    let direct = ingress().replace(RESOURCE, "{service: {name: v1, port: {number: 80}}}");
    let pinned = traffic_route("traffic: [{revisionName: v1, percent: 100}]");
    let deny = "authorization: {rules: [{action: Deny, pathPrefixes: [/admin]}, {action: Allow}]}";
    let rewriting = gateway().0 + &referring_route(STRIP_PREFIX) + &pinned;
    let protected = rewriting.clone() + &policy("own", ON_TRAFFIC_ROUTE, deny);
    for (before, after, expected) in [
        (&direct, ingress() + &pinned, Value::Null),
        (
            &direct,
            ingress() + &traffic_route(SPLIT),
            "backendChanged".into(),
        ),
        (&protected, rewriting, "accessWeakened".into()),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let flags = [("before", before), ("after", &after)].map(|(name, text)| {
            let path = folder.path().join(format!("{name}.yaml"));
            std::fs::write(&path, services.clone() + text).unwrap();
            format!("--{name}={}", path.display())
        });
        let outcome = run(&["diff", "--output=json", &flags[0], &flags[1]], "");
        let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        assert_eq!(report["changes"][0]["kind"], expected, "{report}");
    }
}

#[test]
fn mistakes_are_named() {
    let with_port = referring_route("").replace("name: app}", "name: app, port: 81}");
    let served = service_at("v1", &[([127, 0, 0, 1], 9).into()])
        + &traffic_route("traffic: [{revisionName: v1, percent: 100}]");
    let with = |fields: &str| traffic_route(&format!("{fields}, {LATEST}"));
    let canary = annotated(ingress(), "nginx.ingress.kubernetes.io/canary: 'true'");
    for (manifests, status, text) in [
        (ingress(), 0, "TrafficRouteAssumed"),
        (served + &gateway().0 + &with_port, 1, "PortIgnored"),
        (
            ingress().replace("gunwale.dev", "other.dev"),
            1,
            "UnsupportedBackend",
        ),
        (ingress().replace(", name: app}", "}"), 1, "resource.name"),
        (canary, 1, "cannot be used with a TrafficRoute"),
        (with("public: false, domain: a.test"), 1, "public is false"),
        (
            with("rollout: {abortAboveLatency: 500}"),
            1,
            "rollout.abortAboveLatency",
        ),
        (
            with("rollout: {abortAboveLatency: 0s}"),
            1,
            "rollout.abortAboveLatency",
        ),
        (
            with("rollout: {latencyPercentile: 99}"),
            1,
            "without abortAboveLatency",
        ),
        (
            with("rollout: {abortAboveLatency: 1s, latencyPercentile: 0}"),
            1,
            "from 1 to 100",
        ),
    ] {
        let outcome = check(&manifests, &["--output=json"]);
        assert!(outcome.stdout.contains(text), "{text}: {}", outcome.stdout);
        assert_eq!(outcome.status, status, "{}", outcome.stdout);
    }
}

#[tokio::test]
async fn a_canary_cannot_bypass_the_traffic_routes_policy() {
    let backend = Backend::echo().await;
    let canary = ingress()
        .replace("front", "next")
        .replace(RESOURCE, "{service: {name: v1, port: {number: 80}}}");
    let by_header = "nginx.ingress.kubernetes.io/canary: 'true', \
                     nginx.ingress.kubernetes.io/canary-by-header: x-canary";
    let manifests = [
        revision("v1", &backend) + &traffic_route(LATEST) + &ingress(),
        annotated(canary, by_header),
        policy("own", ON_TRAFFIC_ROUTE, "ipAccess: {allow: [10.0.0.0/8]}"),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    assert_eq!(
        send(proxy.http, "/api", &[("x-canary", "always")])
            .await
            .status,
        403
    );
    assert!(
        problems(&proxy)
            .await
            .contains("which this canary would bypass")
    );
}

#[tokio::test]
async fn a_rewritten_host_does_not_meet_an_exclusion() {
    let (backend, (gateway, edge)) = (Backend::echo().await, gateway());
    let rewrite = "filters: [{type: URLRewrite, urlRewrite: {hostname: office.test}}]";
    let own = "ipAccess: {allow: [10.0.0.0/8]}, exclude: [hosts: [office.test]]";
    let manifests = [
        revision("v1", &backend) + &traffic_route(LATEST),
        gateway + &referring_route(rewrite) + &policy("own", ON_TRAFFIC_ROUTE, own),
    ];
    let _proxy = Proxy::start(manifests.concat()).await;
    assert_eq!(send(edge, "/api", &[]).await.status, 403);
    assert_eq!(
        send(edge, "/api", &[("host", "Office.test:80")])
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn a_policy_on_both_objects_authorizes_the_rewritten_path_too() {
    let (backend, (gateway, edge)) = (Backend::echo().await, gateway());
    let both = ON_TRAFFIC_ROUTE.replace("}]", "}, {kind: HTTPRoute, name: front}]");
    let rules = "authorization: {rules: [{action: Deny, pathPrefixes: [/admin]}, {action: Allow}]}";
    let manifests = [
        revision("v1", &backend) + &traffic_route(LATEST),
        gateway + &referring_route(STRIP_PREFIX) + &policy("own", &both, rules),
    ];
    let _proxy = Proxy::start(manifests.concat()).await;
    assert_eq!(send(edge, "/api/admin", &[]).await.status, 403);
    assert_eq!(send(edge, "/api/cart", &[]).await.status, 200);
}

#[test]
fn passthrough_refuses_a_traffic_route() {
    let passthrough = "nginx.ingress.kubernetes.io/ssl-passthrough: 'true'";
    let manifests = annotated(ingress().replace("path: /api", "path: /"), passthrough);
    let flags = ["--compat=ingress-nginx", "--enable-ssl-passthrough"];
    let printed = check(&(manifests + &traffic_route(LATEST)), &flags).stdout;
    assert!(
        printed.contains("cannot be used with a TrafficRoute"),
        "{printed}"
    );
}
