//! Finds the canary Ingress of a rule. The rule itself names only the primary.

use std::collections::BTreeMap;

use super::claims;
use super::shapes::Reports;
use crate::api::{IngressBackend, Kind, Object};
use crate::model::{Action, HostPattern, Name, Rule};

/// The canary Ingresses, by the namespace and name of each Service that they send to.
pub(super) struct Canaries(BTreeMap<(Name, Name), Vec<Object>>);

impl Canaries {
    pub(super) fn new(reports: &Reports) -> Self {
        let mut by_service = BTreeMap::<_, Vec<_>>::new();
        for (key, report) in reports {
            if let Object::Ingress(ingress) = &report.object
                && claims::is_canary(&report.object)
            {
                let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
                let default = ingress.default_backend.iter().map(|(backend, _)| backend);
                for backend in paths.map(|path| &path.backend).chain(default) {
                    if let IngressBackend::Service(name, _) = backend {
                        let service = (key.namespace.clone(), name.clone());
                        by_service
                            .entry(service)
                            .or_default()
                            .push(report.object.clone());
                    }
                }
            }
        }
        Self(by_service)
    }

    /// The canary's kind, namespace and name.
    pub(super) fn of(&self, host: Option<&HostPattern>, rule: &Rule) -> Option<String> {
        let Action::Split(shares) = &rule.action else {
            return None;
        };
        let share = shares
            .get(1)
            .filter(|_| rule.origin.kind == Kind::Ingress.name())?;
        let service = &share.action.first_backend()?.service;
        let canaries = self
            .0
            .get(&(service.namespace.clone(), service.name.clone()))?;
        // With `--compat`, a canary also joins rules on hosts that it does not name.
        let host = host.map(HostPattern::to_string).unwrap_or_default();
        let of_host = canaries.iter().find(|canary| claims::names(canary, &host));
        Some(of_host.or(canaries.first())?.key().origin().to_string())
    }
}
