//! No request fails while the cluster changes under us.

use http::Method;
use serde_json::json;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_update_of_the_backend_fails_no_request() {
    let ns = Namespace::new();
    ns.deploy_backend(2);
    ns.apply(ns.ingress("web", "web.test"));
    let pods = ns.install("accessLog=off");
    ns.await_rollout("app");
    until_status(&pods, "web.test", 200).await;

    let load = start_load(&pods, "web.test");
    ns.kubectl("rollout restart deployment app");
    ns.await_rollout("app");
    until("backend pods, old and new", 2, async || {
        ns.list("pods -l app=app").len()
    })
    .await;
    assert_eq!(
        load.stop().await.len(),
        4,
        "two old pods and two new ones should have answered"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_api_outage_fails_no_request_and_changes_are_caught_up() {
    let (Some(stop_api), Some(start_api)) = (testbed("stop-api"), testbed("start-api")) else {
        return skip("restarting the API server");
    };
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", "web.test"));
    ns.apply(ns.ingress("old", "old.test"));
    let pods = ns.install("accessLog=off,publishAddresses={192.0.2.1}");
    until_status(&pods, "web.test", 200).await;
    until("leaders", 1, async || leaders(&pods).await).await;

    let load = start_load(&pods, "web.test");
    run(stop_api);
    until("leaders without an API", 0, async || leaders(&pods).await).await;
    for pod in &pods {
        for probe in ["/healthz", "/readyz"] {
            assert_eq!(get(pod.admin, "admin", probe).await.unwrap().status, 200);
        }
    }
    run(start_api);

    // The replicas are still backing off, so these are mostly found by listing again.
    ns.kubectl("delete ingress old");
    let certificate = Certificate::new("new.test");
    ns.apply_secret("tls", &certificate);
    let mut ingress = ns.ingress("new", "new.test");
    ingress["spec"]["tls"] = json!([{"hosts": ["new.test"], "secretName": "tls"}]);
    ns.apply(ingress);
    until_status(&pods, "new.test", 200).await;
    until_status(&pods, "old.test", 404).await;
    certificate.until_served(&pods, true).await;
    until("status", json!([{"ip": "192.0.2.1"}]), async || {
        ns.addresses("new")
    })
    .await;
    assert_eq!(load.stop().await.len(), 1);

    let restarts = ns.kubectl("get pods -o jsonpath={..restartCount}");
    assert_eq!(restarts, "0 0 0");
    // The next test needs the cluster's own controllers to have caught up too.
    ns.kubectl("rollout restart deployment app");
    ns.await_rollout("app");
}

async fn leaders(pods: &[Pod]) -> usize {
    let mut leaders = 0;
    for pod in pods {
        let metrics = get(pod.admin, "admin", "/metrics").await.unwrap().text;
        leaders += metrics
            .lines()
            .filter(|line| *line == "gunwale_leader 1")
            .count();
    }
    leaders
}

/// GETs and POSTs on kept-alive connections to every replica.
fn start_load(pods: &[Pod], host: &'static str) -> Load {
    let mut load = Load::new(host);
    for pod in pods {
        for method in [Method::GET, Method::POST, Method::GET, Method::POST] {
            load.on_one_connection(pod.http, method);
        }
    }
    load
}
