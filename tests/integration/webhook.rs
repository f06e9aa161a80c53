//! `gunwale webhook`, as the API server calls it.

use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStderr, Command};

use crate::harness::*;

struct Webhook {
    address: SocketAddr,
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    secret: TempDir,
}

impl Webhook {
    async fn start(flags: &[&str]) -> Self {
        let (secret, identity) = (TempDir::new().unwrap(), Identity::new("app.test"));
        swap(secret.path(), &identity, &identity);
        let mut child = command(secret.path()).args(flags).spawn().unwrap();
        let mut webhook = Self {
            address: ([127, 0, 0, 1], 0).into(),
            log: BufReader::new(child.stderr.take().unwrap()).lines(),
            child,
            secret,
        };
        let line = webhook.wait_for_log("listening").await;
        webhook.address = line.split_once("https=").unwrap().1.parse().unwrap();
        webhook
    }

    /// The next line of its log that contains this.
    async fn wait_for_log(&mut self, text: &str) -> String {
        loop {
            let line = soon(text, self.log.next_line()).await.unwrap().expect(text);
            if line.contains(text) {
                return line;
            }
        }
    }

    async fn client(&self) -> Client {
        let stream = connect_tls(self.address, "app.test", &tls_client(&["http/1.1"])).await;
        Client::over(stream, false).await
    }

    async fn admit(&self, review: Value) -> Value {
        self.ask("/inject?timeout=10s", review).await
    }

    async fn ask(&self, target: &str, review: Value) -> Value {
        let response = self.client().await.post(target, review.to_string()).await;
        assert_eq!(response.header("content-type"), "application/json");
        let mut review: Value = response.text().parse().unwrap();
        assert_eq!(review["apiVersion"], "admission.k8s.io/v1");
        assert_eq!(review["kind"], "AdmissionReview");
        assert_eq!(review["response"]["uid"], "u-1");
        review["response"].take()
    }

    async fn patch(&self, pod: &Value) -> Value {
        let response = self.admit(review(pod)).await;
        assert_eq!(response["allowed"], true, "{response}");
        assert_eq!(response["patchType"], "JSONPatch");
        let patch = BASE64_STANDARD.decode(response["patch"].as_str().unwrap());
        serde_json::from_slice(&patch.unwrap()).unwrap()
    }

    async fn presents(&self, identity: &Identity) -> bool {
        identity.is_presented_on(&connect_tls(self.address, "app.test", &tls_client(&[])).await)
    }

    fn terminate(&self) {
        let id = Pid::from_raw(self.child.id().unwrap() as i32).unwrap();
        kill_process(id, Signal::TERM).unwrap();
    }
}

fn command(secret: &Path) -> Command {
    let mut command = Proxy::command();
    command.current_dir(secret).arg("webhook");
    command.args([
        "--cert=data/tls.crt",
        "--key=data/tls.key",
        "--image=ours:1",
    ]);
    command
}

/// Replaces the files as the kubelet does: it writes a new folder, and then changes one link.
fn swap(secret: &Path, certificate: &Identity, key: &Identity) {
    let folder = TempDir::new_in(secret).unwrap().keep();
    std::fs::write(folder.join("tls.crt"), certificate.certificate_pem()).unwrap();
    std::fs::write(folder.join("tls.key"), key.key_pem()).unwrap();
    symlink(folder, secret.join("next")).unwrap();
    std::fs::rename(secret.join("next"), secret.join("data")).unwrap();
}

fn pod(annotations: Value) -> Value {
    json!({
        "metadata": {"name": "shop", "annotations": annotations},
        "spec": {"containers": [{"name": "web", "ports": [
            {"name": "http", "containerPort": 8080},
            {"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"},
        ]}]},
    })
}

fn annotated() -> Value {
    pod(json!({"gunwale.dev/inbound": "8443=http"}))
}

fn review(pod: &Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "u-1", "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "operation": "CREATE", "namespace": "store", "object": pod,
    }})
}

