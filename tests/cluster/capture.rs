//! Unmodified apps behind `inject --capture`.

use std::io::Read;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn unmodified_apps_talk_only_over_mutual_tls_and_lose_nothing_in_a_rotation() {
    if testbed("").is_none() {
        return skip("capture, which reads the node's packets");
    }
    let (ns, issue) = (Namespace::new(), Certificate::new_ca());
    let level = "pod-security.kubernetes.io/enforce=privileged";
    run(kubectl(&format!(
        "label namespace {} --overwrite {level}",
        ns.name
    )));
    let issue_all = || {
        ["front", "back", "cache"].map(|name| {
            let certificate = issue(&format!("{name}.{}.svc", ns.name));
            ns.apply_secret(&format!("{name}-serving-cert"), &certificate);
            certificate
        })
    };
    issue_all();
    let web = json!({
        "name": "web", "image": "cluster-backend:test", "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
    });
    let valkey = json!({
        "name": "valkey", "image": "valkey:test", "args": ["--save", ""], "ports": [{"containerPort": 6379}],
        "readinessProbe": {"tcpSocket": {"port": 6379}, "periodSeconds": 1, "timeoutSeconds": 5},
    });
    // The test's own requests enter by the excluded port. Its Valkey container has the client.
    for (name, containers, ports, flags) in [
        (
            "front",
            json!([web, valkey]),
            [80, 8080],
            "--exclude-inbound-ports 8080",
        ),
        ("back", json!([web]), [80, 8080], "--inbound 8443=8080"),
        (
            "cache",
            json!([valkey]),
            [6379, 6379],
            "--inbound 8443=6379/tcp",
        ),
    ] {
        let inject = format!("inject --from - --image gunwale:test --capture --mutual-tls {flags}");
        let manifests = app(name, containers, ports).to_string();
        ns.apply(run_with_input(gunwale(&inject), &manifests));
    }
    let [front, back, cache] = ["front", "back", "cache"].map(|name| {
        ns.await_rollout(name);
        ns.list(&format!("pods -l app={name}")).remove(0)
    });

    let packets = PacketCapture::start();
    let entrance = ns.reach(&front, 8080);
    let through = async || get(entrance, "front", "/via/back").await.unwrap();
    until("the way to back", 200, async || through().await.status).await;
    let caller = async || through().await.seen["headers"]["x-forwarded-client-cert"].to_string();
    let first_caller = caller().await;
    assert!(first_caller.contains(&format!("DNS=front.{}.svc", ns.name)));
    let valkey_cli = |command: &str| {
        ns.kubectl(&format!(
            "exec deployment/front -c valkey -- /bin/valkey-cli -h cache {command}"
        ))
    };
    assert_eq!(valkey_cli("set card top-secret").trim(), "OK");

    let mut load = Load::new("front").at("/via/back");
    load.on_one_connection(entrance, Method::POST);
    load.on_new_connections(entrance);
    let [_, rotated, _] = issue_all();
    let mut rounds = 0;
    until("the new certificates", [true, true], async || {
        // A change to a pod makes the kubelet look at its volumes now, not within a minute.
        if rounds % 10 == 0 {
            ns.kubectl(&format!("annotate pods -l app --overwrite round={rounds}"));
            assert_eq!(valkey_cli("get card").trim(), "top-secret");
        }
        rounds += 1;
        let tls = rotated.connect(ns.reach(&back, 8443), "http/1.1").await;
        [
            rotated.is_presented_on(&tls.unwrap()),
            caller().await != first_caller,
        ]
    })
    .await;
    assert_eq!(
        load.stop().await,
        [back["metadata"]["name"].to_string()].into()
    );
    assert_eq!(valkey_cli("get card").trim(), "top-secret");

    let packets = packets.stop();
    let has = |packet: &Packet, text: &str| {
        memchr::memmem::find(&packet.bytes, text.as_bytes()).is_some()
    };
    assert!(
        packets.iter().any(|packet| has(packet, "/via/back")),
        "the capture sees plain text"
    );
    for server in [&back, &cache] {
        let pods = [ip(&front), ip(server)];
        let is_between = |packet: &&Packet| pods.iter().all(|ip| packet.ends.contains(ip));
        let between = Vec::from_iter(packets.iter().filter(is_between));
        assert!(between.len() > 10, "{pods:?}");
        for text in [
            "HTTP/1.1",
            "PRI * HTTP/2",
            "x-forwarded",
            "\"headers\"",
            "top-secret",
        ] {
            assert!(!between.iter().any(|packet| has(packet, text)), "{text}");
        }
    }

    assert!(get(ns.reach(&back, 8080), "back", "/").await.is_err());
    let metrics = get(ns.reach(&back, 9901), "back", "/metrics")
        .await
        .unwrap();
    assert!(metrics.text.contains(r#"port="8080",outcome="refused"} 1"#));

    crate::route_policies::install_crd();
    for (allowed, status) in [("cache", 403), ("front", 200)] {
        let rule = json!({"action": "Allow", "identities": [format!("{allowed}.{}.svc", ns.name)]});
        ns.apply(json!({
            "apiVersion": "gunwale.dev/v1alpha1", "kind": "RoutePolicy", "metadata": {"name": "back"},
            "spec": {"targetRefs": [{"kind": "Service", "name": "back"}], "authorization": {"rules": [rule]}},
        }));
        until("the policy", status, async || through().await.status).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_webhooks_pods_enforce_the_policy_of_a_headless_service() {
    let (system, ns, issue) = (Namespace::new(), Namespace::new(), Certificate::new_ca());
    crate::route_policies::install_crd();
    let certificate = issue(&format!("{0}-webhook.{0}.svc", system.name));
    system.apply_secret("webhook", &certificate);
    system.install(&format!(
        "replicaCount=1,webhook.enabled=true,webhook.replicaCount=1,\
         webhook.secretName=webhook,webhook.caBundle={}",
        BASE64_STANDARD.encode(certificate.root_pem())
    ));
    system.await_rollout(&format!("{}-webhook", system.name));
    let labels = "gunwale.dev/inject=true pod-security.kubernetes.io/enforce=privileged";
    ns.kubectl(&format!("label namespace {} --overwrite {labels}", ns.name));
    let kinds = "services,endpointslices,trafficroutes,routepolicies";
    ns.kubectl(&format!(
        "create role sidecar --verb=list,watch --resource={kinds}"
    ));
    ns.kubectl(&format!(
        "create rolebinding sidecar --role=sidecar --serviceaccount={}:default",
        ns.name
    ));

    let valkey = json!([{
        "name": "valkey", "image": "valkey:test", "args": ["--save", ""], "ports": [{"containerPort": 6379}],
        "readinessProbe": {"tcpSocket": {"port": 6379}, "periodSeconds": 1, "timeoutSeconds": 5},
    }]);
    let identity = |name: &str| format!("{name}.{}.svc", ns.name);
    for name in ["front", "cache"] {
        ns.apply_secret(&format!("{name}-serving-cert"), &issue(&identity(name)));
        let mut manifests = app(name, valkey.clone(), [6379, 6379]);
        let service = &mut manifests["items"][0];
        service["metadata"]["annotations"] = json!({"inject.gunwale.dev/ports": "6379=8443"});
        service["spec"]["clusterIP"] = "None".into();
        service["spec"]["ports"] =
            json!([{"name": "valkey", "port": 6379}, {"name": "tls", "port": 8443}]);
        manifests["items"][1]["spec"]["template"]["metadata"]["annotations"] = json!({
            "gunwale.dev/capture": "true", "gunwale.dev/mutual-tls": "true",
            "gunwale.dev/inbound": "8443=6379/tcp",
        });
        ns.apply(manifests);
    }
    for name in ["front", "cache"] {
        ns.await_rollout(name);
    }
    let is_answered = async || {
        let exec = format!("exec -n {} deployment/front -c valkey", ns.name);
        let ping = kubectl(&format!("{exec} -- /bin/valkey-cli -h cache ping")).output();
        ping.unwrap().stdout.starts_with(b"PONG")
    };
    until("the way to cache", true, is_answered).await;
    for allowed in ["third", "front"] {
        let rule = json!({"action": "Allow", "identities": [identity(allowed)]});
        ns.apply(json!({
            "apiVersion": "gunwale.dev/v1alpha1", "kind": "RoutePolicy", "metadata": {"name": "cache"},
            "spec": {"targetRefs": [{"kind": "Service", "name": "cache"}], "authorization": {"rules": [rule]}},
        }));
        until("the policy", allowed == "front", is_answered).await;
    }
}

/// A List of a Service and a Deployment that know nothing of Gunwale.
fn app(name: &str, containers: Value, [port, target]: [u16; 2]) -> Value {
    let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": containers, "terminationGracePeriodSeconds": 1},
    });
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {
            "apiVersion": "v1", "kind": "Service", "metadata": metadata,
            "spec": {"selector": labels, "ports": [{"port": port, "targetPort": target}]},
        },
        {
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        },
    ]})
}

