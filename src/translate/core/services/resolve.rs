//! Resolves a reference to a Service port into a backend, or into the reason why there is none.

use jiff::Timestamp;
use rustls::pki_types::ServerName;

use super::protocol::{ProtocolError, ProtocolResolver};
use super::settings::{Settings, asks_for_access_control};
use super::{Services, ports, service_port};
use crate::api::{Finding, ObjectKey, PortRef, Quoted, Service};
use crate::model::{Backend, Name, Protocol, ServicePort};
use crate::translate::Mode;
use crate::translate::core::secrets::Secrets;

/// The result of resolving a reference to a Service port.
#[derive(Default)]
pub(crate) struct ResolvedPort {
    pub backend: Option<Backend>,
    /// There is no backend yet, because a Secret that this port needs is being fetched.
    pub awaited: Option<ServicePort>,
    /// The backend is outside the cluster's control, and could loop back to the proxy.
    pub is_external: bool,
    pub secrets: Vec<ObjectKey>,
    pub findings: Vec<Finding>,
}

impl Services {
    /// Whether the Service is a placeholder, or an alias of the internal listener.
    pub(crate) fn is_internal_alias(&self, service: &Service) -> bool {
        let name = service.external_name.as_ref();
        let is_ours = |(key, names): &(ObjectKey, [Name; 3])| {
            *key == service.meta.key || name.is_some_and(|name| names.contains(name))
        };
        service.route_owner.is_some() || self.internal.as_ref().is_some_and(is_ours)
    }

    pub(crate) fn resolve(
        &self,
        key: &ObjectKey,
        wanted: &PortRef,
        secrets: &Secrets,
        now: Timestamp,
    ) -> ResolvedPort {
        let Some(service) = self.services.get(key) else {
            return self.resolve_absent(key, wanted);
        };
        let port = self.check_destination(service);
        let port = match port.and_then(|()| ports::port_number(service, wanted)) {
            Ok(port) => service_port(key, port),
            Err(finding) => return finding.into(),
        };
        let settings = Settings::of(service);
        let mut resolved = ResolvedPort {
            is_external: service.external_name.is_some(),
            secrets: settings.secrets().cloned().collect(),
            findings: settings.findings.clone(),
            ..ResolvedPort::default()
        };
        let mut resolver = ProtocolResolver {
            services: self,
            service,
            settings: &settings,
            secrets,
            now,
            findings: &mut resolved.findings,
        };
        match resolver.protocol(port.port) {
            Ok(protocol) => {
                resolved.backend = Some(Backend {
                    service: port,
                    protocol,
                })
            }
            Err(ProtocolError::AwaitingSecret) => resolved.awaited = Some(port),
            Err(ProtocolError::Unusable) => {}
        }
        resolved
    }

    /// Resolves a port for traffic whose protocol the Service does not choose. The result may
    /// include a note.
    pub(crate) fn resolve_port(&self, key: &ObjectKey, port: u16, is_udp: bool) -> ResolvedPort {
        let wanted = ServicePort {
            is_udp,
            ..service_port(key, port)
        };
        let mut resolved = match self.services.get(key) {
            None => self.resolve_absent(key, &PortRef::Number(port)),
            Some(service) => {
                let checked = self.check_destination(service);
                let checked = checked.and_then(|()| ports::check_numbered(service, &wanted));
                ResolvedPort {
                    is_external: checked.is_ok() && service.external_name.is_some(),
                    findings: Vec::from_iter(checked.err()),
                    ..ResolvedPort::default()
                }
            }
        };
        let is_usable = !resolved.findings.iter().any(Finding::is_error);
        resolved.backend = is_usable.then_some(Backend {
            service: wanted,
            protocol: Protocol::Http1,
        });
        resolved
    }

    fn resolve_absent(&self, key: &ObjectKey, wanted: &PortRef) -> ResolvedPort {
        if !self.may_be_unread(key) {
            let finding = Finding::error("ServiceNotFound", format!("{key} does not exist"));
            return finding.fix("create it, or correct the name").into();
        }
        let (mut message, fix) = match self.mode {
            Mode::Cluster(_) => (
                format!("this account may not read {key}, which is assumed to exist"),
                "",
            ),
            _ => (
                format!("{key} was not supplied and is assumed to exist"),
                "add it to have it checked",
            ),
        };
        if let PortRef::Name(name) = wanted {
            message += &format!(", with the port {}", Quoted(name));
        }
        let note = Finding::note("ServiceAssumed", message).fix(fix);
        let port = match wanted {
            PortRef::Number(number) => *number,
            PortRef::Name(_) | PortRef::Unspecified => 0,
        };
        ResolvedPort {
            backend: Some(Backend {
                service: service_port(key, port),
                protocol: Protocol::Http1,
            }),
            ..note.into()
        }
    }

    fn check_destination(&self, service: &Service) -> Result<(), Finding> {
        let key = &service.meta.key;
        if self.is_internal_alias(service) {
            let message =
                format!("{key} leads to Gunwale's internal listener, which must not be public");
            let fix = "name a Service that has pods, or give the TrafficRoute a domain";
            return Err(Finding::error("InternalService", message).fix(fix));
        }
        let mut annotations = service.annotations.iter();
        if let Some(annotation) = annotations.find(|one| asks_for_access_control(one)) {
            let message = format!(
                "{key}: annotation {}: controls access only on a route, so the Service gets no requests",
                annotation.name.escape_debug()
            );
            let fix = "move it to each route that leads to the Service";
            return Err(Finding::error("MisplacedAnnotation", message).fix(fix));
        }
        let (message, fix) = match &service.external_name {
            Some(_) if !self.allows_external_names => (
                format!("{key} is of type ExternalName, which is switched off"),
                "start Gunwale with --external-names, or list the addresses in an EndpointSlice",
            ),
            Some(name) if ServerName::try_from(&**name).is_err() => (
                format!(
                    "{key} has the externalName {}, which is no DNS name",
                    Quoted(name)
                ),
                "write a name such as api.example.com, with no scheme or port",
            ),
            _ => return Ok(()),
        };
        Err(Finding::error("ExternalName", message).fix(fix))
    }
}

impl ResolvedPort {
    /// Returns the backend with its notes, or else the reason why there is no backend.
    pub(crate) fn into_result(mut self) -> Result<(Backend, Vec<Finding>), Finding> {
        match self.backend {
            Some(backend) => Ok((backend, self.findings)),
            None => Err(self.findings.pop().unwrap_or_else(Finding::bug)),
        }
    }
}

impl From<Finding> for ResolvedPort {
    fn from(finding: Finding) -> Self {
        Self {
            findings: vec![finding],
            ..Self::default()
        }
    }
}
