//! Gateway API: a Service for each Gateway, statuses, and CRDs of any age.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::harness::*;

const PREFIX: &str = "gateway.networking.k8s.io";

/// Takes them away again, unless the cluster is not ours to change.
pub(crate) struct Crds;

impl Crds {
    pub(crate) fn absent() -> Option<Self> {
        testbed("").map(|_| Self).or_else(|| {
            skip("a test that installs and removes Gateway API's CRDs");
            None
        })
    }

    pub(crate) fn install(&self, version: &str, channel: &str, kinds: &[&str]) {
        let mut script = std::process::Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/conformance/gateway-crds"
        ));
        script.args([version, channel]);
        let folder = run(script);
        for kind in kinds {
            run(kubectl(&format!(
                "apply --server-side --force-conflicts -f {}/{PREFIX}_{kind}.yaml",
                folder.trim()
            )));
            await_crd(&format!("{kind}.{PREFIX}"));
        }
    }
}

impl Drop for Crds {
    fn drop(&mut self) {
        let all = run(kubectl("get crds -o name"));
        let ours: Vec<_> = all.lines().filter(|name| name.ends_with(PREFIX)).collect();
        let _ = kubectl(&format!("delete {}", ours.join(" "))).output();
    }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{PREFIX}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn gateway(name: &str, class: &str) -> Value {
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80});
    object(
        "Gateway",
        name,
        json!({"gatewayClassName": class, "listeners": [listener]}),
    )
}

pub(crate) fn route(name: &str, parents: &[&str]) -> Value {
    let parents: Vec<_> = parents.iter().map(|name| json!({"name": name})).collect();
    let rule = json!({"backendRefs": [{"name": "app", "port": 80}]});
    object(
        "HTTPRoute",
        name,
        json!({"parentRefs": parents, "rules": [rule]}),
    )
}

