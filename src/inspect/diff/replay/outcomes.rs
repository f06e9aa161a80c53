//! Every outcome that a logged request can have on one listener. Requests that meet the same rules
//! and pass the same tests share one result, so most lines are not followed through the rules.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::ptr;
use std::rc::Rc;

use foldhash::HashMap;
use http::{HeaderMap, Method};

use super::hosts::HostListener;
use super::request_log::{Cause, LoggedRequest};
use crate::inspect::diff::classes::{Classes, Comparison};
use crate::inspect::diff::outcome::Ending;
use crate::inspect::diff::request::{Part, Request, RequestTest};
use crate::inspect::diff::solver;
use crate::model::{Filter, Segment, TargetMatch, Variable, decoded_merged_path};
use crate::table::{Lookup, Route};

/// The headers that a log lacks multiply the ways through the rules.
const MAX_WAYS: usize = 4096;
const MAX_RESULTS_PER_KEY: usize = 64;
const MAX_CACHED_BYTES: usize = 32 << 20;
/// This size is an estimate.
const BYTES_PER_ITEM: usize = 128;

#[derive(Default)]
pub(super) struct Outcomes<'a> {
    pub ways: Vec<Way<'a>>,
    /// What the log lacks, as far as that decides which change the request is in.
    pub depends_on: BTreeSet<Rc<str>>,
    /// The tests on those ways, each with its result unless the line could not answer it.
    tests: Vec<(RequestTest<'a>, Option<bool>)>,
}

/// One way through the rules.
pub(super) struct Way<'a> {
    pub change: Option<usize>,
    /// The rule that takes the request before the change, and how the request ends.
    pub route: Option<&'a Route>,
    pub endings: Vec<Ending<'a>>,
}

#[derive(Default)]
pub(super) struct OutcomeCache<'a> {
    results: HashMap<Vec<usize>, Vec<Rc<Outcomes<'a>>>>,
    bytes: usize,
    path_readers: HashMap<usize, PathReaders>,
    key: Vec<usize>,
    no_headers: HeaderMap,
}

/// The tests that a rule's filters make of the path.
#[derive(Default)]
struct PathReaders {
    targets: Vec<TargetMatch>,
    reads_whole_path: bool,
}

impl Outcomes<'_> {
    fn endings(&self) -> impl Iterator<Item = Ending<'_>> {
        self.ways.iter().flat_map(|way| way.endings.iter().copied())
    }

    pub(super) fn forwards(&self) -> bool {
        self.endings().any(|one| matches!(one, Ending::Forward(_)))
    }

    pub(super) fn can_give_status_of(&self, request: &LoggedRequest<'_>) -> bool {
        let is_own_redirect = request.was_forwarded == Some(false) && request.status == Some(308);
        self.endings().any(|ending| match ending {
            Ending::NoConnection => false,
            _ if ending.is_redirect() || ending == Ending::NotFound => (request.status)
                .is_none_or(|logged| ending.status().is_some_and(|own| own == logged)),
            Ending::Forward(_) => !is_own_redirect,
            _ => true,
        })
    }
}

