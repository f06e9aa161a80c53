//! The Ingress API, in two steps: each Ingress alone becomes a [`Plan`], then the plans that share
//! a host are merged.

mod annotations;
mod claims;
mod class;
mod matching;
mod merge;
mod plan;
mod planner;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::index::Index;
use super::secrets::Secrets;
use super::services::Services;
use super::{Options, Report};
use crate::api::{Finding, Ingress, IngressClass, Meta, Object, ObjectKey};
use crate::contain::contain;
use crate::model::{Change, HostPattern, WildcardDepth};
use class::Classes;
pub(super) use matching::host as read_host;
use merge::Scope;
use plan::Plan;

pub(super) struct Context<'a> {
    pub options: &'a Options,
    pub services: &'a mut Services,
    pub secrets: &'a mut Secrets,
    pub now: Timestamp,
}

impl Context<'_> {
    fn check_grant(&self, ingress: &Ingress, host: &HostPattern) -> Result<(), Finding> {
        let grants = &self.options.serving.grants;
        grants.check(&ingress.meta.key.namespace, host, WildcardDepth::OneLabel)
    }
}

#[derive(Default)]
pub(super) struct Ingresses {
    classes: Classes,
    /// Those of other classes too, because a class may become ours.
    all: BTreeMap<ObjectKey, Arc<Ingress>>,
    plans: BTreeMap<ObjectKey, Arc<Plan>>,
    /// By Service or Secret.
    users: Index<ObjectKey, Arc<Plan>>,
    /// Oldest first.
    claimants: Index<Scope, Arc<Plan>>,
    clashes_in_scope: BTreeMap<Scope, Vec<(ObjectKey, Finding)>>,
    clashes_of_ingress: Index<ObjectKey, Finding>,
    to_plan: BTreeSet<ObjectKey>,
    to_report: BTreeSet<ObjectKey>,
    classes_changed: bool,
}

impl Ingresses {
    pub(super) fn set(&mut self, key: ObjectKey, ingress: Option<Arc<Ingress>>) {
        let old = match &ingress {
            Some(ingress) => self.all.insert(key.clone(), ingress.clone()),
            None => self.all.remove(&key),
        };
        // Every status that we write comes back as an edit, which must not rebuild its hosts.
        if !old
            .zip(ingress)
            .is_some_and(|(old, new)| differ_only_in_status(&old, &new))
        {
            self.to_plan.insert(key.clone());
        }
        self.to_report.insert(key);
    }

    pub(super) fn set_class(&mut self, key: ObjectKey, class: Option<Arc<IngressClass>>) {
        self.classes.set(key.name, class);
        self.classes_changed = true;
    }

    /// Brings up to date whatever was `set` or uses a `changed` Service or Secret.
    pub(super) fn translate(
        &mut self,
        changed: &BTreeSet<ObjectKey>,
        mut context: Context<'_>,
        reports: &mut BTreeMap<ObjectKey, Option<Report>>,
    ) -> Vec<Change> {
        let users = changed.iter().flat_map(|key| self.users.get(key));
        self.to_plan.extend(users.map(|plan| plan.key.clone()));
        if std::mem::take(&mut self.classes_changed) {
            let moved = self.all.iter().filter(|(key, ingress)| {
                self.classes.is_ours(ingress, context.options) != self.plans.contains_key(key)
            });
            self.to_plan.extend(moved.map(|(key, _)| key.clone()));
        }

        let mut scopes = BTreeSet::new();
        for key in std::mem::take(&mut self.to_plan) {
            self.replan(key, &mut context, &mut scopes);
        }
        let changes = scopes
            .into_iter()
            .filter_map(|scope| self.merge(scope, context.now));
        let changes = changes.collect();
        for key in std::mem::take(&mut self.to_report) {
            let report = self.report(&key);
            reports.insert(key, report);
        }
        changes
    }

    fn replan(&mut self, key: ObjectKey, context: &mut Context<'_>, scopes: &mut BTreeSet<Scope>) {
        let ingress = self.all.get(&key);
        let ingress = ingress.filter(|ingress| self.classes.is_ours(ingress, context.options));
        let old = self.plans.remove(&key);
        let new = ingress.map(|ingress| {
            let plan = contain("translating", &key, || {
                Plan::new(ingress, old.as_deref(), context)
            });
            Arc::new(plan.unwrap_or_else(|| Plan::refusing(ingress, context)))
        });
        if let Some(plan) = old {
            for scope in merge::scopes(&plan) {
                self.claimants.remove(scope.clone(), plan.clone());
                scopes.insert(scope);
            }
            for used in &plan.uses {
                self.users.remove(used.clone(), plan.clone());
            }
            plan.ports().for_each(|port| context.services.release(port));
            plan.secrets().for_each(|key| context.secrets.release(key));
        }
        if let Some(plan) = new {
            for scope in merge::scopes(&plan) {
                self.claimants.insert(scope.clone(), plan.clone());
                scopes.insert(scope);
            }
            for used in &plan.uses {
                self.users.insert(used.clone(), plan.clone());
            }
            plan.ports().for_each(|port| context.services.hold(port));
            plan.secrets().for_each(|key| context.secrets.hold(key));
            self.plans.insert(key.clone(), plan);
        }
        self.to_report.insert(key);
    }

    fn merge(&mut self, scope: Scope, now: Timestamp) -> Option<Change> {
        let plans: Vec<&Plan> = self.claimants.get(&scope).map(Arc::as_ref).collect();
        let (change, clashes) = contain("merging", &scope, || merge::merge(&scope, &plans, now))
            .unwrap_or_else(|| merge::refuse(&scope, &plans));
        for (key, finding) in self.clashes_in_scope.remove(&scope).unwrap_or_default() {
            self.to_report.insert(key.clone());
            self.clashes_of_ingress.remove(key, finding);
        }
        for (key, finding) in &clashes {
            self.to_report.insert(key.clone());
            self.clashes_of_ingress.insert(key.clone(), finding.clone());
        }
        if !clashes.is_empty() {
            self.clashes_in_scope.insert(scope, clashes);
        }
        change
    }

    fn report(&self, key: &ObjectKey) -> Option<Report> {
        let (plan, ingress) = (self.plans.get(key)?, self.all.get(key)?);
        let findings = plan.findings.iter().chain(self.clashes_of_ingress.get(key));
        let mut findings: Vec<_> = findings.cloned().collect();
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.line));
        let object = Object::Ingress(ingress.clone());
        Some(Report { object, findings })
    }
}

fn differ_only_in_status(old: &Ingress, new: &Ingress) -> bool {
    let meta = Meta {
        resource_version: new.meta.resource_version.clone(),
        ..old.meta.clone()
    };
    let addresses = new.addresses.clone();
    *new == Ingress {
        meta,
        addresses,
        ..old.clone()
    }
}
