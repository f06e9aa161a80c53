//! What the leader writes: Ingress status and Events.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn status_follows_the_service() {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", "web.test"));
    ns.install("");
    let service = || ns.get(&format!("service {}", ns.name));

    if testbed("").is_some() {
        let balancer = || service()["status"]["loadBalancer"]["ingress"][0]["ip"].clone();
        until("a load balancer", true, async || balancer().is_string()).await;
        until("status", json!([{"ip": balancer()}]), async || {
            ns.addresses("web")
        })
        .await;
        let address = (
            balancer()
                .as_str()
                .unwrap()
                .parse::<std::net::IpAddr>()
                .unwrap(),
            80,
        );
        let status = async || {
            get(address.into(), "web.test", "/")
                .await
                .ok()
                .map(|r| r.status)
        };
        until("a request to the published address", Some(200), status).await;
    } else {
        skip("the address of a load balancer");
    }

    ns.install("service.type=ClusterIP");
    let cluster_ip = json!([{"ip": service()["spec"]["clusterIP"]}]);
    until("status", cluster_ip, async || ns.addresses("web")).await;

    ns.install("service.type=ClusterIP,service.externalIPs={192.0.2.8,192.0.2.7}");
    let external = json!([{"ip": "192.0.2.7"}, {"ip": "192.0.2.8"}]);
    until("status", external.clone(), async || ns.addresses("web")).await;

    // Neither the Service's end nor ours may take the addresses away.
    ns.kubectl(&format!("delete service {}", ns.name));
    ns.kubectl(&format!("scale deployment {} --replicas=0", ns.name));
    until("replicas", 0, async || {
        ns.list("pods -l app.kubernetes.io/name=gunwale").len()
    })
    .await;
    assert_eq!(ns.addresses("web"), external);
    assert_eq!(ns.leader(), "");
}

#[tokio::test]
async fn a_node_port_publishes_the_replicas_nodes() {
    let ns = Namespace::new();
    // With our own namespace unwatched, the chart's narrowest rights must be enough.
    let watched = Namespace::new();
    watched.apply(ns.ingress("web", "web.test"));
    ns.install(&format!(
        "replicaCount=1,service.type=NodePort,watchNamespaces={{{}}}",
        watched.name
    ));
    until("status", node_address(&ns), async || {
        watched.addresses("web")
    })
    .await;
}

#[tokio::test]
async fn host_networking_publishes_the_replicas_nodes() {
    let ns = Namespace::new();
    ns.kubectl(&format!(
        "label namespace {} pod-security.kubernetes.io/enforce-",
        ns.name
    ));
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", "web.test"));
    let pods = ns.install("replicaCount=1,hostNetwork=true,service.type=ClusterIP");
    until("status", node_address(&ns), async || ns.addresses("web")).await;
    until_status(&pods, "web.test", 200).await;
}

#[tokio::test]
async fn the_lease_passes_on_and_nothing_is_written_twice() {
    let ns = Namespace::new();
    ns.install("publishAddresses={lb.test}");
    let before = writes("ingresses", "status");
    let published = json!([{"hostname": "lb.test"}]);
    let publish = async |name: &str| {
        // Its Service is missing, which earns it an Event.
        ns.apply(ns.ingress(name, &format!("{name}.test")));
        until("status", published.clone(), async || ns.addresses(name)).await;
    };
    publish("a").await;
    publish("b").await;
    until("Events", 1, async || events(&ns, "b").len()).await;
    assert_eq!(
        writes("ingresses", "status"),
        before + 2,
        "only one of the two replicas may write"
    );

    let leader = ns.leader();
    ns.kubectl(&format!("delete pod {leader} --wait=false"));
    let deleted = Instant::now();
    until("a new leader", true, async || {
        ![&*leader, ""].contains(&&*ns.leader())
    })
    .await;
    assert!(
        deleted.elapsed() < SOONER_THAN_EXPIRY,
        "the Lease ran out instead of passing on"
    );

    ns.kubectl("annotate ingress a b touched=yes");
    publish("c").await;
    until("Events", 1, async || events(&ns, "c").len()).await;
    assert_eq!(writes("ingresses", "status"), before + 3);
    assert_eq!(events(&ns, "b").len(), 1);

    let wrong = r#"{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.99"}]}}}"#;
    ns.kubectl(&format!(
        "patch ingress a --subresource=status --type=merge -p {wrong}"
    ));
    until("status", published, async || ns.addresses("a")).await;
}

