use std::collections::BTreeSet;

use super::foreign::ForeignKind;
use crate::model::Name;

const NETWORKING: &str = "networking.k8s.io/v1";
const KNATIVE: &str = "networking.internal.knative.dev/v1alpha1";
const GATEWAY: &str = "gateway.networking.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Ingress,
    IngressClass,
    Service,
    EndpointSlice,
    Secret,
    ConfigMap,
    Node,
    Namespace,
    TrafficRoute,
    RoutePolicy,
    KnativeIngress,
    GatewayClass,
    Gateway,
    ListenerSet,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    TcpRoute,
    UdpRoute,
    ReferenceGrant,
    BackendTlsPolicy,
    /// Only `check` reads Deployments and DaemonSets, to find the flags of ingress-nginx.
    Deployment,
    DaemonSet,
    /// Another controller's kind, which may hold access control.
    Foreign(ForeignKind),
}

impl Kind {
    /// Every kind except the foreign kinds.
    pub const ALL: [Self; 23] = [
        Self::Ingress,
        Self::IngressClass,
        Self::Service,
        Self::EndpointSlice,
        Self::Secret,
        Self::ConfigMap,
        Self::Node,
        Self::Namespace,
        Self::TrafficRoute,
        Self::RoutePolicy,
        Self::KnativeIngress,
        Self::GatewayClass,
        Self::Gateway,
        Self::ListenerSet,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::TlsRoute,
        Self::TcpRoute,
        Self::UdpRoute,
        Self::ReferenceGrant,
        Self::BackendTlsPolicy,
        Self::Deployment,
        Self::DaemonSet,
    ];

    /// The inverse of [`Self::name`], except for the foreign kinds.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn foreign() -> impl Iterator<Item = Self> {
        ForeignKind::listed().map(Self::Foreign)
    }

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        self.resource()[0]
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::KnativeIngress => "KnativeIngress",
            _ => self.resource()[1],
        }
    }

    /// Its `apiVersion` and `kind`, and its name in URLs.
    pub fn resource(self) -> [&'static str; 3] {
        match self {
            Self::Ingress => [NETWORKING, "Ingress", "ingresses"],
            Self::IngressClass => [NETWORKING, "IngressClass", "ingressclasses"],
            Self::Service => ["v1", "Service", "services"],
            Self::EndpointSlice => ["discovery.k8s.io/v1", "EndpointSlice", "endpointslices"],
            Self::Secret => ["v1", "Secret", "secrets"],
            Self::ConfigMap => ["v1", "ConfigMap", "configmaps"],
            Self::Node => ["v1", "Node", "nodes"],
            Self::Namespace => ["v1", "Namespace", "namespaces"],
            Self::TrafficRoute => ["gunwale.dev/v1alpha1", "TrafficRoute", "trafficroutes"],
            Self::RoutePolicy => ["gunwale.dev/v1alpha1", "RoutePolicy", "routepolicies"],
            Self::KnativeIngress => [KNATIVE, "Ingress", "ingresses"],
            Self::GatewayClass => [GATEWAY, "GatewayClass", "gatewayclasses"],
            Self::Gateway => [GATEWAY, "Gateway", "gateways"],
            Self::ListenerSet => [GATEWAY, "ListenerSet", "listenersets"],
            Self::HttpRoute => [GATEWAY, "HTTPRoute", "httproutes"],
            Self::GrpcRoute => [GATEWAY, "GRPCRoute", "grpcroutes"],
            Self::TlsRoute => [GATEWAY, "TLSRoute", "tlsroutes"],
            Self::TcpRoute => [GATEWAY, "TCPRoute", "tcproutes"],
            Self::UdpRoute => [GATEWAY, "UDPRoute", "udproutes"],
            Self::ReferenceGrant => [GATEWAY, "ReferenceGrant", "referencegrants"],
            Self::BackendTlsPolicy => [GATEWAY, "BackendTLSPolicy", "backendtlspolicies"],
            Self::Deployment => ["apps/v1", "Deployment", "deployments"],
            Self::DaemonSet => ["apps/v1", "DaemonSet", "daemonsets"],
            Self::Foreign(kind) => kind.resource(),
        }
    }

    /// Newest first. A cluster with older CRDs serves only a version further down this list.
    pub fn api_versions(self) -> impl Iterator<Item = &'static str> {
        let older = match self {
            Self::ReferenceGrant => Some("gateway.networking.k8s.io/v1beta1"),
            Self::BackendTlsPolicy => Some("gateway.networking.k8s.io/v1alpha3"),
            Self::TlsRoute | Self::TcpRoute | Self::UdpRoute => {
                Some("gateway.networking.k8s.io/v1alpha2")
            }
            _ => None,
        };
        std::iter::once(self.resource()[0]).chain(older)
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::IngressClass
                | Self::Node
                | Self::Namespace
                | Self::GatewayClass
                | Self::Foreign(ForeignKind::KONG_CLUSTER_PLUGIN)
        )
    }

    pub fn is_of_gateway_api(self) -> bool {
        self.resource()[0] == GATEWAY
    }

    /// Whether the kind is a CRD, which a cluster may lack.
    pub fn is_custom(self) -> bool {
        matches!(
            self,
            Self::TrafficRoute | Self::RoutePolicy | Self::KnativeIngress | Self::Foreign(_)
        ) || self.is_of_gateway_api()
    }

    /// Whether the kind protects objects that do not refer to it. Such objects look unprotected
    /// until the policy is read.
    pub fn is_policy(self) -> bool {
        matches!(self, Self::RoutePolicy | Self::BackendTlsPolicy)
            || matches!(self, Self::Foreign(kind) if kind.is_policy())
    }

    /// Whether an object of this kind is read from a cluster only when something refers to it.
    pub fn is_fetched(self) -> bool {
        matches!(self, Self::Secret | Self::ConfigMap)
    }
}

/// What the account that runs `check`, `explain` or `diff` may not list. Such objects may exist, so
/// their absence is no error. Nothing is hidden from a running proxy, which waits for its rights.
#[derive(Clone, Debug, Default)]
pub struct Hidden {
    /// The kinds that could not be listed in every namespace.
    pub kinds: BTreeSet<Kind>,
    /// The namespaces in which a kind was listed all the same.
    pub listed: BTreeSet<(Kind, Name)>,
}

impl Hidden {
    pub fn contains(&self, kind: Kind, namespace: &Name) -> bool {
        self.kinds.contains(&kind) && !self.listed.contains(&(kind, namespace.clone()))
    }
}
