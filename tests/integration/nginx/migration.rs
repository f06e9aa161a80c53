//! `gunwale check --compat ingress-nginx`.

use super::*;
use crate::check::check;

const CONTROLLER: &str = "---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: default}
spec:
  template:
    spec:
      containers:
      - name: controller
        args:
        - /nginx-ingress-controller
        - --configmap=$(POD_NAMESPACE)/settings
        - --validating-webhook=:8443
        - --maxmind-license-key
        - hunter2
";

#[test]
fn ingresses_alone_are_checked_and_missing_input_is_reported_first() {
    let items = [
        at(
            "/same",
            &[
                "auth-type: basic",
                "auth-secret: users",
                "proxy-buffering: on",
            ],
        )
        .0,
        at("/tls", &["auth-url: https://sso.test/auth"]).0,
        at("/waf", &["enable-modsecurity: true"]).0,
    ];
    let outcome = check(
        &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        &COMPAT[..1],
    );
    let report = outcome.stdout;
    assert_eq!(outcome.status, 1, "{report}");
    assert!(
        report.starts_with("!! The controller's Deployment was NOT supplied"),
        "{report}"
    );
    for text in [
        "ConfigMap was NOT supplied",
        "--auth-ca",
        "web application firewall",
        "1  error    enable-modsecurity",
        "2 served",
    ] {
        assert!(report.contains(text), "{text} in {report}");
    }
}

#[test]
fn the_controllers_flags_and_keys_are_checked_and_used() {
    let settings = config_map(
        "settings",
        &[
            "allow-snippet-annotations: true",
            "enable-ocsp: true",
            "use-gzipp: true",
        ],
    );
    let manifests = joined(&[
        &CONTROLLER,
        &settings,
        &at("/", &["configuration-snippet: deny 10.0.0.1;"]),
    ]);
    let outcome = check(&manifests, &COMPAT[..1]);
    let report = outcome.stdout;
    assert!(
        report.ends_with("1 served, 2 degraded, 0 refused\n"),
        "{report}"
    );
    for text in [
        "--validating-webhook",
        "--maxmind-license-key",
        "enable-ocsp",
        "use-gzipp",
    ] {
        assert!(report.contains(text), "{text} in {report}");
    }
    assert!(
        !report.contains("NOT supplied") && !report.contains("hunter2"),
        "{report}"
    );
}
