//! The routes of a canary Ingress, which the host merge joins to their primaries.

use super::port_settings::{CanaryLink, PortName};
use crate::model::{Action, Filter, Protocol, Rule};
use crate::translate::core::services::service_key;
use crate::translate::ingress::hosts::{HostSetting, MergeOptions, Route};
use crate::translate::ingress::nginx::chain::IngressRuleInfo;
use crate::translate::ingress::nginx::planner::Planner;

impl Planner<'_> {
    /// A canary's rule has only its own load balancing. Everything else comes from the primary.
    pub(in crate::translate::ingress::nginx) fn canary(
        &mut self,
        written: &IngressRuleInfo<'_>,
        plain: &Rule,
    ) -> (Rule, MergeOptions) {
        let (builder, mut rule) = (&mut self.builder, plain.clone());
        rule.filters.retain(|filter| *filter == Filter::DetectLoops);
        if rule.action.delegation().is_some() {
            builder.refuse(
                "canary",
                "cannot be used with a TrafficRoute as the backend",
                "name a Service, or let the TrafficRoute split the traffic",
            );
        }
        let balancing = builder.balancing(&self.chain.balancing, written);
        let Some(mut canary) = balancing.canary.as_deref().cloned() else {
            return (rule, MergeOptions::default());
        };
        if let (Action::Forward(backend), true) = (&mut rule.action, canary.is_compatible) {
            // The primary's annotations choose the protocol, unless the Service requires TLS.
            if !(builder.inputs.services).names_tls_secret(&service_key(&backend.service)) {
                backend.protocol = Protocol::Http1;
            }
            if balancing.uses_cluster_ip {
                builder.use_cluster_ip(&mut backend.service);
            }
        }
        (rule.filters).extend(builder.balancing_filters(&balancing, written, &rule.action));
        canary.is_sticky = !builder.annotations.is("affinity-canary-behavior", "legacy");
        canary.label = written.label(&builder.owner.namespace);
        canary.access_controls = builder.access_controls(&self.chain.access, written.host, true);
        canary
            .access_controls
            .retain(|filter| matches!(filter, Filter::IpAccess(_) | Filter::Authenticate(_)));
        canary
            .access_controls
            .extend_from_slice(&self.canary_checks);
        let mut settings = self.server_config.settings.iter();
        if builder.is_refused || settings.any(HostSetting::is_unenforceable) {
            rule.action = Action::Refuse;
        }
        let merge_options = MergeOptions {
            canary: Some(canary.into()),
            ..MergeOptions::default()
        };
        (rule, merge_options)
    }

    /// Extends a canary to every host that has a rule for its primary's Service port.
    pub(in crate::translate::ingress::nginx) fn add_port_canaries<'l>(
        &mut self,
        links: impl Iterator<Item = (&'l PortName, &'l CanaryLink)>,
    ) {
        for (primary, link) in links {
            let Some(plain) = self.canary_backends.get(&link.backend).cloned() else {
                continue;
            };
            for host in &link.hosts {
                let (service, port) = link.backend.clone();
                let written = IngressRuleInfo {
                    host: Some(host),
                    path: "/",
                    is_default: false,
                    is_rewritten: false,
                    is_exact: false,
                    service,
                    port,
                };
                let (rule, mut merge_options) = self.canary(&written, &plain.rule);
                let Some(canary) = &mut merge_options.canary else {
                    continue;
                };
                canary.primary = Some(primary.clone());
                let route = Route::new(rule, plain.location).merging(merge_options);
                let (_, host_config) = self.hosts.entry(host.clone()).or_default();
                host_config.is_canary = true;
                host_config.port_canaries.push(route);
            }
        }
    }
}
