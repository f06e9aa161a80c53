//! Merges the rules of all routes for one host of one table.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::layout::Layout;
use super::listener::HostKey;
use super::route::Plan;
use crate::api::ObjectKey;
use crate::catch_panic::catch_panic;
use crate::model::{Change, Host, PathMatch, Rule, WildcardDepth};
use crate::translate::core::index::Index;
use crate::translate::core::virtual_host;

#[derive(Default)]
pub(super) struct VirtualHosts {
    /// Each host's plans, oldest first.
    claimants: Index<HostKey, Arc<Plan>>,
    /// The listeners' hostnames. A request falls through to wider hosts until it reaches a
    /// listener's hostname.
    barriers: BTreeSet<HostKey>,
    to_merge: BTreeSet<HostKey>,
    /// The hosts whose last merge panicked.
    failed: BTreeSet<HostKey>,
}

impl VirtualHosts {
    pub(super) fn replace_listeners(&mut self, old: Option<&Layout>, new: Option<&Layout>) {
        let [old, new] = [old, new].map(|layout| {
            layout
                .iter()
                .flat_map(|layout| layout.hostnames.keys())
                .collect::<BTreeSet<_>>()
        });
        for &host_key in old.symmetric_difference(&new) {
            if !self.barriers.remove(host_key) {
                self.barriers.insert(host_key.clone());
            }
            self.to_merge.insert(host_key.clone());
        }
    }

    pub(super) fn insert(&mut self, plan: &Arc<Plan>) {
        for claim in &plan.claims {
            self.claimants.insert(claim.host_key.clone(), plan.clone());
            self.to_merge.insert(claim.host_key.clone());
        }
    }

    pub(super) fn remove(&mut self, plan: &Arc<Plan>) {
        for claim in &plan.claims {
            self.claimants.remove(claim.host_key.clone(), plan.clone());
            self.to_merge.insert(claim.host_key.clone());
        }
    }

    /// `affected` gains the routes whose findings may have changed.
    pub(super) fn merge(&mut self, affected: &mut BTreeSet<ObjectKey>) -> Vec<Change> {
        let mut changes = Vec::new();
        for host_key in std::mem::take(&mut self.to_merge) {
            let merged = catch_panic("merging", &host_key.1, || self.host(&host_key));
            if self.failed.remove(&host_key) || merged.is_none() {
                affected.extend(self.claimants.get(&host_key).map(|plan| plan.key.clone()));
            }
            self.failed
                .extend(merged.is_none().then(|| host_key.clone()));
            let host = merged.unwrap_or_else(|| self.refusing_host(&host_key));
            changes.push(Change::Host(host_key.0, host_key.1, host));
        }
        changes
    }

    pub(super) fn has_failed(&self, plan: &Plan) -> bool {
        self.failed
            .iter()
            .any(|host_key| plan.claim(host_key).is_some())
    }

    /// Refuses every request after a panic, so that none falls through to a wider host.
    fn refusing_host(&self, host_key: &HostKey) -> Option<Host> {
        let oldest = self.claimants.get(host_key).next();
        let rule =
            oldest.map(|plan| Rule::refusing(plan.key.origin(), PathMatch::Prefix("/".into())));
        let rules = Vec::from_iter(rule.map(Arc::new));
        (!rules.is_empty() || self.barriers.contains(host_key))
            .then(|| virtual_host(rules, WildcardDepth::AnyLabels))
    }

    fn host(&self, host_key: &HostKey) -> Option<Host> {
        let claims = self
            .claimants
            .get(host_key)
            .filter_map(|plan| plan.claim(host_key));
        let mut rules: Vec<_> = claims
            .flat_map(|claim| claim.rules.iter().map(|ranked| (claim.distance, ranked)))
            .collect();
        // Stable, so that equal ranks stay in order of age and then as written.
        rules.sort_by_key(|(distance, ranked)| (*distance, ranked.rank));
        let is_barrier = self.barriers.contains(host_key);
        let rules = Vec::from_iter(rules.iter().map(|(_, ranked)| ranked.rule.clone()));
        (is_barrier || !rules.is_empty()).then(|| Host {
            falls_through: !is_barrier,
            ..virtual_host(rules, WildcardDepth::AnyLabels)
        })
    }
}
