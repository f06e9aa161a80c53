//! Measures a route against its budget, and makes the rules of a route that is over it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::builder::RankedRule;
use super::matching::{self, Matcher};
use crate::api::gateway::{Filter, Match, PathMatcher, Route};
use crate::api::{Kind, ObjectKey};
use crate::model::{HostPattern, PathMatch, Rule};
use crate::translate::core::budget::Amounts;
use crate::translate::core::host_name::read_host;
use crate::translate::core::services::route_backends::RULES_PER_REFERENCE;
use crate::translate::gateway::attach::{self, PARENT_KINDS};
use crate::translate::gateway::layout::Layout;
use crate::translate::gateway::resolver::{Context, Resolver};

/// A refused route with several hosts keeps its matches while they make at most this many rules.
const MAX_REFUSING_RULES: usize = 1024;

/// Returns `None` for a route that is left to another controller.
pub(crate) fn measure(
    key: &ObjectKey,
    route: &Route,
    layouts: &BTreeMap<ObjectKey, Layout>,
    context: &Context<'_>,
) -> Option<Amounts> {
    let hosts = count_hosts(key, route, layouts, context);
    let is_mesh = (route.parents.iter()).any(|parent| parent.kind == Ok(Kind::Service));
    let hosts = hosts.or((is_mesh || !context.is_cluster()).then_some(0))?;
    let mut usage = Amounts::default();
    usage.add_hosts(hosts);
    for rule in &route.rules {
        let mut backends = rule.backends.len().max(1);
        let kinds = rule.backends.iter().map(|backend| &backend.target.kind);
        backends += RULES_PER_REFERENCE
            * kinds
                .filter(|kind| **kind == Ok(Kind::TrafficRoute))
                .count();
        let of_backends = rule.backends.iter().flat_map(|backend| &backend.filters);
        for filter in rule.filters.iter().chain(of_backends) {
            match filter {
                Filter::Mirror { .. } | Filter::ExternalAuth(_) => backends += 1,
                Filter::Cors(cors) => usage.add_regex(&cors.origins.join("|")),
                _ => {}
            }
        }
        // The rules of a route that has no host are built too, to find their errors.
        usage.add_rules(rule.matches.len().max(1) * backends, hosts.max(1));
        (rule.matches.iter()).for_each(|one| add_regexes(one, &mut usage));
    }
    Some(usage)
}

/// A hostname counts once for each port. Returns `None` if this install serves no parent.
fn count_hosts(
    key: &ObjectKey,
    route: &Route,
    layouts: &BTreeMap<ObjectKey, Layout>,
    context: &Context<'_>,
) -> Option<usize> {
    let hostnames = route.hostnames.iter().flat_map(|name| read_host(name));
    let any = route.hostnames.is_empty().then_some(HostPattern::Any);
    let hostnames: Vec<_> = hostnames.chain(any).collect();
    let (mut resolver, mut hosts) = (Resolver::new(context), None);
    for reference in &route.parents {
        if let Some(parent) = reference.key(key, &PARENT_KINDS)
            && let Some((_, layout)) = attach::find_gateway(&parent, layouts, &mut resolver)
        {
            let hosts = hosts.get_or_insert_with(BTreeSet::new);
            let attached =
                attach::attach(key, &hostnames, &parent, reference, layout, &mut resolver);
            for attachment in attached.unwrap_or_default() {
                let table = &attachment.attach_point.table;
                hosts.extend(attachment.hosts.into_iter().map(|(host, _)| (table, host)));
            }
        }
    }
    hosts.map(|hosts| hosts.len())
}

fn add_regexes(spec: &Match, usage: &mut Amounts) {
    match &spec.path {
        PathMatcher::Regex(pattern) => usage.add_path_regex(pattern),
        PathMatcher::Grpc {
            service,
            method,
            is_regex,
        } if *is_regex || (service.is_none() && method.is_some()) => {
            let parts = [service, method].map(|part| part.as_deref().unwrap_or_default());
            usage.add_path_regex(&parts.join("/"));
        }
        _ => {}
    }
    let tests = spec.headers.iter().chain(&spec.queries);
    tests
        .filter(|test| test.is_regex)
        .for_each(|test| usage.add_regex(&test.value));
}

/// Returns rules that refuse at least the route's requests on each of its `hosts`.
pub(super) fn refusals(key: &ObjectKey, route: &Route, hosts: usize) -> Arc<[RankedRule]> {
    let everything = [Match::default()];
    let matches = route
        .rules
        .iter()
        .flat_map(|rule| match rule.matches.is_empty() {
            true => &everything[..],
            false => &rule.matches,
        });
    let mut matchers: Vec<_> = matches.filter_map(matching::read_without_regexes).collect();
    if hosts > 1 && matchers.len().saturating_mul(hosts) > MAX_REFUSING_RULES {
        matchers = Vec::from_iter(matchers.into_iter().reduce(cover_both));
    }
    let rules = matchers.into_iter().map(|matcher| RankedRule {
        rank: matcher.rank,
        rule: Arc::new(Rule {
            conditions: matcher.conditions,
            ..Rule::refusing(key.origin(), matcher.path)
        }),
    });
    rules.collect()
}

fn cover_both(one: Matcher, other: Matcher) -> Matcher {
    let pairs = one.path.text().chars().zip(other.path.text().chars());
    let common: String = pairs.map_while(|(a, b)| (a == b).then_some(a)).collect();
    Matcher {
        path: PathMatch::StartsWith(common.into()),
        conditions: Vec::new(),
        rank: one.rank.min(other.rank),
    }
}
