//! TrafficRoutes. The status is the only state. Each replica computes the next status from the
//! stored status and serves it. It then continues from its own status until the stored status
//! changes.

mod assign;
mod names;
mod planner;
mod rollout;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::core::budget::Amounts;
use super::ingress::context::Context;
use super::ingress::hosts::{CONFLICT, HOST_NOT_OWNED, Plan};
use crate::api::desired::{Outcome, Placeholder};
use crate::api::traffic_route::{Abort, Rollout, Status};
use crate::api::{
    ConditionResult, ConditionStatus, Finding, ObjectKey, TrafficRoute, whole_seconds,
};
use crate::model::{Action, Name, Rule, ServicePort};
pub(super) use names::NO_DOMAIN;

/// A new revision whose errors and latency decide whether it keeps its traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct CanaryRevision {
    pub route: ObjectKey,
    pub port: ServicePort,
    /// Differs after a retry, when earlier errors no longer count.
    pub attempt: Option<Name>,
    /// It has the limits.
    pub rollout: Rollout,
}

#[derive(Default)]
pub(super) struct TrafficRoutes {
    entries: BTreeMap<ObjectKey, Entry>,
    wakes: BTreeSet<(Timestamp, ObjectKey)>,
    under_analysis: BTreeSet<ObjectKey>,
    stale: BTreeSet<ObjectKey>,
}

struct Entry {
    /// The route as it was when it was last planned.
    route: Arc<TrafficRoute>,
    state: State,
    /// Aborts that this replica made and has not yet seen in the stored status. They survive
    /// another replica's write.
    own_aborts: Vec<Abort>,
}

struct State {
    status: Status,
    /// The last good spec is served instead of the current spec.
    is_stale: bool,
    placeholder: Option<Placeholder>,
    /// What the route does with a request to its domain, without its policies.
    rule: Rule,
    canary_revisions: Vec<CanaryRevision>,
    wake: Option<Timestamp>,
}

/// Counts the route's own name, and the name of each named target.
pub(super) fn measure(route: &TrafficRoute) -> Amounts {
    let (targets, mut usage) = (&route.spec.traffic, Amounts::default());
    let named = targets.iter().filter(|one| one.name.is_some()).count();
    usage.add_hosts(1 + named);
    usage.add_rules(targets.len() + named, 1);
    usage
}

impl TrafficRoutes {
    pub(super) fn plan(&mut self, route: &Arc<TrafficRoute>, context: &Context<'_>) -> Plan {
        let key = &route.meta.key;
        let known = self
            .remove(key)
            .filter(|entry| entry.route.meta.uid == route.meta.uid);
        let (mut status, mut own_aborts) = (route.status.clone(), Vec::new());
        if let Some(entry) = known {
            let is_retried = route.retry.is_some() && entry.route.retry != route.retry;
            if !is_retried {
                own_aborts = entry.own_aborts;
            }
            if entry.route.status == route.status {
                status = entry.state.status;
            }
        }
        if route.retry.is_some() && status.observed_retry != route.retry {
            status.aborted.clear();
        }
        status.observed_retry.clone_from(&route.retry);
        let is_in = |aborts: &[Abort], abort: &Abort| is_aborted(aborts, &abort.revision_name);
        let stored = &route.status;
        own_aborts
            .retain(|abort| stored.observed_retry != route.retry || !is_in(&stored.aborted, abort));
        for abort in &own_aborts {
            if !is_in(&status.aborted, abort) {
                status.aborted.push(abort.clone());
            }
        }

        let (plan, mut state) = planner::plan(route, status.clone(), context);
        if context.services.system.has_queries() {
            // The route will be planned again, and must start from the same status.
            state.status = status;
        }
        own_aborts.retain(|abort| is_in(&state.status.aborted, abort));
        self.wakes
            .extend(state.wake.map(|time| (time, key.clone())));
        self.under_analysis
            .extend((!state.canary_revisions.is_empty()).then(|| key.clone()));
        self.stale.extend(state.is_stale.then(|| key.clone()));
        let entry = Entry {
            route: route.clone(),
            state,
            own_aborts,
        };
        self.entries.insert(key.clone(), entry);
        plan
    }

