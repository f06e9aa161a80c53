//! How a team with rights in one namespace learns that its route fails.

use serde_json::{Value, json};

use crate::harness::*;

const CRASHING: &str = "
apiVersion: v1
kind: Service
metadata: {name: crash}
spec: {selector: {app: crash}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: crash, labels: {app: crash}}
spec:
  containers:
    - name: app
      image: gunwale:test
      args: [no-such-command]
      readinessProbe: {httpGet: {port: 8080}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
";

#[tokio::test]
async fn failures_on_any_replica_become_lasting_events_that_check_reports() {
    let (ns, team) = (Namespace::new(), Namespace::new());
    team.deploy_backend(1);
    team.apply(CRASHING);
    team.apply(service("port", json!(9999)));
    team.apply(service("closed", json!(9998)));
    team.apply(service("named", json!("absent")));
    let auth_url = format!("http://closed.{}.svc/verify", team.name);
    for (name, backend) in [
        ("good", "app"),
        ("crash", "crash"),
        ("port", "port"),
        ("named", "named"),
        ("auth", "app"),
        ("missing", "absent"),
    ] {
        let mut ingress = ns.ingress(name, &format!("{name}.test"));
        ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] =
            backend.into();
        if name == "auth" {
            ingress["metadata"]["annotations"] =
                json!({"nginx.ingress.kubernetes.io/auth-url": auth_url});
        }
        team.apply(ingress);
    }
    team.await_rollout("app");
    let pods = ns.install("replicaCount=2,extraArgs={--event-renewal=3s}");
    until("a leader", false, async || ns.leader().is_empty()).await;
    let leader = ns.leader();
    let follower = pods.iter().find(|pod| pod.name != leader).unwrap();
    let status = async |name: &str| {
        let host = format!("{name}.test");
        let response = get(follower.http, &host, "/hush?token=hush").await;
        response.unwrap().status
    };
    let event = |name: &str, reason: &str| {
        let selector = format!("involvedObject.name={name},reason={reason},source=gunwale");
        let mut events = team.list(&format!("events --field-selector {selector}"));
        assert!(events.len() <= 1, "{events:?}");
        events.pop().unwrap_or_default()
    };

    let cases = [
        ("crash", 503, "NoEndpoints", "/crash:80)"),
        (
            "port",
            502,
            "BackendUnreachable",
            ":9999): connection refused",
        ),
        ("auth", 500, "AuthFailed", "/closed:80): cannot connect"),
    ];
    for (name, expected, reason, cause) in cases {
        until(name, expected, async || status(name).await).await;
        for _ in 0..50 {
            assert_eq!(status(name).await, expected);
        }
        until(reason, true, async || {
            let event = event(name, reason);
            let message = event["message"].as_str().unwrap_or_default();
            event["type"] == "Warning" && message.contains(cause)
        })
        .await;
        let event = event(name, reason);
        assert!(!event.to_string().contains("hush"), "{event}");
        assert!(event["count"].as_u64().unwrap() < 25, "{event}");
        let description = team.kubectl(&format!("describe ingress {name}"));
        assert!(description.contains(cause), "{description}");
    }
    assert_eq!(status("good").await, 200);

    // Expiry is a deletion. The Events return without a further request, and are then renewed.
    team.kubectl("delete events --field-selector source=gunwale");
    let reasons = cases.map(|(name, _, reason, _)| (name, reason));
    for (name, reason) in reasons.into_iter().chain([("missing", "ServiceNotFound")]) {
        until(reason, true, async || {
            event(name, reason)["count"].as_u64() > Some(1)
        })
        .await;
    }
    let of_good = team.list("events --field-selector involvedObject.name=good");
    assert_eq!(of_good, [] as [Value; 0]);

    team.kubectl("create rolebinding reader --role=reader --user=reader");
    let check = || check_as_reader(&ns, &team);
    team.apply(role(&["services"]));
    until("check without Events", true, async || {
        let (verdicts, errors) = check();
        verdicts["crash"] == "degraded NoEndpoints"
            && verdicts["port"] == "served"
            && errors.contains("failed requests are not seen")
    })
    .await;
    team.apply(role(&["services", "events"]));
    let verdicts = json!({
        "good": "served",
        "crash": "degraded NoEndpoints",
        "named": "degraded NoEndpoints",
        "port": "degraded BackendUnreachable",
        "auth": "degraded AuthFailed",
        "missing": "refused ServiceNotFound",
    });
    until("check", verdicts, async || check().0).await;

    team.apply(service("port", json!(8080)));
    until("the fix", "Normal", async || {
        event("port", "BackendUnreachable")["type"].take()
    })
    .await;
    assert_eq!(check().0["port"], "served");
    assert_eq!(status("port").await, 200);
}

fn service(name: &str, target_port: Value) -> Value {
    let port = json!({"name": "http", "port": 80, "targetPort": target_port});
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"selector": {"app": "app"}, "ports": [port]},
    })
}

fn role(core_resources: &[&str]) -> Value {
    let groups = ["networking.k8s.io", "discovery.k8s.io", "gunwale.dev"];
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role",
        "metadata": {"name": "reader"},
        "rules": [
            {"apiGroups": [""], "resources": core_resources, "verbs": ["list"]},
            {"apiGroups": groups, "resources": ["*"], "verbs": ["list"]},
        ],
    })
}

/// Returns each object's verdict with the reasons of its warnings and errors, and standard error.
fn check_as_reader(ns: &Namespace, team: &Namespace) -> (Value, String) {
    let mut config: Value = run(kubectl("config view --raw -o json")).parse().unwrap();
    config["users"][0]["user"]["as"] = "reader".into();
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &config).unwrap();
    let mut command = gunwale(&format!(
        "check --output json --ignore-ingress-classes --ingress-class {0} --install-namespace {0} \
         --watch-namespace {1}",
        ns.name, team.name
    ));
    let output = command.env("KUBECONFIG", file.path()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let verdict = |object: &Value| {
        let findings = object["findings"].as_array().unwrap().iter();
        let problems = findings.filter(|finding| finding["severity"] != "note");
        let words = std::iter::once(&object["verdict"]).chain(problems.map(|one| &one["reason"]));
        Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
    };
    let objects = report["objects"].as_array().into_iter().flatten();
    let verdicts = objects.map(|object| (object["name"].as_str().unwrap(), verdict(object)));
    (
        verdicts.collect(),
        String::from_utf8(output.stderr).unwrap(),
    )
}
