//! What a planner can read while it plans one object whose hosts are merged here.

use std::ops::Deref;

use super::hosts::{Claim, FieldLocation, Hosts, Plan};
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::foreign::{ForeignControlFinder, GroupAccessControl, is_refusal};
use crate::translate::core::inputs::Inputs;
use crate::translate::core::secrets::Lookup;

use crate::api::{Finding, IngressClass, ObjectKey, PortRef, Severity};
use crate::model::{Action, Filter, HostPattern, WeightedBackend, WildcardDepth};

pub(crate) struct Context<'a> {
    pub inputs: Inputs<'a>,
    pub hosts: &'a Hosts,

    /// The same object's last plan.
    pub previous: Option<&'a Plan>,
    pub inherited: Inherited<'a>,
}

/// Access control that covers an object but is set on another object.
#[derive(Default)]
pub(crate) struct Inherited<'a> {
    pub classes: Vec<&'a IngressClass>,
    pub group: Option<GroupAccessControl<'a>>,
}

impl<'a> Deref for Context<'a> {
    type Target = Inputs<'a>;

    fn deref(&self) -> &Inputs<'a> {
        &self.inputs
    }
}

impl Context<'_> {
    pub(crate) fn check_grant(&self, owner: &ObjectKey, host: &HostPattern) -> Result<(), Finding> {
        let grants = &self.options.serving.grants;
        grants.check(&owner.namespace, host, WildcardDepth::OneLabel)
    }
}

impl Diagnostics {
    /// Claims a Secret's certificate for `hosts`, and for each of `others` that the certificate
    /// covers.
    pub(crate) fn claim(
        &mut self,
        secret: ObjectKey,
        hosts: &[HostPattern],
        others: &[HostPattern],
        place: FieldLocation,
        context: &Context<'_>,
    ) -> Vec<Claim> {
        let Lookup {
            pair,
            is_pending,
            findings,
        } = context.secrets.look_up(&secret, context.now);
        let mismatches = hosts
            .iter()
            .filter_map(|host| pair.as_ref()?.mismatch(&secret, host));
        let findings = findings.into_iter().chain(mismatches);
        self.findings
            .extend(findings.map(|finding| place.locate(finding)));
        self.uses.insert(secret);
        let covered = others
            .iter()
            .filter(|host| pair.as_ref().is_none_or(|pair| pair.covers(host)));
        let claimed = hosts
            .iter()
            .chain(covered)
            .filter(|_| pair.is_some() || is_pending);
        let claim = |host: &HostPattern| Claim {
            host: host.clone(),
            pair: pair.clone(),
            in_place_of: None,
            place,
        };
        claimed.map(claim).collect()
    }

    /// Resolves a Service port to a backend with no weight. Findings point at `field`.
    pub(crate) fn reach(
        &mut self,
        service: ObjectKey,
        port: &PortRef,
        field: &str,
        line: u32,
        context: &Context<'_>,
    ) -> Option<WeightedBackend> {
        let mut resolved = (context.services).resolve(&service, port, context.secrets, context.now);
        if context.options.serving.role.is_edge() {
            let finder = ForeignControlFinder {
                services: context.services,
                foreign_mode: self.foreign_mode,
                uses: &mut self.uses,
            };
            let foreign = finder.service(&service);
            if foreign.iter().any(is_refusal) {
                (resolved.backend, resolved.awaited) = (None, None);
            }
            resolved.findings.extend(foreign);
        }
        self.uses.insert(service);
        self.uses.extend(resolved.secrets);
        for finding in resolved.findings {
            if finding.severity == Severity::Error || self.reported.insert(finding.clone()) {
                self.findings.push(finding.at(field, line));
            }
        }
        // While a newly named Secret is fetched, the backend is reached as it was before.
        let backend = resolved.backend.or_else(|| {
            let port = resolved.awaited?;
            let mut previous = context.previous?.backends();
            previous.find(|backend| backend.service == port).cloned()
        })?;
        Some(WeightedBackend {
            weight: 0,
            filters: Vec::from_iter(resolved.is_external.then_some(Filter::DetectLoops)),
            action: Action::Forward(backend),
        })
    }
}
