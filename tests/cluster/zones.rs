//! Traffic stays near the proxy, which runs in `zone-a` of `region-1`.
//!
//! The other Nodes are stubs, and the endpoints are servers in this process that the test lists in
//! slices itself. So they can claim any place, and die without the cluster's noticing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::harness::*;

const HOST: &str = "web.test";
/// More than the three tries that a request gets, so luck alone cannot carry it out of a dead zone.
const ENDPOINTS_PER_PLACE: usize = 4;
const SAMPLE: usize = 200;

#[tokio::test(flavor = "multi_thread")]
async fn traffic_stays_in_the_zone_then_the_region_and_outlives_both() {
    let Some(site) = Site::new() else { return };
    let node = site.node("b", labels("topology.kubernetes.io", "zone-b", "region-1"));
    let region = site
        .servers("region", json!({"zone": "zone-b", "nodeName": node}))
        .await;
    let node = site.node("c", labels("topology.kubernetes.io", "zone-c", "region-2"));
    let _far = site
        .servers("far", json!({"zone": "zone-c", "nodeName": node}))
        .await;
    let zone = site.servers("zone", json!({"zone": "zone-a"})).await;
    let pod = &site
        .ns
        .install("replicaCount=1,accessLog=off,zones.enabled=true")[0];

    until_nearly_all_go_to(pod, &["zone"]).await;
    let (same, other) = (counted(pod, "same").await, counted(pod, "other").await);
    assert!(same >= SAMPLE * 95 / 100, "{same} stayed, {other} crossed");

    let mut load = Load::new(HOST);
    for _ in 0..4 {
        load.add_keep_alive_client(pod.http);
        load.over_http2(pod.http);
    }
    zone.kill_when_busy().await;
    until_nearly_all_go_to(pod, &["region"]).await;
    assert!(counted(pod, "other").await >= other + SAMPLE * 95 / 100);
    region.kill_when_busy().await;
    until_nearly_all_go_to(pod, &["far"]).await;
    load.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_locality_comes_from_node_labels_new_or_old_and_follows_them() {
    let Some(site) = Site::new() else { return };
    let (new, old) = (
        "topology.kubernetes.io",
        "failure-domain.beta.kubernetes.io",
    );
    let mut both = labels(new, "zone-b", "region-2");
    both.extend(labels(old, "zone-a", "region-1"));
    let mut servers = Vec::new();
    for (name, labels) in [
        ("new", labels(new, "zone-a", "region-1")),
        ("old", labels(old, "zone-a", "region-1")),
        ("both", both),
        ("neither", BTreeMap::new()),
    ] {
        let node = site.node(name, labels);
        servers.push(site.servers(name, json!({"nodeName": node})).await);
    }
    let pod = &site
        .ns
        .install("replicaCount=1,accessLog=off,zones.enabled=true")[0];
    until_nearly_all_go_to(pod, &["new", "old"]).await;

    site.node("new", labels(new, "zone-c", "region-2"));
    until_nearly_all_go_to(pod, &["old"]).await;
    site.node("old", labels(old, "zone-b", "region-1"));
    site.node("neither", labels(new, "zone-d", "region-1"));
    until_nearly_all_go_to(pod, &["neither", "old"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_of_the_operators_choice_outranks_the_slices_zone() {
    let Some(site) = Site::new() else { return };
    // One that the real Node has too.
    let label = "kubernetes.io/hostname";
    let mut servers = Vec::new();
    for (name, value, zone) in [("near", "node", "zone-b"), ("far", "other", "zone-a")] {
        let node = site.node(name, [(label.to_owned(), value.to_owned())].into());
        let endpoint = json!({"zone": zone, "nodeName": node});
        servers.push(site.servers(name, endpoint).await);
    }
    let values = format!("replicaCount=1,accessLog=off,zones.enabled=true,zones.zoneLabel={label}");
    until_nearly_all_go_to(&site.ns.install(&values)[0], &["near"]).await;
}

#[tokio::test]
async fn replicas_spread_evenly_over_zones_of_unequal_size() {
    let Some(site) = Site::new() else { return };
    let ns = &site.ns;
    let room = json!({"cpu": "8", "memory": "8Gi", "pods": "10"});
    let status = json!({"status": {"capacity": room, "allocatable": room}});
    for name in ["b1", "b2", "b3", "b4", "c1"] {
        let place = labels("topology.kubernetes.io", &name[..1], "region-1");
        let node = site.node(name, place);
        ns.kubectl(&format!(
            "patch node {node} --subresource=status -p {status}"
        ));
    }
    run(ns.upgrade(&format!(
        "replicaCount=4,zoneSpread=required,nodeSelector.stub-of={},tolerations[0].operator=Exists",
        ns.name
    )));
    until("replicas in each zone", [2, 2], async || {
        let nodes = ns.kubectl("get pods -o jsonpath={..nodeName}");
        ["b", "c"].map(|zone| nodes.matches(&format!("{}-{zone}", ns.name)).count())
    })
    .await;
}

#[tokio::test]
async fn without_the_right_to_read_nodes_a_replica_warns_and_serves() {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", HOST));
    // Installing waits for readiness.
    let pods = ns.install("replicaCount=1,extraArgs={--zone-aware,--node-name=node}");
    for verb in ["get", "list", "watch"] {
        assert!(!ns.can_i(&format!("{verb} nodes")), "{verb}");
    }
    until_status(&pods, HOST, 200).await;
    until("a warning", true, async || {
        let log = ns.kubectl(&format!("logs {}", pods[0].name));
        let is_warning = |line: &str| line.contains("WARN") && line.contains("nodes is forbidden");
        log.lines().any(is_warning)
    })
    .await;
}

/// Waits for a sample of which each of `places` takes some, and together at least 95%.
async fn until_nearly_all_go_to(pod: &Pod, places: &[&str]) {
    let mut client = Client::connect(pod.http).await.unwrap();
    until(&format!("traffic for {places:?}"), Ok(()), async || {
        let mut answers = BTreeMap::<String, usize>::new();
        for _ in 0..SAMPLE {
            let response = client.get(HOST, "/").await.unwrap();
            assert_eq!(response.status, 200, "{response:?}");
            let place = response.seen["pod"].as_str().unwrap();
            *answers.entry(place.to_owned()).or_default() += 1;
        }
        let total: Option<usize> = places.iter().map(|place| answers.get(*place)).sum();
        match total {
            Some(total) if total * 100 >= SAMPLE * 95 => Ok(()),
            _ => Err(answers),
        }
    })
    .await;
}

async fn counted(pod: &Pod, zone: &str) -> usize {
    let metrics = get(pod.admin, "admin", "/metrics").await.unwrap().text;
    let label = format!(r#"zone="{zone}""#);
    (metrics.lines())
        .filter(|line| line.starts_with("gunwale_zone_requests_total{") && line.contains(&label))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
        .sum()
}

fn labels(prefix: &str, zone: &str, region: &str) -> BTreeMap<String, String> {
    BTreeMap::from([
        (format!("{prefix}/zone"), zone.to_owned()),
        (format!("{prefix}/region"), region.to_owned()),
    ])
}

/// An Ingress for `HOST` and its Service, which has no selector.
struct Site {
    ns: Namespace,
    /// The real node's, which is this process's too.
    address: IpAddr,
}

impl Site {
    fn new() -> Option<Self> {
        if testbed("").is_none() {
            skip("zones");
            return None;
        }
        let ns = Namespace::new();
        ns.apply(ns.ingress("web", HOST));
        ns.apply(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "app"},
            "spec": {"ports": [{"name": "http", "port": 80}]},
        }));
        let address = ns.kubectl("get node node -o jsonpath={.status.addresses[0].address}");
        let address = address.parse().unwrap();
        Some(Self { ns, address })
    }

    /// Creates or relabels a stub Node, and gives its full name.
    fn node(&self, name: &str, mut labels: BTreeMap<String, String>) -> String {
        let name = format!("{}-{name}", self.ns.name);
        labels.insert("stub-of".to_owned(), self.ns.name.clone());
        self.ns.apply(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "spec": {"unschedulable": true},
        }));
        name
    }

    /// Starts servers that answer with `name`, and lists each as `endpoint` with an address added.
    async fn servers(&self, name: &'static str, mut endpoint: Value) -> Servers {
        endpoint["addresses"] = json!([self.address]);
        let mut servers = Servers::default();
        let mut slices = Vec::new();
        for _ in 0..ENDPOINTS_PER_PLACE {
            let port = servers.start(name, self.address).await;
            // The endpoints of one slice share a port.
            slices.push(json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
                "metadata": {
                    "name": format!("{name}-{port}"),
                    "labels": {"kubernetes.io/service-name": "app"},
                },
                "addressType": "IPv4", "endpoints": [endpoint],
                "ports": [{"name": "http", "port": port}],
            }));
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": slices});
        self.ns.apply(list);
        servers
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = kubectl(&format!("delete nodes -l stub-of={}", self.ns.name)).output();
    }
}

