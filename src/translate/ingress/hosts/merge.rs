//! Settles the claims of several objects on one thing. The oldest wins; losers get a finding.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use jiff::Timestamp;

use super::owners::Owners;
use super::plan::{DefaultBackend, DefaultBackendScope, HostKey, Plan, Route, Visibility};
use crate::api::{Finding, ObjectKey, Quoted};
use crate::model::{
    Action, Change, Filter, Host, HostPattern, PathMatch, Rule, TableName, WildcardDepth,
};
use crate::translate::core::virtual_host;

pub(crate) const CONFLICT: &str = "Conflict";

/// A part of the model that objects compete for. A certificate comes before its host's rules.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MergeScope {
    Certificate(HostPattern),
    Host(HostKey),
    Fallback,
}

impl std::fmt::Display for MergeScope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Certificate(host) => write!(f, "the certificates of {host}"),
            Self::Host(host_key) => write!(f, "the rules of {}", host_key.host),
            Self::Fallback => f.write_str("the default backends"),
        }
    }
}

pub(crate) type Conflicts = Vec<(ObjectKey, Finding)>;

pub(super) fn scopes(plan: &Plan) -> impl Iterator<Item = MergeScope> {
    let hosts = plan
        .hosts
        .iter()
        .map(|(host_key, _)| MergeScope::Host(host_key.clone()));
    let certificates = plan.certificates.iter();
    hosts
        .chain(certificates.map(|claim| MergeScope::Certificate(claim.host.clone())))
        .chain(plan.claims_fallback().then_some(MergeScope::Fallback))
}

/// `plans` are oldest first. Returns no change if the current configuration should stay for now.
pub(super) fn merge(
    scope: &MergeScope,
    plans: &[&Plan],
    owners: &Owners,
    has_wildcard_tls: bool,
    now: Timestamp,
) -> (Option<Change>, Conflicts) {
    let mut conflicts = Vec::new();
    let change = match scope {
        MergeScope::Certificate(pattern) => {
            certificate(pattern, plans, owners, now, &mut conflicts)
        }
        MergeScope::Host(host_key) => {
            let host = host(host_key, plans, owners, has_wildcard_tls, &mut conflicts);
            Some(Change::Host(
                host_key.visibility.table(),
                host_key.host.clone(),
                host,
            ))
        }
        MergeScope::Fallback => Some(fallback(plans, &mut conflicts)),
    };
    (change, conflicts)
}

/// Used after merging has panicked. All the plans get the error, because the cause is unknown.
pub(super) fn refuse(scope: &MergeScope, plans: &[&Plan]) -> (Option<Change>, Conflicts) {
    let rule = plans
        .first()
        .map(|plan| Rule::refusing(plan.key.origin(), PathMatch::Prefix("/".into())));
    let change = match scope {
        MergeScope::Certificate(_) => None,
        MergeScope::Host(host_key) => {
            let host = rule.map(|rule| host_with(vec![rule.into()]));
            Some(Change::Host(
                host_key.visibility.table(),
                host_key.host.clone(),
                host,
            ))
        }
        MergeScope::Fallback => Some(Change::Fallback(TableName::public(), rule)),
    };
    let conflicts = plans.iter().map(|plan| (plan.key.clone(), Finding::bug()));
    (change, conflicts.collect())
}

fn host(
    host_key: &HostKey,
    plans: &[&Plan],
    owners: &Owners,
    has_wildcard_tls: bool,
    conflicts: &mut Conflicts,
) -> Option<Host> {
    let is_public = host_key.visibility == Visibility::Public;
    let mut host = match plans {
        // A host that has only a certificate is served by the wildcards and default backends that
        // it allows.
        [] if is_public && owners.has_certificate_claim(&host_key.host) => Host {
            falls_through: true,
            ..host_with(Vec::new())
        },
        [] => return None,
        _ => host_with(rules(host_key, plans, has_wildcard_tls, conflicts)),
    };
    let spans_labels = |plan: &&Plan| {
        plan.host_config(host_key)
            .is_some_and(|one| one.spans_labels)
    };
    if plans.first().is_some_and(spans_labels) && plans.iter().all(spans_labels) {
        host.wildcard_depth = WildcardDepth::AnyLabels;
    }
    // A canary only takes a share of other rules' traffic, so alone it takes nothing.
    let is_canary = |plan: &&Plan| plan.host_config(host_key).is_some_and(|one| one.is_canary);
    host.falls_through |= plans.iter().all(is_canary);
    if is_public {
        host.fallback_namespaces = owners.fallback_namespaces(&host_key.host);
    }
    Some(host)
}

