//! What `check` and `explain` tell the owner of a broken route, on files.

use serde_json::{Value, json};

use crate::check::{Outcome, check, run};

const GATEWAY: &str = "\
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: edge
  listeners: [{name: http, protocol: HTTP, port: 80}]
";
const ROUTE: &str = "\
---
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  hostnames: [shop.test]
  rules:
  - backendRefs: [{name: shop, port: 80}]
  - matches: [{path: {value: /old}}]
    filters: [{type: RequestRedirect, requestRedirect: {statusCode: 301, hostname: new.test}}]
  - matches: [{path: {value: /old}, method: POST}]
    backendRefs: [{name: shop, port: 80}]
";
const INGRESS: &str = "\
kind: Ingress
metadata: {name: blog}
spec:
  defaultBackend: {service: {name: blog, port: {number: 80}}}
  rules:
  - host: a.test
    http:
      paths:
      - {path: /api, pathType: Prefix, backend: {service: {name: blog, port: {number: 80}}}}
      - {path: /api, pathType: Exact, backend: {service: {name: blog, port: {number: 80}}}}
      - {path: /v\\d+/.*, pathType: ImplementationSpecific, backend: {service: {name: blog, port: {number: 80}}}}
  - host: b.test
    http:
      paths:
      - {path: /api/, pathType: Prefix, backend: {service: {name: blog, port: {number: 80}}}}
";

fn explain(manifests: &str, words: &str) -> Outcome {
    let words = ["explain", "--from", "-"]
        .into_iter()
        .chain(words.split(' '));
    run(&Vec::from_iter(words), manifests)
}

fn report(manifests: &str, flags: &[&str]) -> Value {
    let outcome = check(manifests, &[flags, &["--output=json"]].concat());
    outcome.stdout.parse().expect(&outcome.stderr)
}

#[test]
fn a_route_is_not_served_where_its_gateway_does_not_listen() {
    let refused = format!(
        "{GATEWAY}  infrastructure: {{parametersRef: {{group: a.test, kind: A, name: a}}}}\n{ROUTE}"
    );
    let half = GATEWAY.replace("}]", "}, {name: https, protocol: HTTPS, port: 443}]") + ROUTE;
    for (manifests, verdict, reason) in [
        (&refused, "refused", "ParentNotServed"),
        (&half, "degraded", "ListenerNotServed"),
    ] {
        let route = report(manifests, &[])["objects"][1].take();
        assert_eq!(route["verdict"], verdict, "{route:#}");
        assert_eq!(route["findings"][0]["reason"], reason);
        let conditions = route["status"]["parents"][0]["conditions"]
            .as_array()
            .unwrap();
        let served = conditions
            .iter()
            .find(|one| one["type"] == "gunwale.dev/Served");
        assert_eq!(served.unwrap()["reason"], reason);
    }
    let text = explain(&refused, "shop.test").stdout;
    assert!(
        text.contains("Gateway default/web serves none of") && !text.contains("assumed to exist"),
        "{text}"
    );
}

#[test]
fn objects_of_another_class_are_named() {
    let class =
        "kind: GatewayClass\nmetadata: {name: edge}\nspec: {controllerName: a.test/gateway}";
    let manifests = format!("{class}\n---\n{GATEWAY}{ROUTE}---\n{INGRESS}");
    let Outcome { status, stdout, .. } = check(&manifests, &["--ingress-class=ours"]);
    assert_eq!(status, 0);
    for line in [
        "Gateway default/web (<stdin>:5): skipped: it has the class \"edge\"",
        "HTTPRoute default/shop (<stdin>:11): skipped: its parent Gateway default/web has the class \"edge\"",
        "Ingress default/blog (<stdin>:23): skipped: it names no class",
    ] {
        assert!(stdout.contains(line), "{line}: {stdout}");
    }
    assert_eq!(report(&manifests, &[])["skipped"][1]["kind"], "HTTPRoute");
    let text = explain(&manifests, "shop.test --ingress-class=ours").stdout;
    assert!(
        text.contains("HTTPRoute default/shop was skipped"),
        "{text}"
    );
}

