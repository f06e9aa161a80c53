//! One tenant's large object costs memory for its size, or is refused alone.

use serde_json::{Value, json};

use crate::harness::*;

/// Each of these cases took several times this much while its list was copied for each rule.
const MAX_MEBIBYTES: f64 = 200.0;

fn repeated(count: usize, text: &str) -> String {
    (0..count)
        .map(|index| text.replace('#', &index.to_string()))
        .collect()
}

/// No two of the addresses are adjacent, so they cannot be merged.
fn addresses(count: usize) -> String {
    let address = |index: usize| format!("10.{}.{}.1,", index / 256, index % 256);
    (0..count).map(address).collect()
}

/// An Ingress for the host `NAME.test`. `#` in the path stands for its number.
fn ingress(name: &str, count: usize, path: &str, annotations: &[(&str, &str)]) -> String {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = (0..count).map(|index| {
        let path = path.replace('#', &index.to_string());
        json!({"path": path, "pathType": "ImplementationSpecific", "backend": backend})
    });
    let annotations = (annotations.iter())
        .map(|&(name, value)| (format!("nginx.ingress.kubernetes.io/{name}"), value));
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": name, "annotations": Value::from_iter(annotations)},
        "spec": {"rules": [{"host": format!("{name}.test"), "http": {"paths": Value::from_iter(paths)}}]},
    });
    format!("---\n{ingress}\n")
}

fn assert_small(proxy: &Proxy) {
    let peak = proxy.peak_mebibytes();
    assert!(peak < MAX_MEBIBYTES, "{peak} MiB");
}

#[tokio::test]
async fn eleven_thousand_paths_share_their_address_list() {
    let backend = Backend::echo().await;
    let manifests = |last: &str| {
        let list = addresses(17_000) + last;
        ingress("app", 11_000, "/#", &[("whitelist-source-range", &list)])
            + &service("web", &[&backend])
    };
    let proxy = Proxy::start(manifests("127.0.0.1")).await;
    assert_eq!(proxy.get("/10999").await.status, 200);
    proxy.apply(manifests("127.0.0.2")).await;
    assert_eq!(proxy.get("/10999").await.status, 403);
    assert_small(&proxy);
}

#[tokio::test]
async fn ingresses_share_the_controllers_address_list() {
    let backend = Backend::echo().await;
    let controller = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "controller"},
        "data": {"denylist-source-range": addresses(17_000) + "127.0.0.1"},
    });
    let own = [("denylist-source-range", "10.0.0.0/8")];
    let manifests = (0..2000).map(|index| ingress(&format!("n{index}"), 1, "/", &[]));
    let manifests =
        String::from_iter(manifests) + &ingress("app", 1, "/", &own) + &service("web", &[&backend]);
    let flags = ["--compat=ingress-nginx", "--configmap=default/controller"];
    let proxy = Proxy::start_with(format!("{manifests}---\n{controller}\n"), &flags).await;
    assert_eq!(proxy.get_from("n1999.test", "/").await.status, 403);
    assert_eq!(proxy.get("/").await.status, 200);
    assert_small(&proxy);
}

#[tokio::test]
async fn paths_share_long_snippets_and_every_directive_applies() {
    let backend = Backend::echo().await;
    let snippet = repeated(450, "if ($arg_x = #) { return 418; }")
        + &repeated(40, "proxy_set_header x-# v#; add_header y-# v#;");
    let server = repeated(1000, "set $v# #;") + "more_set_headers 'z: $v999';";
    let annotations = [
        ("configuration-snippet", &*snippet),
        ("server-snippet", &server),
    ];
    let manifests = ingress("app", 5000, "/#", &annotations) + &service("web", &[&backend]);
    let proxy = Proxy::start_with(manifests, &["--allow-snippets"]).await;
    let response = proxy.get("/4999").await;
    assert_eq!(response.saw("x-39"), ["v39"]);
    assert_eq!(
        [response.header("y-39"), response.header("z")],
        ["v39", "999"]
    );
    assert_eq!(proxy.get("/0?x=449").await.status, 418);
    assert_small(&proxy);
}

#[tokio::test]
async fn too_many_regexes_are_refused_alone_and_without_compiling_them() {
    let backend = Backend::with_text("neighbour").await;
    let big = ingress("app", 12_001, r"/api/#/(\w+)", &[("use-regex", "true")]);
    let proxy = Proxy::start(big + &route("/").named("web").to(&backend).to_string()).await;
    assert_eq!(proxy.get("/API/12000/x").await.status, 503);
    assert_eq!(proxy.get("/other").await.text(), "neighbour");
    proxy.wait_for_log("raise --max-object-regexes").await;
    assert_small(&proxy);
}