fn host_with(rules: Vec<Arc<Rule>>) -> Host {
    virtual_host(rules, WildcardDepth::OneLabel)
}

fn rules(
    host_key: &HostKey,
    plans: &[&Plan],
    has_wildcard_tls: bool,
    conflicts: &mut Conflicts,
) -> Vec<Arc<Rule>> {
    let oldest = plans[0];
    let may_share = |plan: &&Plan| *plan == oldest || !(plan.is_exclusive || oldest.is_exclusive);
    let (sharers, excluded): (Vec<_>, Vec<_>) = plans.iter().copied().partition(may_share);
    for plan in excluded {
        let finding = lost(&format!("host {}", host_key.host), plan, &oldest.key, false);
        conflicts.push((
            plan.key.clone(),
            finding.with_conflict(&host_key.host, None),
        ));
    }
    match oldest.is_exclusive {
        true => Vec::from_iter(
            oldest
                .routes(host_key)
                .iter()
                .map(|route| route.rule.clone()),
        ),
        false => ranked_rules(host_key, &sharers, has_wildcard_tls, conflicts),
    }
}

fn ranked_rules(
    host_key: &HostKey,
    plans: &[&Plan],
    has_wildcard_tls: bool,
    conflicts: &mut Conflicts,
) -> Vec<Arc<Rule>> {
    let mut configured = plans
        .iter()
        .filter(|plan| plan.host_config(host_key).is_some());
    if let Some(merge) = configured.find_map(|plan| plan.extras.as_ref()?.merge_host) {
        return merge(host_key, plans, has_wildcard_tls, conflicts);
    }
    let routes = plans
        .iter()
        .flat_map(|&plan| plan.routes(host_key).iter().map(move |route| (plan, route)));
    let ranked = rank(&host_key.host, routes.collect(), conflicts);
    let mut rules: Vec<_> = ranked.iter().map(|(_, route)| route.rule.clone()).collect();
    let root = PathMatch::Prefix("/".into());
    if rules.iter().all(|rule| rule.path != root) {
        rules.extend(own_default_backend(&host_key.host, plans, conflicts).map(|(_, rule)| rule));
    }
    rules
}

/// Sorts the routes by precedence, and drops each route that loses its path to another.
pub(crate) fn rank<'p, 'r>(
    host: &HostPattern,
    mut routes: Vec<(&'p Plan, &'r Route)>,
    conflicts: &mut Conflicts,
) -> Vec<(&'p Plan, &'r Route)> {
    // Stable, so that equal ranks stay in the order given.
    routes.sort_by_key(|(_, route)| route.rank);
    let mut winners = BTreeMap::new();
    routes.retain(|&(plan, route)| match winners.entry(&route.rule.path) {
        Entry::Vacant(entry) => {
            entry.insert((plan, &route.rule));
            true
        }
        Entry::Occupied(_) if route.rank.is_placeholder => false,
        Entry::Occupied(entry)
            if entry.get().0.key == plan.key
                && (route.merge_options.as_ref()).is_some_and(|one| one.may_repeat) =>
        {
            false
        }
        Entry::Occupied(entry) => {
            let (winning_plan, rule) = *entry.get();
            let (winner, loses_policy) = (&winning_plan.key, !winning_plan.has_policies_of(plan));
            let what = format!("path {} on host {host}", Quoted(rule.path.text()));
            let is_protected = |rule: &Rule| rule.own_and_delegated_filters().any(Filter::can_deny);
            let loses_protection =
                loses_policy || (is_protected(&route.rule) && !is_protected(rule));
            let is_harmless = same_effect(rule, &route.rule) && !loses_policy;
            let is_repeated = plan.follows_nginx && *winner == plan.key;
            let finding = match is_repeated && !is_harmless && !loses_protection {
                true => repeated_in_nginx(&what),
                false => lost(&what, plan, winner, is_harmless),
            };
            let mut finding = finding.with_conflict(host, Some(&rule.path));
            if loses_protection && rule.action != Action::Refuse {
                finding.message += ", which lacks this rule's access control, so the path is open";
                finding.fix =
                    format!("give {winner} the same access control, or take the path out of it");
            }
            conflicts.push((plan.key.clone(), route.location.locate(finding)));
            false
        }
    });
    routes
}

