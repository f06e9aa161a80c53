//! The chart's other shapes: a DaemonSet, autoscaling, a single namespace and monitoring.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_set_serves_and_its_upgrade_fails_no_request() {
    if testbed("").is_none() {
        return skip("requests through the Service");
    }
    let ns = with_a_site();
    let old = ns.install("kind=DaemonSet");
    assert_eq!(old.len(), 1);
    assert_eq!(ns.kubectl("get poddisruptionbudgets -o name"), "");
    let service = ns.until_published("web", "web.test").await;

    let mut load = Load::new("web.test");
    load.add_keep_alive_client(service);
    load.over_http2(service);
    load.on_new_connections(service);
    ns.install("kind=DaemonSet,image.tag=next");
    ns.kubectl(&format!(
        "wait pod/{} --for=delete --timeout=90s",
        old[0].name
    ));
    load.stop().await;
}

#[tokio::test]
async fn a_daemon_set_on_the_hosts_network_hands_its_ports_over_in_an_upgrade() {
    if testbed("").is_none() {
        return skip("requests to a node");
    }
    let ns = with_a_site();
    ns.kubectl(&format!(
        "label namespace {} pod-security.kubernetes.io/enforce-",
        ns.name
    ));
    let node = ns.get("node node")["status"]["addresses"][0]["address"].take();
    let http = SocketAddr::new(node.as_str().unwrap().parse().unwrap(), 8080);
    for tag in ["test", "next"] {
        let pods = ns.install(&format!(
            "kind=DaemonSet,hostNetwork=true,service.type=ClusterIP,image.tag={tag}"
        ));
        assert_eq!(pods[0].http, http);
        until_status(&pods, "web.test", 200).await;
        until("status", json!([{"ip": node}]), async || {
            ns.addresses("web")
        })
        .await;
        let pod = ns.get(&format!("pod {}", pods[0].name));
        assert_eq!(
            pod["spec"]["containers"][0]["image"],
            format!("gunwale:{tag}")
        );
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    }
    // The next test may want the node's ports.
    ns.kubectl("delete daemonsets --all --cascade=foreground");
}

#[tokio::test]
async fn an_upgrade_leaves_the_autoscalers_count_alone_and_the_budget_holds() {
    let ns = Namespace::new();
    let replicas = || ns.get(&format!("deployment {}", ns.name))["spec"]["replicas"].take();
    let values = "autoscaling.enabled=true,autoscaling.minReplicas=3,replicaCount=1";
    ns.install(values);
    until("the autoscaler's minimum", 3, async || replicas()).await;
    let generation = || ns.get(&format!("deployment {}", ns.name))["metadata"]["generation"].take();
    let before = generation();
    let pods = ns.install(&format!("{values},autoscaling.maxReplicas=4"));
    assert_eq!((replicas(), generation()), (json!(3), before));

    let allowed =
        async || ns.list("poddisruptionbudgets")[0]["status"]["disruptionsAllowed"].take();
    until("the budget", 1, allowed).await;
    // With nowhere to start a replacement, the first eviction uses the budget up for good.
    ns.kubectl("create quota full --hard=pods=0");
    let evict = |pod: &Pod| {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name},
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, eviction.to_string()).unwrap();
        let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", ns.name, pod.name);
        let mut create = kubectl(&format!("create --raw {path} -f"));
        String::from_utf8(create.arg(file.path()).output().unwrap().stderr).unwrap()
    };
    assert_eq!(evict(&pods[0]), "");
    let refusal = evict(&pods[1]);
    assert!(refusal.contains("disruption budget"), "{refusal}");
}

#[tokio::test]
async fn a_namespaces_owner_can_install_for_that_namespace_alone() {
    let (ns, other) = (with_a_site(), Namespace::new());
    other.apply(ns.ingress("web", "other.test"));
    ns.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "owner"},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
    }));
    ns.kubectl("create rolebinding owner --role=owner --user=owner");
    let mut helm = ns.upgrade("singleNamespace=true,replicaCount=1,publishAddresses={lb.test}");
    helm.arg("--kube-as-user=owner");
    run(helm);
    ns.await_rollout(&ns.name);

    let pods = ns.pods();
    until_status(&pods, "web.test", 200).await;
    until_status(&pods, "other.test", 404).await;
    until("status", json!([{"hostname": "lb.test"}]), async || {
        ns.addresses("web")
    })
    .await;
    assert_eq!(other.addresses("web"), Value::Null);
    for right in [
        "list ingresses --all-namespaces",
        "get nodes",
        &format!("get secrets -n {}", other.name),
    ] {
        assert!(!ns.can_i(right), "{right}");
    }
    let log = ns.kubectl("logs -l app.kubernetes.io/name=gunwale --tail=-1");
    assert!(!log.contains("forbidden"), "{log}");
}

#[tokio::test]
async fn the_service_monitor_leads_to_each_replicas_metrics() {
    let ns = Namespace::new();
    let pods = ns.install("internal.enabled=true");
    // The Prometheus Operator is not here, so we follow the selector and the port as it would.
    let mut helm = helm(&format!(
        "template {0} -n {0} -s templates/servicemonitor.yaml \
         --set monitoring.serviceMonitor.enabled=true",
        ns.name
    ));
    helm.arg(CHART);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&run(helm)).unwrap();
    let [service, monitor] = &objects[..] else {
        panic!("{objects:?}");
    };
    ns.apply(service);
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object();
    let selector: Vec<_> = (labels.unwrap().iter())
        .map(|(key, value)| format!("{key}={}", value.as_str().unwrap()))
        .collect();
    let slices = || ns.list(&format!("endpointslices -l {}", selector.join(",")));
    until("the targets", [Some(pods.len())], async || {
        let count = |slice: &Value| slice["endpoints"].as_array().map(Vec::len);
        slices().iter().map(count).collect::<Vec<_>>()
    })
    .await;

    let (slice, scrape) = (&slices()[0], &monitor["spec"]["endpoints"][0]);
    assert_eq!(slice["ports"][0]["name"], scrape["port"]);
    let port = slice["ports"][0]["port"].as_u64().unwrap();
    for pod in ns.list("pods") {
        let address = ns.reach(&pod, port.try_into().unwrap());
        let response = get(address, "target", scrape["path"].as_str().unwrap()).await;
        assert!(response.unwrap().text.contains("gunwale_build_info"));
    }
}

#[tokio::test]
async fn values_open_the_admin_page_and_turn_tracing_on() {
    if testbed("").is_none() {
        return skip("the admin page from beyond loopback");
    }
    let ns = Namespace::new();
    let observe = async |values: &str| {
        let admin = ns.install(&format!("replicaCount=1{values}"))[0].admin;
        let page = get(admin, &admin.to_string(), "/").await.unwrap();
        let metrics = get(admin, "admin", "/metrics").await.unwrap().text;
        (page.status == 200, metrics.contains("gunwale_spans_total{"))
    };
    assert_eq!(observe("").await, (false, false));
    let values = ",adminAllow={10.0.0.0/8},extraEnv[0].name=OTEL_EXPORTER_OTLP_ENDPOINT,\
                  extraEnv[0].value=http://127.0.0.1:4318";
    assert_eq!(observe(values).await, (true, true));
}

fn with_a_site() -> Namespace {
    let ns = Namespace::new();
    ns.deploy_backend(1);
    ns.apply(ns.ingress("web", "web.test"));
    ns
}
