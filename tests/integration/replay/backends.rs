//! `check --compat ingress-nginx --requests`.

use super::*;
use crate::harness::{Backend, Proxy, service};

fn check(manifests: &str, log: &str, flags: &[&str]) -> Outcome {
    let files = Files::new();
    let log = files.write("access.log", log);
    crate::check::check(manifests, &[&[COMPAT, "--requests", &log], flags].concat())
}

pub(super) fn check_json(manifests: &str, log: &str, flags: &[&str]) -> Value {
    parsed(&check(manifests, log, &[flags, &["-ojson"]].concat()))
}

/// Each difference as `REQUESTS NGINX GUNWALE`.
fn differences(report: &Value) -> Vec<String> {
    let all = report["requests"]["differences"].as_array().unwrap().iter();
    Vec::from_iter(all.map(|one| {
        format!("{} {} {}", one["requests"], one["nginx"], one["gunwale"]).replace('"', "")
    }))
}

#[tokio::test]
async fn a_log_of_the_same_rules_has_no_difference() {
    let app = Backend::echo().await;
    let manifests = shop("api")
        + &ingress(
            "app.test",
            "/api",
            "next",
            &["canary: true", "canary-weight: 50"],
        )
        + &ingress("app.test", "/safe", "safe", &["force-ssl-redirect: true"])
        + &["web", "api", "next", "safe"]
            .map(|name| service(name, &[&app]))
            .concat();
    let proxy = Proxy::start_with(&manifests, &[COMPAT]).await;
    for target in ["/api", "/api/b", "//api", "/safe", "/last"] {
        proxy.get(target).await;
    }
    let log = proxy.printed("/last").await.join("\n");
    assert_has(&log, "[default-next-80]");
    let outcome = check(&manifests, &log, &[]);
    assert_has(
        &outcome.stdout,
        "Gunwale chooses nginx's backend for 5 of 5 requests (100%).",
    );
    assert_eq!(outcome.status, 0);
}

#[test]
fn differences_are_grouped_and_fail_the_check() {
    let log = [
        full_line("app.test", "/", "default-web-80", ""),
        full_line("x.test", "/", "upstream-default-backend", ""),
        full_line("gone.test", "/", "default-web-80", ""),
        full_line("app.test", "/api/a", "default-web-80", ""),
        full_line("app.test", "/api/b", "default-web-80", ""),
        full_line("app.test", "/", "-", ""),
        full_line("app.test", "/", "custom-default-backend-default-errors", ""),
    ]
    .concat();
    let report = check_json(&shop("api"), &log, &[FULL_FORMAT]);
    assert_eq!(
        differences(&report),
        ["2 default-web-80 default-api-80", "1 default-web-80 404"]
    );
    assert_eq!(
        [
            &report["requests"]["same"],
            &report["requests"]["different"]
        ],
        [2, 3]
    );
    assert_eq!(unusable(&report), json!({"noUpstream": 2}));
    let outcome = check(&shop("api"), &log, &[FULL_FORMAT]);
    assert_eq!(outcome.status, 1);
    for text in [
        "2 requests (40%)",
        "Ingress default/app.test-api",
        "GET app.test/api/a (",
        "access.log:4)",
    ] {
        assert_has(&outcome.stdout, text);
    }
}

#[test]
fn refusals_denials_and_canaries_are_compared() {
    let manifests = ingress("app.test", "/waf", "web", &["enable-modsecurity: true"])
        + &ingress(
            "app.test",
            "/office",
            "web",
            &["allowlist-source-range: 10.0.0.0/8"],
        )
        + &ingress("app.test", "/api", "api", &[])
        + &ingress(
            "app.test",
            "/api",
            "next",
            &["canary: true", "canary-by-header: x-canary"],
        );
    let log = [
        full_line("app.test", "/waf", "default-web-80", ""),
        full_line("app.test", "/office", "default-web-80", ""),
        full_line("app.test", "/office", "default-web-80", "").replace("192.0.2.7", "10.0.0.1"),
        full_line("app.test", "/api", "default-api-80", "default-next-80"),
        full_line("app.test", "/api", "default-api-80", "default-other-80"),
    ];
    assert_eq!(
        differences(&check_json(&manifests, &log.concat(), &[FULL_FORMAT])),
        [
            "1 default-other-80 default-api-80",
            "1 default-web-80 403, denied",
            "1 default-web-80 503, because the rule is refused",
        ]
    );
}

#[test]
fn a_line_without_a_host_counts_if_its_hosts_agree() {
    let manifests = shop("api") + &ingress("other.test", "/api/old", "web", &[]);
    let log = [
        ("/a", "web"),
        ("/api/a", "web"),
        ("/api/old", "web"),
        ("/a", "api"),
        ("/a", "gone"),
    ];
    let log = log
        .map(|(path, service)| default_line(path, 200, service))
        .concat();
    let report = check_json(&manifests, &log, &[]);
    assert_eq!(report["requests"]["same"], 1);
    assert_eq!(unusable(&report), json!({"ambiguousHost": 1}));
    assert_eq!(
        differences(&report),
        [
            "1 default-api-80 no host has a rule for this backend and path",
            "1 default-gone-80 no host has a rule for this backend and path",
            "1 default-web-80 default-api-80",
        ]
    );
    let report = check_json(&manifests, &log, &["--requests-host=other.test"]);
    assert_eq!(
        (&report["requests"]["same"], unusable(&report)),
        (&json!(1), json!({}))
    );
}

#[test]
fn an_example_has_no_credentials() {
    let targets = [
        "/api?anything=hunter2",
        "/api;jsessionid=hunter2",
        "/api/reset/hunter2f3a9c1d27b5e48069a1c",
        "/api/reset/3f2504e0-4f89-11d3-9a0c-0305e82c3301",
        "http://ann:hunter2@app.test/api",
    ];
    for target in targets {
        let log = default_line(target, 200, "gone").replace("- - [", "- hunter2 [");
        for format in ["-otext", "-ojson"] {
            let text = check(&shop("api"), &log, &[format]).stdout;
            assert_has(&text, "default-gone-80");
            assert!(!text.contains("hunter2"), "{text}");
            assert!(!text.contains("3f2504e0"), "{text}");
        }
    }
}

#[test]
fn requests_need_compat() {
    let outcome = crate::check::check(&shop("api"), &["--requests=access.log"]);
    assert_eq!(outcome.status, 2);
    assert_has(&outcome.stderr, "--compat");
}
