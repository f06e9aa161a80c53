//! The rules that nearly matched a request, and why each rule did not get it.

use std::sync::Arc;

use super::{Lookup, Route, Table};
use crate::model::{Condition, HostPattern, PathMatch, WildcardDepth};

/// A host within this edit distance may be the host that the user meant.
const MAX_HOST_EDITS: usize = 2;

pub struct Miss {
    pub host: HostPattern,
    pub route: Arc<Route>,
    pub reason: MissReason,
}

#[derive(Clone, PartialEq, Eq)]
pub enum MissReason {
    /// The path matches, but this condition does not hold.
    Unmet(Condition),
    Case,
    FinalSlash,
    /// The path begins with the prefix, in the middle of a segment.
    PartOfSegment,
    /// The request's path continues past the rule's exact path.
    Longer,
    /// The rule matches, but the winning rule has precedence.
    Outranked,
    /// The rule matches, but the winning rule's host is more specific.
    LessSpecific,
    /// The rule matches, but this more specific host does not let requests fall through.
    Hidden(HostPattern),
    /// The rule matches, but the request's host does not allow the rule's namespace.
    NotAllowed,
    /// The rule would match if its wildcard covered more labels.
    TooDeep,
    /// The rule would match, but its host is spelt slightly differently.
    OtherHost,
    /// The rule's host is spelt slightly differently, and none of that host's rules would match.
    OtherHostAndRule,
    /// The rule's path and the request's path have a common prefix of this many bytes.
    OtherPath(usize),
}

impl Table {
    /// Returns the host of the rule that [`Self::route`] picks, and the near misses, closest first.
    pub fn misses(&self, request: &Lookup<'_>) -> (Option<HostPattern>, Vec<Miss>) {
        let winner = self.route(request);
        let (mut winners_host, mut blocking_host, mut misses) = (None, None, Vec::new());
        let exact = HostPattern::Exact(request.host.into());
        let own = self.hosts.get(&exact);
        for (depth, pattern) in exact.with_wildcards().enumerate() {
            let Some(host) = self.hosts.get(&pattern) else {
                continue;
            };
            let is_too_deep = depth > 1
                && pattern != HostPattern::Any
                && host.wildcard_depth == WildcardDepth::OneLabel;
            let mut endpoints = host.oidc.as_deref().unwrap_or_default().iter();
            if winner.is_some_and(|winner| endpoints.any(|one| Arc::ptr_eq(winner, &one.route))) {
                winners_host = Some(pattern.clone());
            }
            for route in host.routes.iter() {
                if winner.is_some_and(|winner| Arc::ptr_eq(winner, route)) {
                    winners_host = Some(pattern.clone());
                    continue;
                }
                let reason = match (rule_miss_reason(route, request), &blocking_host) {
                    (None, _) if is_too_deep => MissReason::TooDeep,
                    (None, _) if winners_host.as_ref() == Some(&pattern) => MissReason::Outranked,
                    (None, _)
                        if own.is_some_and(|own| {
                            own.falls_through && !own.allows_fallback(route)
                        }) =>
                    {
                        MissReason::NotAllowed
                    }
                    (None, _) if winners_host.is_some() => MissReason::LessSpecific,
                    (None, blocking_host) => blocking_host
                        .clone()
                        .map_or(MissReason::Outranked, MissReason::Hidden),
                    (Some(reason), None) if !is_too_deep => reason,
                    (Some(_), _) => continue,
                };
                misses.push(Miss {
                    host: pattern.clone(),
                    route: route.clone(),
                    reason,
                });
            }
            let is_skipped = own.is_some_and(|own| {
                depth > 0
                    && own.is_owned()
                    && !host.routes.iter().any(|route| own.allows_fallback(route))
            });
            if !is_too_deep && !is_skipped && !host.falls_through {
                blocking_host.get_or_insert(pattern);
            }
        }
        if !matches!(winners_host, Some(HostPattern::Exact(_))) {
            misses.extend(self.on_similar_hosts(request));
        }
        // If a rule won, another path is a near miss only if it has more in common with the
        // request.
        let bar = winner
            .filter(|_| winners_host.is_some())
            .map(|winner| common_length(&winner.path, request.path));
        misses.retain(|miss| match miss.reason {
            MissReason::OtherPath(common) => bar.is_none_or(|bar| common > bar + 1),
            _ => true,
        });
        misses.sort_by_key(|miss| miss.reason.distance());
        (winners_host, misses)
    }