#[tokio::test]
async fn a_replica_without_the_lease_serves_but_does_not_write() {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.await_rollout("app");
    let pods = ns.install("replicaCount=1,publishAddresses={192.0.2.1}");
    until("the leader", &*pods[0].name, async || ns.leader()).await;

    // A holder that will never renew, like a replica whose node has died.
    let stolen = Instant::now();
    let patch = r#"{"spec":{"holderIdentity":"gone"}}"#;
    ns.kubectl(&format!("patch lease {} --type=merge -p {patch}", ns.name));
    let log = || ns.kubectl(&format!("logs {}", pods[0].name));
    until("stepping down", true, async || log().contains("lost Lease")).await;

    ns.apply(ns.ingress("web", "web.test"));
    until_status(&pods, "web.test", 200).await;
    assert_eq!(ns.leader(), "gone");
    until("status", json!([{"ip": "192.0.2.1"}]), async || {
        ns.addresses("web")
    })
    .await;
    assert!(stolen.elapsed() >= Duration::from_secs(15));
}

#[tokio::test]
async fn the_loser_of_a_clash_gets_an_event() {
    let (ns, tenant) = (Namespace::new(), Namespace::new());
    ns.deploy_backend(1);
    tenant.deploy_backend(0);
    let mut older = ns.ingress("older", "web.test");
    older["metadata"]["annotations"] = json!({"gunwale.dev/share-host-with": tenant.name});
    ns.apply(older);
    // Creation times are in seconds, and installing takes more than one.
    let pods = ns.install("");
    until_status(&pods, "web.test", 200).await;
    tenant.apply(ns.ingress("newer", "web.test"));

    until("Events", 1, async || events(&tenant, "newer").len()).await;
    let event = &events(&tenant, "newer")[0];
    assert_eq!(event["type"], "Warning");
    let winner = format!("{}/older", ns.name);
    assert!(
        event["message"].as_str().unwrap().contains(&winner),
        "{event}"
    );
    assert!(tenant.kubectl("describe ingress newer").contains(&winner));
    assert_eq!(events(&ns, "older"), [] as [Value; 0]);
    assert_eq!(
        get(pods[0].http, "web.test", "/").await.unwrap().status,
        200
    );

    ns.kubectl("delete ingress older");
    until_status(&pods, "web.test", 503).await;
}

#[tokio::test]
async fn an_ingress_moves_between_two_installs_with_its_class() {
    let (first, second) = (Namespace::new(), Namespace::new());
    first.deploy_backend(1);
    let first_pods = first.install("replicaCount=1,publishAddresses={192.0.2.1}");
    let second_pods = second.install("replicaCount=1,publishAddresses={192.0.2.2}");
    for (class, statuses, addresses) in [
        (&*first.name, [200, 404], json!([{"ip": "192.0.2.1"}])),
        (&*second.name, [404, 200], json!([{"ip": "192.0.2.2"}])),
        ("nobodys", [404, 404], Value::Null),
    ] {
        let mut ingress = first.ingress("web", "web.test");
        ingress["spec"]["ingressClassName"] = class.into();
        first.apply(ingress);
        until_status(&first_pods, "web.test", statuses[0]).await;
        until_status(&second_pods, "web.test", statuses[1]).await;
        until("status", addresses, async || first.addresses("web")).await;
    }
}

/// The status entry for the node of the only replica, on a cluster without external addresses.
fn node_address(ns: &Namespace) -> Value {
    json!([{"ip": ns.list("pods -l app.kubernetes.io/name=gunwale")[0]["status"]["hostIP"]}])
}

/// Leaves out the Events of requests that failed while a test waited for a pod.
fn events(ns: &Namespace, ingress: &str) -> Vec<Value> {
    let selector = format!("involvedObject.kind=Ingress,involvedObject.name={ingress}");
    ns.list(&format!(
        "events -l !gunwale.dev/failed-requests --field-selector {selector}"
    ))
}
