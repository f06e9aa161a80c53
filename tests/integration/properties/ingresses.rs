//! An Ingress's host and path, with a space between them.

use serde_json::json;

use super::manifests::translate;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        "App.test. /a/b/",
        "*.a-b.test /%61/.b%2f/é/*",
        "a /v[0-9]+/(a|b)$",
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let input = String::from_utf8_lossy(input);
    let (host, path) = input.split_once(' ').unwrap_or(("", &input));
    let backend = json!({"service": {"name": "a", "port": {"number": 80}}});
    let paths = ["Exact", "Prefix", "ImplementationSpecific"]
        .map(|kind| json!({"path": path, "pathType": kind, "backend": backend}));
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "a"},
        "spec": {"rules": [{"host": host, "http": {"paths": paths}}]},
    });
    // YAML refuses a few characters that JSON allows.
    let Some(snapshot) = translate(&ingress.to_string()) else {
        return false;
    };
    let has_rules = snapshot.rules().next().is_some();
    let mut reports = snapshot.reports.values();
    let has_findings = reports.any(|report| !report.findings.is_empty());
    assert!(has_rules || has_findings, "dropped without a word");
    has_rules
}
