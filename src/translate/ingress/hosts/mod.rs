//! The host merge for every API except Gateway API. Each object becomes a [`Plan`], and the plans
//! that share a host are merged. Plans that the host's owner does not admit are left out.

mod consent;
mod disputes;
mod host_config;
mod merge;
mod owners;
mod plan;

mod vacancies;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use consent::{SHARE_HOST_WITH, read_consent};
pub use disputes::HOST_NOT_OWNED;
pub(crate) use host_config::{Canary, HostConfig, HostSetting, MergeOptions, ProxySsl};
pub(crate) use merge::{CONFLICT, Conflicts, own_default_backend, rank};
pub(crate) use plan::{
    Claim, DefaultBackend, DefaultBackendScope, Extras, FieldLocation, FieldPath, Plan, Rank,
    Route, Side, Site,
};

use crate::api::{Finding, Meta, ObjectKey};
use crate::catch_panic::catch_panic;
use crate::model::{Change, HostPattern, PathMatch, TableName};
use crate::translate::Serving;
use crate::translate::core::dependencies::Dependencies;
use crate::translate::core::index::Index;
use crate::translate::core::inputs::Cache;
use crate::translate::core::services::Signal;
use merge::Scope;
use owners::Owners;

#[derive(Default)]
pub(crate) struct Hosts {
    plans: BTreeMap<ObjectKey, Arc<Plan>>,
    pub(crate) owners: Owners,
    dependencies: Dependencies<Arc<Plan>>,
    followers: Index<Signal, Arc<Plan>>,
    /// Each scope's plans, oldest first.
    claimants: Index<Scope, Arc<Plan>>,
    conflicts_in_scope: BTreeMap<Scope, Vec<(ObjectKey, Finding)>>,
    /// Two scopes can give an object the same finding, and it lasts while either does.
    conflicts_of_object: Index<ObjectKey, (Finding, Scope)>,
    to_merge: BTreeSet<Scope>,
    /// Pending changes to the listeners that plans define.
    listener_changes: Vec<Change>,
    /// The hosts that have SNI settings.
    hosts_with_sni: BTreeSet<HostPattern>,
}

impl Hosts {
    pub(crate) fn new(serving: &Serving) -> Self {
        Self {
            owners: Owners::new(serving),
            ..Self::default()
        }
    }

    pub(crate) fn plan(&self, key: &ObjectKey) -> Option<&Plan> {
        self.plans.get(key).map(Arc::as_ref)
    }

    /// Returns an older object that has the whole host, or its `/`.
    pub(crate) fn older_owner(&self, site: &Site, meta: &Meta) -> Option<&ObjectKey> {
        let (ours, root) = (Plan::empty(meta), PathMatch::Prefix("/".into()));
        let has_root = |plan: &Plan| {
            plan.routes(site)
                .iter()
                .any(|route| route.rule.path == root && !route.rank.is_placeholder)
        };
        let mut older = self
            .claimants
            .get(&Scope::Host(site.clone()))
            .take_while(|plan| ***plan < ours)
            .filter(|plan| !self.owners.is_left_out(plan, &site.host));
        older
            .find(|plan| plan.is_exclusive || has_root(plan))
            .map(|plan| &plan.key)
    }

    /// Returns the newer objects that subscribe to the hosts of this object's plan.
    pub(crate) fn newer_claimants(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        let Some(plan) = self.plans.get(key) else {
            return Vec::new();
        };
        (plan.hosts.iter())
            .flat_map(|(site, _)| self.followers.get(&Signal::Claims(site.host.clone())))
            .filter(|other| *other > plan)
            .map(|other| other.key.clone())
            .collect()
    }

