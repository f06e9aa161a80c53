//! Resolves references to Service ports, and keeps the endpoints of the ports in use.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use super::index::Index;
use super::{Mode, Report};
use crate::api::{self, EndpointSlice, Finding, Kind, Object, ObjectKey, PortRef, Quoted, Service};
use crate::model::{Backend, Change, Endpoints, Protocol, ServicePort};

const MAX_PORTS_LISTED: usize = 10;

pub(super) struct Services {
    mode: Mode,
    services: BTreeMap<ObjectKey, Arc<Service>>,
    slices: BTreeMap<ObjectKey, Arc<EndpointSlice>>,
    slices_of_service: Index<ObjectKey, ObjectKey>,
    users: BTreeMap<ServicePort, usize>,
    /// Services whose endpoints, or ports in use, may have changed.
    stale: BTreeSet<ObjectKey>,
    released: BTreeSet<ServicePort>,
}

impl Services {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            mode,
            services: BTreeMap::new(),
            slices: BTreeMap::new(),
            slices_of_service: Index::default(),
            users: BTreeMap::new(),
            stale: BTreeSet::new(),
            released: BTreeSet::new(),
        }
    }

    /// Says whether a reference to it may now resolve differently. Most edits are to its status or
    /// annotations, and thousands of Ingresses may share it.
    pub(super) fn set(&mut self, key: ObjectKey, service: Option<Arc<Service>>) -> bool {
        self.stale.insert(key.clone());
        let old = match &service {
            Some(service) => self.services.insert(key, service.clone()),
            None => self.services.remove(&key),
        };
        old.zip(service).is_none_or(|(old, new)| {
            old.ports != new.ports || old.is_external_name != new.is_external_name
        })
    }

    pub(super) fn set_slice(&mut self, key: ObjectKey, slice: Option<Arc<EndpointSlice>>) {
        let owner =
            |slice: &EndpointSlice| Some(key.sibling(Kind::Service, slice.service.as_ref()?));
        if let Some(service) = self.slices.remove(&key).and_then(|old| owner(&old)) {
            self.slices_of_service.remove(service.clone(), key.clone());
            self.stale.insert(service);
        }
        if let Some(slice) = slice
            && let Some(service) = owner(&slice)
        {
            self.slices_of_service.insert(service.clone(), key.clone());
            self.stale.insert(service);
            self.slices.insert(key, slice);
        }
    }

    /// The backend that a reference means, perhaps with a note, or why there is none.
    pub(super) fn resolve(
        &self,
        key: &ObjectKey,
        wanted: &PortRef,
    ) -> Result<(Backend, Option<Finding>), Finding> {
        let backend = |port, protocol| Backend {
            service: service_port(key, port),
            protocol,
        };
        let Some(service) = self.services.get(key) else {
            if !matches!(self.mode, Mode::PartialFiles) {
                let finding = Finding::error("ServiceNotFound", format!("{key} does not exist"));
                return Err(finding.fix("create it, or correct the name"));
            }
            let message = format!("{key} was not supplied and is assumed to exist");
            let note = Finding::note("ServiceAssumed", message).fix("add it to have it checked");
            let port = match wanted {
                PortRef::Number(number) => *number,
                PortRef::Name(_) | PortRef::Unspecified => 0,
            };
            return Ok((backend(port, Protocol::Http1), Some(note)));
        };
        if service.is_external_name {
            let message = format!("{key} is of type ExternalName, which is not supported");
            let fix = "use a Service with an EndpointSlice that lists the addresses";
            return Err(Finding::error("ExternalName", message).fix(fix));
        }
        let port = find_port(service, wanted).ok_or_else(|| no_such_port(service, wanted))?;
        let (protocol, note) = protocol(key, port);
        Ok((backend(port.number, protocol), note))
    }

    pub(super) fn hold(&mut self, port: &ServicePort) {
        let users = self.users.entry(port.clone()).or_default();
        *users += 1;
        if *users == 1 && !self.released.remove(port) {
            self.stale.insert(service_key(port));
        }
    }

    pub(super) fn release(&mut self, port: &ServicePort) {
        match self.users.get_mut(port) {
            Some(users) if *users > 1 => *users -= 1,
            _ => {
                self.users.remove(port);
                self.released.insert(port.clone());
            }
        }
    }

    /// The changes for ports in use, and those for ports that no longer are.
    pub(super) fn take_endpoints(
        &mut self,
        reports: &mut BTreeMap<ObjectKey, Option<Report>>,
    ) -> (Vec<Change>, Vec<Change>) {
        let released = std::mem::take(&mut self.released);
        self.stale.extend(released.iter().map(service_key));
        let mut present = Vec::new();
        for key in std::mem::take(&mut self.stale) {
            let ports = self
                .users
                .range(service_port(&key, 0)..=service_port(&key, u16::MAX));
            let is_used = ports.clone().next().is_some();
            present.extend(ports.map(|(port, _)| {
                Change::Endpoints(port.clone(), Some(self.endpoints(&key, port.port)))
            }));
            for slice in self.slices_of(&key) {
                let is_of_interest = is_used || slice.meta.location.is_some();
                let report = is_of_interest.then(|| self.report(slice)).flatten();
                reports.insert(slice.meta.key.clone(), report);
            }
        }
        let removed = released
            .into_iter()
            .map(|port| Change::Endpoints(port, None));
        (present, removed.collect())
    }

    fn endpoints(&self, key: &ObjectKey, number: u16) -> Endpoints {
        let service = self.services.get(key);
        let found = service.and_then(|s| Some((s, find_port(s, &PortRef::Number(number))?)));
        let Some((service, port)) = found else {
            return Endpoints::default();
        };
        let mut candidates = Vec::new();
        for slice in self.slices_of(key) {
            let Some(target) = slice.ports.iter().find(|target| target.name == port.name) else {
                continue;
            };
            for endpoint in slice
                .endpoints
                .iter()
                .filter(|e| e.is_ready || e.is_draining)
            {
                let address = SocketAddr::new(endpoint.address, target.number);
                if self.objection(address).is_none() {
                    // A dual-stack pod is listed once for each family, and must count only once.
                    let is_second_family = address.is_ipv6() != service.prefers_ipv6;
                    candidates.push(((!endpoint.is_ready, is_second_family), address));
                }
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        let best = candidates
            .chunk_by(|a, b| a.0 == b.0)
            .next()
            .unwrap_or_default();
        let addresses = best.iter().map(|(_, address)| *address).collect();
        Endpoints { addresses }
    }

    fn report(&self, slice: &Arc<EndpointSlice>) -> Option<Report> {
        let mut destinations = slice.endpoints.iter().flat_map(|endpoint| {
            let ports = slice.ports.iter();
            ports.map(|port| SocketAddr::new(endpoint.address, port.number))
        });
        let refused = destinations.find_map(|address| Some((address, self.objection(address)?)));
        let mut findings = slice.meta.problems.clone();
        findings.extend(refused.map(|(address, objection)| {
            let message = format!("{address} is {objection}, so it gets no requests");
            let finding = Finding::error("ForbiddenAddress", message).at("endpoints", 0);
            finding.fix("list only addresses of pods or other hosts")
        }));
        let object = Object::EndpointSlice(slice.clone());
        (!findings.is_empty()).then_some(Report { object, findings })
    }

    fn slices_of(&self, service: &ObjectKey) -> impl Iterator<Item = &Arc<EndpointSlice>> {
        let keys = self.slices_of_service.get(service);
        keys.filter_map(|key| self.slices.get(key))
    }

    fn objection(&self, address: SocketAddr) -> Option<&'static str> {
        match self.mode {
            Mode::Cluster(guard) => guard.objection(address),
            Mode::Files | Mode::PartialFiles => None,
        }
    }
}

