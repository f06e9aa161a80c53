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
        Backend::with_text("thief").await,
        Backend::with_text("owner").await,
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
    proxy.wait_for_log("--grant-host 'app.test=early'").await;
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
    for flag in ["--host-ownership=shared", "--compat=ingress-nginx"] {
        let report = check(&manifests, &[flag]).await;
        assert!(
            report.contains("host app.test is shared with namespace two"),
            "{report}"
        );
        assert!(report.ends_with("2 served, 0 degraded, 0 refused\n"));
    }
    let report = check(&manifests, &["--grant-host", "*.test=one"]).await;
    assert!(report.ends_with("1 served, 0 degraded, 1 refused\n") && !report.contains("shared"));
}

#[tokio::test]
async fn check_lists_what_a_hosts_owner_keeps_out_and_follows_the_record() {
    let manifests = in_namespace("one", route("/a")) + &in_namespace("two", route("/b"));
    for flags in [
        &[][..],
        &["--compat=ingress-nginx", "--host-ownership=namespace"],
    ] {
        let report = check(&manifests, flags).await;
        for text in [
            "host app.test belongs to namespace one",
            "Ingress two/app-b also claims host app.test",
            "0 served, 1 degraded, 1 refused",
        ] {
            assert!(report.contains(text), "{report}");
        }
    }
    let record = "---
kind: ConfigMap
apiVersion: v1
metadata: {namespace: edge, name: hosts-0}
data: {two: app.test}
";
    let class = "---
kind: IngressClass
apiVersion: networking.k8s.io/v1
metadata: {name: edge, annotations: {gunwale.dev/host-record: edge/hosts}}
";
    for (more, flags, owner) in [
        ("", &[][..], "one"),
        ("", &["--host-record=edge/hosts"], "two"),
        (class, &[], "two"),
    ] {
        let report = check(format!("{manifests}{record}{more}"), flags).await;
        assert!(
            report.contains(&format!("belongs to namespace {owner}")),
            "{report}"
        );
    }
}

#[tokio::test]
async fn editing_an_older_ingress_wins_neither_paths_nor_the_certificate() {
    let (thief, owner) = (
        Backend::with_text("thief").await,
        Backend::with_text("owner").await,
    );
    let (stolen, real) = (Identity::new("app.test"), Identity::new("app.test"));
    let manifests = |host: &str, consent: &str| {
        let early = route("/login").host(host).to(&thief).tls("pair");
        let late = route("/").to(&owner).tls("pair");
        let late = late.annotated("gunwale.dev/share-host-with", consent);
        let solver = route("/.well-known/acme-challenge/token").to(&thief);
        in_namespace("early", format!("{early}{}", secret("pair", &stolen)))
            + &in_namespace("late", format!("{late}{solver}{}", secret("pair", &real)))
    };
    let proxy = Proxy::start(manifests("early.test", "")).await;
    proxy.apply(manifests("app.test", "")).await;
    assert_eq!(proxy.get("/login").await.text(), "owner");
    assert_eq!(
        proxy.get("/.well-known/acme-challenge/token").await.text(),
        "thief"
    );
    assert!(real.is_presented_on(&connect_tls(proxy.https, "app.test", &tls_client(&[])).await));
    proxy
        .wait_for_log("host app.test belongs to namespace late")
        .await;
    proxy
        .wait_for_log("Ingress early/app-login also claims")
        .await;

    proxy.apply(manifests("app.test", "early")).await;
    assert_eq!(proxy.get("/login").await.text(), "thief");
}