#[tokio::test]
async fn the_patch_adds_a_container_and_a_volume_and_names_nothing_else() {
    let webhook = Webhook::start(&[]).await;
    let steps = |patch: &Value| {
        Value::from_iter(
            patch
                .as_array()
                .unwrap()
                .iter()
                .map(|step| json!([step["op"], step["path"]])),
        )
    };
    let patch = webhook.patch(&annotated()).await;
    assert_eq!(
        steps(&patch),
        json!([["add", "/spec/initContainers"], ["add", "/spec/volumes"]])
    );
    assert_eq!(patch[0]["value"][0]["image"], "ours:1");

    for args in ["--workers 1", r#"["--workers", "1"]"#] {
        let mut pod = pod(json!({
            "gunwale.dev/inbound": "8443=http, 9443=9090/h2c\n",
            "gunwale.dev/sidecar-args": args,
            "gunwale.dev/sidecar-secret": "shared",
        }));
        pod["spec"]["initContainers"] = json!([{"name": "migrate"}]);
        pod["spec"]["volumes"] = json!([{"name": "data"}]);
        let patch = webhook.patch(&pod).await;
        assert_eq!(
            steps(&patch),
            json!([
                ["add", "/spec/initContainers/0"],
                ["add", "/spec/volumes/1"]
            ])
        );
        let args = "sidecar --inbound=8443=8080 --inbound=9443=9090/h2c --cert=/certs/tls.crt \
                    --key=/certs/tls.key --workers 1";
        assert_eq!(patch[0]["value"]["args"], Value::from_iter(args.split(' ')));
        assert_eq!(patch[1]["value"]["secret"]["secretName"], "shared");
    }
}

#[tokio::test]
async fn a_pod_that_only_makes_calls_gets_the_sidecar_and_its_variables() {
    let webhook = Webhook::start(&[]).await;
    let pod = pod(json!({"gunwale.dev/outbound": "true", "gunwale.dev/mutual-tls": "true"}));
    let patch = webhook.patch(&pod).await;
    assert_eq!(
        patch[0]["path"],
        "/metadata/annotations/inject.gunwale.dev~1added"
    );
    assert_eq!(patch[1]["path"], "/spec/containers/0/env");
    assert_eq!(patch[1]["value"][0]["name"], "HTTP_PROXY");
    let args = patch[2]["value"][0]["args"].as_array().unwrap();
    assert!(args.contains(&json!("--outbound-ca=/certs/ca.crt")));
}

#[tokio::test]
async fn mutual_tls_enforces_policies_and_is_never_ignored() {
    let webhook = Webhook::start(&[]).await;
    let mut pod = pod(json!({"gunwale.dev/mutual-tls": "true"}));
    let refusal = webhook.admit(review(&pod)).await;
    assert!(
        refusal
            .to_string()
            .contains("gunwale.dev/inbound is missing")
    );

    pod["metadata"]["annotations"]["gunwale.dev/inbound"] = "8443=http".into();
    let patch = webhook.patch(&pod).await;
    let (sidecar, volume) = (&patch[0]["value"][0], &patch[1]["value"][1]);
    let args = sidecar["args"].as_array().unwrap();
    assert!(args.contains(&json!("--pod-labels=/pod/labels")));
    assert_eq!(
        sidecar["volumeMounts"][1],
        json!({"name": volume["name"], "mountPath": "/pod", "readOnly": true})
    );
    assert_eq!(
        volume["downwardAPI"]["items"],
        json!([{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}])
    );
}

#[tokio::test]
async fn capture_comes_first_and_takes_over_the_probes() {
    let webhook = Webhook::start(&[]).await;
    let mut pod = pod(json!({
        "gunwale.dev/capture": "true", "gunwale.dev/exclude-outbound-ports": "53, 9000-9100",
    }));
    pod["spec"]["initContainers"] = json!([{"name": "migrate"}]);
    pod["spec"]["containers"][0]["livenessProbe"] = json!({"tcpSocket": {"port": "http"}});
    let patch = webhook.patch(&pod).await;
    let paths = patch.as_array().unwrap().iter().map(|step| &step["path"]);
    assert_eq!(
        Vec::from_iter(paths),
        [
            "/spec/containers/0/livenessProbe/tcpSocket",
            "/spec/containers/0/livenessProbe/httpGet",
            "/spec/initContainers/0",
            "/spec/initContainers/1",
            "/spec/volumes",
        ]
    );
    assert_eq!(
        patch[2]["value"]["args"][2],
        "--exclude-outbound-ports=53,9000-9100"
    );

    pod["metadata"]["annotations"]["gunwale.dev/exclude-outbound-cidrs"] = "db".into();
    let refusal = webhook.admit(review(&pod)).await;
    assert_eq!(refusal["allowed"], false);
    assert!(
        refusal
            .to_string()
            .contains("exclude-outbound-cidrs: expected")
    );
}

