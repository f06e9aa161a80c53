//! Nothing waits for whoever reads the logs, and each line is either read or counted.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::harness::*;

const ACCESS_LINES_DROPPED: &str = "gunwale_access_log_dropped_lines_total";
const OWN_LINES_DROPPED: &str = "gunwale_log_dropped_lines_total";
/// With long enough lines, more than the queue holds.
const FAULTS: usize = 7000;

#[tokio::test]
async fn a_blocked_reader_of_the_access_log_holds_up_no_request() {
    let app = Backend::with_text("ok").await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    proxy.read_output(false);
    let (mut client, mut sent) = (Client::http1(proxy.http).await, 0);
    let target = "/long".repeat(2000);
    eventually("lines to be dropped", async || {
        for _ in 0..50 {
            assert_eq!(client.get(&target).await.status, 200);
            sent += 1;
        }
        proxy.metric(ACCESS_LINES_DROPPED).await > 0.0
    })
    .await;

    proxy.read_output(true);
    eventually("each line to be accounted for", async || {
        proxy.metric(ACCESS_LINES_DROPPED).await as usize + proxy.lines_read()[0] == sent
    })
    .await;
}

#[tokio::test]
async fn a_blocked_reader_of_standard_error_holds_up_nothing() {
    let app = Backend::with_text("ok").await;
    let (_folder, file) = file_with_a_long_name();
    fs::write(&file, route("/").to(&app).to_string()).unwrap();
    let mut proxy = Proxy::start_from(&file, &["--log-level=debug"]).await;
    proxy.read_output(false);

    fs::write(&file, format!("{}{}", route("/").to(&app), faulty(FAULTS))).unwrap();
    eventually("lines to be dropped", async || {
        proxy.metric(OWN_LINES_DROPPED).await > 0.0
    })
    .await;

    // The worker logs this failed handshake, and the control loop the change.
    let mut not_tls = Raw::connect(proxy.https).await;
    not_tls.send("GET / HTTP/1.1\r\n\r\n").await;
    let _ = not_tls.rest().await;
    let moved = route("/").host("new.test").to(&app);
    fs::write(&file, format!("{moved}{}", faulty(1))).unwrap();
    eventually("the new host", async || {
        proxy.get_from("new.test", "/").await.status == 200
    })
    .await;
    assert_eq!(proxy.admin_get("/healthz").await.status, 200);

    proxy.terminate();
    assert!(proxy.exited().await.success());
}

#[tokio::test]
async fn a_fatal_error_follows_every_line_before_it() {
    let taken = Backend::echo().await;
    let mut command = Proxy::command();
    command.args(["ingress", "--from=config/local-app.yaml"]);
    command.args([
        "--publish-address=192.0.2.1",
        &format!("--http={}", taken.address),
    ]);
    let output = soon("the proxy to exit", command.output()).await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().collect();
    assert!(lines[0].ends_with("has no effect with --from"), "{said}");
    assert!(lines[1].starts_with("error: cannot listen"), "{said}");
}

/// A finding's line names its file.
fn file_with_a_long_name() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let deep = folder.path().join(vec!["a".repeat(200); 3].join("/"));
    fs::create_dir_all(&deep).unwrap();
    (folder, deep.join("manifests.yaml"))
}

/// Ingresses that each have a finding.
fn faulty(count: usize) -> String {
    let ingress = |n| {
        format!("---\n{{kind: Ingress, metadata: {{name: a{n}}}, spec: {{rules: [host: a/]}}}}\n")
    };
    (0..count).map(ingress).collect()
}
