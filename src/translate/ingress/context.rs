//! What an API's translator may look at while it plans one object.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::hosts::{Claim, Hosts, Place, Plan};
use super::nginx::Global;
use crate::api::{Finding, IngressClass, ObjectKey, PortRef, Severity};
use crate::model::{Action, Filter, HostPattern, WeightedBackend, WildcardDepth};
use crate::translate::Options;
use crate::translate::core::foreign::{
    ForeignControlFinder, ForeignPolicyMode, GroupGuard, is_refusal,
};
use crate::translate::core::secrets::{Lookup, Secrets};
use crate::translate::core::services::Services;

pub(crate) struct Context<'a> {
    pub options: &'a Options,
    pub services: &'a Services,
    pub secrets: &'a Secrets,
    pub hosts: &'a Hosts,
    pub global: &'a Global,
    /// The same object's last plan.
    pub previous: Option<&'a Plan>,
    pub inherited: Inherited<'a>,
    pub now: Timestamp,
}

/// Access control that covers an object, though it is set on another.
#[derive(Default)]
pub(crate) struct Inherited<'a> {
    pub classes: Vec<&'a IngressClass>,
    pub group: Option<GroupGuard<'a>>,
}

impl Context<'_> {
    pub(crate) fn check_grant(&self, owner: &ObjectKey, host: &HostPattern) -> Result<(), Finding> {
        let grants = &self.options.serving.grants;
        grants.check(&owner.namespace, host, WildcardDepth::OneLabel)
    }
}

/// Gathers what one object's plan depends on, and what its owner should know.
#[derive(Default)]
pub(crate) struct Diagnostics {
    pub uses: BTreeSet<ObjectKey>,
    pub findings: Vec<Finding>,
    /// Towards other controllers' access control on its Services.
    pub stance: ForeignPolicyMode,
    /// A note or warning about a Service is given once, however many paths lead there.
    given: BTreeSet<Finding>,
}

impl Diagnostics {
    pub(crate) fn new(findings: &[Finding]) -> Self {
        let findings = findings.to_vec();
        Self {
            findings,
            ..Self::default()
        }
    }

    pub(crate) fn report_once(&mut self, finding: Finding) {
        if self.given.insert(finding.clone()) {
            self.findings.push(finding);
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.uses.extend(other.uses);
        self.findings.extend(other.findings);
    }

    /// Claims a Secret's certificate for `hosts`, and for those of `others` that it covers.
    pub(crate) fn claim(
        &mut self,
        secret: ObjectKey,
        (hosts, others): (&[HostPattern], &[HostPattern]),
        place: Place,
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

    /// The way to a port of a Service, with no weight. The reference is at `field`.
    pub(crate) fn reach(
        &mut self,
        service: ObjectKey,
        port: &PortRef,
        (field, line): (&str, u32),
        context: &Context<'_>,
    ) -> Option<WeightedBackend> {
        let mut resolved = (context.services).resolve(&service, port, context.secrets, context.now);
        if context.options.serving.role.is_edge() {
            let examiner = ForeignControlFinder {
                services: context.services,
                stance: self.stance,
                uses: &mut self.uses,
            };
            let foreign = examiner.service(&service);
            if foreign.iter().any(is_refusal) {
                (resolved.backend, resolved.awaited) = (None, None);
            }
            resolved.findings.extend(foreign);
        }
        self.uses.insert(service);
        self.uses.extend(resolved.secrets);
        for finding in resolved.findings {
            if finding.severity == Severity::Error || self.given.insert(finding.clone()) {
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
