//! The operator's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use crate::api::{Hidden, Kind, ObjectKey};
use crate::model::{CaBundle, Certificate, Listener, Name, Networks, Peers, Rule, TableName};
use crate::translate::{AddressFilter, Budgets, ClusterDomain, Grants};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    /// The IngressClasses to serve. An empty list means all of Gunwale's classes in a cluster, and
    /// every class in files.
    pub classes: Vec<Name>,
    pub default_certificate: Option<ObjectKey>,
    pub routing: RoutingOptions,
}

pub const DEFAULT_REGEX_SIZE: usize = 256 * 1024;

/// What tenants are allowed to do, and the defaults that they get.
#[derive(Clone, Debug)]
pub struct RoutingOptions {
    pub role: Role,
    /// Used only by [`Role::Outbound`].
    pub credentials: Option<Credentials>,
    /// Set for a sidecar that enforces RoutePolicies.
    pub own_services: Option<Arc<OwnServices>>,
    pub grants: Grants,
    /// `None` for the default, which depends on `compat`.
    pub host_ownership: Option<HostOwnership>,
    pub external_names: bool,
    pub max_regex_size: usize,
    pub budgets: Budgets,
    /// Zero turns slow start off.
    pub slow_start: Duration,
    pub zones: Option<ZoneOptions>,
    /// The namespaces to watch. An empty list means all namespaces.
    pub namespaces: Vec<Name>,
    /// The namespace that Gunwale is installed in. Only its policies may target a class.
    pub own_namespace: Option<Name>,
    pub traffic_routes: bool,
    /// A TrafficRoute without a domain is served at `{name}.{namespace}` under this domain.
    pub route_domain: Option<Name>,
    pub cluster_domain: ClusterDomain,
    /// Whether there is a listener for internal names.
    pub has_internal: bool,
    /// The Service in front of the internal listener.
    pub internal_service: Option<ObjectKey>,
    pub knative: Option<KnativeOptions>,
    pub gateways: Option<GatewayOptions>,
    pub compat: Option<Compat>,
    /// Whether IngressClasses select the objects in files, as they always do in a cluster.
    pub filters_by_class: bool,
    pub hidden: Hidden,
    pub allows_snippets: bool,
    pub has_rate_limit_store: bool,
    /// The CAs for auth servers and mirrors. They replace the system's CAs.
    pub auth_cas: Option<CaBundle>,

    pub https_port: u16,
}

impl RoutingOptions {
    /// Whether each host belongs to one namespace.
    pub fn has_host_owners(&self) -> bool {
        let by_default = self.compat.is_none();
        let is_asked_for = |ownership| ownership == HostOwnership::Namespace;
        self.role.is_edge() && self.host_ownership.map_or(by_default, is_asked_for)
    }

    pub fn reads_config_maps(&self) -> bool {
        self.gateways.is_some() || self.compat.is_some()
    }

    pub(crate) fn watches(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|one| **one == *namespace)
    }
}

/// Which namespaces may have rules and certificates for a host that no grant covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostOwnership {
    /// The namespace that claimed the host first, and the namespaces that it shares the host with.
    Namespace,
    Shared,
}

/// The settings of `--compat ingress-nginx`.
#[derive(Clone, Debug)]
pub struct Compat {
    pub config_map: Option<ObjectKey>,
    pub tcp_services: Option<ObjectKey>,
    pub udp_services: Option<ObjectKey>,
    pub default_backend: Option<ObjectKey>,
    pub controller: Name,
    pub watches_without_class: bool,
    /// Whether a class named by a flag is served whatever its controller is.
    pub matches_class_by_name: bool,
    pub allows_passthrough: bool,
    pub allows_catch_all: bool,
    /// Whether annotations are validated as in ingress-nginx 1.12 and later.
    pub validates_annotations: bool,
    pub uses_nginx_log_format: bool,
    /// The public listeners, as configured by flags.
    pub listeners: Vec<Listener>,
}

impl Compat {
    /// Returns the ConfigMap's key, or a placeholder if there is no ConfigMap.
    pub(crate) fn key(&self) -> ObjectKey {
        self.config_map
            .clone()
            .unwrap_or_else(|| ObjectKey::new(Kind::ConfigMap, "", "ingress-nginx"))
    }

    pub fn config_maps(&self) -> impl Iterator<Item = &ObjectKey> {
        [&self.config_map, &self.tcp_services, &self.udp_services]
            .into_iter()
            .flatten()
    }
}