/// Waits for its Programmed condition to have this reason, and gives its first address.
pub(crate) async fn programmed(ns: &Namespace, name: &str, reason: &str) -> String {
    let read = |path: &str| {
        ns.kubectl(&format!(
            "get gateway {name} -o jsonpath={{.status.{path}}}"
        ))
    };
    until("Programmed", reason, async || {
        read(r#"conditions[?(@.type=="Programmed")].reason"#)
    })
    .await;
    read("addresses[0].value")
}

pub(crate) async fn until_answers(ip: &str, port: u16, status: u16) {
    let address = SocketAddr::new(ip.parse().unwrap(), port);
    until(&address.to_string(), Some(status), async || {
        Some(get(address, "app.test", "/").await.ok()?.status)
    })
    .await;
}

#[tokio::test]
async fn each_gateway_has_a_service_of_its_own_that_outlasts_the_replicas() {
    let Some(crds) = Crds::absent() else { return };
    crds.install(
        "default",
        "standard",
        &["gatewayclasses", "gateways", "httproutes"],
    );
    // With our own namespace unwatched, the chart's narrowest rights must be enough.
    let (ns, tenant) = (Namespace::new(), Namespace::new());
    tenant.deploy_backend(1);
    ns.install(&format!(
        "gatewayAPI.enabled=true,gatewayAPI.addresses={{10.97.0.0/24}},watchNamespaces={{{}}},service.annotations.scheme=internal,drainDelaySeconds=1",
        tenant.name
    ));
    let mut fixed = gateway("fixed", &ns.name);
    fixed["spec"]["addresses"] = json!([{"value": "10.97.0.20"}]);
    fixed["spec"]["infrastructure"] = json!({"annotations": {"scheme": "public", "team": "a", "metallb.io/loadBalancerIPs": "10.0.0.1"}});
    let mut greedy = gateway("greedy", &ns.name);
    greedy["spec"]["addresses"] = json!([{"value": "10.98.0.20"}]);
    for object in [
        fixed,
        greedy,
        gateway("free", &ns.name),
        route("app", &["fixed", "theirs"]),
    ] {
        tenant.apply(object);
    }
    assert_eq!(
        programmed(&tenant, "fixed", "Programmed").await,
        "10.97.0.20"
    );
    assert_eq!(programmed(&tenant, "greedy", "AddressNotUsable").await, "");
    let free = programmed(&tenant, "free", "Programmed").await;
    until_answers("10.97.0.20", 80, 200).await;
    until_answers(&free, 80, 404).await;
    let named = |name: &str| format!("services -l {PREFIX}/gateway-name={name}");
    let front = ns.list(&named("fixed")).remove(0);
    let expected = json!({"gunwale.dev/gateway": format!("{}/fixed", tenant.name), "scheme": "internal", "team": "a"});
    assert_eq!(front["metadata"]["annotations"], expected);
    assert!(front["spec"]["externalIPs"].is_null() && ns.list(&named("greedy")).is_empty());
    assert_eq!(
        tenant.list(&named("fixed"))[0]["spec"]["type"],
        "ExternalName"
    );

    let theirs = json!({
        "controllerName": "other.test/gateway",
        "parentRef": {"group": PREFIX, "kind": "Gateway", "name": "theirs"},
        "conditions": [{"type": "Accepted", "status": "True", "reason": "Theirs", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
    });
    let patch = json!([{"op": "add", "path": "/status/parents/0", "value": theirs}]);
    tenant.kubectl(&format!(
        "patch httproute app --subresource=status --type=json -p {patch}"
    ));
    let written =
        || ["gatewayclasses", "gateways", "httproutes"].map(|kind| writes(kind, "status"));
    let before = written();
    ns.restart().await;
    // Its repair shows that the new leader has been through its work.
    ns.kubectl(&format!(
        "label --overwrite {} {PREFIX}/gateway-name=other",
        named("fixed")
    ));
    until("the repair", 1, async || ns.list(&named("fixed")).len()).await;
    assert_eq!(written(), before);
    assert_eq!(ns.list(&named("fixed"))[0]["spec"], front["spec"]);
    until_answers("10.97.0.20", 80, 200).await;

    tenant.kubectl("delete gateway free");
    tenant.apply(gateway("fixed", "another"));
    ns.apply(object(
        "GatewayClass",
        "another",
        json!({"controllerName": "other.test/gateway"}),
    ));
    until("the Services", 0, async || {
        ns.list("services -l gunwale.dev/front-of").len()
    })
    .await;
    until("our entry", json!([theirs]), async || {
        tenant.get("httproute app")["status"]["parents"].take()
    })
    .await;
    let log = ns.kubectl("logs -l app.kubernetes.io/name=gunwale --tail=-1");
    assert!(!log.contains("forbidden"), "{log}");
}

#[tokio::test]
async fn old_crds_may_come_after_us_and_be_upgraded_under_us() {
    let Some(crds) = Crds::absent() else { return };
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.install("replicaCount=1,gatewayAPI.enabled=true,gatewayAPI.createClass=false");
    crds.install("v1.2.1", "standard", &["gatewayclasses", "gateways"]);
    crds.install("v1.2.1", "experimental", &["tcproutes"]);
    ns.apply(object(
        "GatewayClass",
        &ns.name,
        json!({"controllerName": "gunwale.dev/gateway"}),
    ));
    let mut edge = gateway("edge", &ns.name);
    edge["spec"]["listeners"][0]["protocol"] = "TCP".into();
    let mut route = route("app", &["edge"]);
    (route["apiVersion"], route["kind"]) = (format!("{PREFIX}/v1alpha2").into(), "TCPRoute".into());
    ns.apply(edge);
    ns.apply(&route);
    let ip = programmed(&ns, "edge", "Programmed").await;
    until_answers(&ip, 80, 200).await;

    crds.install(
        "default",
        "standard",
        &["gatewayclasses", "gateways", "tcproutes"],
    );
    route["apiVersion"] = format!("{PREFIX}/v1").into();
    route["spec"]["rules"][0]["backendRefs"][0]["weight"] = 2.into();
    ns.apply(route);
    until("the new generation", 2, async || {
        let response = get(SocketAddr::new(ip.parse().unwrap(), 80), "app.test", "/").await;
        assert_eq!(response.unwrap().status, 200);
        ns.get(&format!("tcproutes.v1.{PREFIX} app"))["status"]["parents"][0]["conditions"][0]["observedGeneration"].take()
    })
    .await;
}