    /// Whether an exact host or a wildcard host covers the name.
    pub fn has_host(&self, name: &str) -> bool {
        let mut patterns = HostPattern::Exact(name.into()).with_wildcards();
        patterns.any(|pattern| pattern != HostPattern::Any && self.hosts.get(&pattern).is_some())
    }

    /// The closest host comes first. It is listed even if none of its rules would match.
    fn on_similar_hosts(&self, request: &Lookup<'_>) -> Vec<Miss> {
        let covering = Vec::from_iter(HostPattern::Exact(request.host.into()).with_wildcards());
        let edits = |pattern: &HostPattern| {
            let (name, asked) = match pattern {
                HostPattern::Exact(name) => (name, request.host),
                HostPattern::Wildcard(_) if covering.contains(pattern) => return None,
                HostPattern::Wildcard(suffix) => (suffix, request.host.split_once('.')?.1),
                HostPattern::Any => return None,
            };
            (name.len().abs_diff(asked.len()) <= MAX_HOST_EDITS)
                .then(|| strsim::osa_distance(name, asked))
                .filter(|edits| (1..=MAX_HOST_EDITS).contains(edits))
        };
        let mut similar: Vec<_> = (self.hosts.iter())
            .filter_map(|(pattern, host)| {
                Some((edits(&pattern)?, host.route(request), pattern, host))
            })
            .collect();
        similar.sort_by_cached_key(|(edits, route, pattern, _)| {
            (*edits, route.is_none(), pattern.clone())
        });
        let mut misses = Vec::new();
        for (_, matching, pattern, host) in similar {
            let routes = host.routes.iter().rev().filter(|_| misses.is_empty());
            let (route, reason) = match matching {
                Some(route) => (Some(route), MissReason::OtherHost),
                None => (
                    routes.max_by_key(|route| common_length(&route.path, request.path)),
                    MissReason::OtherHostAndRule,
                ),
            };
            misses.extend(route.map(|route| Miss {
                host: pattern,
                route: route.clone(),
                reason,
            }));
        }
        misses
    }
}

impl MissReason {
    pub fn is_other_host(&self) -> bool {
        matches!(self, Self::OtherHost | Self::OtherHostAndRule)
    }

    fn distance(&self) -> (u8, std::cmp::Reverse<usize>) {
        let (class, common) = match self {
            Self::Unmet(_) => (0, 0),
            Self::Case | Self::FinalSlash | Self::PartOfSegment | Self::Longer => (1, 0),
            Self::Outranked
            | Self::LessSpecific
            | Self::Hidden(_)
            | Self::NotAllowed
            | Self::TooDeep => (2, 0),
            Self::OtherPath(common) => (3, *common),
            Self::OtherHost | Self::OtherHostAndRule => (4, 0),
        };
        (class, std::cmp::Reverse(common))
    }
}

/// Returns `None` if the rule matches, ignoring its host.
fn rule_miss_reason(route: &Route, request: &Lookup<'_>) -> Option<MissReason> {
    let path = request.path;
    if route.matches_path(path) {
        return route
            .unmet_condition(request)
            .cloned()
            .map(MissReason::Unmet);
    }
    let text = route.path.text();
    let in_its_case = || {
        let (start, rest) = path.split_at_checked(text.len())?;
        start
            .eq_ignore_ascii_case(text)
            .then(|| format!("{text}{rest}"))
    };
    let with_other_ending = path
        .strip_suffix('/')
        .map_or_else(|| format!("{path}/"), str::to_owned);
    Some(match &route.path {
        _ if route.matches_path(&in_its_case().unwrap_or_else(|| path.to_ascii_lowercase())) => {
            MissReason::Case
        }
        _ if route.matches_path(&with_other_ending) => MissReason::FinalSlash,
        PathMatch::Prefix(_) if path.starts_with(text) => MissReason::PartOfSegment,
        PathMatch::Exact(_) if text != "/" && path.starts_with(text) => MissReason::Longer,
        other => MissReason::OtherPath(common_length(other, path)),
    })
}

fn common_length(rule: &PathMatch, path: &str) -> usize {
    let text = rule.text().trim_start_matches(|character| character != '/');
    text.bytes()
        .zip(path.bytes())
        .take_while(|(a, b)| a == b)
        .count()
}