/// Returns nearly the most paths that `gunwale check` finds within the budget.
async fn most_paths(flags: &[&str], manifests: impl Fn(usize) -> String) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut fitting, mut refused) = (0, 2048);
    while refused - fitting > 1 + fitting / 8 {
        let count = (fitting + refused) / 2;
        std::fs::write(&file, manifests(count)).unwrap();
        let mut command = Proxy::command();
        // No regex fits in this size, so none is compiled in full.
        command.args(["check", "--max-regex-size=1KiB"]).args(flags);
        let output = command
            .arg("--from")
            .arg(file.path())
            .output()
            .await
            .unwrap();
        match String::from_utf8_lossy(&output.stdout).contains("regex-length") {
            true => refused = count,
            false => fitting = count,
        }
    }
    fitting
}

#[tokio::test]
async fn a_full_regex_budget_takes_about_fifty_bytes_for_each_character() {
    const LIMIT: f64 = 200_000.0;
    /// The allocator and the compiler's scratch space take this much whatever the limit is.
    const SLACK_MEBIBYTES: f64 = 6.0;
    let backend = Backend::echo().await;
    let limit = format!("--max-object-regex-length={LIMIT}");
    let (dots, letters) = (
        format!("/{}x#", ".".repeat(160)),
        format!("/.{}#", "k".repeat(160)),
    );
    let (regex, rewrite) = ([("use-regex", "true")], [("rewrite-target", "/")]);
    for (path, annotations) in [
        (r"/\d{160}x#", &[][..]),
        (r"/\W\w{4}x#", &[]),
        ("/[^/]{160}x#", &rewrite),
        (&dots, &regex),
        (&letters, &regex),
        ("/#(?=.{40}a)[^a]{40}b", &regex),
    ] {
        let manifests =
            |count| ingress("app", count, path, annotations) + &service("web", &[&backend]);
        let count = most_paths(&[&limit], manifests).await;
        assert!((2..1024).contains(&count), "{path}: {count}");
        let peak = async |count| {
            Proxy::start_with(manifests(count), &[&limit])
                .await
                .peak_mebibytes()
        };
        let growth = peak(count).await - peak(1).await;
        eprintln!("{path:.24}: {count} paths take {growth:.1} MiB");
        let most = LIMIT * 50.0 / 1024.0 / 1024.0 + SLACK_MEBIBYTES;
        assert!(growth < most, "{path}: {count} paths take {growth} MiB");
    }
}

#[tokio::test]
async fn paths_share_short_snippets_too() {
    let backend = Backend::echo().await;
    let peak = async |count| {
        let lines = "more_set_headers 'a#: b'; proxy_set_header b# c; more_set_input_headers 'c#: d'; set $v# x;";
        let snippet = repeated(count, lines);
        let annotations = ["configuration-snippet", "server-snippet"].map(|name| (name, &*snippet));
        let manifests = ingress("app", 3000, "/#", &annotations) + &service("web", &[&backend]);
        Proxy::start_with(manifests, &["--allow-snippets"])
            .await
            .peak_mebibytes()
    };
    let shared = peak(17).await;
    for count in [4, 16] {
        let kibibytes = (peak(count).await - shared) * 1024.0 / 3000.0;
        assert!(kibibytes < 5.0, "{count}: {kibibytes} KiB a rule");
    }
}

#[tokio::test]
async fn a_password_file_is_parsed_once_for_all_realms() {
    let backend = Backend::echo().await;
    let lines = "x\n".repeat(200_000) + "user:r0:" + &"0".repeat(32);
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"},
        "stringData": {"auth": lines},
    });
    let ingresses = (0..400).map(|index| {
        let realm = format!("r{index}");
        let annotations = [
            ("auth-type", "digest"),
            ("auth-secret", "users"),
            ("auth-realm", &realm),
        ];
        ingress(&realm, 1, "/", &annotations)
    });
    let manifests = String::from_iter(ingresses) + &service("web", &[&backend]);
    let proxy = Proxy::start(format!("{manifests}---\n{secret}\n")).await;
    assert_eq!(proxy.get_from("r0.test", "/").await.status, 401);
    assert_eq!(proxy.get_from("r1.test", "/").await.status, 503);
    proxy
        .wait_for_log("200000 users who cannot sign in, the first on line 1")
        .await;
    assert_small(&proxy);
}

#[tokio::test]
async fn check_reports_each_budget_with_its_flag() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        ingress("app", 2, "/#/.*", &[("server-alias", "b.test")]),
    )
    .unwrap();
    for scope in ["object", "namespace"] {
        for amount in ["rules", "hosts", "regexes", "regex-length"] {
            let flag = format!("--max-{scope}-{amount}");
            for (limit, code) in [("1", 1), ("100", 0)] {
                let mut command = Proxy::command();
                command
                    .args(["check", &flag, limit, "--from"])
                    .arg(file.path());
                let output = command.output().await.unwrap();
                let report = String::from_utf8(output.stdout).unwrap();
                assert_eq!(output.status.code(), Some(code), "{report}");
                assert_eq!(report.contains(&flag), code == 1, "{report}");
            }
        }
    }
}