/// Which objects become routes.
#[derive(Clone, Debug)]
pub enum Role {
    /// Ingresses and the other kinds of route.
    Edge,
    /// Services and TrafficRoutes, by their internal names.
    Outbound(OutboundOptions),
    /// No object becomes a route. The sidecar reads only what [`OwnServices`] needs.
    Inbound,
    /// The outside hosts that labelled Services name.
    Egress,
}

impl Role {
    pub fn is_edge(&self) -> bool {
        matches!(self, Self::Edge)
    }
}

#[derive(Clone, Debug)]
pub struct KnativeOptions {
    pub class: Name,
    /// The address for Knative's clients: an IP address or a DNS name. `public_service` is the
    /// fallback.
    pub public_address: Option<Name>,
    pub public_service: Option<ObjectKey>,
}

#[derive(Clone, Debug)]
pub struct GatewayOptions {
    /// The GatewayClasses to serve. An empty list means all classes of Gunwale's controller.
    pub classes: Vec<Name>,
    /// In a cluster, each Gateway gets a Service in the same namespace as this Service.
    pub service: Option<ObjectKey>,
    pub has_load_balancers: bool,
    /// The addresses that Gateways in a cluster may request.
    pub addresses: Networks,
    pub bind_address: IpAddr,
    pub peers: Peers,
}

impl Default for GatewayOptions {
    fn default() -> Self {
        Self {
            classes: Vec::new(),
            service: None,
            has_load_balancers: true,
            addresses: Networks::default(),
            bind_address: Ipv4Addr::UNSPECIFIED.into(),
            peers: Peers::default(),
        }
    }
}

impl Default for RoutingOptions {
    fn default() -> Self {
        Self {
            role: Role::Edge,
            credentials: None,
            own_services: None,
            grants: Grants::default(),
            host_ownership: None,
            external_names: false,
            max_regex_size: DEFAULT_REGEX_SIZE,
            budgets: Budgets::default(),
            slow_start: Duration::ZERO,
            zones: None,
            namespaces: Vec::new(),
            own_namespace: None,
            traffic_routes: true,
            route_domain: None,
            cluster_domain: ClusterDomain::default(),
            has_internal: false,
            internal_service: None,
            knative: None,
            gateways: None,
            compat: None,
            filters_by_class: false,
            hidden: Hidden::default(),
            allows_snippets: false,
            has_rate_limit_store: false,
            auth_cas: None,

            https_port: 443,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Mode {
    /// Endpoints must pass the address filter, and Secrets are fetched on demand.
    Cluster(AddressFilter),
    #[default]
    Files,
    /// As `Files`, but a Service or Secret that was not supplied is assumed to exist.
    PartialFiles,
}

#[derive(Clone, Debug)]
pub struct OutboundOptions {
    /// Services in this namespace can also be called by their bare names.
    pub own_namespace: Option<Name>,
    pub uses_tls: bool,
    /// With `uses_tls`, whether a port without a sidecar is called in plain text instead of being
    /// refused.
    pub allows_plain: bool,
    /// Connections are redirected to the sidecar, so ports that do not carry HTTP need routes too.
    pub captures: bool,
}

/// The Services whose RoutePolicies a sidecar enforces, and the rules that the policies cover.
#[derive(Clone, Debug)]
pub struct OwnServices {
    pub namespace: Name,
    /// The Services that the user has named.
    pub named: Vec<ObjectKey>,
    /// The Services that select the pod, or `None` until the pod's labels have been read.
    pub selecting: Option<BTreeSet<ObjectKey>>,
    pub rules: Vec<InboundRule>,
    /// Whether callers present a certificate, which gives them an identity.
    pub verifies_clients: bool,
}

pub type PodLabels = BTreeMap<Name, Name>;

/// The only rule of one of a sidecar's inbound tables.
#[derive(Clone, Debug)]
pub struct InboundRule {
    pub table: TableName,
    /// The pod's ports that the rule stands for. An empty list means any port.
    pub ports: Vec<u16>,
    pub is_stream: bool,
    pub rule: Rule,
}

/// The certificate that this sidecar presents, and the CAs that it verifies other sidecars with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub certificate: Arc<Certificate>,
    pub cas: CaBundle,
}

#[derive(Clone, Debug, Default)]
pub struct ZoneOptions {
    /// Overrides the labels of the proxy's Node.
    pub own: Locality,
    pub node: Option<Name>,
    pub zone_label: Option<Name>,
    pub region_label: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Locality {
    pub zone: Option<Name>,
    pub region: Option<Name>,
}
