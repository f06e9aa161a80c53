//! The admin page's data, with a cluster as the source.

use std::net::{SocketAddr, TcpListener};

use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::harness::*;

#[tokio::test]
async fn the_page_follows_a_cluster_and_says_when_its_api_server_is_lost() {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply_secret("tls", &Certificate::new("web.test"));
    let mut ingress = ns.ingress("web", "web.test");
    ingress["spec"]["tls"] = json!([{"hosts": ["web.test"], "secretName": "tls"}]);
    ns.apply(ingress);
    ns.apply(ns.ingress("plain", "plain.test"));
    ns.await_rollout("app");

    let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [api, http, admin] = sockets.map(|socket| socket.local_addr().unwrap());
    let mut relay = start_relay(api).await;
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "relay",
        "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{api}")}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut command = Command::from(gunwale(&format!(
        "ingress --http {http} --https 127.0.0.1:0 --admin {admin} --access-log off \
         --watch-namespace {0} --ingress-class {0}",
        ns.name
    )));
    command.env("KUBECONFIG", kubeconfig.path());
    let _proxy = command.kill_on_drop(true).spawn().unwrap();

    let page = async |path: &str, pointer: &str| {
        let response = get(admin, "localhost", &format!("/api/page/{path}")).await;
        let found = response
            .ok()
            .and_then(|one| one.seen.pointer(pointer).cloned());
        found.unwrap_or_default()
    };
    let status = async |host| get(http, host, "/").await.ok().map(|one| one.status);
    until("a request", Some(200), async || status("plain.test").await).await;
    assert_eq!(
        page("routes?q=https://web.test/a", "/items/0/object").await,
        json!({"kind": "Ingress", "namespace": ns.name, "name": "web", "file": null, "line": null})
    );
    assert_eq!(
        page("certificates", "/items/0/secret").await,
        format!("{}/tls", ns.name)
    );
    assert_eq!(page("backends", "/items/0/available").await, 1);
    assert_eq!(page("overview", "/staleSources").await, 0);

    relay.kill().await.unwrap();
    until("the first problem", "WatchFailed", async || {
        page("problems", "/items/0/problems/0/reason").await
    })
    .await;
    assert_eq!(page("problems", "/items/0/object/name").await, "API server");
    assert_eq!(page("overview", "/staleSources").await, 1);
    assert_eq!(page("overview", "/stage").await, "ready");
    ns.kubectl("delete ingress plain");
    assert_eq!(page("routes", "/total").await, 2);
    assert_eq!(status("plain.test").await, Some(200));

    let _relay = start_relay(api).await;
    until("routes", 1, async || page("routes", "/total").await).await;
    until("stale sources", Value::from(0), async || {
        page("overview", "/staleSources").await
    })
    .await;
}

/// Only the proxy under test loses the API server when this process ends.
async fn start_relay(address: SocketAddr) -> Child {
    let mut command = Command::from(kubectl(&format!("proxy --port {}", address.port())));
    let relay = command.kill_on_drop(true).spawn().unwrap();
    until("the relay", true, async || {
        get(address, "localhost", "/version").await.is_ok()
    })
    .await;
    relay
}
