//! `gunwale check --from`, through the real binary.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

const INGRESS: &str = "\
kind: Ingress
metadata: {name: shop, namespace: store}
spec:
  ingressClassName: public
  rules:
  - host: shop.test
    http:
      paths:
      - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
";

pub(crate) struct Outcome {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn check(manifests: &str, flags: &[&str]) -> Outcome {
    run(&[&["check", "--from", "-"], flags].concat(), manifests)
}

pub(crate) fn run(words: &[&str], stdin: &str) -> Outcome {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(stdin.as_bytes()).unwrap();
    input.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gunwale"));
    command.env_clear().args(words);
    let output = command.stdin(input).output().unwrap();
    Outcome {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn with_service(port: u16) -> String {
    let service = "kind: Service\nmetadata: {name: api, namespace: store}";
    format!("{INGRESS}---\n{service}\nspec: {{ports: [{{port: {port}}}]}}\n")
}

#[test]
fn an_ingress_alone_is_served_with_a_note() {
    let Outcome { status, stdout, .. } = check(INGRESS, &[]);
    assert_eq!(status, 0);
    assert!(
        stdout.starts_with("Ingress store/shop (<stdin>:1): served\n"),
        "{stdout}"
    );
    assert!(
        stdout.contains("shop.test prefix /api -> store/api:80\n"),
        "{stdout}"
    );
    assert!(stdout.contains("assumed to exist"), "{stdout}");
}

#[test]
fn a_service_without_endpoints_is_noted() {
    let Outcome { status, stdout, .. } = check(&with_service(80), &[]);
    assert_eq!(status, 0);
    assert!(stdout.contains("no ready endpoint"), "{stdout}");
}

#[test]
fn json_says_where_a_problem_is_and_how_to_fix_it() {
    let Outcome { status, stdout, .. } = check(&with_service(81), &["--output", "json"]);
    let expected = json!({"objects": [{
        "kind": "Ingress", "namespace": "store", "name": "shop", "verdict": "refused",
        "findings": [{
            "severity": "error",
            "reason": "PortNotFound",
            "field": "spec.rules[0].http.paths[0].backend",
            "message": "Service store/api has no TCP port 80",
            "fix": "use a port of the Service, not its targetPort: 81",
            "file": "<stdin>",
            "line": 9,
        }],
        "rules": {"served": 0, "refused": ["shop.test/api"]},
    }]});
    assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap(), expected);
    assert_eq!(status, 1);
}

#[test]
fn a_degraded_ingress_fails_the_check() {
    let annotated = INGRESS.replace("store}", "store, annotations: {gunwale.dev/typo: 1}}");
    let Outcome { status, stdout, .. } = check(&annotated, &[]);
    assert_eq!(status, 1);
    assert!(
        stdout.ends_with("0 served, 1 degraded, 0 refused\n"),
        "{stdout}"
    );
}

#[test]
fn flags_narrow_what_is_checked() {
    for (flags, summary) in [
        (
            ["--ingress-class", "public"],
            "1 served, 0 degraded, 0 refused\n",
        ),
        (
            ["--ingress-class", "internal"],
            "; 1 left to other ingress classes\n",
        ),
        (
            ["--watch-namespace", "other,store"],
            "1 served, 0 degraded, 0 refused\n",
        ),
        (["--watch-namespace", "other"], "no Ingress to serve\n"),
    ] {
        let Outcome { status, stdout, .. } = check(INGRESS, &flags);
        assert!(
            status == 0 && stdout.ends_with(summary),
            "{flags:?}: {stdout}"
        );
    }
}

#[test]
fn every_unreadable_input_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent.yaml");
    let outcome = check("a: 1\nb: [", &["--from", absent.to_str().unwrap()]);
    assert_eq!((outcome.status, &*outcome.stdout), (2, ""));
    assert!(outcome.stderr.contains("<stdin>:2: "), "{}", outcome.stderr);
    assert!(
        outcome.stderr.contains("absent.yaml: cannot be read"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_manifest_cannot_write_to_the_terminal() {
    let mut hostile = INGRESS
        .replace("/api", r#""/(\e[2J])""#)
        .replace("Prefix", "null");
    hostile = hostile.replace("name: shop", r#"name: "\e[2J", "\e[2J": 1"#);
    for manifests in [hostile, INGRESS.replace("name: api", r#"name: "\e[2J""#)] {
        let Outcome { stdout, .. } = check(&manifests, &[]);
        assert!(
            stdout.contains("[2J") && !stdout.contains('\x1b'),
            "{stdout:?}"
        );
    }
}

#[test]
fn input_without_objects_fails_even_with_a_baseline() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let (baseline, good, empty) = (path("old.json"), path("good.yaml"), path("empty"));
    std::fs::write(&baseline, check(INGRESS, &["--output=json"]).stdout).unwrap();
    std::fs::write(&good, INGRESS).unwrap();
    std::fs::create_dir(&empty).unwrap();
    for input in [
        "",
        " \n\n",
        "# nothing\n---\n---\n",
        "[]",
        "{}",
        "error: You must be logged in to the server (Unauthorized)\n",
        "apiVersion: v1\nkind: List\nitems: []\nmetadata: {resourceVersion: ''}\n",
        "apiVersion: v1\nkind: List\nitems: null\nmetadata: {}\n",
        r#"{"kind": "Status", "apiVersion": "v1", "metadata": {}, "code": 403}"#,
    ] {
        for flags in [&[][..], &["--baseline", &baseline], &["--from", &good]] {
            let Outcome {
                status,
                stdout,
                stderr,
            } = check(input, flags);
            assert_eq!((status, &*stdout), (2, ""), "{input}");
            assert!(
                stderr.contains("<stdin>: has no Kubernetes objects"),
                "{stderr}"
            );
        }
    }
    assert_eq!(run(&["check", "--from", &empty], "").status, 2);
    assert_eq!(
        run(&["check", "--from", &path(""), "--from", &good], "").status,
        0
    );
    let unrelated = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: once}\n";
    assert_eq!(check(unrelated, &[]).status, 0);
}
