//! The endpoints of a Service port, and the findings for forbidden addresses.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::ports::{find_numbered, guess_target};
use super::protocol::ProtocolResolver;
use super::settings::Settings;
use super::{Services, service_key};
use crate::api::{self, EndpointSlice, Finding, Object, ObjectKey, Service};
use crate::api::{ANY_SEARCH_DOMAIN, DnsAnswer};
use crate::model::{
    Endpoint, Endpoints, HealthCheck, Name, Probe, Protocol, ServicePolicy, ServicePort,
};
use crate::translate::core::secrets::Secrets;
use crate::translate::{Mode, Report};

const DEFAULT_CHECK_INTERVAL: Duration = Duration::from_secs(5);

impl Services {
    /// Returns `None` while a name is being resolved. The port then keeps its current endpoints.
    pub(super) fn endpoints(
        &self,
        key: &ObjectKey,
        port: &ServicePort,
        secrets: &Secrets,
        now: Timestamp,
    ) -> Option<Endpoints> {
        let members = self.members(key, port)?;
        let policy = match self.services.get(key).filter(|_| !port.is_udp) {
            Some(service) => self.policy(service, port.port, secrets, now),
            None => ServicePolicy::default(),
        };
        Some(Endpoints {
            members,
            policy: (policy != ServicePolicy::default()).then(|| Arc::new(policy)),
        })
    }

    pub(super) fn members(&self, key: &ObjectKey, port: &ServicePort) -> Option<Vec<Endpoint>> {
        let mut members = match (self.outside_name(key), self.services.get(key)) {
            (Some(name), _) => (self.answer(&name)?.unwrap_or_default().into_iter())
                .map(|ip| SocketAddr::new(ip, port.port))
                .filter(|&address| self.deny_reason(address).is_none())
                .map(Endpoint::from)
                .collect(),
            (None, Some(service)) => self.pods(service, port),
            (None, None) => Vec::new(),
        };
        members.sort_unstable();
        Some(members)
    }

    pub(crate) fn has_unknown_endpoints(&self, port: &ServicePort) -> bool {
        let key = service_key(port);
        match self.outside_name(&key) {
            Some(name) => self.answer(&name).is_none(),
            None => self.may_have_unread_slices(&key) && self.slices_of(&key).next().is_none(),
        }
    }

    /// Returns the DNS name of an ExternalName Service or of a URL. A URL's key has no namespace.
    pub(crate) fn outside_name(&self, key: &ObjectKey) -> Option<Name> {
        if key.namespace.is_empty() {
            return Some(key.name.clone());
        }
        let service = self.services.get(key)?;
        let name = service.external_name.as_ref()?;
        let is_relative =
            self.is_compatible && !service.has_absolute_name && name.parse::<IpAddr>().is_err();
        Some(match is_relative {
            true => format!("{name}{ANY_SEARCH_DOMAIN}").into(),
            false => name.clone(),
        })
    }

    fn answer(&self, name: &Name) -> Option<DnsAnswer> {
        match name.parse::<IpAddr>() {
            Ok(address) => Some(Ok(vec![address.to_canonical()])),
            Err(_) => self.names.answer(name).cloned(),
        }
    }

    fn pods(&self, service: &Service, port: &ServicePort) -> Vec<Endpoint> {
        let Some(port) = find_numbered(service, port) else {
            return Vec::new();
        };
        let mut candidates = Vec::<(_, _, &api::Endpoint)>::new();
        for slice in self.slices_of(&service.meta.key) {
            let named = (slice.ports.iter())
                .find(|target| (&target.name, target.transport) == (&port.name, port.transport));
            let guessed = || self.is_compatible.then(|| guess_target(port, slice))?;
            let Some(target) = named.map(|target| target.number).or_else(guessed) else {
                continue;
            };
            for endpoint in self.endpoints_of(slice) {
                let address = SocketAddr::new(endpoint.address, target);
                if (endpoint.is_ready || (endpoint.is_draining && !self.is_compatible))
                    && self.deny_reason(address).is_none()
                {
                    // A dual-stack pod is listed once for each family, and must count only once.
                    let is_second_family = address.is_ipv6() != service.prefers_ipv6;
                    candidates.push(((!endpoint.is_ready, is_second_family), address, endpoint));
                }
            }
        }
        candidates.sort_by_key(|&(class, address, _)| (class, address));
        candidates.dedup_by_key(|&mut (class, address, _)| (class, address));
        let best = candidates.chunk_by(|a, b| a.0 == b.0).next();
        let best = best.unwrap_or_default().iter();
        let mut members: Vec<Endpoint> = (best.clone())
            .map(|&(_, address, listed)| Endpoint {
                zone_name: listed
                    .topology
                    .as_ref()
                    .and_then(|topology| topology.zone.clone()),
                ..address.into()
            })
            .collect();
        if let Some(localities) = &self.localities {
            let topologies: Vec<_> = best.map(|found| found.2.topology.as_deref()).collect();
            let located = localities.locate(&topologies, service.prefers_same_node);
            for (member, (distance, zone)) in members.iter_mut().zip(located) {
                (member.distance, member.zone) = (distance, Some(zone));
            }
        }
        members
    }