    /// The action of a rule that has the planned route as its backend.
    pub(super) fn as_backend(&self, plan: &Plan) -> Option<Action> {
        let state = &self.entries.get(&plan.key)?.state;
        let mut rule = state.rule.clone();
        if let Some(policies) = &plan.policies {
            policies.apply(&mut rule, Action::Refuse);
        }
        Some(Action::delegate(rule, state.status.domain.clone()))
    }

    /// Completes the status, after conflicts with other objects are known.
    pub(super) fn build_status(
        &mut self,
        route: &TrafficRoute,
        findings: &[Finding],
        now: Timestamp,
    ) -> Option<Outcome> {
        let Entry {
            state, own_aborts, ..
        } = self.entries.get_mut(&route.meta.key)?;
        let condition = ready_condition(findings, &state.status);
        // The CRD's default conditions have no real transition time.
        let mut before = std::mem::take(&mut state.status.conditions);
        before.retain(|condition| condition.last_transition_time != Timestamp::UNIX_EPOCH);
        let conditions =
            ["AllTrafficAssigned", "Ready"].map(|kind| condition.condition(kind, &before, now));
        state.status.conditions = conditions.into();
        Some(Outcome {
            is_urgent: !own_aborts.is_empty(),
            placeholder: state.placeholder.clone(),
            ..Outcome::new(&state.status, &route.status)
        })
    }

    pub(super) fn abort(&mut self, revision: &CanaryRevision, cause: String, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(&revision.route) else {
            return;
        };
        entry.own_aborts.push(Abort {
            revision_name: revision.port.name.clone(),
            time: whole_seconds(now),
            message: cause.into(),
        });
        if let Some(time) = entry.state.wake.replace(now) {
            self.wakes.remove(&(time, revision.route.clone()));
        }
        self.wakes.insert((now, revision.route.clone()));
    }

    fn remove(&mut self, key: &ObjectKey) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        if let Some(time) = entry.state.wake {
            self.wakes.remove(&(time, key.clone()));
        }
        self.under_analysis.remove(key);
        self.stale.remove(key);
        Some(entry)
    }

    pub(super) fn forget(&mut self, key: &ObjectKey) {
        self.remove(key);
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Vec<ObjectKey> {
        let mut due = Vec::new();
        while self.next_wake().is_some_and(|time| time <= now) {
            due.extend(self.wakes.pop_first().map(|(_, key)| key));
        }
        due
    }

    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        self.wakes.first().map(|(time, _)| *time)
    }

    pub(super) fn canary_revisions(&self) -> impl Iterator<Item = &CanaryRevision> {
        let entries = self
            .under_analysis
            .iter()
            .filter_map(|key| self.entries.get(key));
        entries.flat_map(|entry| &entry.state.canary_revisions)
    }

    pub(super) fn stale_count(&self) -> usize {
        self.stale.len()
    }
}

/// `findings` are worst first.
fn ready_condition(findings: &[Finding], status: &Status) -> ConditionResult {
    // An abort no longer decides once a newer revision is on its way.
    let is_rolled_back = (status.configurations.iter())
        .filter_map(|progress| progress.proven.first())
        .any(|newest| is_aborted(&status.aborted, newest));
    let decisive = findings.iter().find(|finding| match finding.reason {
        _ if finding.is_error() => true,
        assign::ABORTED => is_rolled_back,
        reason => reason == assign::WAITING,
    });
    if let Some(finding) = decisive {
        let (truth, reason) = match finding.reason {
            assign::WAITING => (ConditionStatus::Unknown, finding.reason),
            CONFLICT | HOST_NOT_OWNED => (ConditionStatus::False, "DomainConflict"),
            reason => (ConditionStatus::False, reason),
        };
        return ConditionResult::new(truth, reason, finding.to_string());
    }
    let tops = status
        .configurations
        .iter()
        .filter_map(|progress| Some((progress, progress.stages.last()?)));
    match tops.into_iter().find(|(_, top)| top.percent < 100) {
        Some((progress, top)) => {
            let reason = if progress.since.is_some() {
                "RollingOut"
            } else {
                "RolloutPaused"
            };
            let message = format!(
                "{} has {}% of {}",
                top.revision_name, top.percent, progress.name
            );
            ConditionResult::new(ConditionStatus::True, reason, message)
        }
        None => ConditionResult::new(ConditionStatus::True, "Assigned", ""),
    }
}

fn is_aborted(aborts: &[Abort], revision: &Name) -> bool {
    aborts.iter().any(|abort| abort.revision_name == *revision)
}