    /// The objects that must be planned again.
    pub(crate) fn dependants<'a>(
        &'a self,
        changed: &'a BTreeSet<ObjectKey>,
        signals: &'a BTreeSet<Signal>,
    ) -> impl Iterator<Item = ObjectKey> {
        let users = changed.iter().flat_map(|key| self.dependencies.users(key));
        let followers = signals.iter().flat_map(|signal| self.followers.get(signal));
        users.chain(followers).map(|plan| plan.key.clone())
    }

    pub(crate) fn set(&mut self, key: &ObjectKey, plan: Option<Plan>, cache: &mut Cache) {
        let (services, secrets) = (&mut cache.services, &mut cache.secrets);
        let changes = plan::listener_changes(self.plan(key), plan.as_ref());
        self.listener_changes.extend(changes);
        if let Some(plan) = self.plans.remove(key) {
            self.owners.remove(&plan);
            for scope in merge::scopes(&plan) {
                self.claimants.remove(scope.clone(), plan.clone());
                self.to_merge.insert(scope);
            }
            self.dependencies.remove(&plan, &plan.uses, secrets);
            for signal in &plan.follows {
                self.followers.remove(signal.clone(), plan.clone());
            }
            plan.ports().for_each(|port| services.release(port));
        }
        if let Some(plan) = plan.map(Arc::new) {
            self.owners.add(&plan);
            for scope in merge::scopes(&plan) {
                self.claimants.insert(scope.clone(), plan.clone());
                self.to_merge.insert(scope);
            }
            self.dependencies.add(&plan, &plan.uses, secrets);
            for signal in &plan.follows {
                self.followers.insert(signal.clone(), plan.clone());
            }
            plan.ports().for_each(|port| services.hold(port));

            self.plans.insert(key.clone(), plan);
        }
    }

    /// Decides who owns the hosts of whatever was `set`. `affected` gains the objects whose findings
    /// may have changed. Returns the objects that wait for one of those hosts, to be planned again.
    pub(crate) fn settle_owners(
        &mut self,
        now: Timestamp,
        affected: &mut BTreeSet<ObjectKey>,
    ) -> BTreeSet<ObjectKey> {
        let settled = self.owners.settle(now, affected);
        // Aliases and certificates for other hosts can depend on the host that an object is left out of.
        let moved = settled.moved.iter().filter_map(|key| self.plans.get(key));
        self.to_merge
            .extend(moved.flat_map(|plan| merge::scopes(plan)));
        let mut waiting = BTreeSet::new();
        for host in settled.hosts {
            let followers = self.followers.get(&Signal::Claims(host.clone()));
            waiting.extend(followers.map(|plan| plan.key.clone()));
            self.to_merge.insert(Scope::Host(Side::Public.site(host)));
        }
        waiting
    }

    /// The plans that take part in a scope, oldest first, and findings for some that do not.
    fn admitted(&self, scope: &Scope) -> (Vec<&Plan>, Conflicts) {
        let (owners, plans) = (&self.owners, self.claimants.get(scope).map(Arc::as_ref));
        let mut plans: Vec<_> = plans.collect();
        let mut conflicts = Conflicts::new();
        match scope {
            Scope::Certificate(host) => plans.retain(|plan| !owners.is_left_out(plan, host)),
            Scope::Fallback => plans.retain(|plan| !owners.is_left_out(plan, &HostPattern::Any)),
            Scope::Host(site @ Site { side, host }) => {
                let is_own = |plan: &Plan| {
                    *side == Side::Internal && owners.is_own_internal_name(plan, host)
                };
                if let Some(owner) = plans.iter().copied().find(|plan| is_own(plan)) {
                    let finding = || disputes::foreign_internal_name(host, owner);
                    let foreign = plans.extract_if(.., |plan| !is_own(plan));
                    conflicts.extend(foreign.map(|plan| (plan.key.clone(), finding())));
                } else {
                    // An alias would serve the rules of its target under a name that is not the owner's.
                    plans.retain(|plan| {
                        let target = plan.host_config(site).and_then(|one| one.alias_of.as_ref());
                        !(target.into_iter().chain([host]))
                            .any(|host| owners.is_left_out(plan, host))
                    });
                }
            }
        }
        (plans, conflicts)
    }

    /// Merges whatever was `set`. `affected` gains the objects whose clashes may have changed.
    pub(crate) fn merge(
        &mut self,
        now: Timestamp,
        affected: &mut BTreeSet<ObjectKey>,
    ) -> Vec<Change> {
        let mut changes = std::mem::take(&mut self.listener_changes);
        for scope in std::mem::take(&mut self.to_merge) {
            changes.extend(self.merge_scope(scope.clone(), now, affected));
            changes.extend(self.sni_config(&scope));
        }
        changes
    }

    /// Most hosts have never had SNI settings, and need no change.
    fn sni_config(&mut self, scope: &Scope) -> Option<Change> {
        let Scope::Host(Site {
            side: Side::Public,
            host,
        }) = scope
        else {
            return None;
        };
        let (plans, _) = self.admitted(scope);
        let sni_config = host_config::sni_config(host, &plans);
        let is_news = self.hosts_with_sni.remove(host) || sni_config.is_some();
        self.hosts_with_sni
            .extend(sni_config.as_ref().map(|_| host.clone()));
        is_news.then(|| Change::SniConfig(TableName::public(), host.clone(), sni_config))
    }

    fn merge_scope(
        &mut self,
        scope: Scope,
        now: Timestamp,
        affected: &mut BTreeSet<ObjectKey>,
    ) -> Option<Change> {
        let (plans, left_out) = self.admitted(&scope);
        let merging = || merge::merge(&scope, &plans, &self.owners, now);
        let (change, mut conflicts) = catch_panic("merging", &scope, merging)
            .unwrap_or_else(|| merge::refuse(&scope, &plans));
        conflicts.extend(left_out);
        for (key, finding) in self.conflicts_in_scope.remove(&scope).unwrap_or_default() {
            affected.insert(key.clone());
            self.conflicts_of_object
                .remove(key, (finding, scope.clone()));
        }
        for (key, finding) in &conflicts {
            affected.insert(key.clone());
            self.conflicts_of_object
                .insert(key.clone(), (finding.clone(), scope.clone()));
        }
        if !conflicts.is_empty() {
            self.conflicts_in_scope.insert(scope, conflicts);
        }
        change
    }

    /// Returns the findings, worst first, or `None` if the object has no plan.
    pub(crate) fn findings(&self, key: &ObjectKey) -> Option<Vec<Finding>> {
        let conflicts = self.conflicts_of_object.get(key);
        let mut findings = self.plans.get(key)?.findings.to_vec();
        findings.extend(self.owners.findings(key).cloned());
        findings.extend(BTreeSet::from_iter(conflicts.map(|(one, _)| one.clone())));
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.line));
        Some(findings)
    }
}
