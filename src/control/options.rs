//! The control loop's options, and how they are passed to the source and the translator.

use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::sync::watch;

use crate::api::{Kind, ObjectKey};
use crate::manifest;
use crate::model::Name;
use crate::source::cluster::{self, NamespacedName};
use crate::source::files::Files;
use crate::translate::{
    self, AddressFilter, Compat, Credentials, Mode, PodLabels, Role, RoutingOptions, ZoneOptions,
};

#[derive(Clone, Debug)]
pub struct Options {
    pub input: Input,
    /// Empty means all namespaces.
    pub namespaces: Vec<Name>,
    /// The namespace that a snapshot reports on. Other namespaces are read as far as the account may.
    pub report_namespace: Option<Name>,
    /// The namespace of the objects in files that name none.
    pub default_namespace: Option<Name>,
    pub classes: Vec<Name>,
    pub reads_classes: bool,
    pub default_certificate: Option<ObjectKey>,
    /// Our admin port, which no EndpointSlice in a cluster may lead to.
    pub admin: Option<SocketAddr>,
    /// Our internal port, which no EndpointSlice in a cluster may lead to either.
    pub internal: Option<SocketAddr>,
    pub writes: cluster::WriteOptions,
    /// The ConfigMaps that say which namespace owns each host.
    pub host_record: Option<NamespacedName>,
    pub routing: RoutingOptions,
    /// Empty means the system's DNS servers.
    pub dns_servers: Vec<SocketAddr>,
    pub file_limits: manifest::Limits,
    /// In a cluster, Services, endpoints and Secrets are not read.
    pub reads_only_routes: bool,
    /// In a cluster, Deployments and DaemonSets are read too.
    pub reads_workloads: bool,
    /// For a sidecar that calls others over mutual TLS.
    pub credentials: Option<watch::Receiver<Option<Credentials>>>,
    /// For a sidecar that finds its own Services.
    pub pod_labels: Option<watch::Receiver<Option<PodLabels>>>,
}

#[derive(Clone, Debug)]
pub enum Input {
    Cluster {
        context: Option<String>,
    },
    Files(Vec<PathBuf>),
    /// Manifests in memory.
    Text(String),
}

impl Options {
    /// The default options for `input`.
    pub fn new(input: Input) -> Self {
        Self {
            input,
            namespaces: Vec::new(),
            report_namespace: None,
            default_namespace: None,
            classes: Vec::new(),
            reads_classes: true,
            default_certificate: None,
            admin: None,
            internal: None,
            writes: cluster::WriteOptions::default(),
            host_record: None,
            routing: RoutingOptions::default(),
            dns_servers: Vec::new(),
            file_limits: manifest::Limits::default(),
            credentials: None,
            pod_labels: None,
            reads_only_routes: false,
            reads_workloads: false,
        }
    }

    pub(super) fn load_files(&self, paths: Vec<PathBuf>) -> Result<Files, manifest::FileErrors> {
        let own_namespace = self.routing.own_namespace.clone();
        Files::load(
            paths,
            self.namespaces.clone(),
            own_namespace,
            self.default_namespace.clone(),
            self.file_limits,
        )
    }

    pub(super) fn for_cluster(&self, context: Option<String>) -> cluster::Options {
        let routing = &self.routing;
        let mut kinds = match routing.role {
            Role::Edge => vec![
                Kind::IngressClass,
                Kind::Ingress,
                Kind::Service,
                Kind::EndpointSlice,
            ],
            Role::Outbound(_) => vec![Kind::Service, Kind::EndpointSlice],
            Role::Egress | Role::Inbound => vec![Kind::Service],
        };
        kinds.retain(|&kind| self.reads_classes || kind != Kind::IngressClass);
        kinds.extend(routing.traffic_routes.then_some(Kind::TrafficRoute));
        kinds.extend(routing.knative.as_ref().map(|_| Kind::KnativeIngress));
        if matches!(routing.role, Role::Outbound(_)) {
            kinds.extend([Kind::HttpRoute, Kind::GrpcRoute]);
        } else if routing.gateways.is_some() {
            let of_gateway_api = Kind::ALL
                .into_iter()
                .filter(|kind| kind.is_of_gateway_api());
            kinds.extend(of_gateway_api);
            kinds.push(Kind::Namespace);
        }
        if routing.role.is_edge() {
            kinds.push(Kind::RoutePolicy);
            let has_gateways = routing.gateways.is_some();
            kinds.extend(Kind::foreign().filter(|kind| has_gateways || !kind.is_policy()));
        }
        if self.reads_workloads {
            kinds.extend([Kind::Deployment, Kind::DaemonSet]);
        }
        if self.reads_only_routes {
            kinds.retain(|kind| !matches!(kind, Kind::Service | Kind::EndpointSlice));
        }
        let mut fetched = Vec::new();
        if routing.role.is_edge() && !self.reads_only_routes {
            fetched.push(Kind::Secret);
            fetched.extend(routing.reads_config_maps().then_some(Kind::ConfigMap));
        }
        let compat = routing.compat.as_ref();
        let config_maps = compat.into_iter().flat_map(Compat::config_maps);
        let config_map = compat.and_then(|compat| compat.config_map.as_ref());
        let gateway_services = routing.gateways.as_ref().and_then(|gateways| {
            Some(cluster::GatewayServiceOptions {
                template: gateways.service.as_ref()?.into(),
                service_type: match gateways.has_load_balancers {
                    true => "LoadBalancer",
                    false => "ClusterIP",
                },
            })
        });
        cluster::Options {
            policy_namespace: (routing.own_services.as_ref()).map(|own| own.namespace.clone()),
            gateway_services,
            fetched,
            config_namespaces: config_maps.map(|key| key.namespace.clone()).collect(),
            config_map: config_map
                .filter(|_| self.reads_only_routes)
                .map(NamespacedName::from),
            context,
            namespaces: self.namespaces.clone(),
            own_namespace: routing.own_namespace.clone(),
            default_certificate: self.default_certificate.as_ref().map(NamespacedName::from),
            kinds,
            internal_service: routing.internal_service.as_ref().map(NamespacedName::from),
            admin_port: self.admin.map_or(0, |address| address.port()),
            classes: self.classes.clone(),
            topology_labels: routing.zones.iter().flat_map(ZoneOptions::labels).collect(),
            // A webhook cannot work out the name of the proxy's record.
            has_host_record: routing.has_host_owners()
                && (self.host_record.is_some() || !self.reads_only_routes),
            host_record: self.host_record.clone(),
            writes: self.writes.clone(),
        }
    }

    pub(super) fn watches(&self, namespace: &Name) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    pub(super) fn for_translator(&self, mode_for_files: Mode) -> translate::Options {
        let [admin, internal] = [self.admin, self.internal].map(|address| Some(address?.port()));
        translate::Options {
            mode: match self.input {
                Input::Cluster { .. } => Mode::Cluster(AddressFilter { admin, internal }),
                Input::Files(_) | Input::Text(_) => mode_for_files,
            },
            classes: self.classes.clone(),
            default_certificate: self.default_certificate.clone(),
            routing: RoutingOptions {
                namespaces: self.namespaces.clone(),
                has_internal: self.internal.is_some(),
                ..self.routing.clone()
            },
        }
    }
}