#[tokio::test]
async fn the_secret_is_named_after_the_workload() {
    let webhook = Webhook::start(&[]).await;
    for (kind, owner, workload) in [
        ("ReplicaSet", "my-shop-5d8f7c", "my-shop"),
        ("ReplicaSet", "my-shop", "my-shop"),
        ("StatefulSet", "db-1", "db-1"),
        ("Job", "report-29970000", "report"),
        ("Job", "report-20261225", "report-20261225"),
    ] {
        let mut pod = annotated();
        pod["metadata"]["labels"] = json!({"pod-template-hash": "5d8f7c"});
        pod["metadata"]["ownerReferences"] =
            json!([{"kind": kind, "name": owner, "controller": true}]);
        let secret = &webhook.patch(&pod).await[1]["value"][0]["secret"];
        assert_eq!(secret["secretName"], format!("{workload}-serving-cert"));
    }
}

#[tokio::test]
async fn other_requests_pass_unchanged_and_mistakes_are_refused() {
    let webhook = Webhook::start(&[]).await;
    let mut injected = annotated();
    injected["spec"]["initContainers"] = webhook.patch(&injected).await[0]["value"].take();
    let excused = pod(json!({"gunwale.dev/inbound": "8443=http", "gunwale.dev/inject": "false"}));
    let (mut update, mut other) = (review(&annotated()), review(&annotated()));
    update["request"]["operation"] = "UPDATE".into();
    other["request"]["kind"]["kind"] = "Service".into();
    let plain = [injected, excused, pod(Value::Null), json!(7)].map(|pod| review(&pod));
    for review in plain.into_iter().chain([update, other]) {
        assert_eq!(
            webhook.admit(review).await,
            json!({"uid": "u-1", "allowed": true})
        );
    }

    for (name, value, complaint) in [
        (
            "inbound",
            "53=http",
            r#"needs port 53/TCP, which container "web" has"#,
        ),
        (
            "inbound",
            "8443",
            "annotation gunwale.dev/inbound: expected LISTEN=APP",
        ),
        (
            "inbound",
            " ",
            "annotation gunwale.dev/inbound: expected 1 to",
        ),
        ("inject", "maybe", r#"must be "true" or "false""#),
        ("sidecar-args", "[1]", "a JSON list of strings"),
        ("sidecar-args", "--key=other", "set by injection"),
        ("sidecar-secret", "a/b", "is not a name"),
    ] {
        let mut pod = annotated();
        pod["metadata"]["annotations"][format!("gunwale.dev/{name}")] = value.into();
        let response = webhook.admit(review(&pod)).await;
        assert_eq!(response["allowed"], false);
        let message = response["status"]["message"].as_str().unwrap();
        assert!(message.contains(complaint), "{message}");
    }
    let vague = review(&pod(json!({"gunwale.dev/inject": "true"})));
    assert_eq!(webhook.admit(vague).await["allowed"], false);
}

#[tokio::test]
async fn what_is_not_a_review_gets_an_http_error() {
    let webhook = Webhook::start(&[]).await;
    let old = review(&annotated())
        .to_string()
        .replace("k8s.io/v1", "k8s.io/v1beta1");
    for text in [String::new(), "{}".into(), "[".repeat(100_000), old] {
        assert_eq!(
            webhook.client().await.post("/inject", text).await.status,
            400
        );
    }
    assert_eq!(webhook.client().await.get("/inject").await.status, 405);
    assert_eq!(webhook.client().await.get("/other").await.status, 404);
    let (_feeder, unsent) = streaming();
    let request = Request::post("/inject").header("content-length", 8 << 20);
    let response = webhook
        .client()
        .await
        .fetch(request.body(unsent).unwrap())
        .await;
    assert_eq!(response.status, 413);
}

#[tokio::test]
async fn the_certificate_follows_its_secret_but_not_to_a_bad_pair() {
    let mut webhook = Webhook::start(&[]).await;
    let mut lasting = webhook.client().await;
    let (second, third) = (Identity::new("app.test"), Identity::new("app.test"));
    swap(webhook.secret.path(), &second, &second);
    webhook.wait_for_log("loaded a new certificate").await;
    assert!(webhook.presents(&second).await);
    swap(webhook.secret.path(), &third, &second);
    webhook.wait_for_log("keeping the old certificate").await;
    assert!(webhook.presents(&second).await);
    assert_eq!(lasting.get("/readyz").await.status, 200);

    let output = soon("an exit", command(webhook.secret.path()).output())
        .await
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("tls.key"));
}

