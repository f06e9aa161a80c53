//! Access control that Gunwale cannot enforce: another controller's, a misplaced one, an empty one.

mod annotations;
mod mistakes;
mod neighbours;
mod policies;

use serde_json::{Value, json};

use crate::check::check;

const HANDLED: &str = "gunwale.dev/access-control-handled-elsewhere";
const COMPAT: [&str; 2] = ["--compat=ingress-nginx", "--watch-ingress-without-class"];

fn object(version: &str, kind: &str, name: &str, more: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    object
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    object
}

fn of_gateway_api(kind: &str, name: &str, spec: Value) -> Value {
    object(
        "gateway.networking.k8s.io/v1",
        kind,
        name,
        json!({"spec": spec}),
    )
}

fn annotated(mut object: Value, name: &str, value: &str) -> Value {
    object["metadata"]["annotations"][name] = value.into();
    object
}

fn app() -> Value {
    object(
        "v1",
        "Service",
        "app",
        json!({"spec": {"ports": [{"port": 80}]}}),
    )
}

fn gateway() -> Value {
    let listener = |name, port| json!({"name": name, "protocol": "HTTP", "port": port});
    of_gateway_api(
        "Gateway",
        "edge",
        json!({"gatewayClassName": "ours", "listeners": [listener("public", 80), listener("staff", 81)]}),
    )
}

fn ingress() -> Value {
    let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "app", "port": {"number": 80}}}});
    object(
        "networking.k8s.io/v1",
        "Ingress",
        "web",
        json!({"spec": {"rules": [{"host": "a.test", "http": {"paths": [path]}}]}}),
    )
}

fn gateway_route(kind: &str) -> Value {
    let rule = json!({"backendRefs": [{"name": "app", "port": 80}]});
    of_gateway_api(
        kind,
        "web",
        json!({"parentRefs": [{"name": "edge"}], "rules": [rule]}),
    )
}

/// One of each API, named `web`, to the Service `app`.
fn every_route() -> [Value; 4] {
    let traffic = json!({"domain": "a.test", "traffic": [{"revisionName": "app", "percent": 100}]});
    let split = json!({"serviceNamespace": "default", "serviceName": "app", "servicePort": 80, "percent": 100});
    let rule = json!({"hosts": ["a.test"], "visibility": "ExternalIP", "http": {"paths": [{"splits": [split]}]}});
    let knative = object(
        "networking.internal.knative.dev/v1alpha1",
        "Ingress",
        "web",
        json!({"spec": {"rules": [rule]}}),
    );
    [
        ingress(),
        gateway_route("HTTPRoute"),
        object(
            "gunwale.dev/v1alpha1",
            "TrafficRoute",
            "web",
            json!({"spec": traffic}),
        ),
        annotated(
            knative,
            "networking.knative.dev/ingress.class",
            "gunwale.ingress.networking.knative.dev",
        ),
    ]
}

/// What `check` says of the route `web`.
struct CheckResult {
    state: String,
    /// Whether some request would reach the Service.
    reaches_app: bool,
    text: String,
}

fn run_check(objects: &[Value], flags: &[&str]) -> CheckResult {
    let flags = [flags, &["--knative", "--internal=127.0.0.1:1"]].concat();
    let outcome = check(&json!(objects).to_string(), &flags);
    let is_route = |part: &&str| {
        part.lines()
            .next()
            .is_some_and(|line| line.contains(" default/web ("))
    };
    let part = outcome.stdout.split("\n\n").find(is_route);
    let text = part
        .unwrap_or_else(|| panic!("{}{}", outcome.stdout, outcome.stderr))
        .to_owned();
    let state = text
        .lines()
        .next()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .to_owned();
    let reaches_app = text.contains("default/app:80");
    CheckResult {
        state,
        reaches_app,
        text,
    }
}

impl CheckResult {
    #[track_caller]
    fn is(&self, state: &str, case: impl std::fmt::Debug) -> &Self {
        let expected = (state, state != "refused");
        assert_eq!(
            (&*self.state, self.reaches_app),
            expected,
            "{case:?}\n{}",
            self.text
        );
        self
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert!(self.text.contains(words), "no {words} in\n{}", self.text);
        self
    }
}
