//! A TrafficRoute's traffic moves forward, stays put or goes back, on every replica alike.

use http::Method;
use serde_json::json;

use crate::harness::*;

const VALUES: &str = "accessLog=off,drainDelaySeconds=0";

#[tokio::test(flavor = "multi_thread")]
async fn a_rollout_fails_no_request_and_outlasts_the_replicas() {
    let ns = Namespace::new();
    let shop = Shop::new(&ns, &ns);
    let pods = ns.install(VALUES);
    shop.open(&pods).await;
    shop.edit(json!({"rollout": {"duration": "20s"}})).await;

    let load = start_load(&pods);
    shop.deploy(2);
    until("a fifth of the way", true, async || {
        shop.split().get("shop-2") >= Some(&20)
    })
    .await;
    // Still moving, but with three minutes to the next step.
    let status = shop.edit(json!({"rollout": {"duration": "1h"}})).await;
    assert_eq!(load.stop().await.len(), 2);
    assert_eq!(shop.readiness().0, "True RollingOut");
    let midway = shop.split();
    assert_eq!(midway.len(), 2, "{midway:?}");
    shop.until_split(&pods, midway.clone()).await;

    let before = writes("trafficroutes", "status");
    let pods = ns.restart().await;
    for pod in &pods {
        assert_eq!(pod.split().await, midway, "{} once ready", pod.name);
    }
    ns.kubectl("annotate trafficroute shop touched=yes");
    shop.until_leader_is_idle().await;
    assert_eq!(shop.status(), status);
    assert_eq!(writes("trafficroutes", "status"), before + 1);

    let load = start_load(&pods);
    shop.edit(json!({"rollout": {"duration": "3s"}})).await;
    let done = split([("shop-2", 100)]);
    shop.until_split(&pods, done).await;
    ns.kubectl("delete deployment,service shop-1");
    until("the old pod", 0, async || {
        ns.list("pods -l app=shop-1").len()
    })
    .await;
    load.stop().await;
}

#[tokio::test]
async fn a_failing_revision_is_rolled_back_everywhere_until_a_retry() {
    let ns = Namespace::new();
    let shop = Shop::new(&ns, &ns);
    let pods = ns.install(VALUES);
    shop.open(&pods).await;
    shop.edit(json!({"rollout": {"duration": "1h", "abortAboveErrorPercent": 5}}))
        .await;
    shop.deploy(2);
    let begun = split([("shop-1", 95), ("shop-2", 5)]);
    until("the first step", begun.clone(), async || shop.split()).await;

    let leader = ns.leader();
    let follower = pods.iter().find(|pod| pod.name != leader).unwrap();
    let mut client = Client::connect(follower.http).await.unwrap();
    until("the condition", "False RevisionAborted", async || {
        for _ in 0..100 {
            client.get(SHOP, "/fail/shop-2").await.unwrap();
        }
        shop.readiness().0
    })
    .await;
    assert_eq!(ns.leader(), leader);
    assert!(shop.readiness().1.contains("shop-2"));
    assert_eq!(shop.status()["aborted"][0]["revisionName"], "shop-2");
    let rolled_back = split([("shop-1", 100)]);
    shop.until_split(&pods, rolled_back.clone()).await;
    let events = "events --field-selector involvedObject.kind=TrafficRoute,reason=RevisionAborted";
    until("Events", 1, async || ns.list(events).len()).await;

    // An edit is no retry, even one that would move everything at once.
    shop.edit(json!({"rollout": {"duration": null}})).await;
    assert_eq!(shop.split(), rolled_back);
    shop.edit(json!({"rollout": {"duration": "1h"}})).await;

    // The earlier failures are still within the window, and must not count again.
    ns.kubectl("annotate trafficroute shop gunwale.dev/retry-rollout=1");
    shop.until_split(&pods, begun).await;
    shop.edit(json!({"rollout": {"duration": "3s"}})).await;
    shop.until_split(&pods, split([("shop-2", 100)])).await;
    assert!(shop.readiness().0.starts_with("True"));
    assert_eq!(ns.list(events).len(), 1);
}

#[tokio::test]
async fn an_edit_that_cannot_be_assigned_leaves_the_last_good_split() {
    let ns = Namespace::new();
    let shop = Shop::new(&ns, &ns);
    shop.deploy(2);
    let pods = ns.install(&format!("{VALUES},replicaCount=1"));
    let seventy_and = |other: &str| {
        json!([
            {"revisionName": "shop-1", "percent": 70},
            {"name": "next", "revisionName": other, "percent": 30},
        ])
    };
    let mut route = shop.route("shop");
    route["spec"]["traffic"] = seventy_and("shop-2");
    ns.apply(route);
    let good = split([("shop-1", 70), ("shop-2", 30)]);
    shop.until_split(&pods, good.clone()).await;

    shop.edit(json!({"traffic": seventy_and("shop-3")})).await;
    let (condition, message) = shop.readiness();
    assert_eq!(condition, "False RevisionMissing");
    assert!(message.contains("shop-3"), "{message}");
    assert_eq!(shop.split(), good);
    assert_eq!(pods[0].split().await, good);

    let pods = ns.restart().await;
    assert_eq!(pods[0].split().await, good);
    let named = get(pods[0].http, "next.shop.test", "/").await.unwrap();
    assert_eq!(named.seen["pod"], "shop-2");

    shop.deploy(3);
    shop.until_split(&pods, split([("shop-1", 70), ("shop-3", 30)]))
        .await;
    assert!(shop.readiness().0.starts_with("True"));
}

#[tokio::test]
async fn a_route_that_is_only_a_backend_rolls_back_on_every_replica() {
    let ns = Namespace::new();
    let shop = Shop::new(&ns, &ns);
    let pods = ns.install(VALUES);
    let mut ingress = ns.ingress("front", SHOP);
    ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"] =
        json!({"resource": {"apiGroup": "gunwale.dev", "kind": "TrafficRoute", "name": "shop"}});
    ns.apply(ingress);
    let mut route = shop.route("shop");
    route["spec"]["domain"].take();
    route["spec"]["public"] = false.into();
    route["spec"]["rollout"] = json!({
        "duration": "1h", "abortAboveErrorPercent": 5,
        "abortAboveLatency": "30500ms", "latencyPercentile": 99.9,
    });
    ns.apply(route);
    shop.until_split(&pods, split([("shop-1", 100)])).await;
    assert!(shop.status()["domain"].is_null());
    shop.deploy(2);
    shop.until_split(&pods, split([("shop-1", 95), ("shop-2", 5)]))
        .await;

    let mut client = Client::connect(pods[0].http).await.unwrap();
    until("the condition", "False RevisionAborted", async || {
        for _ in 0..100 {
            client.get(SHOP, "/fail/shop-2").await.unwrap();
        }
        shop.readiness().0
    })
    .await;
    shop.until_split(&pods, split([("shop-1", 100)])).await;
}

fn start_load(pods: &[Pod]) -> Load {
    let mut load = Load::new(SHOP);
    for pod in pods {
        load.on_one_connection(pod.http, Method::GET);
        load.on_one_connection(pod.http, Method::POST);
        load.over_http2(pod.http);
    }
    load
}