pub(crate) fn own_default_backend<'p>(
    host: &HostPattern,
    plans: &[&'p Plan],
    conflicts: &mut Conflicts,
) -> Option<(&'p Plan, Arc<Rule>)> {
    let default_backends = |plans| {
        default_backends(plans)
            .filter(|(_, default)| default.scope != DefaultBackendScope::Controller)
    };
    let (winner, chosen) =
        default_backends(plans).min_by_key(|(_, d)| d.scope == DefaultBackendScope::LastResort)?;
    for (plan, default) in default_backends(plans) {
        if default.scope != DefaultBackendScope::LastResort
            && !(same_effect(&default.rule, &chosen.rule) && winner.has_policies_of(plan))
        {
            let message = format!(
                "is not used on host {host}: that of the older {} is",
                winner.key
            );
            let finding =
                Finding::warning("DefaultBackendConflict", message).fix("remove one of them");
            conflicts.push((plan.key.clone(), default.locate(finding)));
        }
    }
    Some((winner, chosen.rule.clone()))
}

fn fallback(plans: &[&Plan], conflicts: &mut Conflicts) -> Change {
    let best = default_backends(plans).min_by_key(|(_, default)| default.scope);
    if let Some((winner, chosen)) = best {
        for (plan, default) in default_backends(plans) {
            if default.scope == DefaultBackendScope::Everywhere && plan != winner {
                let is_harmless =
                    same_effect(&default.rule, &chosen.rule) && winner.has_policies_of(plan);
                let finding = lost("the default backend", plan, &winner.key, is_harmless);
                conflicts.push((plan.key.clone(), default.locate(finding)));
            }
        }
    }
    let rule = best.map(|(winner, default)| {
        let mut rule = Rule::clone(&default.rule);
        if let Some(edit) = (plans.iter()).find_map(|plan| plan.extras.as_ref()?.edit_fallback) {
            edit((winner, &mut rule), plans, conflicts);
        }
        rule
    });
    Change::Fallback(TableName::public(), rule)
}

fn certificate(
    host: &HostPattern,
    plans: &[&Plan],
    owners: &Owners,
    now: Timestamp,
    conflicts: &mut Conflicts,
) -> Option<Change> {
    let claims = plans
        .iter()
        .flat_map(|plan| plan.claims(host).iter().map(move |claim| (plan, claim)))
        .filter(|(plan, claim)| {
            (claim.replaces_wildcard.as_ref())
                .is_none_or(|wildcard| owners.is_excluded(plan, wildcard))
        });
    let change = |new| Change::Certificate(TableName::public(), host.clone(), new);
    let is_unclaimed = claims.clone().next().is_none();
    let usable = claims.filter_map(|(plan, claim)| Some((plan, claim, claim.pair.as_ref()?)));
    let Some((winner, _, chosen)) = usable
        .clone()
        .min_by_key(|(_, claim, pair)| (!pair.is_valid_at(now), claim.replaces_wildcard.is_some()))
    else {
        // While a newly named Secret is fetched, the host keeps the certificate that it has.
        return is_unclaimed.then(|| change(None));
    };
    for (plan, claim, _) in usable.filter(|(_, claim, pair)| {
        claim.replaces_wildcard.is_none() && pair.certificate != chosen.certificate
    }) {
        let message = format!("is not used for {host}: a certificate of {} is", winner.key);
        let finding = Finding::warning("CertificateConflict", message)
            .fix("keep one certificate for each host");
        conflicts.push((plan.key.clone(), claim.location.locate(finding)));
    }
    let mut certificate = chosen.certificate.clone();
    if owners.is_enforced && matches!(host, HostPattern::Wildcard(_)) {
        Arc::make_mut(&mut certificate).namespace = Some(winner.key.namespace.clone());
    }
    Some(change(Some(certificate)))
}

fn default_backends<'a>(
    plans: &[&'a Plan],
) -> impl Iterator<Item = (&'a Plan, &'a DefaultBackend)> {
    plans
        .iter()
        .filter_map(|plan| Some((*plan, plan.default_backend.as_ref()?)))
}

fn same_effect(a: &Rule, b: &Rule) -> bool {
    (&a.action, &a.filters, &a.forward_options) == (&b.action, &b.filters, &b.forward_options)
}

/// nginx uses the first of an Ingress's equal paths too, so the switch changes nothing.
fn repeated_in_nginx(what: &str) -> Finding {
    let message = format!("{what} is taken by an earlier rule of this Ingress, as in nginx");
    Finding::note("Redundant", message).fix("remove one of them")
}

fn lost(what: &str, loser: &Plan, winner: &ObjectKey, is_harmless: bool) -> Finding {
    let winner = match *winner == loser.key {
        true => format!("an earlier rule of this {}", winner.kind.name()),
        false => format!("the older {winner}"),
    };
    let finding = match is_harmless {
        true => Finding::note(
            "Redundant",
            format!("{what} is routed the same way by {winner}"),
        ),
        false => Finding::error(CONFLICT, format!("{what} is taken by {winner}")),
    };
    finding.fix("remove one of them")
}