#[test]
fn the_namespace_flag_places_objects_and_narrows_the_report() {
    let gateway = GATEWAY.replace("{name: web}", "{name: web, namespace: edge}");
    let route = ROUTE.replace("{name: web}", "{name: web, namespace: edge}");
    let report = report(&(gateway + &route), &["-n", "store"]);
    let [route] = &report["objects"].as_array().unwrap()[..] else {
        panic!("{report:#}");
    };
    assert_eq!(route["namespace"], "store");
    assert_eq!(route["findings"][0]["reason"], "NotAllowedByListeners");
    assert_eq!(
        report["notices"],
        json!(["Objects outside namespace store are not listed: 1."])
    );
    assert_eq!(
        explain(INGRESS, "a.test -n store --expect store/blog").status,
        0
    );
    assert_eq!(check(INGRESS, &["-n", "a/b"]).status, 2);
}

#[test]
fn explain_gives_the_line_of_the_rule() {
    let routes = format!("{GATEWAY}{ROUTE}");
    let regexes = INGRESS.replace(
        "{name: blog}",
        "{name: blog, annotations: {nginx.ingress.kubernetes.io/use-regex: 'true'}}",
    );
    for (manifests, words, line) in [
        (INGRESS, "a.test/api/1", 9),
        (INGRESS, "a.test/api", 10),
        (INGRESS, "a.test/v1/x", 11),
        (INGRESS, "b.test/api", 15),
        (INGRESS, "b.test/other", 4),
        (&regexes, "a.test/V1/x", 11),
        (&regexes, "b.test/API/1", 15),
        (&routes, "shop.test/", 13),
        (&routes, "shop.test/old", 14),
        (&routes, "shop.test/old -XPOST", 16),
    ] {
        let text = explain(manifests, words).stdout;
        let object = text.lines().nth(2).unwrap();
        assert!(
            object.ends_with(&format!("(<stdin>:{line})")),
            "{words}: {text}"
        );
    }
}

#[test]
fn explain_can_expect_a_status() {
    let routes = format!("{GATEWAY}{ROUTE}");
    for (words, status, error) in [
        ("shop.test/old --expect-status 301", 0, ""),
        ("other.test --expect-status 404", 0, ""),
        (
            "shop.test/old --expect-status 404",
            1,
            "the proxy responds with 301",
        ),
        ("shop.test --expect-status 200", 0, ""),
        (
            "shop.test --expect-status 401",
            1,
            "the request goes to default/shop:80",
        ),
        (
            "shop.test/old --expect-status 301 --expect shop",
            1,
            "expected shop",
        ),
        ("shop.test --expect-status 99", 2, "--expect-status"),
    ] {
        let outcome = explain(&routes, words);
        assert_eq!(outcome.status, status, "{words}: {}", outcome.stderr);
        assert!(
            outcome.stderr.contains(error),
            "{words}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn a_request_without_credentials_is_expected_to_get_401() {
    let password = [("auth-type", "basic"), ("auth-secret", "users")];
    let by_annotation = crate::diff::ingress("shop", "shop.test", &["/ web"], &password);
    let by_policy = crate::diff::ingress("shop", "shop.test", &["/ web"], &[])
        + "---\napiVersion: gunwale.dev/v1alpha1\nkind: RoutePolicy\nmetadata: {name: keys}\n\
           spec: {targetRefs: [{group: networking.k8s.io, kind: Ingress, name: shop}], \
           exclude: [pathPrefixes: [/open]], authentication: {basic: {secretName: users}}}\n";
    for manifests in [&by_annotation, &by_policy] {
        assert_eq!(
            explain(manifests, "shop.test/ --expect-status 401").status,
            0
        );
        assert_eq!(
            explain(manifests, "shop.test/ --expect-status 200").status,
            1
        );
        let signed_in = "shop.test/ -H Authorization:x --expect-status 200";
        assert_eq!(explain(manifests, signed_in).status, 0);
    }
    assert_eq!(
        explain(&by_policy, "shop.test/open --expect-status 401").status,
        1
    );
}