#[tokio::test]
async fn on_sigterm_it_turns_unready_and_goes_on_answering() {
    let mut webhook = Webhook::start(&["--drain-delay=1h"]).await;
    webhook.terminate();
    webhook.wait_for_log("shutting down").await;
    eventually("unready", async || {
        webhook.client().await.get("/readyz").await.status == 503
    })
    .await;
    let response = webhook
        .client()
        .await
        .post("/inject", review(&annotated()).to_string())
        .await;
    assert_eq!(
        (response.status, response.header("connection")),
        (200, "close")
    );
    webhook.terminate();
    assert!(
        soon("an exit", webhook.child.wait())
            .await
            .unwrap()
            .success()
    );
}

#[tokio::test]
async fn a_review_in_flight_is_finished_after_the_port_closes() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let mut webhook = Webhook::start(&[]).await;
    let _idle = webhook.client().await;
    let body = review(&annotated()).to_string();
    let mut stream = connect_tls(webhook.address, "app.test", &tls_client(&[])).await;
    let fields = format!(
        "host: a\r\nexpect: 100-continue\r\ncontent-length: {}",
        body.len()
    );
    let head = format!("POST /inject HTTP/1.1\r\n{fields}\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    soon("100 Continue", stream.read_u8()).await.unwrap();
    webhook.terminate();
    let is_closed = async || TcpStream::connect(webhook.address).await.is_err();
    eventually("the port to close", is_closed).await;

    stream.write_all(body.as_bytes()).await.unwrap();
    let mut response = String::new();
    soon("a response", stream.read_to_string(&mut response))
        .await
        .unwrap();
    assert!(response.contains("JSONPatch"), "{response}");
    assert!(
        soon("an exit", webhook.child.wait())
            .await
            .unwrap()
            .success()
    );
}

#[tokio::test]
async fn an_ingress_that_would_be_refused_or_clash_is_rejected() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("held.yaml"), route("/held").to_string()).unwrap();
    let webhook = Webhook::start(&["--validate", "--from", folder.path().to_str().unwrap()]).await;
    eventually("the Ingresses to be read", async || {
        webhook.client().await.get("/readyz").await.status == 200
    })
    .await;
    let apply = async |name: &str, path: &str, annotation: &str, value: &str| {
        let manifests = route(path)
            .named(name)
            .annotated(&format!("nginx.ingress.kubernetes.io/{annotation}"), value)
            .to_string();
        let mut ingress: Value = manifests.lines().nth(1).unwrap().parse().unwrap();
        ingress["metadata"]["namespace"] = "default".into();
        let mut review = review(&ingress);
        review["request"]["kind"] =
            json!({"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"});
        webhook.ask("/validate", review).await
    };
    for (name, path) in [("new", "/new"), ("app-held", "/held")] {
        let response = apply(name, path, "proxy-body-size", "100MB").await;
        assert_eq!(response["allowed"], true, "{response}");
        assert!(
            response["warnings"].to_string().contains("100MB"),
            "{response}"
        );
    }
    for (path, annotation, value, cause) in [
        (
            "/new",
            "allowlist-source-range",
            "10.0.0.0/33",
            "10.0.0.0/33",
        ),
        ("/held", "proxy-body-size", "1m", "app-held"),
    ] {
        let response = apply("new", path, annotation, value).await;
        assert_eq!(response["allowed"], false, "{response}");
        assert!(
            response["status"]["message"].to_string().contains(cause),
            "{response}"
        );
    }
}

