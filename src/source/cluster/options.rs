use std::collections::BTreeSet;
use std::time::Duration;

use super::NamespacedName;
use super::collection::Collection;
use crate::api::Kind;
use crate::model::Name;

/// By default, a cluster deletes an Event an hour after its last update.
pub const MAX_EVENT_RENEWAL: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub context: Option<String>,
    /// Empty means all namespaces.
    pub namespaces: Vec<Name>,
    /// The install's namespace, whose policies are read even if it is outside `namespaces`. By
    /// default it is the namespace of the pod or of the kube context.
    pub own_namespace: Option<Name>,
    /// A sidecar's namespace, if the sidecar enforces RoutePolicies. The policies and Services of
    /// this namespace are read, and the Secrets that the policies name are polled.
    pub policy_namespace: Option<Name>,
    /// Followed even if it is outside `namespaces`.
    pub default_certificate: Option<NamespacedName>,
    /// The classes only name the Lease. The translator decides which Ingresses are ours.
    pub classes: Vec<Name>,
    /// The labels that say where a Node is. If empty, no Node is read.
    pub topology_labels: Vec<Name>,
    /// A custom kind is read only if its CRD is installed. Nothing is written unless the list
    /// includes Ingress.
    pub kinds: Vec<Kind>,
    /// The kinds (Secret, ConfigMap or both) whose objects are fetched on demand.
    pub fetched: Vec<Kind>,
    /// ConfigMaps in these namespaces are watched even if they are outside `namespaces`.
    pub config_namespaces: BTreeSet<Name>,
    /// This ConfigMap is watched from the start, with its content.
    pub config_map: Option<NamespacedName>,
    /// The Service of the replicas' internal listeners. It is watched even if it is outside
    /// `namespaces`.
    pub internal_service: Option<NamespacedName>,
    /// The admin port, which is the same on every replica.
    pub admin_port: u16,
    pub gateway_services: Option<GatewayServiceOptions>,
    /// Whether hosts' owners are kept in ConfigMaps.
    pub has_host_record: bool,
    /// By default the record is in the Lease's namespace, and is named after the Lease.
    pub host_record: Option<NamespacedName>,
    pub writes: WriteOptions,
}

/// How to make Gateways' Services.
#[derive(Clone, Debug)]
pub struct GatewayServiceOptions {
    /// The Service to copy. Its namespace is watched even if it is outside `namespaces`.
    pub template: NamespacedName,
    pub service_type: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    pub publish: Option<Publish>,
    /// Another controller writes the status of Ingresses.
    pub skips_ingress_status: bool,
    /// The Lease's name. The Lease is in the namespace of the pod or of the kube context.
    pub lease: Option<String>,
    /// How often the Event of a lasting problem is written again.
    pub event_renewal: Option<Duration>,
    /// The flags to publish on the Lease, as a JSON list.
    pub settings: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Publish {
    Addresses(Vec<String>),
    Service(NamespacedName),
}

impl Options {
    pub(crate) fn is_edge(&self) -> bool {
        self.kinds.contains(&Kind::Ingress)
    }

    /// Installs that serve different classes must not share a leader.
    pub(crate) fn lease(&self) -> String {
        let classes: BTreeSet<&str> = self.classes.iter().map(|class| &**class).collect();
        let parts: Vec<_> = std::iter::once("gunwale").chain(classes).collect();
        self.writes.lease.clone().unwrap_or_else(|| parts.join("-"))
    }

    /// Whether `namespaces` excludes this namespace.
    pub(crate) fn is_outside(&self, namespace: &Name) -> bool {
        !self.namespaces.is_empty() && !self.namespaces.contains(namespace)
    }

    /// One collection for each namespace that is read, or one collection for the whole cluster.
    pub(super) fn collections_of(&self, kind: Kind) -> Vec<Collection> {
        if self.namespaces.is_empty() || !kind.is_namespaced() {
            return vec![Collection::of(kind, None)];
        }
        let namespaces = BTreeSet::from_iter(&self.namespaces).into_iter();
        Vec::from_iter(namespaces.map(|one| Collection::of(kind, Some(one))))
    }
}
