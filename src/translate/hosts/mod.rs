//! Where the APIs meet, but for Gateway API. Each object alone becomes a [`Plan`]; the plans that
//! share a host are merged.

mod backend_tls;
mod canary;
mod merge;
mod plan;
mod regexes;
mod wishes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub(super) use backend_tls::ProxySsl;
pub(super) use canary::Canary;
pub(super) use merge::CONFLICT;
pub(super) use plan::{
    Claim, DefaultBackend, Extras, Place, Plan, Rank, Reach, Route, Side, Site, Spot,
};
pub(super) use wishes::{HostSetting, Latent, Wishes, with_settings};

use super::index::Index;
use super::secrets::Secrets;
use super::services::{Services, Signal};
use crate::api::{Finding, Meta, ObjectKey};
use crate::contain::contain;
use crate::model::{Change, HostPattern, PathMatch, TableName};
use merge::Scope;

#[derive(Default)]
pub(super) struct Hosts {
    plans: BTreeMap<ObjectKey, Arc<Plan>>,
    /// By Service or Secret.
    users: Index<ObjectKey, Arc<Plan>>,
    followers: Index<Signal, Arc<Plan>>,
    /// Oldest first.
    claimants: Index<Scope, Arc<Plan>>,
    clashes_in_scope: BTreeMap<Scope, Vec<(ObjectKey, Finding)>>,
    clashes_of_object: Index<ObjectKey, Finding>,
    to_merge: BTreeSet<Scope>,
    /// Of the plans' own listeners.
    listener_changes: Vec<Change>,
    /// The hosts that have a reception.
    received: BTreeSet<HostPattern>,
}

impl Hosts {
    pub(super) fn plan(&self, key: &ObjectKey) -> Option<&Plan> {
        self.plans.get(key).map(Arc::as_ref)
    }

    /// An older object that has the whole of a host, or its `/`.
    pub(super) fn older_owner(&self, site: &Site, meta: &Meta) -> Option<&ObjectKey> {
        let (ours, root) = (Plan::empty(meta), PathMatch::Prefix("/".into()));
        let has_root = |plan: &Plan| {
            plan.routes(site)
                .iter()
                .any(|route| route.rule.path == root && !route.rank.is_stand_in)
        };
        let mut older = self
            .claimants
            .get(&Scope::Host(site.clone()))
            .take_while(|plan| ***plan < ours);
        older
            .find(|plan| plan.is_exclusive || has_root(plan))
            .map(|plan| &plan.key)
    }

    /// The newer objects that follow the hosts of this one's plan.
    pub(super) fn rivals(&self, key: &ObjectKey) -> impl Iterator<Item = &ObjectKey> {
        self.plans.get(key).into_iter().flat_map(move |plan| {
            let followers = plan
                .hosts
                .iter()
                .flat_map(|(site, _)| self.followers.get(&Signal::Claims(site.host.clone())));
            followers
                .filter(move |other| *other > plan)
                .map(|other| &other.key)
        })
    }

    /// The objects that must be planned again.
    pub(super) fn dependants<'a>(
        &'a self,
        changed: &'a BTreeSet<ObjectKey>,
        signals: &'a BTreeSet<Signal>,
    ) -> impl Iterator<Item = ObjectKey> {
        let users = changed.iter().flat_map(|key| self.users.get(key));
        let followers = signals.iter().flat_map(|signal| self.followers.get(signal));
        users.chain(followers).map(|plan| plan.key.clone())
    }

    pub(super) fn set(
        &mut self,
        key: &ObjectKey,
        plan: Option<Plan>,
        services: &mut Services,
        secrets: &mut Secrets,
    ) {
        self.listener_changes.extend(plan::listener_changes(
            self.plans.get(key).map(Arc::as_ref),
            plan.as_ref(),
        ));
        if let Some(plan) = self.plans.remove(key) {
            for scope in merge::scopes(&plan) {
                self.claimants.remove(scope.clone(), plan.clone());
                self.to_merge.insert(scope);
            }
            for used in &plan.uses {
                self.users.remove(used.clone(), plan.clone());
            }
            for signal in &plan.follows {
                self.followers.remove(signal.clone(), plan.clone());
            }
            plan.ports().for_each(|port| services.release(port));
            plan.secrets().for_each(|key| secrets.release(key));
        }
        if let Some(plan) = plan.map(Arc::new) {
            for scope in merge::scopes(&plan) {
                self.claimants.insert(scope.clone(), plan.clone());
                self.to_merge.insert(scope);
            }
            for used in &plan.uses {
                self.users.insert(used.clone(), plan.clone());
            }
            for signal in &plan.follows {
                self.followers.insert(signal.clone(), plan.clone());
            }
            plan.ports().for_each(|port| services.hold(port));
            plan.secrets().for_each(|key| secrets.hold(key));
            self.plans.insert(key.clone(), plan);
        }
    }

    /// Merges whatever was `set`. `affected` gains the objects whose clashes may have changed.
    pub(super) fn merge(
        &mut self,
        now: Timestamp,
        affected: &mut BTreeSet<ObjectKey>,
    ) -> Vec<Change> {
        let mut changes = std::mem::take(&mut self.listener_changes);
        for scope in std::mem::take(&mut self.to_merge) {
            changes.extend(self.merge_scope(scope.clone(), now, affected));
            changes.extend(self.reception(&scope));
        }
        changes
    }

    /// Most hosts have never had one, and need no change to say so.
    fn reception(&mut self, scope: &Scope) -> Option<Change> {
        let Scope::Host(Site {
            side: Side::Public,
            host,
        }) = scope
        else {
            return None;
        };
        let plans: Vec<&Plan> = self.claimants.get(scope).map(Arc::as_ref).collect();
        let reception = wishes::reception(host, &plans);
        let is_news = self.received.remove(host) || reception.is_some();
        self.received
            .extend(reception.as_ref().map(|_| host.clone()));
        is_news.then(|| Change::Reception(TableName::public(), host.clone(), reception))
    }

    fn merge_scope(
        &mut self,
        scope: Scope,
        now: Timestamp,
        affected: &mut BTreeSet<ObjectKey>,
    ) -> Option<Change> {
        let plans: Vec<&Plan> = self.claimants.get(&scope).map(Arc::as_ref).collect();
        let (change, clashes) = contain("merging", &scope, || merge::merge(&scope, &plans, now))
            .unwrap_or_else(|| merge::refuse(&scope, &plans));
        // A host on both sides would otherwise lose a clash that its other side still has.
        let twin = scope
            .twin()
            .and_then(|twin| self.clashes_in_scope.get(&twin))
            .cloned();
        for (key, finding) in self.clashes_in_scope.remove(&scope).unwrap_or_default() {
            affected.insert(key.clone());
            self.clashes_of_object.remove(key, finding);
        }
        for (key, finding) in clashes.iter().chain(twin.iter().flatten()) {
            affected.insert(key.clone());
            self.clashes_of_object.insert(key.clone(), finding.clone());
        }
        if !clashes.is_empty() {
            self.clashes_in_scope.insert(scope, clashes);
        }
        change
    }

    /// The worst first. `None` for an object without a plan.
    pub(super) fn findings(&self, key: &ObjectKey) -> Option<Vec<Finding>> {
        let findings = self
            .plans
            .get(key)?
            .findings
            .iter()
            .chain(self.clashes_of_object.get(key));
        let mut findings: Vec<_> = findings.cloned().collect();
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.line));
        Some(findings)
    }
}
