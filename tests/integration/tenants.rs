//! What the operator lets each namespace have.

use serde_json::json;

use crate::harness::*;

fn in_namespace(namespace: &str, manifests: impl ToString) -> String {
    let placed = format!(r#""metadata":{{"namespace":"{namespace}","#);
    manifests.to_string().replace(r#""metadata":{"#, &placed)
}

#[tokio::test]
async fn a_grant_outranks_age_for_rules_and_certificates() {
    let (thief, owner) = (
        Backend::saying("thief").await,
        Backend::saying("owner").await,
    );
    let (stolen, real) = (Identity::new("app.test"), Identity::new("app.test"));
    let default = json!({
        "kind": "Ingress", "metadata": {"name": "default"},
        "spec": {"defaultBackend": {"service": {"name": "app"}}},
    });
    // Without timestamps, `early` is the older.
    let early = format!(
        "{}{}{}{}{}---\n{default}\n",
        route("/").to(&thief).tls("pair"),
        route("/shop/cart").to(&thief),
        route("/").named("wildcard").host("*.test").to(&thief),
        route("/").named("own").host("own.example").to(&thief),
        secret("pair", &stolen),
    );
    let late = format!(
        "{}{}",
        route("/shop").to(&owner).tls("pair"),
        secret("pair", &real)
    );
    let manifests = in_namespace("early", early) + &in_namespace("late", late);
    let flags = [
        "--grant-host",
        "app.test=late",
        "--grant-host",
        "new.test=late",
    ];
    let proxy = Proxy::start_with(manifests, &flags).await;

    assert_eq!(proxy.get("/shop/cart").await.text(), "owner");
    assert_eq!(proxy.get("/").await.status, 404);
    assert_eq!(proxy.get_from("new.test", "/").await.status, 404);
    assert_eq!(proxy.get_from("own.example", "/").await.text(), "thief");
    assert!(real.is_presented_on(&connect_tls(proxy.https, "app.test", &tls_client(&[])).await));
    proxy.said("--grant-host 'app.test=early'").await;
}

async fn check(manifests: impl ToString, flags: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifests.to_string()).unwrap();
    let mut command = Proxy::command();
    command
        .args(["check", "--from"])
        .arg(file.path())
        .args(flags);
    let output = command.output().await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn check_notes_a_host_that_namespaces_share() {
    let manifests = in_namespace("one", route("/a")) + &in_namespace("two", route("/b"));
    let report = check(&manifests, &[]).await;
    assert!(
        report.contains("host app.test is shared with namespace two"),
        "{report}"
    );
    assert!(report.ends_with("2 served, 0 degraded, 0 refused\n"));
    let report = check(&manifests, &["--grant-host", "*.test=one"]).await;
    assert!(report.ends_with("1 served, 0 degraded, 1 refused\n") && !report.contains("shared"));
}

#[tokio::test]
async fn the_limits_on_manifests_and_regexes_can_be_moved() {
    let manifests = route("/[a-z]{200}").named("regex").to_string();
    let manifests = manifests.replace("Prefix", "ImplementationSpecific") + &" ".repeat(1024);
    assert!(check(&manifests, &[]).await.contains("1 served"));
    for (flag, value) in [
        ("--max-regex-size", "1KiB"),
        ("--max-manifest-size", "1KiB"),
        ("--max-manifest-depth", "4"),
    ] {
        let report = check(&manifests, &[flag, value]).await;
        assert!(
            report.contains(flag) && !report.contains("1 served"),
            "{report}"
        );
    }
    let deepest = "[".repeat(254) + &"]".repeat(254);
    assert!(
        check(deepest, &["--max-manifest-depth", "255"])
            .await
            .contains("no Ingress")
    );
}
