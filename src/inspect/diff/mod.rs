//! Finds the requests whose outcome differs between two configurations.
//!
//! There are endless requests, but the rules can tell only a few groups apart. One host and one path
//! stand for each group. `search` then varies the method, the headers and the client until it has
//! taken every way through the rules.

mod access;
mod assumptions;
mod automaton;
mod change;
mod classes;
mod compare;
mod effects;
mod evaluate;
mod example;
mod listeners;
mod outcome;
mod replay;
mod request;
mod search;
mod settings;
mod side;
mod solver;
mod view;
mod words;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub(crate) use change::{Change, Example, Kind, Responsible, SideName};
pub(crate) use replay::{BackendReport, Format, RequestLog, Summary, compare_backends, parse_host};
pub(crate) use side::Side;

use crate::api::ObjectKey;
use crate::model::{HostPattern, TableName};
use crate::proxy::Listening;
use classes::{Classes, example_on};
use listeners::{Entry, HostExample, ListenerPair, Listeners};
use request::{Decisions, Request};
use settings::Setting;
use view::View;

const UNKNOWN_HOST: &str = "other.invalid";

pub(crate) struct Diff<'a> {
    sides: [&'a Side; 2],
    listeners: Listeners<'a>,
    classes: Classes<'a>,
    notes: BTreeSet<String>,
    requests: Option<Summary>,
}

pub(crate) struct Report {
    /// The worst change comes first.
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
    /// It is set if logs were replayed.
    pub requests: Option<Summary>,
}

impl<'a> Diff<'a> {
    pub(crate) fn new(before: &'a Side, after: &'a Side) -> Self {
        let sides = [before, after];
        let mut diff = Self {
            sides,
            listeners: Listeners::new(sides),
            classes: Classes::new(sides),
            notes: BTreeSet::new(),
            requests: None,
        };
        let (hosts, is_complete) = diff.listeners.host_examples();
        // An example with a real host is easier to try than one for a wildcard.
        let mut hosts = Vec::from_iter(hosts);
        hosts.sort_by_key(|(_, example)| (example.pattern == "*", example.pattern.contains('*')));
        for (host, example) in &hosts {
            diff.compare_host(host, example);
        }
        if !is_complete && !diff.classes.edited.is_empty() {
            let setting = too_complex("the regexes for hosts are too large to analyse");
            diff.add_general(setting, 0, None);
        }
        for index in 0..diff.listeners.all.len() {
            if let Some(setting) = settings::listener(&diff.listeners.all[index]) {
                diff.add_general(setting, index, None);
            }
        }
        for key in diff.classes.edited.clone() {
            if let Some(setting) = settings::incomplete_object(sides, key) {
                diff.add_general(setting, 0, Some(key));
            } else if settings::is_refused_on_both_sides(sides, key) {
                diff.notes.insert(format!(
                    "{key} is edited, but has an error before and after. `gunwale check` shows it."
                ));
            }
        }
        diff
    }

    pub(crate) fn into_report(self) -> Report {
        let mut changes = self.classes.changes;
        let traffic = |change: &Change| {
            change
                .traffic
                .as_ref()
                .map(|one| (one.requests, one.max_requests))
        };
        changes.sort_by_key(|change| (change.kind, Reverse(traffic(change))));
        Report {
            changes,
            notes: self.notes.into_iter().collect(),
            requests: self.requests,
        }
    }

    fn views(&self, sides: [Option<&'a Listening>; 2], host: &str) -> [View<'a>; 2] {
        [0, 1].map(|index| View::new(self.sides[index], sides[index], host))
    }

    fn compare_host(&mut self, host: &str, example: &HostExample) {
        let entries = self.listeners.entries(host, &example.listeners);
        let has_moved = entries.iter().any(|entry| entry.has_moved);
        for entry in entries {
            let views = self.views(entry.sides, host);
            if entry.has_moved {
                self.note_move(entry, &example.pattern);
            } else if has_moved && has_only_self_signed_https(&views) {
                let pattern = example.pattern.escape_debug();
                self.notes.insert(format!(
                    "HTTPS for {pattern} was not compared, because the Ingress has no certificate."
                ));
                continue;
            }
            let mut found = match search::is_unchanged(&views) {
                true => search::SearchResult::default(),
                false => search::search(&views, &mut self.classes),
            };
            let unfinished = found.unfinished.take().map(|path| {
                let setting = too_complex("the rules have too many combinations to try them all");
                (setting, path)
            });
            let certificate = settings::certificate(&views).map(|setting| (setting, "/".into()));
            for (setting, path) in unfinished.into_iter().chain(certificate) {
                let request = Request::new(path);
                let example = || example_on(&views, &Decisions::new(&request));
                (found.changes).insert(self.classes.add_setting(setting, Vec::new(), example));
            }
            for index in found.changes {
                (self.classes.changes[index].hosts).insert(example.pattern.clone());
            }
        }
    }

    fn note_move(&mut self, entry: Entry<'_>, pattern: &str) {
        let [from, to] = (entry.sides).map(|one| one.map_or("", |one| &*one.listener().name));
        self.notes.insert(format!(
            "{} moves from the listener {} to the listener {}. Its DNS record must lead there.",
            pattern.escape_debug(),
            from.escape_debug(),
            to.escape_debug()
        ));
    }

    /// Adds a change that is not about particular rules. Its example is a request for the object's
    /// first rule, or else for the listener.
    fn add_general(&mut self, setting: Setting, listener: usize, object: Option<&ObjectKey>) {
        let of_object = |pair: &ListenerPair<'a>| {
            let (table, origin) = (pair.sides[1]?.table(), object?.origin());
            let (host, route) = table.routes().find(|(_, one)| one.rule.origin == origin)?;
            let Some(HostPattern::Exact(host)) = host else {
                return None;
            };
            Some((
                pair.sides,
                host.to_string(),
                route.rule.path.text().to_owned(),
            ))
        };
        let all = &self.listeners.all;
        let unknown = || (all[listener].sides, UNKNOWN_HOST.into(), "/".into());
        let (sides, host, path) = all.iter().find_map(of_object).unwrap_or_else(unknown);
        let (views, request) = (self.views(sides, &host), Request::new(path));
        let objects = Vec::from_iter(object.map(|key| words::whole_object(self.sides, key)));
        let example = || {
            let mut example = example_on(&views, &Decisions::new(&request));
            if host == UNKNOWN_HOST {
                example.command.clear();
            }
            example
        };
        self.classes.add_setting(setting, objects, example);
    }
}

fn too_complex(cause: &str) -> Setting {
    Setting {
        kind: Kind::Undecided,
        before: "not known".into(),
        after: format!("not known, because {cause}"),
    }
}

/// The listener for Ingresses serves every host over HTTPS, if need be with a certificate that no
/// client accepts. A Gateway does not.
fn has_only_self_signed_https(views: &[View<'_>; 2]) -> bool {
    views.iter().all(|view| {
        let is_for_ingresses = |one: &Listening| one.listener().table == TableName::public();
        view.has_tls()
            && view.listening.is_some_and(is_for_ingresses)
            && view.tls.certificate.is_none()
            && view.tls.missing_secret.is_none()
    })
}
