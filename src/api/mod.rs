//! The Kubernetes objects that we read, cut down to the fields that we use.
//!
//! Decoding never fails: what cannot be read becomes a [`Finding`] on that object.

mod annotation;
mod condition;
#[cfg(test)]
mod crd;
pub mod desired;
mod endpoint_slice;
mod field;
mod finding;
pub mod foreign;
pub mod gateway;
mod ingress;
mod kind;
pub mod knative;
mod labelled;
mod meta;
mod node;
mod protection;
pub mod route_policy;
mod secret;
mod service;
pub mod traffic_route;
mod workload;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

pub use annotation::{Annotation, Time};
pub use condition::{Condition, ConditionResult, ConditionStatus, whole_seconds};
pub use endpoint_slice::{Endpoint, EndpointSlice, SlicePort, Topology};
pub use field::Flag;
pub use finding::{Finding, Quoted, ServingState, Severity};
pub use ingress::{
    Address, Ingress, IngressBackend, IngressClass, IngressPath, IngressRule, IngressTls, PathType,
    PortRef,
};
pub use kind::{Hidden, Kind};
pub use labelled::Labelled;
pub use meta::{Location, Meta, ObjectKey};
pub use node::{Node, Value};
pub use protection::{Protection, is_blank};
pub use route_policy::RoutePolicy;
pub use secret::Secret;
pub use service::{
    ANY_SEARCH_DOMAIN, DnsAnswer, Revision, SIDECAR_PORTS, Service, ServicePort, Transport,
};
pub use traffic_route::TrafficRoute;
pub use workload::Workload;

use crate::catch_panic::catch_panic;
use crate::model::Name;
use field::{Field, Problems};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    Ingress(Arc<Ingress>),
    IngressClass(Arc<IngressClass>),
    Service(Arc<Service>),
    EndpointSlice(Arc<EndpointSlice>),
    /// A Secret or a ConfigMap.
    Secret(Arc<Secret>),
    Node(Arc<Labelled>),
    Namespace(Arc<Labelled>),
    Gateway(Arc<gateway::Resource>),
    TrafficRoute(Arc<TrafficRoute>),
    RoutePolicy(Arc<RoutePolicy>),
    KnativeIngress(Arc<knative::Ingress>),
    Workload(Arc<Workload>),
    Foreign(Arc<foreign::Foreign>),
}

impl Object {
    /// Decodes what an API server sent. Unknown fields are ignored: the server may be newer.
    pub fn from_cluster(kind: Kind, node: &Node) -> Self {
        Self::decode(kind, node, None)
    }

    /// Decodes what a person wrote. Nothing has validated it, so unknown fields are reported.
    pub fn from_file(kind: Kind, node: &Node, file: &Arc<Path>) -> Self {
        let (file, line) = (file.clone(), node.line);
        Self::decode(kind, node, Some(Location { file, line }))
    }

    fn decode(kind: Kind, node: &Node, location: Option<Location>) -> Self {
        // A policy's unknown field may be a newer release's access control.
        let is_strict = location.is_some() || kind == Kind::RoutePolicy;
        let problems = RefCell::new(Problems::new(is_strict));
        let root = Field::root(node, &problems);
        let meta = Meta::decode(kind, &root, location);
        catch_panic("reading", &meta.key, || {
            Self::decode_body(meta.clone(), &root)
        })
        .unwrap_or_else(|| {
            let nothing = Node::NOTHING;
            let mut object = Self::decode_body(meta.clone(), &Field::root(&nothing, &problems));
            object.meta_mut().problems = vec![Finding::bug()];
            object
        })
    }

