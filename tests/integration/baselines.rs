//! `gunwale check --baseline`.

use serde_json::{Value, json};

use crate::check::{Outcome, check};

/// An Ingress with these paths. One that lacks its slash is an error.
fn ingress(name: &str, paths: &[&str]) -> String {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = Vec::from_iter(
        paths
            .iter()
            .map(|path| json!({"path": path, "pathType": "Prefix", "backend": backend})),
    );
    let spec = json!({"ingressClassName": "ours", "rules": [{"host": format!("{name}.test"), "http": {"paths": paths}}]});
    format!(
        "---\n{}\n",
        json!({"kind": "Ingress", "metadata": {"name": name}, "spec": spec})
    )
}

fn report(manifests: &str) -> String {
    check(manifests, &["--output=json"]).stdout
}

fn against(baseline: impl AsRef<[u8]>, manifests: &str, flags: &[&str]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, baseline).unwrap();
    check(
        manifests,
        &[&["--baseline", file.path().to_str().unwrap()], flags].concat(),
    )
}

#[test]
fn only_what_got_worse_fails() {
    let old = report(&ingress("a", &["/", "bad"]));
    for (manifests, status) in [
        (ingress("a", &["/", "bad"]), 0),
        (ingress("a", &["/"]), 0),
        (ingress("a", &["/new", "/", "bad"]), 0),
        (ingress("b", &["/"]), 0),
        (ingress("a", &["/", "bad", "worse"]), 1),
        (ingress("a", &["/", "bad", "bad"]), 1),
        (ingress("a", &["other", "/"]), 1),
        (ingress("b", &["/", "bad"]), 1),
    ] {
        assert_eq!(against(&old, &manifests, &[]).status, status, "{manifests}");
    }
}

#[test]
fn another_release_may_reword_a_finding_but_not_raise_its_severity() {
    let manifests = ingress("a", &["bad"]);
    let mut old: Value = serde_json::from_str(&report(&manifests)).unwrap();
    old["objects"][0]["findings"][0]["message"] = "in other words".into();
    old["unheardOf"] = true.into();
    assert_eq!(against(old.to_string(), &manifests, &[]).status, 0);
    old["objects"][0]["findings"][0]["severity"] = "warning".into();
    assert_eq!(against(old.to_string(), &manifests, &[]).status, 1);
}

#[test]
fn regressions_are_listed_and_include_an_object_that_is_no_longer_ours() {
    let (old, new) = (
        report(&ingress("a", &["/"])),
        ingress("a", &["/"]).replace("ours", "theirs") + &ingress("b", &["bad"]),
    );
    let listed: Value =
        serde_json::from_str(&against(&old, &new, &["--ingress-class=ours", "-ojson"]).stdout)
            .unwrap();
    let listed = listed["regressions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["name"], one["reason"]]));
    assert_eq!(
        Value::from_iter(listed),
        json!([["b", "InvalidPath"], ["a", "NoLongerServed"]])
    );
    let text = against(&old, &new, &[]).stdout;
    assert!(
        text.contains("Worse than in the baseline:\nIngress default/b\n  error: "),
        "{text}"
    );
}

#[test]
fn a_baseline_is_read_however_it_was_saved_and_nothing_else_passes_for_one() {
    let manifests = ingress("a", &["bad"]);
    let old = format!("\u{feff}{}", report(&manifests).replace('\n', "\r\n"));
    let by_powershell = Vec::from_iter(old.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(against(by_powershell, &manifests, &[]).status, 0);
    for other in [
        "",
        "{}",
        &old[..old.len() / 2],
        &check(&manifests, &[]).stdout,
    ] {
        let Outcome { status, stderr, .. } = against(other, &manifests, &[]);
        assert!(
            status == 2 && stderr.contains("is not a report of"),
            "{stderr}"
        );
    }
}

#[test]
fn an_old_error_that_refuses_more_rules_is_a_regression() {
    let service = "---\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 81}]}\n";
    let older = ingress("a", &["/x", "/pay"])
        .replace(r#""name":"a""#, r#""name":"0""#)
        .replace("web", "other");
    let route = |parent: &str| {
        let head = "---\napiVersion: gateway.networking.k8s.io/v1\nmetadata: {name: g}\nkind:";
        format!(
            "{head} Gateway\nspec: {{gatewayClassName: any, listeners: [{{name: a, protocol: HTTP, port: 80}}]}}\n\
             {head} HTTPRoute\nspec: {{parentRefs: [name: {parent}], rules: [backendRefs: [{{name: web, port: 80}}]]}}\n"
        )
    };
    for [old, new] in [
        ["/old", "/"].map(|path| ingress("a", &[path]) + service),
        ["/x", "/pay"].map(|path| ingress("a", &[path]) + &older),
        ["g", "gg"].map(route),
    ] {
        let baseline = report(&old);
        assert_eq!(
            [&old, &new].map(|manifests| against(&baseline, manifests, &[]).status),
            [0, 1],
            "{new}"
        );
    }
}
