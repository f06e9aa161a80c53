//! Resolves a reference to a Service port into a backend and its protocol.

use std::sync::Arc;

use super::policy;
use super::resolver::as_error;
use super::rules::Builder;
use crate::api::gateway::Reference;
use crate::api::{Finding, Kind, ObjectKey, PortRef, Severity};
use crate::model::{Backend, BackendTls, Certificate, HttpVersion, Protocol};

/// What a listener or its Gateway adds to a route's rules.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct BackendUse {
    pub client_certificate: Option<Arc<Certificate>>,
    pub passes_identity: bool,
    /// The stream carries the client's own TLS.
    pub is_encrypted: bool,
    /// Another controller's access control covers the listener.
    pub is_refused: bool,
}

pub(super) struct ResolvedBackend {
    pub backend: Backend,
    /// The backend is outside the cluster's control, and could loop back to the proxy.
    pub is_external: bool,
}

impl Builder<'_> {
    /// Returns `None` and records a finding if the backend cannot be used.
    pub(super) fn reach(&mut self, reference: &Reference, field: &str) -> Option<ResolvedBackend> {
        let locate = |finding: Finding| finding.at(field, reference.line);
        let (service, mut reached) = self
            .find(reference, &locate)
            .map_err(|finding| self.leave_unresolved(locate(finding)))
            .ok()?;
        if let Some(fault) = self.foreign_of_service(&service, &locate) {
            self.leave_unresolved(fault);
            return None;
        }
        let kind = self.meta.key.kind;
        let context = self.resolver.context;
        let policy = policy::for_port(&service, &reached.backend.service, context);
        if self.backend_use.is_encrypted {
            self.resolver
                .diagnostics
                .findings
                .extend(policy.map(|policy| {
                    let message =
                        format!("{policy} is not needed: the client's own TLS is passed through");
                    locate(Finding::note("PolicyNotApplied", message))
                }));
            return Some(reached);
        }
        let asks_for_tls = context.services.asks_for_tls(&service);
        if kind == Kind::UdpRoute {
            if policy.is_none() && !asks_for_tls {
                return Some(reached);
            }
            let source = policy.unwrap_or(&service);
            let message = format!(
                "{source} asks for TLS, which UDP cannot carry, so {service} gets no datagrams"
            );
            let fix = "limit the policy to a TCP port with sectionName, or give the UDP port a Service of its own";
            self.leave_unresolved(locate(
                Finding::error("UnsupportedProtocol", message).fix(fix),
            ));
            return None;
        }
        let protocol = match policy::for_backend(
            &service,
            &reached.backend.service,
            &mut self.resolver,
            &mut self.policies,
        ) {
            Some(tls) => Protocol::Tls(
                tls.map_err(|finding| self.resolver.diagnostics.findings.push(locate(finding)))
                    .ok()?
                    .into(),
            ),
            // For a stream, `appProtocol` describes the client's own bytes.
            None if matches!(kind, Kind::TlsRoute | Kind::TcpRoute) && !asks_for_tls => {
                Protocol::Http1
            }
            None => self.declared_protocol(&service, reached.backend.service.port, &locate)?,
        };
        reached.backend.protocol = match protocol {
            Protocol::Http1 if kind == Kind::GrpcRoute => Protocol::H2c,
            Protocol::Tls(tls) => Protocol::Tls(Arc::new(BackendTls {
                client_certificate: tls
                    .client_certificate
                    .clone()
                    .or(self.backend_use.client_certificate.clone()),
                version: if kind == Kind::GrpcRoute {
                    HttpVersion::Http2
                } else {
                    tls.version
                },
                ..Arc::unwrap_or_clone(tls)
            })),
            plain => plain,
        };
        Some(reached)
    }

    fn find(
        &mut self,
        reference: &Reference,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Result<(ObjectKey, ResolvedBackend), Finding> {
        let route = &self.meta.key;
        let service = self
            .resolver
            .target(route, reference, &[Kind::Service], "InvalidKind")?;
        let port = reference.port.ok_or_else(|| {
            Finding::error("BackendNotFound", "has no port").fix("add one of the Service's ports")
        })?;
        let mut resolved = self.resolver.context.services.resolve_port(
            &service,
            port,
            route.kind == Kind::UdpRoute,
        );
        let Some(backend) = resolved.backend else {
            return Err(as_error(
                resolved.findings.pop().unwrap_or_else(Finding::bug),
                "BackendNotFound",
            ));
        };
        self.resolver
            .diagnostics
            .findings
            .extend(resolved.findings.into_iter().map(locate));
        let is_external = resolved.is_external;
        Ok((
            service,
            ResolvedBackend {
                backend,
                is_external,
            },
        ))
    }

    /// Chooses the protocol from the Service's `appProtocol` and annotations.
    fn declared_protocol(
        &mut self,
        service: &ObjectKey,
        port: u16,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Option<Protocol> {
        let context = self.resolver.context;
        let resolved = context.services.resolve(
            service,
            &PortRef::Number(port),
            context.secrets,
            context.now,
        );
        self.resolver.diagnostics.uses.extend(resolved.secrets);
        self.resolver.is_pending |= resolved.awaited.is_some();
        for finding in resolved.findings.into_iter().map(locate) {
            match finding.severity {
                Severity::Error => self.leave_unresolved(as_error(finding, "UnsupportedProtocol")),
                _ => self.resolver.diagnostics.findings.push(finding),
            }
        }
        Some(resolved.backend?.protocol)
    }
}
