//! `gunwale diff`, through the real binary.

mod access;
mod migration;
mod output;
mod real_proxies;
mod routing;

use serde_json::{Value, json};

use crate::check::{Outcome, run};

pub(crate) fn diff_with(before: &str, after: &str, flags: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = [("before.yaml", before), ("after.yaml", after)].map(|(name, text)| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    });
    run(
        &[&["diff", "--before", &before, "--after", &after], flags].concat(),
        "",
    )
}

fn changes_with(before: &str, after: &str, flags: &[&str]) -> Vec<Value> {
    let outcome = diff_with(before, after, &[flags, &["--output=json"]].concat());
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let changes = report["changes"].as_array().unwrap().clone();
    assert_eq!(outcome.status, i32::from(!changes.is_empty()));
    changes
}

fn changes(before: &str, after: &str) -> Vec<Value> {
    changes_with(before, after, &[])
}

/// Each change as `KIND METHOD URL HEADERS`.
fn lines(changes: &[Value]) -> Vec<String> {
    let line = |change: &Value| {
        let example = &change["example"];
        let words = [&change["kind"], &example["method"], &example["url"]];
        let headers = example["headers"].as_object().unwrap().iter();
        let headers = headers.map(|(name, value)| format!(" {name}={}", value.as_str().unwrap()));
        words.map(|word| word.as_str().unwrap()).join(" ") + &String::from_iter(headers)
    };
    changes.iter().map(line).collect()
}

fn listed(before: &str, after: &str) -> Vec<String> {
    lines(&changes(before, after))
}

fn kinds(before: &str, after: &str) -> Vec<String> {
    let kind = |change: &Value| change["kind"].as_str().unwrap().to_owned();
    changes(before, after).iter().map(kind).collect()
}

/// Each rule is `PATH SERVICE`, with `=` before an exact path and `~` before a regex. The
/// annotations are ingress-nginx's.
pub(crate) fn ingress(
    name: &str,
    host: &str,
    rules: &[&str],
    annotations: &[(&str, &str)],
) -> String {
    let paths = rules.iter().map(|rule| {
        let (path, service) = rule.rsplit_once(' ').unwrap();
        let kind = match &path[..1] {
            "=" => "Exact",
            "~" => "ImplementationSpecific",
            _ => "Prefix",
        };
        let backend = json!({"service": {"name": service, "port": {"number": 80}}});
        json!({"path": path.trim_start_matches(['=', '~']), "pathType": kind, "backend": backend})
    });
    let annotations = annotations.iter();
    let annotations = annotations
        .map(|(name, value)| (format!("nginx.ingress.kubernetes.io/{name}"), json!(value)));
    let host = (!host.is_empty()).then_some(host);
    let rule = json!({"host": host, "http": {"paths": Vec::from_iter(paths)}});
    let metadata = json!({"name": name, "annotations": serde_json::Map::from_iter(annotations)});
    let ingress = json!({"kind": "Ingress", "metadata": metadata, "spec": {"rules": [rule]}});
    format!("---\n{ingress}\n")
}

fn shop(rules: &[&str]) -> String {
    ingress("shop", "shop.test", rules, &[])
}

const GATEWAY: &str = "---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec: {gatewayClassName: any, listeners: [{name: http, protocol: HTTP, port: 80}]}
";

fn route_alone(rules: &[&str]) -> String {
    let rules = rules.join(", ");
    format!(
        "---\napiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {{name: shop}}\n\
         spec: {{parentRefs: [name: edge], hostnames: [shop.test], rules: [{rules}]}}\n"
    )
}

fn route(rules: &[&str]) -> String {
    format!("{GATEWAY}{}", route_alone(rules))
}

fn rule(matching: &str, service: &str) -> String {
    format!("{{matches: [{{{matching}}}], backendRefs: [{{name: {service}, port: 80}}]}}")
}

fn policy(spec: &str) -> String {
    format!(
        "---\napiVersion: gunwale.dev/v1alpha1\nkind: RoutePolicy\nmetadata: {{name: staff}}\n\
         spec: {{targetRefs: [{{group: networking.k8s.io, kind: Ingress, name: shop}}], {spec}}}\n"
    )
}

fn secret(name: &str, entries: &str) -> String {
    format!("---\nkind: Secret\nmetadata: {{name: {name}}}\nstringData: {{{entries}}}\n")
}

const NONE: [&str; 0] = [];