impl<'a> OutcomeCache<'a> {
    pub(super) fn get(
        &mut self,
        listener: &HostListener<'a>,
        request: &LoggedRequest<'_>,
        classes: &mut Classes<'a>,
    ) -> Result<Rc<Outcomes<'a>>, Cause> {
        let path = matched_path(listener, request);
        self.make_key(listener, &path);
        let is_same = |one: &&Rc<Outcomes<'a>>| {
            (one.tests.iter()).all(|(test, result)| answer(test, request) == *result)
        };
        let known = self
            .results
            .get(&self.key)
            .and_then(|all| all.iter().find(is_same));
        let outcomes = match known {
            Some(known) => known.clone(),
            None => {
                let new = Rc::new(explore(listener, &path, request, classes));
                self.insert(new.clone());
                new
            }
        };
        match outcomes.ways.is_empty() {
            true => Err(Cause::Undecided),
            false => Ok(outcomes),
        }
    }

    fn insert(&mut self, outcomes: Rc<Outcomes<'a>>) {
        if self.bytes > MAX_CACHED_BYTES {
            (self.results, self.bytes) = Default::default();
        }
        let all = self.results.entry(self.key.clone()).or_default();
        if all.len() < MAX_RESULTS_PER_KEY {
            let items = 2 + outcomes.ways.len() + outcomes.tests.len();
            self.bytes += size_of_val(&self.key[..]) + BYTES_PER_ITEM * items;
            all.push(outcomes);
        }
    }

    /// The key has everything that the rules can learn from the path.
    fn make_key(&mut self, listener: &HostListener<'a>, path: &str) {
        self.key.clear();
        self.key.push(listener.id);
        let sides = listener.views.iter().zip(&listener.plain_tables);
        let mut reads_whole_path = false;
        for (view, table) in sides.take(1 + usize::from(listener.has_changed_rules)) {
            let mut add = |route: &Route| {
                let address = ptr::from_ref(route).addr();
                let readers =
                    (self.path_readers.entry(address)).or_insert_with(|| PathReaders::of(route));
                reads_whole_path |= readers.reads_whole_path;
                self.key.push(address);
                self.key.extend(readers.targets.iter().map(|one| {
                    usize::from(one.has_path(path))
                        + 2 * usize::from(one.has_path_in_any_case(path))
                }));
            };
            match table {
                // The table has an index of regexes, which a view lacks.
                Some(table) => {
                    let lookup = Lookup {
                        host: &view.host,
                        path,
                        query: "",
                        method: &Method::GET,
                        headers: &self.no_headers,
                        upgrade: None,
                    };
                    table
                        .route(&lookup)
                        .into_iter()
                        .for_each(|route| add(route));
                }
                None => {
                    let lists = std::iter::once(&view.rules).chain(view.further.values());
                    lists.flat_map(|rules| rules.candidates(path)).for_each(add);
                }
            }
            self.key.push(0);
        }
        if reads_whole_path {
            self.key.extend(path.bytes().map(usize::from));
        }
    }
}

impl PathReaders {
    fn of(route: &Route) -> Self {
        let mut readers = Self {
            targets: Vec::new(),
            reads_whole_path: route.backtracks() || route.is_placeholder(),
        };
        for one in route.with_descendants() {
            one.rule
                .filters
                .iter()
                .for_each(|filter| readers.add(filter));
        }
        readers.targets.retain(|one| !one.path_prefixes.is_empty());
        readers
    }

    fn add(&mut self, filter: &Filter) {
        match filter {
            Filter::Policy(policy) => {
                (self.targets).extend(policy.exclusions.iter().map(|one| TargetMatch::clone(one)));
            }
            Filter::Authorize(all) => {
                (self.targets).extend(all.rules.iter().map(|rule| rule.target.clone()));
            }
            Filter::When(branch) => {
                self.reads_whole_path |= branch.subject.segments().iter().any(|one| {
                    matches!(
                        one,
                        Segment::Variable(Variable::Path | Variable::DecodedPath, _)
                    )
                });
            }
            _ => {}
        }
        filter.nested().for_each(|one| self.add(one));
    }
}

pub(super) fn matched_path<'r>(
    listener: &HostListener<'_>,
    request: &'r LoggedRequest<'_>,
) -> Cow<'r, str> {
    match listener.matches_decoded_path {
        true => decoded_merged_path(&request.path),
        false => Cow::Borrowed(&request.path),
    }
}

