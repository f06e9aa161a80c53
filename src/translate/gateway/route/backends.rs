//! Resolves a reference to a Service port into a backend and its protocol.

use std::sync::Arc;

use super::builder::Builder;
use crate::api::gateway::Reference;
use crate::api::{Finding, Kind, ObjectKey, PortRef, Severity};
use crate::model::{Backend, HttpVersion, Protocol};
use crate::translate::Role;
use crate::translate::gateway::backend_tls;
use crate::translate::gateway::resolver::as_error;

pub(super) struct ResolvedBackend {
    pub backend: Backend,
    /// The backend is outside the cluster's control, and could loop back to the proxy.
    pub is_external: bool,
}

impl Builder<'_> {
    /// Returns `None` and records a finding if the backend cannot be used.
    pub(super) fn resolve_backend(
        &mut self,
        reference: &Reference,
        field: &str,
    ) -> Option<ResolvedBackend> {
        let locate = |finding: Finding| finding.at(field, reference.line);
        let (service, resolved) = self
            .find(reference, &locate)
            .map_err(|finding| self.report_unresolved(locate(finding)))
            .ok()?;
        self.with_protocol(service, resolved, &locate)
    }

    /// Returns `None` and records a finding if this route cannot reach the Service.
    pub(super) fn with_protocol(
        &mut self,
        service: ObjectKey,
        mut resolved: ResolvedBackend,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Option<ResolvedBackend> {
        // The sidecar chooses the protocol, and needs to know only that a call is gRPC.
        if self.listener_settings.is_mesh {
            if self.meta.key.kind == Kind::GrpcRoute {
                resolved.backend.protocol = Protocol::H2c;
            }
            return Some(resolved);
        }
        if let Some(error) = self.foreign_of_service(&service, locate) {
            self.report_unresolved(error);
            return None;
        }
        let kind = self.meta.key.kind;
        let context = self.resolver.context;
        let policy = backend_tls::for_port(&service, &resolved.backend.service, context);
        if self.listener_settings.is_encrypted {
            if let Some(policy) = policy {
                let message =
                    format!("{policy} is not needed: the client's own TLS is passed through");
                self.resolver
                    .report(locate(Finding::note("PolicyNotApplied", message)));
            }
            return Some(resolved);
        }
        let asks_for_tls = context.services.asks_for_tls(&service);
        if kind == Kind::UdpRoute {
            if policy.is_none() && !asks_for_tls {
                return Some(resolved);
            }
            let source = policy.unwrap_or(&service);
            let message = format!(
                "{source} asks for TLS, which UDP cannot carry, so {service} gets no datagrams"
            );
            let fix = "limit the policy to a TCP port with sectionName, or give the UDP port a Service of its own";
            self.report_unresolved(locate(
                Finding::error("UnsupportedProtocol", message).fix(fix),
            ));
            return None;
        }
        let port = &resolved.backend.service;
        let tls = backend_tls::for_backend(&service, port, &mut self.resolver, &mut self.policies);
        resolved.backend.protocol = match tls {
            Some(Ok(tls)) => Protocol::Tls(tls.into()),
            Some(Err(finding)) => {
                self.resolver.report(locate(finding));
                return None;
            }
            // For a stream, `appProtocol` describes the client's own bytes.
            None if matches!(kind, Kind::TlsRoute | Kind::TcpRoute) && !asks_for_tls => {
                Protocol::Http1
            }
            None => self.declared_protocol(&service, port.port, locate)?,
        };
        match &mut resolved.backend.protocol {
            plain @ Protocol::Http1 if kind == Kind::GrpcRoute => *plain = Protocol::H2c,
            Protocol::Tls(tls) => {
                let tls = Arc::make_mut(tls);
                if tls.client_certificate.is_none() {
                    tls.client_certificate = self.listener_settings.client_certificate.clone();
                }
                if kind == Kind::GrpcRoute {
                    tls.version = HttpVersion::Http2;
                }
            }
            _ => {}
        }
        Some(resolved)
    }

    fn find(
        &mut self,
        reference: &Reference,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Result<(ObjectKey, ResolvedBackend), Finding> {
        let route = &self.meta.key;
        let service = match reference.key(route, &[Kind::Service]) {
            // A call carries the caller's identity, so only the caller's own routes may send it
            // to another namespace.
            Some(key) if self.listener_settings.is_mesh => {
                if let Role::Outbound(caller) = &self.resolver.context.options.routing.role
                    && key.namespace != route.namespace
                    && caller.own_namespace.as_ref() != Some(&route.namespace)
                {
                    let message = format!("{key} is in another namespace than the route");
                    let fix = "move the route to the caller's namespace";
                    return Err(Finding::error("RefNotPermitted", message).fix(fix));
                }
                self.resolver.diagnostics.uses.insert(key.clone());
                key
            }
            _ => (self.resolver).target(route, reference, &[Kind::Service], "InvalidKind")?,
        };
        let port = reference.port.ok_or_else(|| {
            Finding::error("BackendNotFound", "has no port").fix("add one of the Service's ports")
        })?;
        let (services, is_udp) = (self.resolver.context.services, route.kind == Kind::UdpRoute);
        let resolved = services.resolve_port(&service, port, is_udp);
        let is_external = resolved.is_external;
        let (backend, notes) = resolved
            .into_result()
            .map_err(|finding| as_error(finding, "BackendNotFound"))?;
        self.resolver.report_all(notes.into_iter().map(locate));
        let resolved = ResolvedBackend {
            backend,
            is_external,
        };
        Ok((service, resolved))
    }

    /// Chooses the protocol from the Service's `appProtocol` and annotations.
    fn declared_protocol(
        &mut self,
        service: &ObjectKey,
        port: u16,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Option<Protocol> {
        let resolved = self
            .resolver
            .context
            .resolve(service, &PortRef::Number(port));
        self.resolver.diagnostics.uses.extend(resolved.secrets);
        self.resolver.is_pending |= resolved.awaited.is_some();
        for finding in resolved.findings.into_iter().map(locate) {
            match finding.severity {
                Severity::Error => self.report_unresolved(as_error(finding, "UnsupportedProtocol")),
                _ => self.resolver.report(finding),
            }
        }
        Some(resolved.backend?.protocol)
    }
}
