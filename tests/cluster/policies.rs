//! Policies that protect our routes: other controllers', and those that we may not list.

use serde_json::{Value, json};

use crate::gateways::{Crds, gateway, programmed, route, until_answers};
use crate::harness::*;

const ROUTES: [&str; 3] = ["gatewayclasses", "gateways", "httproutes"];

/// Another controller's CRD, which takes any content.
struct ForeignCrd(String);

impl ForeignCrd {
    fn install(ns: &Namespace, [group, version]: [&str; 2], [kind, plural]: [&str; 2]) -> Self {
        let name = format!("{plural}.{group}");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        ns.apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }));
        await_crd(&name);
        Self(name)
    }
}

impl Drop for ForeignCrd {
    fn drop(&mut self) {
        let _ = kubectl(&format!("delete crd {}", self.0)).output();
    }
}

fn check(ns: &Namespace) -> (Option<i32>, String) {
    let flags = format!("check --gateway-api --watch-namespace {}", ns.name);
    let output = gunwale(&flags).output().unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn another_controllers_policy_or_middleware_refuses_a_route() {
    let Some(crds) = Crds::absent() else { return };
    crds.install("default", "standard", &ROUTES);
    let ns = Namespace::new();
    ns.deploy_backend(1);
    let pods = ns.install("gatewayAPI.enabled=true,replicaCount=1");
    ns.apply(gateway("edge", &ns.name));
    ns.apply(route("app", &["edge"]));
    let address = programmed(&ns, "edge", "Programmed").await;
    until_answers(&address, 80, 200).await;

    // The CRD comes after the start, and in a version that we have not heard of.
    let _policies = ForeignCrd::install(
        &ns,
        ["gateway.envoyproxy.io", "v9"],
        ["SecurityPolicy", "securitypolicies"],
    );
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "app"});
    let policy = |field: &str| {
        json!({
            "apiVersion": "gateway.envoyproxy.io/v9", "kind": "SecurityPolicy", "metadata": {"name": "staff"},
            "spec": {"targetRefs": [target], field: {}},
        })
    };
    ns.apply(policy("basicAuth"));
    until_answers(&address, 80, 500).await;
    let reason = "get httproute app -o jsonpath={.status.parents[0].conditions[0].reason}";
    until("the reason", "ForeignAccessControl", async || {
        ns.kubectl(reason)
    })
    .await;
    let (code, report) = check(&ns);
    assert!(
        code == Some(1) && report.contains("SecurityPolicy"),
        "{report}"
    );
    ns.apply(policy("cors"));
    until_answers(&address, 80, 200).await;

    let mut ingress = ns.ingress("web", "web.test");
    let middleware = format!("{}-zip@kubernetescrd", ns.name);
    ingress["metadata"]["annotations"] =
        json!({"traefik.ingress.kubernetes.io/router.middlewares": middleware});
    ns.apply(ingress);
    until_status(&pods, "web.test", 503).await;
    let _middlewares = ForeignCrd::install(
        &ns,
        ["traefik.io", "v1alpha1"],
        ["Middleware", "middlewares"],
    );
    ns.apply(json!({"apiVersion": "traefik.io/v1alpha1", "kind": "Middleware", "metadata": {"name": "zip"}, "spec": {"compress": {}}}));
    until_status(&pods, "web.test", 200).await;
    let log = ns.kubectl("logs -l app.kubernetes.io/name=gunwale --tail=-1");
    assert!(!log.contains("forbidden"), "{log}");
}

#[tokio::test]
async fn a_forbidden_policy_keeps_a_replica_unready_unless_its_crd_is_absent() {
    let Some(crds) = Crds::absent() else { return };
    crds.install("default", "standard", &ROUTES);
    let ns = Namespace::new();
    ns.install("gatewayAPI.enabled=true,replicaCount=1");
    let mut whole = ns.get(&format!("clusterrole {0}:{0}", ns.name));
    whole["metadata"] = json!({"name": whole["metadata"]["name"]});
    let mut narrow = whole.clone();
    for rule in narrow["rules"].as_array_mut().unwrap() {
        let resources = rule["resources"].as_array_mut().unwrap();
        resources.retain(|name| name != "backendtlspolicies" && name != "securitypolicies");
    }
    ns.apply(narrow);
    until("the right", false, async || {
        ns.can_i("list backendtlspolicies.gateway.networking.k8s.io -A")
    })
    .await;
    let readiness = async |pod: &Pod| match get(pod.admin, "admin", "/readyz").await {
        Ok(response) => response.text,
        Err(error) => error.to_string(),
    };
    let missing = "the service account lacks the right to list and watch backendtlspolicies.gateway.networking.k8s.io in the whole cluster\n";

    let pods = ns.restart().await;
    assert_eq!(readiness(&pods[0]).await, "ready\n");
    crds.install("default", "standard", &["backendtlspolicies"]);
    until("a running replica", missing, async || {
        readiness(&pods[0]).await
    })
    .await;

    ns.kubectl("delete pods --all --grace-period=1");
    let phase = async || ns.kubectl("get pods -o jsonpath={.items[*].status.phase}");
    until("the new replica", "Running", phase).await;
    let pod = &ns.pods()[0];
    until("a new replica", missing, async || readiness(pod).await).await;
    let log = ns.kubectl(&format!("logs {}", pod.name));
    assert!(
        log.contains("right to list and watch backendtlspolicies")
            && !log.contains("configuration loaded"),
        "{log}"
    );

    let mut config: Value =
        serde_json::from_str(&run(kubectl("config view --raw -o json"))).unwrap();
    config["users"][0]["user"]["as"] = format!("system:serviceaccount:{0}:{0}", ns.name).into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let output = gunwale("check --gateway-api")
        .env("KUBECONFIG", file.path())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(2)
            && errors.contains("right to list and watch backendtlspolicies"),
        "{errors}"
    );

    ns.apply(whole);
    until("readiness", "ready\n", async || readiness(pod).await).await;
}
