//! Finds the rules that are not the same on both sides. A request that matches none of them meets
//! the same rules in the same order, so it needs no closer look.

use foldhash::HashMap;

use crate::inspect::diff::view::{Rules, View};
use crate::model::{Action, Filter, Rule};
use crate::table::Route;

pub(super) fn changed_rules<'a>(before: &View<'a>, after: &View<'a>) -> Vec<&'a Route> {
    let is_same = |old: &Route, new: &Route| {
        old.rule == new.rule
            && (before.side.assumptions).agree_on(&after.side.assumptions, &old.rule)
            && (old.rule.backends().iter()).all(|backend| {
                let [old, new] = [before, after].map(|one| one.side.services.get(&backend.service));
                old == new
            })
    };
    let mut changed = Vec::new();
    compare(&before.rules, &after.rules, is_same, &mut changed);
    for (lookup, old) in &before.further {
        // A lookup that only one side has is reached only through a changed rule.
        if let Some(new) = after.further.get(lookup) {
            compare(old, new, is_same, &mut changed);
        }
    }
    if !changed.is_empty() {
        changed.extend(before.routes().filter(|route| matches_other_path(route)));
    }
    changed
}

fn compare<'a>(
    before: &Rules<'a>,
    after: &Rules<'a>,
    is_same: impl Fn(&Route, &Route) -> bool,
    changed: &mut Vec<&'a Route>,
) {
    fn identity(rule: &Rule) -> impl Eq + std::hash::Hash {
        (&rule.path, &rule.conditions, &rule.origin)
    }
    let pairs = before.routes.iter().zip(&after.routes);
    let common = pairs.take_while(|(old, new)| is_same(old, new)).count();
    let (before, after) = (&before.routes[common..], &after.routes[common..]);
    let ranked = after.iter().enumerate();
    let ranks = HashMap::from_iter(ranked.map(|(rank, route)| (identity(&route.rule), rank)));
    let mut next = 0;
    for &old in before {
        match ranks.get(&identity(&old.rule)) {
            Some(&rank) if rank >= next && is_same(old, after[rank]) => {
                changed.extend(&after[next..rank]);
                next = rank + 1;
            }
            _ => changed.push(old),
        }
    }
    changed.extend(&after[next..]);
}

/// Whether the rule can send a request to a rule that its own path does not match.
fn matches_other_path(route: &Route) -> bool {
    let all = route.with_descendants();
    let has = |test: fn(&Filter) -> bool| all.iter().any(|one| one.rule.filters.iter().any(test));
    let reroutes = (all.iter()).any(|one| matches!(one.rule.action, Action::Reroute(_)));
    has(Filter::matches_again) || (reroutes && has(Filter::is_rewrite))
}
