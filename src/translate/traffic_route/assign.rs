//! Whether a spec's targets can take traffic, and which revisions then get how much.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::rollout::{self, Candidate};
use crate::api::traffic_route::{
    Abort, Progress, Rollout, Source, Spec, Stage, Status, Target, Traffic, Wait,
};
use crate::api::{Finding, Kind, ObjectKey, Quoted, Time, whole_seconds};
use crate::model::Name;
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::services::{ResolvedPort, Signal};
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::FieldPath;

/// How long a target may wait for its first ready pod. This is a Deployment's default
/// `progressDeadlineSeconds`.
const READY_DEADLINE: Duration = Duration::from_secs(600);
pub(super) const WAITING: &str = "WaitingForRevision";
pub(super) const ABORTED: &str = "RevisionAborted";

/// Assigns traffic to revisions. It edits the status in place, and keeps no other state.
pub(super) struct Assigner<'a> {
    pub route: &'a ObjectKey,
    pub context: &'a Context<'a>,
    pub status: &'a mut Status,
    pub diagnostics: &'a mut Diagnostics,
    pub subscriptions: BTreeSet<Signal>,
    pub wake: Option<Timestamp>,
}

impl Assigner<'_> {
    /// Advances each configuration that the spec names, and forgets the others.
    pub(super) fn advance(&mut self, spec: &Spec, rollout: &Rollout) {
        let services = self.context.services;
        let exists =
            |abort: &Abort| services.get(&self.route.sibling(Kind::Service, &abort.revision_name));
        self.status.aborted.retain(|abort| exists(abort).is_some());
        let names: BTreeSet<_> = (spec.traffic.iter())
            .filter_map(|target| target.configuration_name.as_ref())
            .collect();
        let known = std::mem::take(&mut self.status.configurations);
        for name in names {
            let stored = known
                .iter()
                .find(|progress| progress.name == *name)
                .cloned();
            let is_new = stored.is_none();
            let mut progress = stored.unwrap_or_else(|| Progress {
                name: name.clone(),
                ..Progress::default()
            });
            let mut candidates = self.candidates(name);
            for one in &mut candidates {
                // This happens if the revision was pinned by name until now.
                one.is_ready |= is_new && self.was_served(one.name);
                one.is_reachable = self.port_error(one.name, spec).is_none();
            }
            let next = rollout::advance(&mut progress, &candidates, rollout, self.context.now);
            self.wake_by(next);
            self.subscriptions.insert(self.configuration(name));
            self.status.configurations.push(progress);
        }
    }

    /// Returns why the spec cannot be served: an error, or else a note about what it waits for.
    pub(super) fn blocker(&mut self, spec: &Spec) -> Option<Finding> {
        let (mut waiting, mut first_error) = (None, None);
        for (index, target) in (0..).zip(&spec.traffic) {
            let location = FieldPath::Target(index).on(target.line);
            match self.check(target, spec) {
                Ok(None) => {}
                Ok(Some(name)) => waiting = waiting.or(Some((name, location))),
                Err(finding) => first_error = first_error.or(Some(location.locate(finding))),
            }
        }
        let before = self.status.waiting.take();
        first_error.or_else(|| {
            let (target, location) = waiting?;
            Some(location.locate(self.wait_for(target, before)))
        })
    }

    /// `Ok(Some(_))` names a target that has yet to have a ready pod.
    fn check(&mut self, target: &Target, spec: &Spec) -> Result<Option<String>, Finding> {
        let (kind, name, is_ready) = match target.source() {
            Some(Source::Revision(name)) => {
                let is_ready = self.check_revision(name, target.percent)?;
                self.check_port(name, spec)?;
                ("revision", name, is_ready)
            }
            Some(Source::Configuration(name)) => {
                let revisions = self.check_configuration(name, spec)?;
                for revision in &revisions {
                    self.check_port(revision, spec)?;
                }
                ("configuration", name, !revisions.is_empty())
            }
            None => return Ok(None),
        };
        Ok((!is_ready).then(|| format!("{kind} {}", Quoted(name))))
    }

    fn check_revision(&mut self, name: &Name, percent: u8) -> Result<bool, Finding> {
        let key = self.service(name);
        self.diagnostics.uses.insert(key.clone());
        if !self.exists(name) {
            let message = format!("revision {} does not exist", Quoted(name));
            let fix = "create a Service of that name, or correct it";
            return Err(Finding::error("RevisionMissing", message).fix(fix));
        }
        if let Some(abort) = self.abort_of(name).filter(|_| percent > 0) {
            return Err(aborted(abort));
        }
        let was_served = self.was_served(name);
        let was_proven = (self.status.configurations.iter()).any(|one| one.proven.contains(name));
        if !was_served {
            self.subscriptions.insert(Signal::Readiness(key.clone()));
        }
        Ok(was_served || was_proven || self.context.services.is_ready(&key))
    }

    /// Returns the revisions that the configuration is using.
    fn check_configuration(&mut self, name: &Name, spec: &Spec) -> Result<Vec<Name>, Finding> {
        let (services, key) = (self.context.services, self.service(name));
        if services.revisions(&self.configuration(name)).is_empty() && services.may_be_unread(&key)
        {
            let message = format!(
                "configuration {} was not supplied, and {key} stands in for it",
                Quoted(name)
            );
            self.diagnostics
                .report(Finding::note("ServiceAssumed", message).fix("add it to have it checked"));
        }
        let candidates = self.candidates(name);
        let Some(newest) = candidates.first() else {
            let message = format!("configuration {} has no revision", Quoted(name));
            let fix = "label a Service with gunwale.dev/configuration, or correct the name";
            return Err(Finding::error("ConfigurationMissing", message).fix(fix));
        };
        let stages = self.stages(name);
        match self.abort_of(newest.name) {
            Some(abort) if stages.is_empty() => Err(aborted(abort)),
            None if stages.is_empty() => {
                let newest = newest.name.clone();
                self.check_port(&newest, spec).map(|()| Vec::new())
            }
            _ => Ok(rollout::distribute(stages, 100)
                .into_iter()
                .map(|(name, _)| name.clone())
                .collect()),
        }
    }

    fn check_port(&mut self, revision: &Name, spec: &Spec) -> Result<(), Finding> {
        self.diagnostics
            .uses
            .extend(self.resolve(revision, spec).secrets);
        self.port_error(revision, spec).map_or(Ok(()), Err)
    }

    fn port_error(&self, revision: &Name, spec: &Spec) -> Option<Finding> {
        let mut findings = self.resolve(revision, spec).findings.into_iter();
        findings.find(Finding::is_error)
    }

    fn resolve(&self, revision: &Name, spec: &Spec) -> ResolvedPort {
        self.context.resolve(&self.service(revision), &spec.port)
    }

    fn wait_for(&mut self, target: String, before: Option<Wait>) -> Finding {
        let now = self.context.now;
        let same = before.filter(|wait| *wait.target == target);
        let since = same.map_or(whole_seconds(now), |wait| wait.since);
        let deadline = since.saturating_add(READY_DEADLINE).unwrap_or(since);
        let finding = if now < deadline {
            self.wake_by(Some(deadline));
            Finding::note(WAITING, format!("{target} has yet to have a ready pod"))
        } else {
            let message = format!("{target} had no ready pod within {}", Time(READY_DEADLINE));
            Finding::error("RevisionNotReady", message).fix("look at its pods")
        };
        self.status.waiting = Some(Wait {
            target: target.into(),
            since,
        });
        finding
    }

    /// A warning for each revision that is newer than its configuration's oldest in use, and is
    /// kept out by an abort or by its port.
    pub(super) fn rollout_warnings(&mut self, spec: &Spec) -> Vec<Finding> {
        let mut findings = Vec::new();
        for progress in self.status.configurations.clone() {
            let is_its =
                |target: &Target| target.configuration_name.as_ref() == Some(&progress.name);
            let target = (0..).zip(&spec.traffic).find(|(_, target)| is_its(target));
            let (Some((index, target)), Some(base)) = (target, progress.stages.first()) else {
                continue;
            };
            let location = FieldPath::Target(index).on(target.line);
            let candidates = self.candidates(&progress.name);
            let newer = (candidates.iter().map(|one| one.name.clone()))
                .take_while(|name| *name != base.revision_name);
            for name in Vec::from_iter(newer) {
                let abort = self.abort_of(&name).map(aborted);
                let finding = abort.or_else(|| self.check_port(&name, spec).err());
                findings.extend(finding.map(|finding| location.locate(finding.at_most_warning())));
            }
        }
        findings
    }

    /// Splits `percent` among a target's revisions. The result is empty if no revision is left.
    pub(super) fn shares(&self, target: &Target, percent: u8) -> Vec<(Name, u8)> {
        match target.source() {
            Some(Source::Revision(name)) if self.exists(name) => vec![(name.clone(), percent)],
            Some(Source::Configuration(name)) => {
                let stages = self.stages(name);
                let shares = rollout::distribute(stages, percent).into_iter();
                shares.map(|(name, share)| (name.clone(), share)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns the traffic split. The share of a missing or aborted target goes to the other
    /// targets.
    pub(super) fn traffic(&self, spec: &Spec) -> Vec<Traffic> {
        let can_serve = |target: &Target| {
            let is_aborted = target
                .revision_name
                .as_ref()
                .is_some_and(|name| self.abort_of(name).is_some());
            !is_aborted && !self.shares(target, 0).is_empty()
        };
        let weights = spec
            .traffic
            .iter()
            .map(|target| if can_serve(target) { target.percent } else { 0 });
        let percents = scale_to_100(weights.collect());
        let entries = spec
            .traffic
            .iter()
            .zip(percents)
            .flat_map(|(target, percent)| {
                let shares = self.shares(target, percent).into_iter();
                shares.map(|(revision_name, percent)| Traffic {
                    name: target.name.clone(),
                    revision_name,
                    configuration_name: target.configuration_name.clone(),
                    percent,
                })
            });
        entries.collect()
    }

    fn candidates<'b>(&'b self, configuration: &'b Name) -> Vec<Candidate<'b>> {
        let services = self.context.services;
        let revisions = services.revisions(&self.configuration(configuration));
        if revisions.is_empty() && services.may_be_unread(&self.service(configuration)) {
            return vec![Candidate {
                name: configuration,
                is_ready: true,
                is_reachable: true,
                is_aborted: false,
            }];
        }
        let candidates = revisions.into_iter().map(|service| Candidate {
            name: &service.meta.key.name,
            is_ready: services.is_ready(&service.meta.key),
            is_reachable: true,
            is_aborted: self.abort_of(&service.meta.key.name).is_some(),
        });
        candidates.collect()
    }

    fn exists(&self, revision: &Name) -> bool {
        self.context.services.may_be_unread(&self.service(revision))
            || self.context.services.get(&self.service(revision)).is_some()
    }

    fn stages(&self, configuration: &Name) -> &[Stage] {
        let mut all = self.status.configurations.iter();
        all.find(|progress| progress.name == *configuration)
            .map_or(&[], |progress| &progress.stages)
    }

    fn was_served(&self, revision: &Name) -> bool {
        (self.status.traffic.iter()).any(|entry| entry.revision_name == *revision)
    }

    fn abort_of(&self, revision: &Name) -> Option<&Abort> {
        self.status
            .aborted
            .iter()
            .find(|abort| abort.revision_name == *revision)
    }

    fn service(&self, revision: &Name) -> ObjectKey {
        self.route.sibling(Kind::Service, revision)
    }

    fn configuration(&self, name: &Name) -> Signal {
        let (namespace, name) = (self.route.namespace.clone(), name.clone());
        Signal::Configuration { namespace, name }
    }

    fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}

fn aborted(abort: &Abort) -> Finding {
    let message = format!(
        "revision {} was aborted: {}",
        Quoted(&abort.revision_name),
        abort.message.escape_debug()
    );
    let fix =
        "deploy a newer revision, or give the annotation gunwale.dev/retry-rollout a new value";
    Finding::error(ABORTED, message).fix(fix)
}

/// Keeps the proportions. The largest weight gets the remainder. All-zero weights stay zero.
fn scale_to_100(mut weights: Vec<u8>) -> Vec<u8> {
    let sum = |weights: &[u8]| weights.iter().map(|&weight| u32::from(weight)).sum::<u32>();
    let total = sum(&weights);
    if total == 0 {
        return weights;
    }
    for weight in &mut weights {
        *weight = (u32::from(*weight) * 100 / total) as u8;
    }
    let rest = (100 - sum(&weights)) as u8;
    if let Some(largest) = weights.iter_mut().max() {
        *largest += rest;
    }
    weights
}