/// The endpoints of one place. Dropping them closes their ports and connections.
#[derive(Default)]
struct Servers {
    tasks: JoinSet<Infallible>,
    answered: Arc<AtomicUsize>,
}

impl Servers {
    async fn start(&mut self, name: &'static str, address: IpAddr) -> u16 {
        let listener = TcpListener::bind(SocketAddr::new(address, 0))
            .await
            .unwrap();
        let port = listener.local_addr().unwrap().port();
        let answered = self.answered.clone();
        let answer = service_fn(move |_| {
            answered.fetch_add(1, Ordering::Relaxed);
            let body = Full::<Bytes>::from(json!({"pod": name}).to_string());
            async { Ok::<_, Infallible>(Response::new(body)) }
        });
        self.tasks.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let socket = TokioIo::new(listener.accept().await.unwrap().0);
                connections.spawn(http1::Builder::new().serve_connection(socket, answer.clone()));
            }
        });
        port
    }

    /// Waits until the load has reached them, so that they die with connections in use.
    async fn kill_when_busy(mut self) {
        let busy = self.answered.load(Ordering::Relaxed) + 50;
        until("load", true, async || {
            self.answered.load(Ordering::Relaxed) >= busy
        })
        .await;
        self.tasks.shutdown().await;
    }
}