fn ip(pod: &Value) -> Ipv4Addr {
    pod["status"]["podIP"].as_str().unwrap().parse().unwrap()
}

/// Reads the IPv4 packets on every interface of the testbed's node.
struct PacketCapture {
    is_stopped: Arc<AtomicBool>,
    reader: JoinHandle<Vec<Packet>>,
}

struct Packet {
    ends: [Ipv4Addr; 2],
    bytes: Vec<u8>,
}

impl PacketCapture {
    fn start() -> Self {
        const ETH_P_ALL: u16 = 3;
        let protocol = i32::from(ETH_P_ALL.to_be()).into();
        let mut socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(protocol)).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_millis(100)))
            .unwrap();
        socket.set_recv_buffer_size(16 << 20).unwrap();
        let is_stopped = Arc::<AtomicBool>::default();
        let must_stop = is_stopped.clone();
        let reader = std::thread::spawn(move || {
            let (mut packets, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
            while !must_stop.load(Relaxed) {
                if let Ok(length @ 20..) = socket.read(&mut buffer)
                    && buffer[0] >> 4 == 4
                {
                    let address =
                        |at: usize| <[u8; 4]>::try_from(&buffer[at..at + 4]).unwrap().into();
                    packets.push(Packet {
                        ends: [12, 16].map(address),
                        bytes: buffer[..length].to_vec(),
                    });
                }
            }
            packets
        });
        Self { is_stopped, reader }
    }

    fn stop(self) -> Vec<Packet> {
        self.is_stopped.store(true, Relaxed);
        self.reader.join().unwrap()
    }
}
