use std::collections::BTreeSet;

use super::NamespacedName;
use crate::api::Kind;
use crate::model::Name;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub context: Option<String>,
    /// Empty for all.
    pub namespaces: Vec<Name>,
    /// Followed even if it is outside `namespaces`.
    pub default_certificate: Option<NamespacedName>,
    /// Only names the Lease: the translator decides which Ingresses are ours.
    pub classes: Vec<Name>,
    /// The labels that say where a Node is. If empty, no Node is read.
    pub place_labels: Vec<Name>,
    /// A custom kind is read if its CRD is there. Without Ingresses among them, nothing is written.
    pub kinds: Vec<Kind>,
    /// The kinds, of Secret and ConfigMap, whose objects are fetched only once they are wanted.
    pub fetched: Vec<Kind>,
    /// ConfigMaps in these are followed even if they are outside `namespaces`.
    pub config_namespaces: BTreeSet<Name>,
    /// Followed at once, and whole.
    pub config_map: Option<NamespacedName>,
    /// In front of every replica's internal listener. Followed even if it is outside `namespaces`.
    pub internal_service: Option<NamespacedName>,
    /// The same on every replica.
    pub admin_port: u16,
    pub gateway_services: Option<GatewayServiceOptions>,
    /// Whether hosts' owners are kept in ConfigMaps.
    pub has_host_record: bool,
    /// By default it is beside the Lease, and named after it.
    pub host_record: Option<NamespacedName>,
    pub writes: WriteOptions,
}

/// How to make Gateways' Services.
#[derive(Clone, Debug)]
pub struct GatewayServiceOptions {
    /// Its namespace is followed even if it is outside `namespaces`.
    pub pattern: NamespacedName,
    pub service_type: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    pub publish: Option<Publish>,
    /// Ingresses' status is another controller's to write.
    pub leaves_ingresses: bool,
    /// In the pod's namespace, or the context's.
    pub lease: Option<String>,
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

    /// Whether `namespaces` leaves it out.
    pub(crate) fn is_outside(&self, namespace: &Name) -> bool {
        !self.namespaces.is_empty() && !self.namespaces.contains(namespace)
    }

    /// The namespaces to list, once each. `None` is all.
    pub(crate) fn scopes(&self) -> BTreeSet<Option<Name>> {
        match self.namespaces.is_empty() {
            true => [None].into(),
            false => self.namespaces.iter().cloned().map(Some).collect(),
        }
    }
}
