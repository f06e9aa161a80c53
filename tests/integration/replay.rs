//! `--requests`, through the real binary.

mod backends;
mod formats;
mod shares;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::check::{Outcome, run};

const COMPAT: &str = "--compat=ingress-nginx";
/// A format that has the host and the scheme.
const FULL_FORMAT: &str = r#"--requests-format=$remote_addr "$request" $status [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr $scheme $host"#;

struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path: PathBuf = self.0.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }
}

/// One rule. Each annotation is `NAME: VALUE`, under nginx's prefix.
fn ingress(host: &str, path: &str, service: &str, annotations: &[&str]) -> String {
    let pairs = annotations.iter().map(|one| one.split_once(": ").unwrap());
    let annotations = serde_json::Map::from_iter(
        pairs.map(|(name, value)| (format!("nginx.ingress.kubernetes.io/{name}"), value.into())),
    );
    let suffix = if annotations.contains_key("nginx.ingress.kubernetes.io/canary") {
        "-canary"
    } else {
        ""
    };
    let name = format!(
        "{host}{}{suffix}",
        path.trim_end_matches('/').replace('/', "-")
    )
    .replace('*', "any");
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    let paths = json!([{"path": path, "pathType": "Prefix", "backend": backend}]);
    let object = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"rules": [{"host": host, "http": {"paths": paths}}]},
    });
    format!("---\n{object}\n")
}

/// `app.test` sends `/api` to this Service, and the rest to `web`.
fn shop(api: &str) -> String {
    ingress("app.test", "/", "web", &[]) + &ingress("app.test", "/api", api, &[])
}

/// A line in ingress-nginx's default format. Only a 200 was forwarded.
fn default_line(target: &str, status: u16, service: &str) -> String {
    let endpoint = if status == 200 { "10.1.0.1:80" } else { "-" };
    format!(
        "192.0.2.7 - - [02/Jan/2026:03:04:05 +0000] \"GET {target} HTTP/1.1\" {status} 5 \"-\" \"curl/8\" 80 0.001 [default-{service}-80] [] {endpoint} 5 0.001 200 0a1b\n"
    )
}

/// A line in [`FULL_FORMAT`].
fn full_line(host: &str, target: &str, upstream: &str, canary: &str) -> String {
    format!(
        "192.0.2.7 \"GET {target} HTTP/1.1\" 200 [{upstream}] [{canary}] 10.1.0.1:80 http {host}\n"
    )
}

fn own_line(method: &str, host: &str, path: &str) -> String {
    let line = json!({"status": 200, "method": method, "host": host, "path": path, "scheme": "http", "client": "192.0.2.7"});
    format!("{line}\n")
}

fn diff(before: &str, after: &str, log: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    let files = Files::new();
    let [before, after] = [("before.yaml", before), ("after.yaml", after)]
        .map(|(name, text)| files.write(name, text));
    let log = files.write("access.log", log);
    let words = [
        "diff",
        "--before",
        &before,
        "--after",
        &after,
        "--requests",
        &log,
    ];
    run(&[&words, flags].concat(), "")
}

fn diff_json(before: &str, after: &str, log: impl AsRef<[u8]>, flags: &[&str]) -> Value {
    parsed(&diff(before, after, log, &[flags, &["-ojson"]].concat()))
}

fn parsed(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
}

/// The requests that are certainly in the only change, those that may be, and all that were used.
#[track_caller]
fn counts(report: &Value) -> [u64; 3] {
    assert_eq!(report["changes"].as_array().unwrap().len(), 1, "{report:#}");
    let traffic = &report["changes"][0]["traffic"];
    [
        &traffic["requests"],
        &traffic["maxRequests"],
        &report["requests"]["requests"],
    ]
    .map(|one| one.as_u64().unwrap())
}

/// The number of lines for each cause.
fn unusable(report: &Value) -> Value {
    let all = report["requests"]["unusable"].as_array().unwrap().iter();
    all.map(|one| (one["cause"].as_str().unwrap(), one["lines"].clone()))
        .collect()
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}
