//! Groups the requests whose outcome changes in the same way.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::change::{Change, Example, Kind, Responsible};
use super::compare::compare;
use super::evaluate::evaluate;
use super::example::{example, resulting_urls};
use super::outcome::Outcome;
use super::request::{Decisions, Part, Request};
use super::settings::Setting;
use super::side::Side;
use super::view::View;
use super::words;
use crate::api::ObjectKey;

type Traces = [Vec<usize>; 2];
/// A change without its example and its hosts.
type Description = (Kind, String, String, Vec<String>, Vec<Responsible>);

pub(super) struct Classes<'a> {
    sides: [&'a Side; 2],
    pub edited: BTreeSet<&'a ObjectKey>,
    pub changes: Vec<Change>,
    by_description: HashMap<Description, usize>,
    by_traces: HashMap<Traces, Option<usize>>,
}

/// One request, and its outcome on each side.
pub(super) struct Comparison<'a, 'r> {
    pub decisions: Decisions<'a, 'r>,
    pub outcomes: [Outcome<'a>; 2],
}

impl<'a, 'r> Comparison<'a, 'r> {
    pub(super) fn new(views: &[View<'a>; 2], request: &'r Request) -> Self {
        let mut decisions = Decisions::new(request);
        let outcomes = views.each_ref().map(|view| evaluate(view, &mut decisions));
        Self {
            decisions,
            outcomes,
        }
    }

    fn traces(&self) -> Traces {
        self.outcomes.each_ref().map(|one| one.trace.clone())
    }
}

impl<'a> Classes<'a> {
    pub(super) fn new(sides: [&'a Side; 2]) -> Self {
        Self {
            sides,
            edited: words::edited_objects(sides),
            changes: Vec::new(),
            by_description: HashMap::default(),
            by_traces: HashMap::default(),
        }
    }

    /// The index of the request's change, or `None` if its outcome is the same.
    pub(super) fn of(
        &mut self,
        views: &[View<'a>; 2],
        comparison: &Comparison<'a, '_>,
    ) -> Option<usize> {
        let traces = comparison.traces();
        if let Some(&known) = self.by_traces.get(&traces) {
            return known;
        }
        let index = self
            .describe(views, comparison)
            .map(|(description, request)| {
                self.add(description, || {
                    example_on(views, &Comparison::new(views, &request).decisions)
                })
            });
        self.by_traces.insert(traces, index);
        index
    }

    /// The changes that [`Self::of`] has returned.
    pub(super) fn indexes_of_requests(&self) -> BTreeSet<usize> {
        self.by_traces.values().flatten().copied().collect()
    }

    /// Also returns the request that shows the change best.
    fn describe(
        &self,
        views: &[View<'a>; 2],
        comparison: &Comparison<'a, '_>,
    ) -> Option<(Description, Request)> {
        let mut request = comparison.decisions.request.clone();
        let [old, new] = &comparison.outcomes;
        let mut found = compare(self.sides, old, new);
        if found.has_other_url_edits {
            let (kind, detail) = match different_urls(views, comparison) {
                Some((detail, other)) => { request = other; (Kind::OtherChange, detail) }
                None => (
                    Kind::Undecided,
                    "the URL may be rewritten or redirected in another way, but no example was found"
                        .to_owned(),
                ),
            };
            found.kind = Some(found.kind.map_or(kind, |own| own.min(kind)));
            let is_relevant = kind == Kind::OtherChange || found.kind == Some(kind);
            found.details.extend(is_relevant.then_some(detail));
        }
        let mut kind = found.kind?;
        if let Some(test) = &comparison.decisions.supposition {
            found.details.push(format!(
                "this would be {}, but it depends on {test}, which cannot be analysed",
                kind.name()
            ));
            kind = Kind::Undecided;
        }
        let objects = words::responsible(self.sides, [old, new], &self.edited);
        let [before, after] = [old, new].map(words::outcome);
        Some(((kind, before, after, found.details, objects), request))
    }

    pub(super) fn add_setting(
        &mut self,
        setting: Setting,
        objects: Vec<Responsible>,
        example: impl FnOnce() -> Example,
    ) -> usize {
        let Setting {
            kind,
            before,
            after,
        } = setting;
        self.add((kind, before, after, Vec::new(), objects), example)
    }

    fn add(&mut self, description: Description, example: impl FnOnce() -> Example) -> usize {
        if let Some(&index) = self.by_description.get(&description) {
            return index;
        }
        let index = self.changes.len();
        self.by_description.insert(description.clone(), index);
        let (kind, before, after, details, objects) = description;
        self.changes.push(Change {
            kind,
            example: example(),
            before,
            after,
            details,
            hosts: BTreeSet::new(),
            objects,
            traffic: None,
        });
        index
    }
}

pub(super) fn example_on(views: &[View<'_>; 2], decisions: &Decisions<'_, '_>) -> Example {
    let usable = |view: &&View<'_>| view.listening.is_some() && !view.is_stream();
    let fallback = &views[usize::from(views[0].listening.is_none())];
    example(views.iter().find(usable).unwrap_or(fallback), decisions)
}

/// Whether two rewrites agree is not decided in general, so some paths of the class are tried.
fn different_urls<'a>(
    views: &[View<'a>; 2],
    comparison: &Comparison<'a, '_>,
) -> Option<(String, Request)> {
    let request = comparison.decisions.request;
    let separator = if request.path.ends_with('/') { "" } else { "/" };
    let endings = ["", "x", separator, &format!("{separator}x/y.z")].map(str::to_owned);
    let mut requests = Vec::from_iter(endings.map(|ending| Request {
        path: format!("{}{ending}", request.path),
        ..request.clone()
    }));
    let mut with_query = request.clone();
    (with_query.parts).insert(Part::Parameter("x".into()), "x".into());
    requests.push(with_query);
    requests.into_iter().find_map(|other| {
        let [old, new] = views.each_ref().map(|view| resulting_urls(view, &other));
        let differs = old != new && Comparison::new(views, &other).traces() == comparison.traces();
        let detail = format!("before, {}; after, {}", old.join(" or "), new.join(" or "));
        differs.then_some((detail, other))
    })
}
