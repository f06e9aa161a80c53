//! No request fails while the proxy's own replicas are replaced.

use std::time::Instant;

use serde_json::json;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_helm_upgrade_of_the_default_install_fails_no_request() {
    if testbed("").is_none() {
        return skip("requests through the Service");
    }
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", "web.test"));
    let old = ns.install("");
    until_status(&old, "web.test", 200).await;
    let service = ns.until_published("web", "web.test").await;
    let ingress = ns.get("ingress web");

    let mut load = Load::new("web.test");
    for _ in 0..3 {
        load.add_keep_alive_client(service);
        load.over_http2(service);
    }
    load.on_new_connections(service);
    run(ns.upgrade("image.tag=next"));
    let mut last_led = Instant::now();
    until("old replicas gone, a leader", (true, true), async || {
        let pods = ns.list("pods -l app.kubernetes.io/name=gunwale");
        let find = |name: &str| pods.iter().find(|pod| pod["metadata"]["name"] == name);
        let leader = find(&ns.leader());
        let is_led = leader.is_some_and(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        if is_led {
            last_led = Instant::now();
        }
        assert!(
            last_led.elapsed() < SOONER_THAN_EXPIRY,
            "the Lease ran out instead of passing on"
        );
        (old.iter().all(|pod| find(&pod.name).is_none()), is_led)
    })
    .await;
    load.stop().await;
    let images =
        "get pods -l app.kubernetes.io/name=gunwale -o jsonpath={..spec.containers..image}";
    assert_eq!(ns.kubectl(images), "gunwale:next gunwale:next");

    // Once the new leader has written one status, it has also had its chance at the other.
    ns.apply(ns.ingress("later", "later.test"));
    until("status", json!([{"ip": service.ip()}]), async || {
        ns.addresses("later")
    })
    .await;
    assert_eq!(ns.get("ingress web"), ingress, "it was written to");
}
