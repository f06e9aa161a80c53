use std::fmt::{self, Display};
use std::net::SocketAddr;

use serde_json::{Value, json};

use super::{Backend, Identity};

/// An Ingress of one rule with its own Service, for host `app.test` unless told otherwise.
#[derive(Clone)]
pub(crate) struct Route {
    name: String,
    host: String,
    path: String,
    app_protocol: Option<&'static str>,
    endpoints: Vec<SocketAddr>,
    annotations: serde_json::Map<String, Value>,
    service_annotations: serde_json::Map<String, Value>,
    secret: Option<String>,
    configuration: Option<&'static str>,
}

pub(crate) fn route(path: &str) -> Route {
    Route {
        name: format!("app{}", path.trim_end_matches('/').replace('/', "-")),
        host: "app.test".into(),
        path: path.into(),
        app_protocol: None,
        endpoints: Vec::new(),
        annotations: serde_json::Map::new(),
        service_annotations: serde_json::Map::new(),
        secret: None,
        configuration: None,
    }
}

impl Route {
    pub(crate) fn to(self, backend: &Backend) -> Self {
        Self {
            app_protocol: backend.app_protocol,
            ..self
        }
        .to_address(backend.address)
    }

    #[expect(clippy::wrong_self_convention)]
    pub(crate) fn to_address(mut self, address: SocketAddr) -> Self {
        self.endpoints.push(address);
        self
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    pub(crate) fn host(self, host: &str) -> Self {
        Self {
            host: host.into(),
            ..self
        }
    }

    pub(crate) fn annotated(mut self, name: &str, value: &str) -> Self {
        self.annotations.insert(name.into(), value.into());
        self
    }

    /// A `gunwale.dev/` annotation on its Service.
    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.service_annotations
            .insert(format!("gunwale.dev/{name}"), value.into());
        self
    }

    pub(crate) fn tls(self, secret: &str) -> Self {
        Self {
            secret: Some(secret.into()),
            ..self
        }
    }
}

impl Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backend = json!({"service": {"name": self.name, "port": {"number": 80}}});
        let paths = json!([{"path": self.path, "pathType": "Prefix", "backend": backend}]);
        let tls = self
            .secret
            .as_ref()
            .map(|name| json!([{"hosts": [self.host], "secretName": name}]));
        let ingress = json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
            "metadata": {"name": self.name, "annotations": self.annotations},
            "spec": {"tls": tls, "rules": [{"host": self.host, "http": {"paths": paths}}]},
        });
        write!(f, "---\n{ingress}\n{}", service_of(self))
    }
}

/// Port 80, with a slice for each endpoint.
fn service_of(route: &Route) -> String {
    let Route {
        name,
        app_protocol,
        endpoints,
        ..
    } = route;
    let labels = json!({"gunwale.dev/configuration": route.configuration});
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": name, "annotations": route.service_annotations, "labels": labels},
        "spec": {"ports": [{"port": 80, "appProtocol": app_protocol}]},
    });
    let slices = endpoints.iter().enumerate().map(|(index, address)| json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": format!("{name}-{index}"), "labels": {"kubernetes.io/service-name": name}},
        "addressType": if address.is_ipv4() { "IPv4" } else { "IPv6" },
        "ports": [{"port": address.port()}],
        "endpoints": [{"addresses": [address.ip()]}],
    }));
    slices
        .chain([service])
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

pub(crate) fn service(name: &str, backends: &[&Backend]) -> String {
    service_of(
        &backends
            .iter()
            .fold(route("/").named(name), |route, backend| route.to(backend)),
    )
}

pub(crate) fn service_at(name: &str, addresses: &[SocketAddr]) -> String {
    service_of(
        &addresses
            .iter()
            .copied()
            .fold(route("/").named(name), Route::to_address),
    )
}

/// A Service of the configuration `app`.
pub(crate) fn revision(name: &str, backend: &Backend) -> String {
    service_of(&Route {
        configuration: Some("app"),
        ..route("/").named(name).to(backend)
    })
}

pub(crate) fn secret(name: &str, identity: &Identity) -> String {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "kubernetes.io/tls",
        "stringData": {
            "tls.crt": identity.certificate_pem(), "tls.key": identity.key_pem(),
            "ca.crt": identity.certificate_pem(),
        },
    });
    format!("---\n{secret}\n")
}
