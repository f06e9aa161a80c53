//! The share of traffic that `diff` gives each change.

use super::*;
use crate::harness::{Backend, Proxy, service};

fn depends_on(report: &Value) -> &Value {
    &report["changes"][0]["traffic"]["dependsOn"]
}

/// `first` are rules in front of a rule that sends everything to `web`.
fn http_route(first: &str) -> String {
    format!(
        "apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: app}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [app.test]
  rules: [{first} {{backendRefs: [{{name: web, port: 80}}]}}]
"
    )
}

fn with_match(matches: &str) -> String {
    http_route(&format!(
        "{{matches: [{matches}], backendRefs: [{{name: new, port: 80}}]}},"
    ))
}

#[test]
fn every_output_has_the_shares_with_the_largest_first() {
    let side = |suffix: &str| {
        let rules = ["a", "b", "c"].map(|name| {
            ingress(
                "app.test",
                &format!("/{name}"),
                &format!("{name}{suffix}"),
                &[],
            )
        });
        rules.concat()
    };
    let log = ["/a", "/c", "/c/1", "/other"]
        .map(|path| own_line("GET", "app.test", path))
        .concat()
        + "junk\n";
    let report = diff_json(&side(""), &side("2"), &log, &[]);
    let shares = report["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["traffic"]["share"].clone());
    assert_eq!(Value::from_iter(shares), json!([0.5, 0.25, 0.0]));
    assert_eq!(report["changes"][0]["after"], "default/c2:80");
    for format in ["-otext", "-omarkdown"] {
        let outcome = diff(&side(""), &side("2"), &log, &[format]);
        assert_eq!(outcome.status, 1);
        for text in [
            "50% (2 of 4 requests)",
            "0% (0 of 4 requests)",
            "Replayed 4 requests from 5 lines; 1 could not be used.",
            "1 line, first at",
        ] {
            assert_has(&outcome.stdout, text);
        }
    }
    assert_eq!(diff(&side(""), &side(""), &log, &[]).status, 0);
}

#[tokio::test]
async fn the_share_is_what_two_real_proxies_show() {
    let app = Backend::echo().await;
    let services = ["web", "api", "new"]
        .map(|name| service(name, &[&app]))
        .concat();
    let common = services
        + &ingress("*.wild.test", "/", "web", &[])
        + &ingress("own.wild.test", "/", "web", &[]);
    let before = common.clone() + &shop("api") + &ingress("*.wild.test", "/api", "api", &[]);
    let after = common
        + &shop("api")
        + &ingress("app.test", "/api/v1", "new", &[])
        + &ingress("app.test", "/new", "new", &[]);
    let proxies = [Proxy::start(&before).await, Proxy::start(&after).await];
    let mut random = fastrand::Rng::with_seed(21);
    for _ in 0..200 {
        let hosts = [
            "app.test",
            "APP.test:80",
            "a.wild.test",
            "b.wild.test",
            "a.b.wild.test",
            "own.wild.test",
            "x.test",
        ];
        let segments = ["/api", "/api", "/v1", "/new", "/%61pi", "/..", "/apix"];
        let host = random.choice(hosts).unwrap();
        let path =
            String::from_iter((0..random.u8(1..4)).map(|_| random.choice(segments).unwrap()));
        for proxy in &proxies {
            proxy.get_from(host, &path).await;
        }
    }
    let mut logs = Vec::new();
    for proxy in &proxies {
        proxy.get("/last").await;
        logs.push(proxy.printed("/last").await);
    }
    let backend = |line: &String| serde_json::from_str::<Value>(line).unwrap()["backend"].clone();
    let pairs = logs[0].iter().zip(&logs[1]);
    let different = pairs
        .filter(|(old, new)| backend(old) != backend(new))
        .count() as u64;
    let report = diff_json(&before, &after, logs[0].join("\n"), &[]);
    let changes = report["changes"].as_array().unwrap().iter();
    let counted: u64 = changes
        .map(|one| one["traffic"]["requests"].as_u64().unwrap())
        .sum();
    assert!(different > 10);
    assert_eq!(counted, different, "{report:#}");
}

#[test]
fn a_missing_host_comes_from_the_upstream_and_the_path() {
    let other =
        ingress("other.test", "/", "other", &[]) + &ingress("other.test", "/api/old", "api", &[]);
    let (before, after) = (shop("api") + &other, shop("new") + &other);
    let log = default_line("/api/a", 200, "api")
        + &default_line("/api/a", 200, "other")
        + &default_line("/", 200, "web");
    for flags in [&[][..], &[COMPAT]] {
        let report = diff_json(&before, &after, &log, flags);
        assert_eq!(counts(&report), [1, 1, 3]);
        assert_has(
            &report["requests"]["notes"].to_string(),
            "3 requests had no host",
        );

        let on_both = log.clone() + &default_line("/api/old", 200, "api");
        let report = diff_json(&before, &after, &on_both, flags);
        assert_eq!(counts(&report), [1, 2, 4]);
        assert_eq!(depends_on(&report), &json!(["the host"]));
        assert_has(
            &diff(&before, &after, &on_both, flags).stdout,
            "25% to 50% (1 to 2 of 4 requests); it depends on the host",
        );
    }
    let with_another_team = log.clone() + &default_line("/api/a", 200, "theirs");
    assert_eq!(
        counts(&diff_json(&before, &after, &with_another_team, &[])),
        [1, 1, 4]
    );
    let report = diff_json(&before, &after, &log, &["--requests-host=App.test"]);
    assert_eq!(counts(&report), [2, 2, 3]);
    assert_has(&report["requests"]["notes"].to_string(), "--requests-host");

    let by_name = default_line("/api", 200, "api").replace("api-80", "api-http");
    assert_eq!(counts(&diff_json(&before, &after, by_name, &[])), [1, 1, 1]);
}

#[test]
fn too_many_changed_hosts_for_one_upstream_are_reported() {
    let side = |service| {
        String::from_iter(
            (0..33).map(|number| ingress(&format!("h{number}.test"), "/", service, &[])),
        )
    };
    let outcome = diff(
        &side("web"),
        &side("new"),
        default_line("/", 200, "web"),
        &[],
    );
    assert_eq!(outcome.status, 2);
    assert_has(&outcome.stderr, "log $host, or give --requests-host");
}

#[test]
fn a_missing_scheme_comes_from_the_status() {
    let side = |service, annotations| ingress("app.test", "/", service, annotations);
    let redirect = &["force-ssl-redirect: true"][..];
    let log = default_line("/", 200, "web").repeat(2) + &default_line("/", 308, "web");
    let (before, after) = (side("web", redirect), side("new", redirect));
    assert_eq!(
        counts(&diff_json(&before, &after, &log, &[COMPAT])),
        [2, 2, 3]
    );

    let behind_balancer = full_line("app.test", "/", "default-web-80", "");
    let report = diff_json(&before, &after, behind_balancer, &[COMPAT, FULL_FORMAT]);
    assert_eq!(counts(&report), [1, 1, 1]);
    assert_has(&report["requests"]["notes"].to_string(), "the other scheme");

    let (open, log) = (side("web", &[]), default_line("/", 200, "web"));
    let report = diff_json(&open, &before, &log, &[COMPAT]);
    assert_eq!(
        (counts(&report), depends_on(&report)),
        ([0, 1, 1], &json!(["the scheme"]))
    );
    for (flag, wanted) in [
        ("--requests-scheme=http", [1, 1, 1]),
        ("--requests-scheme=https", [0, 0, 1]),
    ] {
        assert_eq!(
            counts(&diff_json(&open, &before, &log, &[COMPAT, flag])),
            wanted
        );
    }
}

#[test]
fn a_change_that_depends_on_what_the_log_lacks_says_so() {
    let log = own_line("GET", "app.test", "/api") + &own_line("GET", "app.test", "/");
    for (test, lacking) in [
        (
            "headers: [{name: x-canary, value: a}]",
            "the header x-canary",
        ),
        (
            "queryParams: [{name: v, value: a}]",
            "the query parameter v",
        ),
    ] {
        let after = with_match(&format!("{{path: {{value: /api}}, {test}}}"));
        let report = diff_json(&http_route(""), &after, &log, &[]);
        assert_eq!(
            (counts(&report), depends_on(&report)),
            ([0, 1, 2], &json!([lacking]))
        );
        assert_eq!(report["changes"][0]["traffic"]["share"], Value::Null);
        let wanted = format!(
            "not known, at most 50% (1 of 2 requests); it depends on {lacking}, which the log lacks"
        );
        assert_has(&diff(&http_route(""), &after, &log, &[]).stdout, &wanted);
    }
}

#[test]
fn logged_methods_headers_and_parameters_decide() {
    let format = "--requests-format=$host $request_method $request_uri $http_x_canary";
    let log =
        "app.test GET /?v=a -\napp.test POST /?w=1&v=a a\napp.test GET /?v=b a\napp.test GET / a\n";
    for (test, wanted) in [
        ("{method: POST}", 1),
        ("{queryParams: [{name: v, value: a}]}", 2),
        ("{headers: [{name: X-Canary, value: a}]}", 3),
    ] {
        let report = diff_json(&http_route(""), &with_match(test), log, &[format]);
        assert_eq!(counts(&report), [wanted, wanted, 4], "{test}");
    }
}

#[test]
fn policies_see_the_logged_client_and_path() {
    let policy = "---
apiVersion: gunwale.dev/v1alpha1
kind: RoutePolicy
metadata: {name: office}
spec:
  targetRefs: [{group: networking.k8s.io, kind: Ingress, name: app.test}]
  exclude: [{pathPrefixes: [/open]}]
  ipAccess: {allow: [10.0.0.0/8]}
";
    let outside = ["/open", "/a", "/open/b", "/b"]
        .map(|path| own_line("GET", "app.test", path))
        .concat();
    let log = outside.replace("192.0.2.7", "10.0.0.1") + &outside;
    let before = ingress("app.test", "/", "web", &[]);
    assert_eq!(
        counts(&diff_json(&before, &(before.clone() + policy), log, &[])),
        [2, 2, 8]
    );
}