#[tokio::test]
async fn an_ingress_that_does_not_fit_in_its_namespaces_budget_is_rejected() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("held.yaml"), route("/held").to_string()).unwrap();
    let from = folder.path().to_str().unwrap();
    let webhook = Webhook::start(&["--validate", "--max-namespace-rules=1", "--from", from]).await;
    eventually("the Ingresses to be read", async || {
        webhook.client().await.get("/readyz").await.status == 200
    })
    .await;
    // A rejected Ingress must not keep its share, or `app-held` could no longer be edited.
    for (name, is_allowed) in [("a", false), ("z", false), ("app-held", true)] {
        let manifests = route("/new").named(name).to_string();
        let mut ingress: Value = manifests.lines().nth(1).unwrap().parse().unwrap();
        ingress["metadata"]["namespace"] = "default".into();
        let mut review = review(&ingress);
        review["request"]["kind"] =
            json!({"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"});
        let response = webhook.ask("/validate", review).await;
        assert_eq!(response["allowed"], is_allowed, "{response}");
        let names_flag = response.to_string().contains("--max-namespace-rules");
        assert_eq!(names_flag, !is_allowed, "{response}");
    }
}

#[tokio::test]
async fn a_policy_is_rejected_for_its_own_errors_and_never_for_the_order_of_creation() {
    let policy = |namespace: &str, spec: Value| json!({"apiVersion": "gunwale.dev/v1alpha1", "kind": "RoutePolicy", "metadata": {"name": "p", "namespace": namespace}, "spec": spec});
    let on = |kind: &str, name: &str| json!({"targetRefs": [{"kind": kind, "name": name}], "authentication": {"apiKey": {"secretName": "later"}}});
    let ingress = |name: &str, annotation: &str, value: &str| {
        let manifests = route("/").named(name).host(&format!("{name}.test"));
        let manifests = manifests.annotated(annotation, value).to_string();
        let mut ingress: Value = manifests.lines().nth(1).unwrap().parse().unwrap();
        ingress["metadata"]["namespace"] = "default".into();
        ingress
    };
    let mut broken = policy("default", on("Ingress", "covered"));
    (broken["metadata"]["name"], broken["spec"]["ipAccess"]) = ("broken".into(), json!({}));
    let stream = ingress(
        "stream",
        "nginx.ingress.kubernetes.io/ssl-passthrough",
        "true",
    );
    let folder = TempDir::new().unwrap();
    std::fs::write(
        folder.path().join("a.yaml"),
        format!("{broken}\n---\n{stream}"),
    )
    .unwrap();
    let from = folder.path().to_str().unwrap();
    let flags = [
        "--validate",
        "--install-namespace=edge",
        "--gateway-class=ours",
        "--from",
        from,
    ];
    let webhook = Webhook::start(&flags).await;
    eventually("the objects to be read", async || {
        webhook.client().await.get("/readyz").await.status == 200
    })
    .await;
    for (object, is_allowed, text) in [
        (
            policy("default", json!({"authorization": {"rules": []}})),
            false,
            "is empty",
        ),
        (
            policy("default", json!({"exclude": [{"hosts": ["a b"]}]})),
            false,
            "not a host name",
        ),
        (
            policy("default", on("IngressClass", "ours")),
            false,
            "own namespace",
        ),
        (
            policy("default", on("GatewayClass", "ours")),
            false,
            "own namespace",
        ),
        (policy("default", on("GatewayClass", "theirs")), true, ""),
        (policy("default", on("HTTPRoute", "unread")), true, ""),
        (
            policy("default", on("Ingress", "later")),
            true,
            "later does not exist",
        ),
        (policy("edge", on("GatewayClass", "ours")), true, ""),
        (
            policy(
                "edge",
                json!({"externalAuth": {"protocol": "HTTP", "backendRef": {"namespace": "auth", "name": "a", "port": 80}}}),
            ),
            true,
            "",
        ),
        (
            policy("edge", on("IngressClass", "ours")),
            true,
            "it would cause Ingress default/stream to be refused",
        ),
        (
            ingress("covered", "a", "b"),
            true,
            "default/broken cannot be enforced",
        ),
        (
            ingress("naming", "gunwale.dev/policy", "later"),
            true,
            "does not exist",
        ),
    ] {
        let (group, version) = object["apiVersion"]
            .as_str()
            .unwrap()
            .split_once('/')
            .unwrap();
        let mut review = review(&object);
        review["request"]["kind"] =
            json!({"group": group, "version": version, "kind": object["kind"]});
        let response = webhook.ask("/validate", review).await;
        assert_eq!(response["allowed"], is_allowed, "{object}: {response}");
        assert!(response.to_string().contains(text), "{object}: {response}");
        let has_warnings = is_allowed && !text.is_empty();
        assert_eq!(
            response["warnings"].is_array(),
            has_warnings,
            "{object}: {response}"
        );
    }
}
