//! The objects that ask for a request's host and path, but have no rule there.

use std::collections::BTreeSet;

use super::explanation::NearMiss;
use super::shapes::{self, Reports};
use crate::api::{Object, gateway};
use crate::model::{HostPattern, Name, TableName};
use crate::proxy::{DryRun, Listening};
use crate::translate::Report;

pub(super) fn unserved(
    host: &str,
    listening: &Listening,
    result: &DryRun,
    reports: &Reports,
) -> Vec<NearMiss> {
    let (table, covering) = (
        listening.table(),
        BTreeSet::from_iter(HostPattern::Exact(host.into()).with_wildcards()),
    );
    let rules = table
        .routes()
        .filter(|(host, _)| host.as_ref().is_none_or(|host| covering.contains(host)));
    let present = BTreeSet::from_iter(rules.map(|(_, route)| &route.rule.origin));
    let has_own_rule = matches!(result.winner, Some((Some(HostPattern::Exact(_)), _)));
    let is_merged =
        [TableName::public(), TableName::internal()].contains(&listening.listener().table);

    let why = |report: &Report| {
        if let Some(conflict) = lost_conflict(report, result).filter(|_| is_merged) {
            return Some(conflict);
        }
        let is_absent =
            names(&report.object, host) && !present.contains(&report.object.key().origin());
        let worst = report
            .findings
            .iter()
            .rev()
            .max_by_key(|finding| finding.severity);
        match (is_canary(&report.object), worst) {
            _ if !is_absent => None,
            (true, _)
                if result
                    .winner
                    .as_ref()
                    .is_some_and(|(_, route)| route.split().is_some()) =>
            {
                Some("it is a canary on this host, so it gets a share of the traffic of its primary's rule".into())
            }
            (true, _) if !has_own_rule => {
                Some("it is a canary, which is served only with its primary".into())
            }
            // The finding is about another path.
            (_, Some(finding)) if finding.conflict.is_some() => None,
            (_, Some(finding)) => Some(format!(
                "it names this host, but has no rule here: {finding}"
            )),
            (_, None) => (!has_own_rule)
                .then(|| "it names this host, but has no rule on this listener".into()),
        }
    };
    let near_miss = |report: &Report| {
        let reason = why(report)?;
        Some(NearMiss {
            rule: None,
            object: shapes::Object::new(&report.object.key().origin(), reports),
            reason,
        })
    };
    reports.values().filter_map(near_miss).collect()
}

fn lost_conflict(report: &Report, result: &DryRun) -> Option<String> {
    let (host, winner) = result.winner.as_ref()?;
    let finding = report.findings.iter().find(|finding| {
        finding.conflict.as_deref().is_some_and(|(lost, path)| {
            Some(lost) == host.as_ref()
                && path.as_ref().is_none_or(|path| *path == winner.rule.path)
        })
    });
    Some(finding?.message.clone())
}

/// Checks the object as it is written, because it may not have been translated.
pub(super) fn names(object: &Object, host: &str) -> bool {
    let covers = |name: &Name| match name.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix),
        None => name.eq_ignore_ascii_case(host),
    };
    match object {
        Object::Ingress(ingress) => ingress
            .rules
            .iter()
            .filter_map(|rule| rule.host.as_ref())
            .any(covers),
        Object::TrafficRoute(route) => route.spec.domain.iter().any(covers),
        Object::KnativeIngress(ingress) => ingress
            .spec
            .rules
            .iter()
            .flat_map(|rule| &rule.hosts)
            .any(covers),
        Object::Gateway(resource) => {
            matches!(&resource.spec, gateway::Spec::Route(route) if route.hostnames.iter().any(covers))
        }
        _ => false,
    }
}

pub(super) fn is_canary(object: &Object) -> bool {
    matches!(object, Object::Ingress(ingress) if ingress.annotations.iter().any(|one| one.name.ends_with("/canary") && &*one.value != "false"))
}