    fn endpoints_of<'s>(
        &self,
        slice: &'s EndpointSlice,
    ) -> impl Iterator<Item = &'s api::Endpoint> + use<'s> {
        let further = self.is_compatible.then_some(&slice.further_endpoints);
        slice.endpoints.iter().chain(further.into_iter().flatten())
    }

    fn policy(
        &self,
        service: &Service,
        port: u16,
        secrets: &Secrets,
        now: Timestamp,
    ) -> ServicePolicy {
        let settings = Settings::of(service);
        let check = |probe: &Probe| {
            let mut resolver = ProtocolResolver {
                services: self,
                service,
                settings: &settings,
                secrets,
                now,
                // The rules that lead to this port report these findings.
                findings: &mut Vec::new(),
            };
            Some(HealthCheck {
                probe: probe.clone(),
                host: match settings.server_name(service) {
                    address if address.contains(':') => format!("[{address}]").into(),
                    name => name,
                },
                interval: settings.check_interval.unwrap_or(DEFAULT_CHECK_INTERVAL),
                protocol: match (resolver.protocol(port).ok()?, probe) {
                    (Protocol::Http1, Probe::Grpc(_)) => Protocol::H2c,
                    (protocol, _) => protocol,
                },
                options: Default::default(),
            })
        };
        let slow_start = settings.slow_start.unwrap_or(self.slow_start);
        ServicePolicy {
            max_requests: settings.max_requests,
            slow_start: (!slow_start.is_zero()).then_some(slow_start),
            health_check: settings.probe.as_ref().and_then(check),
            ..ServicePolicy::default()
        }
    }

    pub(super) fn report_slice(&self, slice: &Arc<EndpointSlice>) -> Option<Report> {
        let destinations = self.endpoints_of(slice).flat_map(|endpoint| {
            let ports = slice.ports.iter();
            ports.map(|port| SocketAddr::new(endpoint.address, port.number))
        });
        let finding = self.first_forbidden(destinations);
        let finding = finding.map(|finding| finding.at("endpoints", 0));
        Report::of_problems(Object::EndpointSlice(slice.clone()), finding)
    }

    pub(super) fn report_name(
        &self,
        service: &Arc<Service>,
        ports: &[ServicePort],
    ) -> Option<Report> {
        let name = service.external_name.as_ref()?;
        let finding = match self
            .answer(&self.outside_name(&service.meta.key)?)
            .filter(|_| !ports.is_empty())
        {
            None => None,
            Some(Ok(addresses)) => self.first_forbidden(
                (addresses.iter())
                    .flat_map(|&ip| ports.iter().map(move |port| (ip, port.port).into())),
            ),
            Some(Err(cause)) => {
                let message = format!("{name} {cause}, so requests get 503");
                Some(Finding::error("NameNotResolved", message).fix("check the name and the DNS"))
            }
        };
        let finding = finding.map(|finding| finding.at("spec.externalName", 0));
        Report::of_problems(Object::Service(service.clone()), finding)
    }

    fn first_forbidden(&self, mut all: impl Iterator<Item = SocketAddr>) -> Option<Finding> {
        let (address, deny_reason) =
            all.find_map(|address| Some((address, self.deny_reason(address)?)))?;
        let message = format!("{address} is {deny_reason}, so it gets no requests");
        let fix = "list only addresses of pods or other hosts";
        Some(Finding::error("ForbiddenAddress", message).fix(fix))
    }

    pub(crate) fn deny_reason(&self, address: SocketAddr) -> Option<&'static str> {
        let internal = self.internal.as_ref().and_then(|(key, _)| self.get(key));
        match self.mode {
            _ if internal.is_some_and(|service| service.cluster_ips.contains(&address.ip())) => {
                Some("the proxy's own internal Service")
            }
            Mode::Cluster(filter) => {
                let is_local = filter.has_port(address.port())
                    && self.system.is_local_address(address.ip().to_canonical());
                filter.deny_reason(address, is_local)
            }
            Mode::Files | Mode::PartialFiles => None,
        }
    }
}
