use std::cell::RefCell;
use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::tools::{helm, kubectl, run, run_with_input, testbed};
use super::{CHART, Certificate, get, until};

/// Enforces the restricted Pod Security level. Its name is also that of the release in it, and so
/// of the IngressClass, the Lease and the proxy's Deployment and Service.
pub(crate) struct Namespace {
    pub(crate) name: String,
    forwards: RefCell<Vec<Child>>,
}

/// A replica of the proxy.
pub(crate) struct Pod {
    pub(crate) name: String,
    pub(crate) http: SocketAddr,
    pub(crate) https: SocketAddr,
    pub(crate) admin: SocketAddr,
}

impl Namespace {
    pub(crate) fn new() -> Self {
        let name = format!("gunwale-test-{:08x}", fastrand::u32(..));
        let namespace = Self {
            name,
            forwards: RefCell::default(),
        };
        namespace.apply(json!({
            "apiVersion": "v1", "kind": "Namespace",
            "metadata": {
                "name": namespace.name,
                "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
            },
        }));
        namespace
    }

    /// Installs or upgrades the chart with `--set` values, and gives its ready replicas.
    pub(crate) fn install(&self, values: &str) -> Vec<Pod> {
        run(self.upgrade(values));
        let workload = self.kubectl(&format!(
            "get deployments,daemonsets -o name --field-selector metadata.name={}",
            self.name
        ));
        self.kubectl(&format!("rollout status {workload} --timeout=180s"));
        self.pods()
    }

    /// The command that `install` runs, which waits for nothing.
    pub(crate) fn upgrade(&self, values: &str) -> Command {
        let name = &self.name;
        let mut helm = helm(&format!(
            "upgrade --install {name} -n {name} --set image.tag=test"
        ));
        helm.arg(CHART);
        if testbed("").is_none() {
            helm.args(["--set", "service.type=ClusterIP"]);
        }
        helm.args(["--set", values]);
        helm
    }

    /// The Deployment and Service `app`, with the ports `http` and `grpc`. Does not wait for it.
    pub(crate) fn deploy_backend(&self, replicas: u32) {
        self.apply(include_str!("backend.yaml").replace("REPLICAS", &replicas.to_string()));
    }

    /// Replaces every replica, and gives the new ones once one of them leads.
    pub(crate) async fn restart(&self) -> Vec<Pod> {
        self.kubectl(&format!("rollout restart deployment {}", self.name));
        self.await_rollout(&self.name);
        let pods = self.pods();
        until("a new leader", true, async || {
            let leader = self.leader();
            pods.iter().any(|pod| pod.name == leader)
        })
        .await;
        pods
    }

    pub(crate) fn await_rollout(&self, deployment: &str) {
        self.kubectl(&format!(
            "rollout status deployment/{deployment} --timeout=180s"
        ));
    }