fn find_port<'a>(service: &'a Service, wanted: &PortRef) -> Option<&'a api::ServicePort> {
    let mut ports = service.ports.iter().filter(|port| port.is_tcp);
    match wanted {
        PortRef::Number(number) => ports.find(|port| port.number == *number),
        PortRef::Name(name) => ports.find(|port| port.name.as_ref() == Some(name)),
        PortRef::Unspecified => ports.next().filter(|_| ports.next().is_none()),
    }
}

fn no_such_port(service: &Service, wanted: &PortRef) -> Finding {
    let key = &service.meta.key;
    let message = match wanted {
        PortRef::Number(number) => format!("{key} has no TCP port {number}"),
        PortRef::Name(name) => format!("{key} has no TCP port named {}", Quoted(name)),
        PortRef::Unspecified => format!("no port is given, and {key} has no single TCP port"),
    };
    let ports = service.ports.iter().filter(|port| port.is_tcp);
    let ports = ports.take(MAX_PORTS_LISTED).map(|port| match &port.name {
        Some(name) => format!("{} ({})", port.number, Quoted(name)),
        None => port.number.to_string(),
    });
    let fix = match ports.collect::<Vec<_>>().join(", ") {
        list if list.is_empty() => "add the port to the Service".to_owned(),
        list => format!("use a port of the Service, not its targetPort: {list}"),
    };
    Finding::error("PortNotFound", message).fix(fix)
}

fn protocol(key: &ObjectKey, port: &api::ServicePort) -> (Protocol, Option<Finding>) {
    let name = port.app_protocol.as_deref().unwrap_or("http");
    match name.to_ascii_lowercase().as_str() {
        "http" | "kubernetes.io/ws" => (Protocol::Http1, None),
        "kubernetes.io/h2c" | "h2c" | "grpc" => (Protocol::H2c, None),
        "https" | "kubernetes.io/wss" | "grpcs" => {
            let message = format!("{key} is reached over TLS, but its certificate is not verified");
            (
                Protocol::Tls,
                Some(Finding::note("UnverifiedBackend", message)),
            )
        }
        _ => {
            let message = format!("{key} has appProtocol {}, and gets HTTP/1.1", Quoted(name));
            let fix = "for another protocol, write kubernetes.io/h2c, grpc or https";
            (
                Protocol::Http1,
                Some(Finding::note("UnknownAppProtocol", message).fix(fix)),
            )
        }
    }
}

fn service_port(key: &ObjectKey, port: u16) -> ServicePort {
    ServicePort {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        port,
    }
}

fn service_key(port: &ServicePort) -> ObjectKey {
    ObjectKey::new(Kind::Service, port.namespace.clone(), port.name.clone())
}
