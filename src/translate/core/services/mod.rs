//! Keeps Services and their slices, and follows the endpoints of the ports that rules use.

mod dns;
mod endpoints;
mod external;
mod follower;
mod localities;
mod ports;
mod protocol;
mod resolve;
mod revisions;
pub(crate) mod route_backends;
pub(crate) mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use follower::{EndpointFollower, TranslatedPort};
pub(crate) use ports::{
    find_by_target, find_numbered, find_port, is_sidecar_port, tcp_ports, transport,
};
pub(crate) use resolve::ResolvedPort;
pub(crate) use revisions::Signal;

use super::foreign_objects::ForeignObjects;
use super::index::Index;
use super::ref_counts::RefCounts;
use super::secrets::Secrets;
use super::system::SystemInfo;
use crate::api::DnsAnswer;
use crate::api::{EndpointSlice, Hidden, Kind, Labelled, ObjectKey, Service};
use crate::catch_panic::catch_panic;
use crate::model::{Change, Endpoints, Name, ServicePort};
use crate::translate::{ClusterDomain, Locality, Mode, Options, Report};
use dns::DnsNames;
use localities::Localities;
use settings::Settings;

#[derive(Default)]
pub(crate) struct Services {
    mode: Mode,
    pub(crate) hidden: Hidden,
    allows_external_names: bool,
    /// Slices and external names are read as ingress-nginx reads them.
    is_compatible: bool,
    cluster_domain: ClusterDomain,
    pub(crate) system: SystemInfo,
    slow_start: Duration,
    services: BTreeMap<ObjectKey, Arc<Service>>,
    slices: BTreeMap<ObjectKey, Arc<EndpointSlice>>,
    slices_of_service: Index<ObjectKey, ObjectKey>,
    services_of_secret: Index<ObjectKey, ObjectKey>,
    /// `None` unless zone-aware routing is on.
    localities: Option<Localities>,
    moved_nodes: BTreeSet<Name>,
    names: DnsNames,
    /// The Services of each configuration, keyed by [`Signal::Configuration`].
    revisions: Index<Signal, ObjectKey>,
    signals: BTreeSet<Signal>,
    /// The Service in front of Gunwale's internal listener, and its DNS names.
    internal: Option<(ObjectKey, [Name; 3])>,
    users: RefCounts<ServicePort>,
    /// Services whose endpoints, or ports in use, may have changed.
    stale: BTreeSet<ObjectKey>,
    released: BTreeSet<ServicePort>,
    /// Kept here because a Service's annotations name these objects, as a route's do.
    pub(crate) foreign: ForeignObjects,
}

impl Services {
    pub(crate) fn new(options: &Options) -> Self {
        let routing = &options.routing;
        Self {
            mode: options.mode,
            hidden: routing.hidden.clone(),
            allows_external_names: routing.external_names,
            is_compatible: routing.compat.is_some(),
            cluster_domain: routing.cluster_domain.clone(),

            slow_start: routing.slow_start,
            localities: routing.zones.clone().map(Localities::new),
            internal: (routing.internal_service.as_ref())
                .map(|key| (key.clone(), routing.cluster_domain.names(key))),
            ..Self::default()
        }
    }

    /// Whether a Service that has no EndpointSlices here may have some that were not read.
    fn may_have_unread_slices(&self, key: &ObjectKey) -> bool {
        self.may_be_unread(key) || self.hidden.contains(Kind::EndpointSlice, &key.namespace)
    }

    /// Whether a Service that is not known here is assumed to exist.
    pub(crate) fn may_be_unread(&self, key: &ObjectKey) -> bool {
        matches!(self.mode, Mode::PartialFiles)
            || self.hidden.contains(Kind::Service, &key.namespace)
    }

    /// Returns whether references to the Service may now resolve differently. Most edits change
    /// only its status, and thousands of Ingresses may share it.
    pub(crate) fn set(&mut self, key: ObjectKey, service: Option<Arc<Service>>) -> bool {
        self.stale.insert(key.clone());
        let old = self.services.remove(&key);
        self.move_revision(&key, old.as_deref(), service.as_deref());
        if matches!(&self.internal, Some((internal, _)) if *internal == key) {
            // The address filter refuses the internal Service's addresses.
            self.stale.extend(self.users.keys(..).map(service_key));
        }
        let old_settings = old.as_deref().map(Settings::of).unwrap_or_default();
        for secret in old_settings.secrets() {
            self.services_of_secret.remove(secret.clone(), key.clone());
        }
        let Some(new) = service else { return true };
        for secret in Settings::of(&new).secrets() {
            self.services_of_secret.insert(secret.clone(), key.clone());
        }
        self.services.insert(key, new.clone());
        old.is_none_or(|old| {
            let meta = new.meta.clone();
            *new != Service {
                meta,
                ..Service::clone(&old)
            }
        })
    }

    pub(crate) fn set_slice(&mut self, key: ObjectKey, slice: Option<Arc<EndpointSlice>>) {
        let owner =
            |slice: &EndpointSlice| Some(key.sibling(Kind::Service, slice.service.as_ref()?));
        if let Some(service) = self.slices.remove(&key).and_then(|old| owner(&old)) {
            self.slices_of_service.remove(service.clone(), key.clone());
            self.signal_readiness(&service);
            self.stale.insert(service);
        }
        if let Some(slice) = slice
            && let Some(service) = owner(&slice)
        {
            self.slices_of_service.insert(service.clone(), key.clone());
            self.signal_readiness(&service);
            self.stale.insert(service);
            self.slices.insert(key, slice);
        }
    }

