//! Builds the [`Plan`] of one TrafficRoute, and its status except for the conditions.

use std::collections::{BTreeMap, BTreeSet};

use super::assign::Assigner;
use super::{CanaryRevision, State, names};
use crate::api::traffic_route::{Rollout, Spec, Status, Traffic, is_dns_label};
use crate::api::{Finding, Kind, TrafficRoute};
use crate::model::{
    Action, Filter, HostPattern, Measurement, Name, PathMatch, Rule, WeightedBackend,
};
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{
    FieldLocation, FieldPath, HostKey, Plan, Route, Visibility,
};
use crate::translate::ingress::settings::{self, Settings};
use crate::translate::sidecar::outbound;

pub(super) fn plan(
    route: &TrafficRoute,
    mut status: Status,
    context: &Context<'_>,
) -> (Plan, State) {
    let key = &route.meta.key;
    let (settings, mut diagnostics) = settings::read(&route.meta, &route.annotations, context);
    let internal = names::internal(route, &mut diagnostics, context);

    let wanted = (!route.is_malformed).then_some(&route.spec);
    let (last_good, progress) = (status.served_spec.take(), status.configurations.clone());
    let mut assigner = Assigner {
        route: key,
        context,
        status: &mut status,
        diagnostics: &mut diagnostics,
        subscriptions: BTreeSet::new(),
        wake: None,
    };
    let blocker = wanted.and_then(|spec| {
        assigner.advance(spec, &spec.rollout.clone().unwrap_or_default());
        let of_targets = assigner.blocker(spec);
        let conflict = last_good.as_ref().and_then(|old| {
            names::conflict(route, old, spec, &mut assigner.subscriptions, context)
        });
        names::domain(key, spec, context)
            .err()
            .or(conflict)
            .or(of_targets)
    });
    let assigned = wanted.filter(|_| blocker.is_none());
    if let (None, Some(spec)) = (assigned, &last_good) {
        // A refused edit has no effect, except that it can pause the rollout.
        let mut rollout = spec.rollout.clone().unwrap_or_default();
        rollout.paused |= route
            .spec
            .rollout
            .as_ref()
            .is_some_and(|wanted| wanted.paused);
        assigner.status.configurations = progress;
        assigner.advance(spec, &rollout);
    }
    let served = assigned.or(last_good.as_ref());

    // With nothing to serve, the hosts still answer 503 rather than fall to another rule.
    let spec = served.unwrap_or(&route.spec);
    let traffic = served
        .map(|spec| assigner.traffic(spec))
        .unwrap_or_default();
    let named = (0..).zip(&spec.traffic).filter_map(|(index, target)| {
        let shares = served
            .map(|_| assigner.shares(target, 100))
            .unwrap_or_default();
        Some((
            target.name.clone().filter(|name| is_dns_label(name))?,
            shares,
            FieldPath::Target(index).on(target.line),
        ))
    });
    let named: Vec<_> = named.collect();
    let rollout_warnings = served
        .map(|spec| assigner.rollout_warnings(spec))
        .unwrap_or_default();
    let (subscriptions, wake) = (assigner.subscriptions, assigner.wake);
    diagnostics
        .findings
        .extend(blocker.into_iter().chain(rollout_warnings));

    let domain = names::domain(key, spec, context);
    if domain == Ok(None) && internal.names.is_empty() && context.options.routing.role.is_edge() {
        diagnostics.report(names::no_domain_finding(spec, context));
    }
    let domain = domain.ok().flatten();
    // Depend on pinned revisions, so that the split is updated if a missing revision comes back.
    for name in spec.traffic.iter().flat_map(|target| &target.revision_name) {
        diagnostics.uses.insert(key.sibling(Kind::Service, name));
    }
    let rollout = served.and_then(|spec| spec.rollout.as_ref().filter(|one| one.can_abort()));
    let mut builder = Builder {
        rollout,
        status: &status,
        route,
        spec,
        settings: &settings,
        diagnostics: &mut diagnostics,
        context,
        backends: BTreeMap::new(),
        hosts: BTreeMap::new(),
    };
    let internal_names = &internal.names[..];
    let split: Vec<_> = traffic
        .iter()
        .map(|entry| (entry.revision_name.clone(), entry.percent))
        .collect();
    let location = FieldPath::Domain.on(spec.domain_line);
    let shares = builder.shares(&split);
    let rule = builder.rule_on(Visibility::Public, shares);
    builder.add(&split, location, domain.clone(), internal_names);
    for (name, shares, location) in named {
        let under = |domain: &Name| Name::from(format!("{name}.{domain}"));
        let inside = internal_names.first().map(under);
        let public = domain.as_ref().map(under);
        builder.add(&shares, location, public, inside.as_slice());
    }
    let canary_revisions = builder.canary_revisions();
    let hosts = builder.hosts;

    let certificates = spec.tls.as_ref().zip(domain.clone()).map(|(tls, domain)| {
        let public = hosts
            .keys()
            .filter(|host_key| host_key.visibility == Visibility::Public);
        let main = HostPattern::Exact(domain);
        let others: Vec<_> = public
            .map(|host_key| host_key.host.clone())
            .filter(|host| *host != main)
            .collect();
        let secret = key.sibling(Kind::Secret, &tls.secret_name);
        diagnostics.claim(secret, &[main], &others, FieldPath::Tls.on(0), context)
    });
    let mut certificates = certificates.unwrap_or_default();
    certificates.sort_by(|a, b| a.host.cmp(&b.host));

    let state = State {
        is_stale: assigned.is_none() && served.is_some(),
        status: Status {
            observed_generation: route.generation,
            domain,
            domain_internal: internal_names.first().cloned(),
            summary: summary(&traffic),
            traffic,
            served_spec: served.map(Spec::without_lines),
            ..status
        },
        placeholder: internal.placeholder,
        rule,
        canary_revisions,
        wake,
    };
    let plan = Plan {
        hosts: hosts.into_iter().collect(),
        certificates: certificates.into(),
        subscriptions: subscriptions.into_iter().collect(),
        ..Plan::new(&route.meta, diagnostics)
    };
    (plan, state)
}

