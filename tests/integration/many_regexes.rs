//! One tenant's regexes hold up nobody, and take little memory.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

/// An Ingress in a namespace of its own, so that no budget for one tenant refuses it.
fn tenant(serial: usize, annotations: &Value, paths: impl Iterator<Item = String>) -> String {
    let backend = json!({"service": {"name": "app", "port": {"number": 80}}});
    let path =
        |path| json!({"path": path, "pathType": "ImplementationSpecific", "backend": backend});
    let name = format!("tenant-{serial}");
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": "app", "namespace": name, "annotations": annotations},
        "spec": {"rules": [{
            "host": format!("{name}.test"), "http": {"paths": Vec::from_iter(paths.map(path))},
        }]},
    });
    format!("---\n{ingress}\n")
}

#[tokio::test]
async fn endpoints_and_signals_do_not_wait_for_regexes_to_compile() {
    let (old, new) = (
        Backend::with_text("old").await,
        Backend::with_text("new").await,
    );
    let folder = TempDir::new().unwrap();
    let save = |name: &str, manifests: String| {
        std::fs::write(folder.path().join("next.tmp"), manifests).unwrap();
        std::fs::rename(folder.path().join("next.tmp"), folder.path().join(name)).unwrap();
    };
    save("app.yaml", route("/").to(&old).to_string());
    let mut proxy = Proxy::start_from(folder.path(), &["--max-regex-size=16MiB"]).await;
    let swaps = proxy.metric("gunwale_table_swaps_total").await;

    // Compiling these takes far longer than the test, which does not wait for the end.
    let slow = |serial| {
        let paths = (0..10).map(|path| format!(r"/\w{{200}}/{serial}/{path}"));
        tenant(serial, &json!({}), paths)
    };
    let marker = route("/").named("marker").host("marker.test").to(&old);
    save(
        "slow.yaml",
        String::from_iter((0..100).map(slow)) + &marker.to_string(),
    );
    eventually("the age to show the unapplied change", async || {
        proxy.metric("gunwale_config_age_seconds").await >= 3.0
    })
    .await;

    save("app.yaml", route("/").to(&new).to_string());
    eventually("the new endpoint", async || {
        proxy.get("/").await.text() == "new"
    })
    .await;
    assert_eq!(proxy.metric("gunwale_table_swaps_total").await, swaps);
    assert_eq!(proxy.get_from("marker.test", "/").await.status, 404);
    assert_eq!(proxy.metric("gunwale_config_pending").await, 1.0);
    proxy.terminate();
    assert!(proxy.exited().await.success());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_regex_path_takes_under_20_kib_after_traffic_on_every_worker() {
    const TENANTS: usize = 10;
    const PATHS: usize = 200;
    const WORKERS: usize = 4;
    let app = Backend::with_text("ok").await;
    let rewriting = json!({"nginx.ingress.kubernetes.io/rewrite-target": "/$2"});
    for (annotations, pattern) in [
        (json!({}), r"/api/app-N/\w+"),
        (rewriting, "/api/[a-z]+-N(/|$)(.*)"),
    ] {
        let name = |serial: usize, path: usize| (serial * PATHS + path).to_string();
        let manifests = |tenants: usize, count: usize| {
            String::from_iter((0..tenants).map(|serial| {
                let paths = (0..count).map(|path| pattern.replace('N', &name(serial, path)));
                let metadata = format!(r#""metadata":{{"namespace":"tenant-{serial}","#);
                let service = service("app", &[&app]).replace(r#""metadata":{"#, &metadata);
                tenant(serial, &annotations, paths) + &service
            }))
        };
        let peak_with = async |count: usize| {
            let flags = [&format!("--workers={WORKERS}"), "--access-log=off"];
            // On a busy machine, compiling all tenants at once could outlast the harness's wait.
            let proxy = Proxy::start_with(manifests(2, count), &flags).await;
            for tenants in (4..=TENANTS).step_by(2) {
                proxy.apply(manifests(tenants, count)).await;
            }
            // Each new connection goes to the worker that has the fewest.
            let mut clients = Vec::new();
            for _ in 0..WORKERS {
                clients.push(Client::http1(proxy.http).await);
            }
            let visits = clients.iter_mut().map(async |client| {
                for (serial, path) in (0..TENANTS * count).map(|n| (n / count, n % count)) {
                    let request = http::Request::get(format!("/api/app-{}/x", name(serial, path)))
                        .header("host", format!("tenant-{serial}.test"));
                    let response = client.fetch(request.body(body("")).unwrap()).await;
                    assert_eq!(response.text(), "ok");
                }
            });
            futures_util::future::join_all(visits).await;
            proxy.peak_mebibytes()
        };
        let growth = peak_with(PATHS).await - peak_with(1).await;
        let kibibytes = growth * 1024.0 / (TENANTS * (PATHS - 1)) as f64;
        eprintln!("{pattern}: {kibibytes:.1} KiB a path");
        assert!(kibibytes < 20.0, "{pattern}: {kibibytes:.1} KiB a path");
    }
}

/// Serves `/`, after 300 regexes that share their only literal, `/q`.
async fn proxy_with_alike_regexes(app: &Backend) -> Proxy {
    let paths = (0..300).map(|path| format!("/q(x{path}|y{path})$"));
    let regexes = tenant(0, &json!({}), paths)
        .replace(r#""namespace":"tenant-0""#, r#""namespace":"default""#);
    let rest = route("/").named("rest").host("tenant-0.test").to(app);
    Proxy::start_with(regexes + &rest.to_string() + &service("app", &[app]), &[]).await
}

#[tokio::test]
async fn a_path_that_needs_too_much_regex_work_is_refused() {
    let app = Backend::with_text("ok").await;
    let proxy = proxy_with_alike_regexes(&app).await;
    for (start, length, status) in [("/q", 3000, 200), ("/q", 4000, 400), ("/r", 4000, 200)] {
        let path = format!("{start}{}", "a".repeat(length));
        let response = proxy.get_from("tenant-0.test", &path).await;
        assert_eq!(response.status, status, "{start} and {length} bytes");
    }
    // Only the interpretation that decodes the slash has the literal.
    for (length, status) in [(3000, 200), (4000, 400)] {
        let path = format!("/r%2Fq{}", "a".repeat(length));
        let response = proxy.get_from("tenant-0.test", &path).await;
        assert_eq!(response.status, status, "{length} bytes");
    }
}

#[tokio::test]
async fn the_interpretations_of_a_path_share_a_limit_on_regex_work() {
    let app = Backend::with_text("ok").await;
    let proxy = proxy_with_alike_regexes(&app).await;
    for (length, status) in [(100, 200), (3000, 400)] {
        let path = format!("/q{}//b%2Fc;d/e", "a".repeat(length));
        let response = proxy.get_from("tenant-0.test", &path).await;
        assert_eq!(response.status, status, "{length} bytes");
    }
}