    pub(crate) fn set_node(&mut self, name: Name, node: Option<&Labelled>) {
        if (self.localities.as_mut()).is_some_and(|localities| localities.set_node(&name, node)) {
            self.moved_nodes.insert(name);
        }
    }

    pub(crate) fn set_dns_answer(&mut self, name: &Name, answer: DnsAnswer) {
        self.stale
            .extend(self.names.set_dns_answer(name, answer).cloned());
    }

    /// Health checks use the same Secrets as requests do.
    pub(crate) fn secret_changed(&mut self, secret: &ObjectKey) {
        self.stale
            .extend(self.services_of_secret.get(secret).cloned());
    }

    pub(crate) fn own_locality(&self) -> Option<Locality> {
        self.localities.as_ref().map(Localities::own)
    }

    pub(crate) fn is_awaiting_names(&self) -> bool {
        self.names.is_awaiting()
    }

    pub(crate) fn take_dns_requests(&mut self) -> BTreeMap<Name, bool> {
        self.names.take_requests()
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&Service> {
        self.services.get(key).map(Arc::as_ref)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Service> {
        self.services.values().map(Arc::as_ref)
    }

    pub(crate) fn hold(&mut self, port: &ServicePort) {
        if self.users.add(port) && !self.released.remove(port) {
            self.stale.insert(service_key(port));
        }
    }

    pub(crate) fn release(&mut self, port: &ServicePort) {
        if self.users.remove(port) {
            self.released.insert(port.clone());
        }
    }

    /// Returns the changes for ports that are in use, and the changes for ports that no longer are.
    /// Returns `None`, and leaves the work for the next call, if a system query must be answered.
    pub(crate) fn take_endpoints(
        &mut self,
        secrets: &Secrets,
        now: Timestamp,
        reports: &mut BTreeMap<ObjectKey, Option<Report>>,
    ) -> Option<(Vec<Change>, Vec<Change>)> {
        self.stale.extend(self.released.iter().map(service_key));
        self.follow_moved_nodes();
        let mut present = Vec::new();
        for key in &self.stale {
            let ports: Vec<_> = self.users.keys(ports_of(key)).cloned().collect();
            let service = self.services.get(key);
            let name = self.outside_name(key);
            let is_followed = |name: &&Name| !ports.is_empty() && name.parse::<IpAddr>().is_err();
            self.names.set(key, name.as_ref().filter(is_followed));

            for port in &ports {
                let listing = || self.endpoints(key, port, secrets, now);
                let endpoints = catch_panic("listing the endpoints of", key, listing);
                if let Some(endpoints) = endpoints.unwrap_or(Some(Endpoints::default())) {
                    present.push(Change::Endpoints(port.clone(), Some(endpoints)));
                }
            }
            if let Some(service) = service.filter(|_| name.is_some()) {
                reports.insert(key.clone(), self.report_name(service, &ports));
            }
            for slice in self.slices_of(key) {
                let is_of_interest = !ports.is_empty() || slice.meta.location.is_some();
                let report = is_of_interest.then(|| self.report_slice(slice)).flatten();
                reports.insert(slice.meta.key.clone(), report);
            }
        }
        if self.system.has_queries() {
            return None;
        }
        self.stale.clear();
        let removed = std::mem::take(&mut self.released)
            .into_iter()
            .map(|port| Change::Endpoints(port, None));
        Some((present, removed.collect()))
    }

    /// This scans all endpoints. Nodes change too rarely to justify an index.
    fn follow_moved_nodes(&mut self) {
        let moved = std::mem::take(&mut self.moved_nodes);
        let Some(localities) = self.localities.as_ref().filter(|_| !moved.is_empty()) else {
            return;
        };
        let has_own_node_moved = moved.iter().any(|node| localities.is_own_node(node));
        for (key, slice) in &self.slices {
            let mut nodes =
                (slice.endpoints.iter()).filter_map(|e| e.topology.as_ref()?.node.as_ref());
            if has_own_node_moved || nodes.any(|node| moved.contains(node)) {
                let service = slice.service.iter();
                self.stale
                    .extend(service.map(|name| key.sibling(Kind::Service, name)));
            }
        }
    }

    pub(crate) fn slices_of(
        &self,
        service: &ObjectKey,
    ) -> impl Iterator<Item = &Arc<EndpointSlice>> {
        let keys = self.slices_of_service.get(service);
        keys.filter_map(|key| self.slices.get(key))
    }
}

pub(crate) fn service_port(key: &ObjectKey, port: u16) -> ServicePort {
    ServicePort {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        port,
        is_udp: false,
    }
}

fn ports_of(key: &ObjectKey) -> RangeInclusive<ServicePort> {
    service_port(key, 0)..=ServicePort {
        is_udp: true,
        ..service_port(key, u16::MAX)
    }
}

pub(crate) fn service_key(port: &ServicePort) -> ObjectKey {
    ObjectKey::new(Kind::Service, port.namespace.clone(), port.name.clone())
}