struct Builder<'a> {
    route: &'a TrafficRoute,
    spec: &'a Spec,
    /// `None` unless a revision can be aborted.
    rollout: Option<&'a Rollout>,
    status: &'a Status,
    settings: &'a Settings,
    diagnostics: &'a mut Diagnostics,
    context: &'a Context<'a>,
    /// The backend of each revision. `None` if the revision cannot be reached.
    backends: BTreeMap<Name, Option<WeightedBackend>>,
    hosts: BTreeMap<HostKey, Box<[Route]>>,
}

impl Builder<'_> {
    fn add(
        &mut self,
        split: &[(Name, u8)],
        location: FieldLocation,
        public: Option<Name>,
        internal: &[Name],
    ) {
        let shares = self.shares(split);
        let public = public.map(|name| (Visibility::Public, name));
        // A sidecar matches hosts with their ports.
        let port = if self.context.options.routing.role.is_edge() {
            ""
        } else {
            ":80"
        };
        let internal = internal
            .iter()
            .map(|name| (Visibility::Internal, format!("{name}{port}").into()));
        for (visibility, name) in public.into_iter().chain(internal) {
            let route = Route::new(self.rule_on(visibility, shares.clone()), location);
            self.hosts.insert(
                visibility.host_key(HostPattern::Exact(name)),
                [route].into(),
            );
        }
    }

    fn shares(&mut self, split: &[(Name, u8)]) -> Vec<WeightedBackend> {
        let mut weights = BTreeMap::<_, u32>::new();
        for (revision, percent) in split.iter().filter(|(_, percent)| *percent > 0) {
            *weights.entry(revision).or_default() += u32::from(*percent);
        }
        let shares = weights
            .into_iter()
            .map(|(revision, weight)| WeightedBackend {
                weight,
                ..self.backend_for(revision)
            });
        shares.collect()
    }

    fn rule_on(&self, visibility: Visibility, shares: Vec<WeightedBackend>) -> Rule {
        let mut rule = Rule::refusing(self.route.meta.key.origin(), PathMatch::Prefix("/".into()));
        rule.filters = self.settings.filters_on(visibility);
        rule.forward_options = self.settings.shared_forward_options();
        if !self.settings.is_refused {
            rule = rule.with_backends(shares);
        }
        rule
    }

    fn backend_for(&mut self, revision: &Name) -> WeightedBackend {
        let key = self.route.meta.key.sibling(Kind::Service, revision);
        let weighted = self.backends.entry(revision.clone()).or_insert_with(|| {
            let known = self.diagnostics.findings.len();
            let weighted = outbound::resolve_backend(
                self.diagnostics,
                key.clone(),
                &self.spec.port,
                "spec.traffic",
                self.context,
            );
            drop_repeats(&mut self.diagnostics.findings, known);
            let mut weighted = weighted?;
            // Knative's activator holds requests for a revision that is scaled to zero.
            let labels = self
                .context
                .services
                .get(&key)
                .and_then(|service| service.revision.as_ref());
            if let Some(name) = labels.and_then(|labels| labels.knative_name.as_ref()) {
                weighted
                    .filters
                    .extend(Filter::set_header("knative-serving-revision", name));
                weighted.filters.extend(Filter::set_header(
                    "knative-serving-namespace",
                    &key.namespace,
                ));
            }
            Some(weighted)
        });
        let Some(mut weighted) = weighted.clone() else {
            return WeightedBackend::REFUSED;
        };
        let is_new = newer_revisions(self.status).any(|name| name == revision);
        if let Some(rollout) = self.rollout.filter(|_| is_new) {
            let measurement = Measurement {
                owner: self.route.meta.key.origin(),
                revision: revision.clone(),
                slow_after: rollout.abort_above_latency.map(|time| time.0),
            };
            weighted.filters.push(Filter::Measure(measurement.into()));
        }
        weighted
    }

    /// Returns each revision that has traffic and an older revision to fall back to.
    fn canary_revisions(&self) -> Vec<CanaryRevision> {
        let canary_revisions = newer_revisions(self.status).filter_map(|revision| {
            let Action::Forward(backend) = &self.backends.get(revision)?.as_ref()?.action else {
                return None;
            };
            Some(CanaryRevision {
                route: self.route.meta.key.clone(),
                port: backend.service.clone(),
                attempt: self.route.retry.clone(),
                rollout: self.rollout?.clone(),
            })
        });
        canary_revisions.collect()
    }
}

/// The revisions that have an older revision to fall back to.
fn newer_revisions(status: &Status) -> impl Iterator<Item = &Name> {
    let stages = (status.configurations.iter()).flat_map(|progress| progress.stages.iter().skip(1));
    stages.map(|stage| &stage.revision_name)
}

/// Drops the findings from `start` on that repeat an earlier finding, which has a better location.
fn drop_repeats(findings: &mut Vec<Finding>, start: usize) {
    for finding in findings.split_off(start) {
        if !findings
            .iter()
            .any(|known| known.message == finding.message)
        {
            findings.push(finding);
        }
    }
}

fn summary(traffic: &[Traffic]) -> Option<Name> {
    let mut totals = Vec::<(&Name, u8)>::new();
    for entry in traffic.iter().filter(|entry| entry.percent > 0) {
        match totals
            .iter_mut()
            .find(|(name, _)| **name == entry.revision_name)
        {
            Some((_, total)) => *total += entry.percent,
            None => totals.push((&entry.revision_name, entry.percent)),
        }
    }
    let parts: Vec<_> = totals
        .iter()
        .map(|(name, total)| format!("{total}% {name}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", ").into())
}
