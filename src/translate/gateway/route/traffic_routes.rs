//! Resolves a `backendRefs` entry that names a TrafficRoute.

use super::backends::ResolvedBackend;
use super::builder::Builder;
use crate::api::gateway::Reference;
use crate::api::{Finding, Kind};
use crate::model::{Action, Backend};
use crate::translate::core::services::service_key;
use crate::translate::gateway::resolver::as_error;

impl Builder<'_> {
    /// A sidecar enforces no TrafficRoute's access controls, and a stream has no requests to split.
    pub(super) fn is_traffic_route(&self, reference: &Reference) -> bool {
        reference.kind == Ok(Kind::TrafficRoute)
            && !self.listener_settings.is_mesh
            && !self.is_of_streams()
    }

    /// Returns `None` and records a finding if the TrafficRoute cannot be used.
    pub(super) fn resolve_traffic_route(
        &mut self,
        reference: &Reference,
        field: &str,
    ) -> Option<Action> {
        let locate = |finding: Finding| finding.at(field, reference.line);
        let (from, context) = (&self.meta.key, self.resolver.context);
        let key = (self.resolver).target(from, reference, &[Kind::TrafficRoute], "InvalidKind");
        let found = key.and_then(|key| {
            (context.resolve_traffic_route(&key))
                .map_err(|error| as_error(error, "BackendNotFound"))
        });
        let mut found = found
            .map_err(|error| self.report_unresolved(locate(error)))
            .ok()?;
        self.resolver.report_all(found.finding.map(locate));
        if found.is_assumed {
            return Some(found.action);
        }
        found.action.replace_backends(&mut |backend| {
            if (reference.port).is_some_and(|port| port != backend.service.port) {
                let message =
                    "has a port that has no effect, because the TrafficRoute chooses another";
                let finding = Finding::warning("PortIgnored", message).fix("remove the port");
                self.resolver.report(locate(finding));
            }
            self.forward_to_revision(backend, &locate)
        });
        Some(found.action)
    }

    /// A revision is reached as if the rule had named its Service.
    fn forward_to_revision(
        &mut self,
        backend: Backend,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Action {
        let service = service_key(&backend.service);
        self.resolver.diagnostics.uses.insert(service.clone());
        let resolved = ResolvedBackend {
            backend,
            // The TrafficRoute has added its own check for loops.
            is_external: false,
        };
        match self.with_protocol(service, resolved, locate) {
            Some(resolved) => Action::Forward(resolved.backend),
            None => self.failure(),
        }
    }
}
