//! What `inject --capture` writes, and the probes that the sidecar runs in the kubelet's place.

use serde_json::{Value, json};

use super::{ONE, POD, SHOP, inject, objects, run};
use crate::harness::*;

#[test]
fn only_the_first_init_container_gets_a_capability() {
    let flags = format!(
        "{ONE} --capture --mutual-tls --permissive --exclude-inbound-ports 9000-9100 \
         --exclude-outbound-cidrs 192.0.2.1,fd00::/8"
    );
    assert_eq!(run(SHOP, &flags).stderr, "");
    let objects = objects(SHOP, &flags);
    let pod = objects[1].pointer(POD).unwrap();
    let [capture, sidecar, _] = &pod["initContainers"].as_array().unwrap()[..] else {
        panic!("{pod}");
    };
    assert_eq!(
        capture["args"],
        json!([
            "capture",
            "--sidecar-ports=8443,9901",
            "--exclude-inbound-ports=9000-9100",
            "--exclude-outbound-cidrs=192.0.2.1/32,fd00::/8",
        ])
    );
    assert_eq!(pod.to_string().matches("NET_ADMIN").count(), 1);
    assert_eq!(
        capture["securityContext"]["capabilities"]["add"][0],
        "NET_ADMIN"
    );
    assert_eq!(sidecar["securityContext"]["runAsGroup"], 15001);
    for flag in [
        "--capture",
        "--inbound-allow-plain",
        "--outbound-allow-plain",
    ] {
        assert!(sidecar["args"].as_array().unwrap().contains(&flag.into()));
    }
    assert_eq!(pod["containers"][0]["env"], Value::Null);
    assert_eq!(
        objects[0]["metadata"]["annotations"]["inject.gunwale.dev/ports"],
        "80=8443"
    );
    assert_eq!(objects[2]["kind"], "Role");
}

#[test]
fn what_capture_would_break_is_named() {
    let hook = "        lifecycle: {preStop: {httpGet: {port: 8080}}}";
    let probe = "        livenessProbe: {tcpSocket: {port: none}}";
    for (more, flags, status, complaint) in [
        (
            "      hostNetwork: true",
            "--capture",
            1,
            "the node's traffic",
        ),
        (
            "      securityContext: {runAsGroup: 15001}",
            "--capture",
            1,
            "bypasses capture",
        ),
        (
            "        - containerPort: 15003",
            "--capture",
            1,
            "needs port 15003",
        ),
        (
            probe,
            "--capture",
            1,
            r#"the livenessProbe of container "web""#,
        ),
        (hook, "--capture", 0, "lifecycle hook"),
        (
            "",
            "--capture --inbound 8443=9090",
            0,
            "the target of port 80",
        ),
        ("", "--capture --mutual-tls", 0, "the target of port 80"),
        ("", "--capture --exclude-outbound-ports 9-1", 2, "9000-9100"),
        ("", "--outbound --exclude-outbound-ports 1", 2, "--capture"),
        ("", "--outbound -- --capture", 2, "before --"),
    ] {
        let outcome = run(format!("{SHOP}{more}"), flags);
        assert!(
            outcome.stderr.contains(complaint),
            "{complaint}: {}",
            outcome.stderr
        );
        assert_eq!(outcome.status, status, "{complaint}");
    }
}

#[tokio::test]
async fn the_sidecar_runs_the_probes_and_passes_on_only_their_results() {
    let app = Backend::new(async |request| {
        let is_expected = request.uri() == "/ready?for=$(HOME)"
            && request.headers()["host"] == "shop.test"
            && request.headers()["x-key"] == "1";
        let response = http::Response::builder().status(if is_expected { 204 } else { 500 });
        response.body(body("")).unwrap()
    })
    .await;
    let secure = Backend::presenting(&Identity::new("other.test"), None).await;
    let (port, headers) = (
        app.address.port(),
        json!([{"name": "Host", "value": "shop.test"}, {"name": "X-Key", "value": "1"}]),
    );
    let containers = json!([
        {
            "name": "web", "ports": [{"name": "http", "containerPort": port}],
            "startupProbe": {"tcpSocket": {"port": "http"}},
            "readinessProbe": {"httpGet": {"port": "http", "path": "ready?for=$(HOME)", "httpHeaders": headers}, "timeoutSeconds": 9},
            "livenessProbe": {"httpGet": {"port": port}, "timeoutSeconds": 9},
        },
        {
            "name": "other",
            "startupProbe": {"httpGet": {"port": secure.address.port(), "scheme": "HTTPS"}, "timeoutSeconds": 9},
            "readinessProbe": {"grpc": {"port": port}, "timeoutSeconds": 9},
            "livenessProbe": {"tcpSocket": {"port": 7}},
        },
    ]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shop"}, "spec": {"containers": containers}});
    let flags = "--capture --exclude-inbound-ports 7";
    let injected = inject(pod.to_string(), flags);
    assert_eq!(inject(&injected, flags), injected);
    assert_eq!(objects(&injected, "--remove"), [pod]);

    let spec = objects(&injected, flags)[0]["spec"].take();
    assert_eq!(
        spec["containers"][1]["livenessProbe"],
        containers[1]["livenessProbe"]
    );
    let args = spec["initContainers"][1]["args"].as_array().unwrap().iter();
    let probes = (args.filter_map(Value::as_str)).filter(|arg| arg.starts_with("--app-probe"));
    assert!(probes.clone().all(|arg| !arg.contains('$')));
    let inbound = format!("--inbound=127.0.0.1:0={port}");
    let sidecar = Proxy::run(Proxy::command().args(["sidecar", &inbound]).args(probes)).await;
    for (container, probe, status) in [
        (0, "startupProbe", 200),
        (0, "readinessProbe", 200),
        (0, "livenessProbe", 503),
        (1, "startupProbe", 200),
        (1, "readinessProbe", 503),
    ] {
        let get = &spec["containers"][container][probe]["httpGet"];
        assert_eq!(get["port"], 9901);
        let response = sidecar.admin_get(get["path"].as_str().unwrap()).await;
        assert_eq!(response.status, status, "{get}: {}", response.text());
        assert!(status != 200 || response.text() == "ok\n");
    }
    let beyond = sidecar
        .admin_get("/app-probes/web/readinessProbe/../x")
        .await;
    assert_eq!(beyond.status, 404);
}