/// Varies each test that the log cannot answer. The result has no ways if there are too many.
fn explore<'a>(
    listener: &HostListener<'a>,
    path: &str,
    logged: &LoggedRequest<'_>,
    classes: &mut Classes<'a>,
) -> Outcomes<'a> {
    let mut first = Request::new(path.to_owned());
    first.client = logged.client().unwrap_or(first.client);
    first.identity = logged.identity().map(Into::into);
    let (mut outcomes, mut queued) = (Outcomes::default(), 1);
    // A varied request comes with the change of the request that it was made from, and what differs.
    let mut queue = VecDeque::from([(first, 0, None)]);
    while let Some((mut request, first_open, origin)) = queue.pop_front() {
        add_tested_parts(&mut request, listener, logged);
        let comparison = Comparison::new(&listener.views, &request);
        let change = (listener.has_changed_rules).then(|| classes.of(&listener.views, &comparison));
        let (change, before) = (change.flatten(), &comparison.outcomes[0]);
        if let Some(index) = change {
            // Only a change that the search gave up on can be new here.
            let hosts = &mut classes.changes[index].hosts;
            hosts.extend(hosts.is_empty().then(|| listener.views[0].host.clone()));
        }
        outcomes.ways.push(Way {
            change,
            route: before.routes.last().copied(),
            endings: before.shares.iter().map(|share| share.ending).collect(),
        });
        if let Some((other, lacking)) = origin
            && other != change
        {
            outcomes.depends_on.insert(lacking);
        }
        let made = &comparison.decisions.made;
        for (index, (test, result)) in made.iter().enumerate().skip(first_open) {
            if matches!(test, RequestTest::Unknown(name, _) if name.starts_with("the regex ")) {
                continue;
            }
            let known = (test.clone(), answer(test, logged));
            let is_known = known.1.is_some();
            if !outcomes.tests.contains(&known) {
                outcomes.tests.push(known);
            }
            if is_known {
                continue;
            }
            match solver::with_result(&request, &made[..index], test, !result) {
                Ok(None) => {}
                Ok(Some(other)) if queued < MAX_WAYS => {
                    queued += 1;
                    queue.push_back((other, index + 1, Some((change, subject(test).into()))));
                }
                _ => {
                    outcomes.ways.clear();
                    return outcomes;
                }
            }
        }
    }
    outcomes
}

/// A request can become the example of a change, so it gets only the logged values that rules test.
fn add_tested_parts(
    request: &mut Request,
    listener: &HostListener<'_>,
    logged: &LoggedRequest<'_>,
) {
    loop {
        let comparison = Comparison::new(&listener.views, request);
        let missing = comparison
            .decisions
            .made
            .iter()
            .find_map(|(test, _)| match test {
                RequestTest::Part(part, _) if !request.parts.contains_key(part) => {
                    Some((part.clone(), value(part, logged)??.to_owned()))
                }
                _ => None,
            });
        match missing {
            Some((part, value)) => request.parts.insert(part, value),
            None => return,
        };
    }
}

/// Returns `None` if the log lacks what the test reads.
fn answer(test: &RequestTest<'_>, logged: &LoggedRequest<'_>) -> Option<bool> {
    match test {
        RequestTest::Part(part, test) => Some(test.accepts(value(part, logged)?)),
        RequestTest::Client(networks) => Some(networks.contains(logged.client()?)),
        RequestTest::Identity(names) => Some(names.contains(logged.identity()?)),
        RequestTest::Claim(..) | RequestTest::Unknown(..) => None,
    }
}

fn value<'l>(part: &Part, logged: &LoggedRequest<'l>) -> Option<Option<&'l str>> {
    match part {
        Part::Method => logged.method.map(Some),
        Part::Header(name) => logged.header(name),
        Part::Parameter(name) => logged.parameter(name),
        Part::Cookie(name) => logged.cookie(name),
    }
}

fn subject(test: &RequestTest<'_>) -> String {
    match test {
        RequestTest::Part(Part::Method, _) => "the method".into(),
        RequestTest::Part(Part::Header(name), _) => format!("the header {name}"),
        RequestTest::Part(Part::Parameter(name), _) => format!("the query parameter {name}"),
        RequestTest::Part(Part::Cookie(name), _) => format!("the cookie {name}"),
        RequestTest::Client(_) => "the client's address".into(),
        RequestTest::Identity(_) => "the client's identity".into(),
        RequestTest::Claim(name, _) => format!("the claim {name}"),
        RequestTest::Unknown(..) => "a value that cannot be analysed".into(),
    }
}