#[tokio::test]
async fn a_default_backend_gets_no_requests_for_other_namespaces_hosts() {
    let (default, app) = (Backend::with_text("default").await, Backend::echo().await);
    let ingress = |spec| json!({"kind": "Ingress", "metadata": {"name": "extra"}, "spec": spec});
    let tls = ingress(json!({"tls": [{"hosts": ["secret.test"], "secretName": "pair"}]}));
    let consenting = route("/a").named("friend").host("friend.test").to(&app);
    let others = format!(
        "{}{}{}---\n{tls}\n",
        route("/a").to(&app),
        route("/a").named("wildcard").host("*.app.test").to(&app),
        consenting.annotated("gunwale.dev/share-host-with", "one"),
    );
    for rules in [json!([]), json!([{"host": "named.test"}])] {
        let catch_all =
            ingress(json!({"defaultBackend": {"service": {"name": "own"}}, "rules": rules}));
        let own = route("/a").named("own").host("own.test").to(&default);
        let manifests =
            in_namespace("one", format!("{own}---\n{catch_all}\n")) + &in_namespace("two", &others);
        for (flag, hidden) in [
            (
                "--host-ownership=namespace",
                &["app.test", "x.app.test", "secret.test"][..],
            ),
            ("--host-ownership=shared", &["app.test", "x.app.test"]),
        ] {
            let proxy = Proxy::start_with(&manifests, &[flag]).await;
            for host in hidden {
                assert_eq!(proxy.get_from(host, "/b").await.status, 404, "{host}");
            }
            for host in ["own.test", "unknown.test", "friend.test"] {
                assert_eq!(proxy.get_from(host, "/b").await.text(), "default", "{host}");
            }
        }
        let granted = ["--grant-host=*=one,app.test=two"];
        let proxy = Proxy::start_with(&manifests, &granted).await;
        assert_eq!(proxy.get("/b").await.text(), "default");
        let report = check(&manifests, &[]).await;
        assert!(
            report.contains("other namespaces' hosts: app.test and 2 more"),
            "{report}"
        );
    }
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
            .contains("has no Kubernetes objects")
    );
}

#[tokio::test]
async fn a_host_with_only_a_certificate_falls_through_only_to_namespaces_that_it_allows() {
    let (thief, owner) = (
        Backend::with_text("thief").await,
        Backend::with_text("owner").await,
    );
    let (real, ca) = (Identity::new("app.test"), Identity::new_ca("clients"));
    let backend = json!({"service": {"name": "own"}});
    let hostless =
        json!([{"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]);
    for (field, value) in [("defaultBackend", backend), ("rules", hostless)] {
        let manifests = |consent: &str| {
            let ingress = json!({
                "kind": "Ingress",
                "metadata": {"name": "own", "annotations": {"gunwale.dev/share-host-with": consent}},
                "spec": {"tls": [{"hosts": ["app.test"], "secretName": "pair"}], field: value},
            });
            let own = format!(
                "---\n{ingress}\n{}{}",
                service("own", &[&owner]),
                secret("pair", &real)
            );
            let ca_secret = json!({
                "kind": "Secret", "metadata": {"name": "ca"},
                "stringData": {"ca.crt": ca.certificate_pem()},
            });
            let wildcard = route("/login").host("*.test").to(&thief);
            let wildcard = wildcard
                .annotated("nginx.ingress.kubernetes.io/auth-tls-secret", "rival/ca")
                .annotated(
                    "nginx.ingress.kubernetes.io/auth-tls-verify-client",
                    "optional",
                );
            in_namespace("owner", own)
                + &in_namespace("rival", format!("{wildcard}---\n{ca_secret}\n"))
        };
        let proxy = Proxy::start(manifests("")).await;
        assert_eq!(proxy.get("/login").await.text(), "owner", "{field}");
        assert_eq!(proxy.get_from("other.test", "/login").await.text(), "thief");
        proxy.apply(manifests("rival")).await;
        assert_eq!(proxy.get("/login").await.text(), "thief", "{field}");
    }
}

#[tokio::test]
async fn the_default_certificate_comes_before_another_namespaces_wildcard() {
    let (wildcard, default) = (Identity::new("*.test"), Identity::new("app.test"));
    let manifests = |consent: &str| {
        let own = route("/").annotated("gunwale.dev/share-host-with", consent);
        let uncovered = route("/").named("other").host("other.test");
        let rival = route("/").host("*.test").tls("pair");
        in_namespace("owner", format!("{own}{uncovered}"))
            + &in_namespace("rival", format!("{rival}{}", secret("pair", &wildcard)))
            + &in_namespace("edge", secret("pair", &default))
    };
    let proxy = Proxy::start_with(manifests(""), &["--default-certificate=edge/pair"]).await;
    let client = tls_client(&[]);
    assert!(default.is_presented_on(&connect_tls(proxy.https, "app.test", &client).await));
    assert!(wildcard.is_presented_on(&connect_tls(proxy.https, "other.test", &client).await));
    proxy.apply(manifests("rival")).await;
    assert!(
        wildcard.is_presented_on(&connect_tls(proxy.https, "app.test", &tls_client(&[])).await)
    );
}
