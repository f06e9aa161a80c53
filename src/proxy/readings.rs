//! Backends differ on `%2F`, `\`, `;` and `//`. We forward those as sent, since some need them,
//! provided that no way of reading them leads somewhere the request's rule does not expose.

use crate::model::{Action, Filter, Rule, remove_dot_segments};
use crate::table::{Lookup, Route, Table};
use crate::wire::readings;

pub(super) fn all_agree(table: &Table, request: &Lookup<'_>, chosen: &Route) -> bool {
    readings::is_plain(request.path)
        || other_readings(request.path).all(|path| {
            table
                .route(&Lookup {
                    path: &path,
                    ..*request
                })
                .is_some_and(|other| grants_no_more(chosen, other, &path))
        })
}

/// Whether serving `path` by `chosen` reaches only what is exposed, though `other` is its rule.
fn grants_no_more(chosen: &Route, other: &Route, path: &str) -> bool {
    let (ours, theirs) = (&chosen.rule, &other.rule);
    let is_closed = other.is_refused
        || matches!(
            theirs.action,
            Action::Respond(..) | Action::Redirect(_) | Action::Fail
        );
    guards(ours).eq(guards(theirs))
        && (ours.action == theirs.action || (!is_closed && chosen.matches_path(path)))
}

fn guards(rule: &Rule) -> impl Iterator<Item = &Filter> {
    rule.filters.iter().filter(|filter| filter.is_guard())
}

fn other_readings(path: &str) -> impl Iterator<Item = String> {
    readings::others(path).flat_map(|reading| [remove_dot_segments(&reading), reading])
}
