//! `--from`: what a running proxy does as its files change.

use std::fs;

use tempfile::tempdir;

use crate::harness::*;

const STALE_FILES: &str = "gunwale_last_good input=\"file\"";

async fn serves(proxy: &Proxy, path: &str, text: &str) {
    eventually(text, async || proxy.get(path).await.text() == text).await;
}

#[tokio::test]
async fn a_file_that_does_not_parse_is_fatal_at_start() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("bad.yaml"), "kind: Ingress\nspec: [").unwrap();
    let mut command = Proxy::command();
    command.args(["ingress", "--from"]).arg(folder.path());
    let output = soon("the proxy to exit", command.output()).await.unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("bad.yaml:2: "));
}

#[tokio::test]
async fn a_broken_save_keeps_its_routes_and_holds_up_no_other_file() {
    let (old, new) = (
        Backend::with_text("old").await,
        Backend::with_text("new").await,
    );
    let folder = tempdir().unwrap();
    let [a, b] = ["a.yaml", "b.yaml"].map(|name| folder.path().join(name));
    fs::write(&a, route("/a").to(&old).to_string()).unwrap();
    let proxy = Proxy::start_from(folder.path(), &[]).await;

    fs::write(&a, "kind: Ingress\nspec: [").unwrap();
    proxy.wait_for_log("a.yaml:2: ").await;
    fs::write(&b, route("/b").to(&new).to_string()).unwrap();
    serves(&proxy, "/b", "new").await;
    assert_eq!(proxy.get("/a").await.text(), "old");
    assert_eq!(proxy.metric(STALE_FILES).await, 1.0);

    fs::write(&a, route("/a").to(&new).to_string()).unwrap();
    serves(&proxy, "/a", "new").await;
    assert_eq!(proxy.metric(STALE_FILES).await, 0.0);

    fs::remove_file(&a).unwrap();
    eventually("the route to go", async || {
        proxy.get("/a").await.status == 404
    })
    .await;
}

#[tokio::test]
async fn no_request_fails_while_a_route_is_saved_and_moved() {
    let backends = [Backend::with_text("0").await, Backend::with_text("1").await];
    let folder = tempdir().unwrap();
    let file = |round: usize| folder.path().join(format!("{}.yaml", round / 2));
    let manifests = |round: usize| route("/").to(&backends[round % 2]).to_string();
    fs::write(file(0), manifests(0)).unwrap();
    let proxy = Proxy::start_from(folder.path(), &[]).await;

    // Odd rounds write the file anew; even ones delete it and make another.
    for round in 1..7 {
        if file(round) != file(round - 1) {
            fs::remove_file(file(round - 1)).unwrap();
        }
        fs::write(file(round), manifests(round)).unwrap();
        eventually("the new backend", async || {
            let response = proxy.get("/").await;
            assert_eq!(response.status, 200, "round {round}");
            response.text() == (round % 2).to_string()
        })
        .await;
    }
}

#[tokio::test]
async fn a_refused_rule_is_logged_and_blocks_only_its_own_path() {
    let app = Backend::with_text("open").await;
    let access_control = "nginx.ingress.kubernetes.io/auth-type";
    let admin = route("/admin").to(&app).annotated(access_control, "basic");
    let proxy = Proxy::start(format!("{}{admin}", route("/").to(&app))).await;
    assert!(
        proxy
            .wait_for_log("UnsupportedGuard")
            .await
            .contains("manifests.yaml:")
    );
    assert_eq!(proxy.get("/admin/users").await.status, 503);
    assert_eq!(proxy.get("/").await.text(), "open");
}

#[tokio::test]
async fn the_configuration_ages_while_a_file_is_broken() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("app.yaml");
    std::fs::write(&file, route("/").to_string()).unwrap();
    let proxy = Proxy::start_from(&file, &[]).await;
    let age = async || proxy.metric("gunwale_config_age_seconds").await;
    std::fs::write(&file, "{").unwrap();
    eventually("it to pass any poll's interval", async || {
        age().await >= 3.0
    })
    .await;
    std::fs::write(&file, route("/").to_string()).unwrap();
    eventually("it to be current again", async || age().await == 0.0).await;
}