    /// An Ingress of our class that sends all of `host` to `app`'s HTTP port, not yet applied.
    pub(crate) fn ingress(&self, name: &str, host: &str) -> Value {
        let backend = json!({"service": {"name": "app", "port": {"name": "http"}}});
        let path = json!({"path": "/", "pathType": "Prefix", "backend": backend});
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name},
            "spec": {
                "ingressClassName": self.name,
                "rules": [{"host": host, "http": {"paths": [path]}}],
            },
        })
    }

    pub(crate) fn apply_secret(&self, name: &str, certificate: &Certificate) {
        self.apply(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "type": "kubernetes.io/tls",
            "stringData": {
                "tls.crt": certificate.pem(), "tls.key": certificate.key_pem(),
                "ca.crt": certificate.root_pem(),
            },
        }));
    }

    pub(crate) fn apply(&self, manifests: impl Display) {
        run_with_input(self.command("apply -f -"), &manifests.to_string());
    }

    pub(crate) fn kubectl(&self, arguments: &str) -> String {
        run(self.command(arguments))
    }

    pub(crate) fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).unwrap()
    }

    pub(crate) fn list(&self, what: &str) -> Vec<Value> {
        serde_json::from_value(self.get(what)["items"].take()).unwrap()
    }

    /// The entries of an Ingress's status; null if there are none.
    pub(crate) fn addresses(&self, ingress: &str) -> Value {
        self.get(&format!("ingress {ingress}"))["status"]["loadBalancer"]["ingress"].clone()
    }

    /// Port 80 of the address in an Ingress's status, once `host` is served there.
    pub(crate) async fn until_published(&self, ingress: &str, host: &str) -> SocketAddr {
        until("status", true, async || self.addresses(ingress).is_array()).await;
        let ip = self.addresses(ingress)[0]["ip"].take();
        let address = SocketAddr::new(ip.as_str().unwrap().parse().unwrap(), 80);
        until("the published address", Some(200), async || {
            Some(get(address, host, "/").await.ok()?.status)
        })
        .await;
        address
    }

    /// The pod that holds the Lease; empty if none does.
    pub(crate) fn leader(&self) -> String {
        let holder = self.kubectl("get leases -o jsonpath={.items[*].spec.holderIdentity}");
        holder.split('_').next().unwrap().to_owned()
    }

    /// Whether the proxy's service account has a right, in the words of `kubectl auth can-i`.
    pub(crate) fn can_i(&self, right: &str) -> bool {
        let arguments = format!(
            "auth can-i {right} --as system:serviceaccount:{0}:{0}",
            self.name
        );
        match &*kubectl(&arguments).output().unwrap().stdout {
            b"yes\n" => true,
            answer if answer.starts_with(b"no") => false,
            _ => panic!("no answer to {arguments}"),
        }
    }

    /// The proxy's replicas that are not terminating.
    pub(crate) fn pods(&self) -> Vec<Pod> {
        let pods = self.list("pods -l app.kubernetes.io/name=gunwale");
        let living = pods
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let pods = living.map(|pod| Pod {
            name: pod["metadata"]["name"].as_str().unwrap().to_owned(),
            http: self.reach(pod, 8080),
            https: self.reach(pod, 8443),
            admin: self.reach(pod, 9901),
        });
        let pods: Vec<_> = pods.collect();
        assert!(!pods.is_empty(), "no replica is running");
        pods
    }

    /// On the testbed we share the pods' network. Elsewhere it takes a port-forward.
    pub(crate) fn reach(&self, pod: &Value, port: u16) -> SocketAddr {
        if testbed("").is_some() {
            let ip = pod["status"]["podIP"].as_str().unwrap();
            return SocketAddr::new(ip.parse().unwrap(), port);
        }
        let name = pod["metadata"]["name"].as_str().unwrap();
        let mut forward = self.command(&format!("port-forward --address 127.0.0.1 {name} :{port}"));
        let mut forward = forward.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(forward.stdout.take().unwrap()).lines();
        self.forwards.borrow_mut().push(forward);
        let line = lines.next().expect("the port-forward failed").unwrap();
        // It prints a line for each connection, and would block on a full pipe.
        std::thread::spawn(|| lines.count());
        line.split(' ').find_map(|word| word.parse().ok()).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        kubectl(&format!("-n {} {arguments}", self.name))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        for mut forward in self.forwards.take() {
            let _ = forward.kill().and_then(|()| forward.wait());
        }
        if std::thread::panicking() {
            let logs = "logs -l app.kubernetes.io/name=gunwale --prefix --tail=40";
            for arguments in [
                "get pods,ingresses,events",
                "get trafficroutes -o yaml",
                logs,
                "logs -l app --all-containers --prefix --tail=20",
            ] {
                if let Ok(output) = self.command(arguments).output() {
                    eprintln!("{}", String::from_utf8_lossy(&output.stdout));
                }
            }
        }
        let name = &self.name;
        let _ = helm(&format!("uninstall {name} -n {name} --ignore-not-found")).output();
        let _ = kubectl(&format!("delete namespace {name} --wait=false")).output();
    }
}
