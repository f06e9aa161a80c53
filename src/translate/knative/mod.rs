//! Knative's Ingress, which Knative Serving makes for each of its Routes.

mod planner;

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;

use super::Options;
use super::core::budget::Amounts;
use super::ingress::context::Context;
use super::ingress::hosts::{CONFLICT, HOST_NOT_OWNED, Plan};
use crate::api::desired::Outcome;
use crate::api::knative::{Entry, Ingress, LoadBalancerStatus, Status};
use crate::api::{ConditionResult, ConditionStatus, Finding, ObjectKey};

#[derive(Default)]
pub(super) struct Knative {
    /// What each Ingress that cannot yet be called ready is waiting for.
    awaited: BTreeMap<ObjectKey, String>,
}

impl Knative {
    pub(super) fn plan(&mut self, ingress: &Ingress, context: &Context<'_>) -> Plan {
        let (plan, awaited) = planner::plan(ingress, context);
        self.forget(&ingress.meta.key);
        self.awaited
            .extend(awaited.map(|what| (ingress.meta.key.clone(), what)));
        plan
    }

    pub(super) fn forget(&mut self, key: &ObjectKey) {
        self.awaited.remove(key);
    }

    pub(super) fn build_status(
        &self,
        ingress: &Ingress,
        findings: &[Finding],
        options: &Options,
        now: Timestamp,
    ) -> Option<Outcome> {
        let sound = ConditionResult::new(ConditionStatus::True, "", "");
        let configured = match findings.iter().find(|finding| finding.is_error()) {
            Some(error) => {
                let (truth, reason) = match error.reason {
                    // Knative Serving would treat False as final.
                    "ServiceNotFound" => (ConditionStatus::Unknown, error.reason),
                    CONFLICT | HOST_NOT_OWNED => (ConditionStatus::False, "DomainConflict"),
                    reason => (ConditionStatus::False, reason),
                };
                ConditionResult::new(truth, reason, error.to_string())
            }
            None => sound.clone(),
        };
        let balanced = match self.awaited.get(&ingress.meta.key) {
            _ if configured.status != ConditionStatus::True => {
                ConditionResult::new(ConditionStatus::Unknown, "NotConfigured", "")
            }
            Some(what) => ConditionResult::new(
                ConditionStatus::Unknown,
                "Waiting",
                format!("waiting for {what}"),
            ),
            None => sound,
        };
        let ready = if configured.status == ConditionStatus::True {
            &balanced
        } else {
            &configured
        };
        let conditions = [
            ("LoadBalancerReady", &balanced),
            ("NetworkConfigured", &configured),
            ("Ready", ready),
        ];
        let before = &ingress.status.conditions;
        let (public, private) = addresses(options);
        let status = Status {
            observed_generation: ingress.generation,
            conditions: conditions
                .map(|(kind, condition)| condition.condition(kind, before, now))
                .into(),
            public_load_balancer: public.map(|entry| LoadBalancerStatus { ingress: [entry] }),
            private_load_balancer: private.map(|entry| LoadBalancerStatus { ingress: [entry] }),
        };
        Some(Outcome {
            config_hash: (ready.status == ConditionStatus::True).then(|| ingress.hash.clone()),
            ..Outcome::new(&status, &ingress.status)
        })
    }
}

pub(super) fn measure(ingress: &Ingress) -> Amounts {
    let mut usage = Amounts::default();
    for rule in &ingress.spec.rules {
        // A public host is also served internally, and each path has a second rule for probes.
        let copies = if &*rule.visibility == "ExternalIP" {
            4
        } else {
            2
        };
        let backends = rule.http.paths.iter().map(|path| path.splits.len().max(1));
        usage.add_hosts(rule.hosts.len());
        usage.add_rules(copies * backends.sum::<usize>(), rule.hosts.len());
    }
    usage
}

/// Whether this generation has been ready. It stays ready when its pods come and go.
fn has_been_ready(ingress: &Ingress) -> bool {
    ingress.status.observed_generation == ingress.generation
        && (ingress.status.conditions.iter())
            .any(|one| &*one.kind == "Ready" && one.status == ConditionStatus::True)
}

/// Returns the public address and the private address.
fn addresses(options: &Options) -> (Option<Entry>, Option<Entry>) {
    let routing = &options.routing;
    let entry = |service| Entry::DomainInternal(routing.cluster_domain.full_name(service));
    let public = routing
        .knative
        .as_ref()
        .and_then(|knative| match &knative.public_address {
            Some(address) if address.parse::<IpAddr>().is_ok() => Some(Entry::Ip(address.clone())),
            Some(name) => Some(Entry::Domain(name.clone())),
            None => knative.public_service.as_ref().map(entry),
        });
    (public, routing.internal_service.as_ref().map(entry))
}
