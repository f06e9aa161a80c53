//! Tries one request for each way through a host's rules that meets a changed rule.

mod changed_rules;
mod paths;

use std::collections::{BTreeSet, VecDeque};
use std::ptr;

use foldhash::HashSet;

use super::automaton::Syntax;
use super::classes::{Classes, Comparison};
use super::request::Request;
use super::solver;
use super::view::View;
use changed_rules::changed_rules;
use paths::PathTests;

/// Conditions on different headers multiply the ways through a host's rules.
const MAX_REQUESTS_PER_PATH: usize = 20_000;
const MAX_REQUESTS_PER_HOST: usize = 1_000_000;

#[derive(Default)]
pub(super) struct SearchResult {
    /// Indexes into [`Classes::changes`].
    pub changes: BTreeSet<usize>,
    /// A path for which not every request could be tried.
    pub unfinished: Option<String>,
}

/// Whether every request has the same outcome on both sides, judging by the rules alone.
pub(super) fn is_unchanged(views: &[View<'_>; 2]) -> bool {
    has_same_handshake(views) && changed_rules(&views[0], &views[1]).is_empty()
}

fn has_same_handshake([old, new]: &[View<'_>; 2]) -> bool {
    (old.is_stream(), old.tls.clients) == (new.is_stream(), new.tls.clients)
        && old.tls.mode == new.tls.mode
}

pub(super) fn search<'a>(views: &[View<'a>; 2], classes: &mut Classes<'a>) -> SearchResult {
    let mut found = SearchResult::default();
    let changed = match has_same_handshake(views) {
        true => changed_rules(&views[0], &views[1]),
        false => Vec::from_iter(views.iter().flat_map(View::routes)),
    };
    if changed.is_empty() {
        return found;
    }
    let (mut tests, mut required) = (PathTests::default(), PathTests::default());
    changed.iter().for_each(|route| required.add_match(route));
    for route in views.iter().flat_map(View::routes) {
        tests.add_match(route);
        for one in route.with_descendants() {
            (one.rule.filters.iter()).for_each(|filter| tests.add_filter(filter, &views[0].host));
        }
    }
    let mut listeners = views.iter().filter_map(|view| view.listening);
    let syntax = match listeners.all(|one| one.listener().http_options.matches_decoded_path) {
        true => Syntax::MergedPath,
        false => Syntax::Path,
    };
    let paths = tests.examples(syntax, &required);
    found.unfinished = paths.is_incomplete.then(|| "/".to_owned());

    let changed = HashSet::from_iter(changed.into_iter().map(ptr::from_ref));
    let meets_changed_rule = |path: &String| {
        let lists = (views.iter()).flat_map(|view| view.further.values().chain([&view.rules]));
        let mut routes = lists.flat_map(|rules| rules.candidates(path));
        routes.any(|route| changed.contains(&ptr::from_ref(route)))
    };
    let (mut left, mut supposed) = (MAX_REQUESTS_PER_HOST, Vec::new());
    for path in paths.texts.into_iter().filter(meets_changed_rule) {
        let mut queue = VecDeque::from([(Request::new(path.clone()), 0)]);
        let (mut queued, mut is_finished) = (1, true);
        while let Some((request, first_open)) = queue.pop_front() {
            let comparison = Comparison::new(views, &request);
            let made = &comparison.decisions.made;
            // Each test that no earlier request has varied gets a request with the other result.
            for (index, (test, result)) in made.iter().enumerate().skip(first_open) {
                if queued >= MAX_REQUESTS_PER_PATH.min(left) {
                    is_finished = false;
                    break;
                }
                let other = solver::with_result(&request, &made[..index], test, !result);
                is_finished &= other.is_ok();
                if let Ok(Some(other)) = other {
                    queued += 1;
                    queue.push_back((other, index + 1));
                }
            }
            match comparison.decisions.supposition {
                None => found.changes.extend(classes.of(views, &comparison)),
                Some(_) => supposed.push(request.clone()),
            }
        }
        left = left.saturating_sub(queued);
        if !is_finished {
            found.unfinished.get_or_insert(path);
        }
    }
    // These come last, so that a class with a real example is not reported as undecided.
    for request in &supposed {
        (found.changes).extend(classes.of(views, &Comparison::new(views, request)));
    }
    found
}
