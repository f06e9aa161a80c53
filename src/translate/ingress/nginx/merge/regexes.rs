//! How regexes change the order of a host's rules, following ingress-nginx.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::Finding;
use crate::model::{HostPattern, PathMatch};
use crate::translate::ingress::hosts::{CONFLICT, Conflicts, FieldPath, Plan, Route};

/// Orders `routes` for a stable sort by rank. They are oldest first.
///
/// With `all_are_regexes`, an Ingress has made a regex of every path on the host.
pub(super) fn arrange(
    host: &HostPattern,
    routes: &mut Vec<(&Plan, Route)>,
    all_are_regexes: bool,
    conflicts: &mut Conflicts,
) {
    if !routes.iter().any(|(_, route)| is_regex(route)) {
        return;
    }
    if all_are_regexes {
        drop_exact_roots(host, routes, conflicts);
        narrow_prefixes(routes);
    }
    lift_above_regexes(routes);
    routes.sort_by(|(_, a), (_, b)| {
        (text(b).cmp(&text(a))).then_with(|| is_exact_root(a).cmp(&is_exact_root(b)))
    });
}

fn is_regex(route: &Route) -> bool {
    matches!(route.rule.path, PathMatch::Regex(..))
}

fn written(route: &Route) -> Option<&str> {
    route.merge_options.as_ref()?.written.as_deref()
}

fn is_exact(route: &Route) -> bool {
    (route.merge_options.as_ref()).is_some_and(|merge_options| merge_options.is_exact)
}

fn is_exact_root(route: &Route) -> bool {
    is_exact(route) && written(route) == Some("/")
}

/// Among paths of equal length, the greatest text is tried first.
fn text(route: &Route) -> Option<&str> {
    match route.location.path {
        FieldPath::ServerSnippet => None,
        _ if is_regex(route) => written(route).or(Some(route.rule.path.text())),
        _ => Some(route.rule.path.text()),
    }
}

/// Every nginx server starts with a prefix `/`. As a regex, it hides a later exact `/`.
fn drop_exact_roots(
    host: &HostPattern,
    routes: &mut Vec<(&Plan, Route)>,
    conflicts: &mut Conflicts,
) {
    for (plan, route) in routes.extract_if(.., |(_, route)| is_exact_root(route)) {
        let message = format!(
            "the Exact path \"/\" gets no requests, as in nginx, because host {host} uses regexes"
        );
        let finding = Finding::error(CONFLICT, message)
            .fix("write the path /$ with use-regex, or use pathType Prefix");
        conflicts.push((plan.key.clone(), route.location.locate(finding)));
    }
}

/// A prefix `/a` that comes before an exact `/a` matches only `/a/`, and leaves `/a` to the exact
/// rule.
fn narrow_prefixes(routes: &mut [(&Plan, Route)]) {
    let mut later_exact = BTreeSet::new();
    for (_, route) in routes.iter_mut().rev() {
        let Some(merge_options) = &route.merge_options else {
            continue;
        };
        let Some(text) = merge_options
            .written
            .as_ref()
            .filter(|text| !text.ends_with('/'))
        else {
            continue;
        };
        if merge_options.is_exact {
            later_exact.insert(text.clone());
        } else if merge_options.as_regex.is_some()
            && later_exact.contains(text)
            && let PathMatch::Regex(pattern, ..) = &mut Arc::make_mut(&mut route.rule).path
        {
            *pattern = format!("{pattern}/").into();
        }
    }
}

fn lift_above_regexes(routes: &mut [(&Plan, Route)]) {
    let regexes = routes.iter().filter(|(_, route)| is_regex(route));
    let longest = regexes
        .map(|(_, route)| route.rank.length.0)
        .max()
        .unwrap_or(0);
    for (_, route) in routes {
        if (route.merge_options.as_ref())
            .is_some_and(|merge_options| merge_options.outranks_regexes)
        {
            route.rank.length.0 += longest;
        }
    }
}