    fn decode_body(meta: Meta, root: &Field<'_>) -> Self {
        match meta.key.kind {
            Kind::Ingress => Self::Ingress(Ingress::decode(meta, root).into()),
            Kind::IngressClass => Self::IngressClass(IngressClass::decode(meta, root).into()),
            Kind::Service => Self::Service(Service::decode(meta, root).into()),
            Kind::EndpointSlice => Self::EndpointSlice(EndpointSlice::decode(meta, root).into()),
            Kind::Secret | Kind::ConfigMap => Self::Secret(Secret::decode(meta, root).into()),
            Kind::Node => Self::Node(Labelled::decode(meta, root).into()),
            Kind::TrafficRoute => Self::TrafficRoute(TrafficRoute::decode(meta, root).into()),
            Kind::RoutePolicy => Self::RoutePolicy(RoutePolicy::decode(meta, root).into()),
            Kind::KnativeIngress => {
                Self::KnativeIngress(knative::Ingress::decode(meta, root).into())
            }
            Kind::Deployment | Kind::DaemonSet => {
                Self::Workload(Workload::decode(meta, root).into())
            }
            Kind::Foreign(kind) => Self::Foreign(foreign::Foreign::decode(kind, meta, root).into()),
            Kind::Namespace => Self::Namespace(Labelled::decode(meta, root).into()),
            Kind::GatewayClass
            | Kind::Gateway
            | Kind::ListenerSet
            | Kind::HttpRoute
            | Kind::GrpcRoute
            | Kind::TlsRoute
            | Kind::TcpRoute
            | Kind::UdpRoute
            | Kind::ReferenceGrant
            | Kind::BackendTlsPolicy => Self::Gateway(gateway::Resource::decode(meta, root).into()),
        }
    }

    /// Drops all topology information except these labels of a Node. Empty `labels` means that
    /// zone-aware routing is off.
    pub fn retain_topology(&mut self, labels: &[Name]) {
        match self {
            Self::Node(node) => {
                let node = Arc::make_mut(node);
                node.labels
                    .retain(|(key, value)| labels.contains(key) && !value.is_empty());
                node.labels.shrink_to_fit();
                // Otherwise each status report from the kubelet would count as an edit.
                node.meta.resource_version = None;
            }
            Self::EndpointSlice(slice) if labels.is_empty() => {
                for endpoint in &mut Arc::make_mut(slice).endpoints {
                    endpoint.topology = None;
                }
            }
            _ => {}
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Ingress(ingress) => &ingress.meta,
            Self::IngressClass(class) => &class.meta,
            Self::Service(service) => &service.meta,
            Self::EndpointSlice(slice) => &slice.meta,
            Self::Secret(secret) => &secret.meta,
            Self::Node(labelled) | Self::Namespace(labelled) => &labelled.meta,
            Self::Gateway(resource) => &resource.meta,
            Self::TrafficRoute(route) => &route.meta,
            Self::RoutePolicy(policy) => &policy.meta,
            Self::KnativeIngress(ingress) => &ingress.meta,
            Self::Workload(workload) => &workload.meta,
            Self::Foreign(foreign) => &foreign.meta,
        }
    }

    /// Copies the object first if it is shared.
    pub fn meta_mut(&mut self) -> &mut Meta {
        match self {
            Self::Ingress(ingress) => &mut Arc::make_mut(ingress).meta,
            Self::IngressClass(class) => &mut Arc::make_mut(class).meta,
            Self::Service(service) => &mut Arc::make_mut(service).meta,
            Self::EndpointSlice(slice) => &mut Arc::make_mut(slice).meta,
            Self::Secret(secret) => &mut Arc::make_mut(secret).meta,
            Self::Node(labelled) | Self::Namespace(labelled) => &mut Arc::make_mut(labelled).meta,
            Self::Gateway(resource) => &mut Arc::make_mut(resource).meta,
            Self::TrafficRoute(route) => &mut Arc::make_mut(route).meta,
            Self::RoutePolicy(policy) => &mut Arc::make_mut(policy).meta,
            Self::KnativeIngress(ingress) => &mut Arc::make_mut(ingress).meta,
            Self::Workload(workload) => &mut Arc::make_mut(workload).meta,
            Self::Foreign(foreign) => &mut Arc::make_mut(foreign).meta,
        }
    }

    /// Takes what `kubectl apply` leaves as it is: the age, the uid and the status.
    pub fn keep_server_fields_of(&mut self, stored: &Self) {
        let (own, theirs) = (self.meta_mut(), stored.meta());
        (own.created, own.uid) = (theirs.created, theirs.uid.clone());
        match (self, stored) {
            (Self::TrafficRoute(own), Self::TrafficRoute(stored)) => {
                Arc::make_mut(own).status = stored.status.clone()
            }
            (Self::Gateway(own), Self::Gateway(stored)) => {
                Arc::make_mut(own).keep_status_of(stored)
            }
            _ => {}
        }
    }

    pub fn api_version(&self) -> &'static str {
        match self {
            Self::Gateway(resource) => resource.api_version,
            _ => self.key().kind.resource()[0],
        }
    }

    pub fn key(&self) -> &ObjectKey {
        &self.meta().key
    }
}
