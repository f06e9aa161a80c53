use std::sync::{Arc, OnceLock};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::regex_work::UNDECIDED;
use super::request_path::RequestPath;
use super::{Lookup, SharedTable, Slot, Split};
use crate::model::{
    Action, Backend, Condition, Filter, PathMatch, Rule, Search, ValueMatch, decode_symbols,
};
use crate::telemetry::{RevisionMetrics, RouteMetrics, RuleHistograms, ShareCounts};
use crate::upstream::Service;

/// A rule, with its Service, metrics and other references resolved.
pub struct Route {
    pub slot: Slot,
    /// The path is copied from the rule, so that a lookup need not read the rule. With many routes,
    /// every object that a request touches is a cache miss.
    pub(super) path: PathMatch,
    pub(super) has_conditions: bool,
    pub is_refused: bool,
    pub rule: Arc<Rule>,
    pub service: Option<Arc<Service>>,
    pub metrics: Arc<RouteMetrics>,
    pub next_route: Option<Box<NextRoute>>,
    /// Most routes have no extras.
    pub filter_refs: Option<Box<FilterRefs>>,
    pub(super) regex: Option<Box<Search>>,
    /// Only a share of a split has counts. They are set before the route is published.
    pub share_counts: OnceLock<Arc<ShareCounts>>,
}

/// The resolved references that a rule's filters need.
pub struct FilterRefs {
    /// A route to each backend that a filter calls, such as an auth server.
    pub subrequest_routes: Box<[Arc<Route>]>,
    pub details: Option<Arc<RuleHistograms>>,
    pub revision: Option<Arc<RevisionMetrics>>,
}

/// How to find the next route, to which this route delegates the request.
pub enum NextRoute {
    Split(Split),
    Table(SharedTable),
}

impl Route {
    pub fn matches_path(&self, path: &str) -> bool {
        self.matches(&RequestPath::new(path))
    }

    pub(super) fn matches(&self, path: &RequestPath<'_>) -> bool {
        match (&self.path, &self.regex) {
            (PathMatch::Regex(_, encoding), Some(regex)) => {
                path.matches(regex, *encoding).unwrap_or(true)
            }
            // A regex that failed to compile matches and refuses every path. Otherwise a shorter
            // rule would get its requests.
            (PathMatch::Regex(..), None) => self.is_refused,
            (literal, _) => matches_literal(literal, literal.text(), path.escaped),
        }
    }

    /// Whether the regex, or the whole lookup, gave up on this path. Such a path counts as a match,
    /// so that no shorter rule gets it, and the caller must refuse the request.
    #[inline]
    pub fn is_undecided(&self, path: &str) -> bool {
        match (&self.path, self.regex.as_deref()) {
            (PathMatch::Regex(_, encoding), Some(regex @ Search::Backtracking(_))) => {
                RequestPath::new(path).matches(regex, *encoding).is_err()
            }
            (PathMatch::Regex(..), None) => self.is_placeholder(),
            _ => false,
        }
    }

    pub fn regex(&self) -> Option<&Search> {
        self.regex.as_deref()
    }

    pub fn backtracks(&self) -> bool {
        matches!(self.regex(), Some(Search::Backtracking(_)))
    }

    /// Whether the route is no rule of the table, but the result of a lookup that gave up.
    pub fn is_placeholder(&self) -> bool {
        std::ptr::eq(self, &**UNDECIDED)
    }

    /// The rule's literal path with escapes such as `%3A` decoded, if it has any.
    pub(super) fn unescaped_path(&self) -> Option<String> {
        let text = self.path.text();
        let has_escapes = text.contains('%') && !matches!(self.path, PathMatch::Regex(..));
        has_escapes
            .then(|| decode_symbols(text))
            .filter(|decoded| decoded != text)
    }

    pub(super) fn matches_unescaped(&self, path: &str) -> bool {
        self.unescaped_path()
            .is_some_and(|text| matches_literal(&self.path, &text, path))
    }

    /// Whether the rule exists to keep its paths from every backend, or cannot be served.
    pub fn denies_all(&self) -> bool {
        match self.rule.action {
            Action::Respond(status, _) => status.as_u16() >= 400,
            Action::Fail => true,
            _ => self.is_refused,
        }
    }

    /// The access controls that a neighbouring rule may switch off or replace.
    pub fn overridable_controls(&self) -> impl Iterator<Item = &Filter> {
        self.rule.filters.iter().filter(|filter| {
            matches!(
                filter,
                Filter::Require(_) | Filter::VerifyTokens(_) | Filter::ExtAuthz(_)
            )
        })
    }

    /// Whether the rule could deny a request that `chosen` lets through.
    pub fn denies_more_than(&self, chosen: &Self) -> bool {
        let is_lacking = |control| chosen.overridable_controls().all(|own| own != control);
        self.denies_all() || self.overridable_controls().any(is_lacking)
    }

    pub(super) fn conditions_hold(&self, request: &Lookup<'_>) -> bool {
        !self.has_conditions || self.unmet_condition(request).is_none()
    }

    pub(super) fn unmet_condition(&self, request: &Lookup<'_>) -> Option<&Condition> {
        self.rule
            .conditions
            .iter()
            .find(|condition| !match condition {
                Condition::Method(test) => test.accepts(Some(request.method.as_str().as_bytes())),
                Condition::Host(test) => test.accepts(Some(request.host.as_bytes())),
                Condition::Header(name, test) => header_passes(request.headers, name, test),
                Condition::Target(test) => {
                    test.accepts(Some([request.path, request.query].concat().as_bytes()))
                }
                Condition::Upgrade(test) => {
                    test.accepts(request.upgrade.map(HeaderValue::as_bytes))
                }
                Condition::Query(name, test) => {
                    test.accepts(parameter(request.query, name).map(str::as_bytes))
                }
            })
    }

    /// This route, and the routes of its weighted backends and subrequests.
    pub fn with_descendants(&self) -> Vec<&Self> {
        let backends = self.split().into_iter().flat_map(Split::backends);
        let subrequest_routes = self
            .filter_refs
            .iter()
            .flat_map(|filter_refs| &filter_refs.subrequest_routes);
        std::iter::once(self)
            .chain(
                backends
                    .chain(subrequest_routes)
                    .flat_map(|route| route.with_descendants()),
            )
            .collect()
    }

    pub fn subrequest_route(&self, backend: &Backend) -> Option<&Arc<Self>> {
        let mut routes = self.filter_refs.as_ref()?.subrequest_routes.iter();
        routes.find(|route| matches!(&route.rule.action, Action::Forward(own) if own == backend))
    }

    /// The route's split, or else the split of the object that it delegates every request to.
    pub fn final_split(&self) -> Option<&Split> {
        let own = self.split()?;
        let delegated =
            (self.rule.action.delegation()).and_then(|_| own.backends().next()?.split());
        delegated.or(Some(own))
    }

    pub fn split(&self) -> Option<&Split> {
        match self.next_route.as_deref()? {
            NextRoute::Split(split) => Some(split),
            NextRoute::Table(_) => None,
        }
    }
}

#[inline]
fn matches_literal(kind: &PathMatch, text: &str, path: &str) -> bool {
    match kind {
        PathMatch::Prefix(_) => {
            text.len() == 1
                || path
                    .strip_prefix(text)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }
        PathMatch::StartsWith(_) => path.starts_with(text),
        PathMatch::Exact(_) | PathMatch::Regex(..) => path == text,
    }
}

fn header_passes(headers: &HeaderMap, name: &HeaderName, test: &ValueMatch) -> bool {
    let mut values = headers.get_all(name).iter().peekable();
    let passes = |value: &HeaderValue| test.accepts(Some(value.as_bytes()));
    match (values.peek(), test) {
        (None, _) => test.accepts(None),
        (Some(_), ValueMatch::NotRegex(_)) => values.all(passes),
        (Some(_), _) => values.any(passes),
    }
}

pub(super) fn parameter<'a>(query: &'a str, name: &str) -> Option<&'a str> {
    let pairs = query.strip_prefix('?')?.split('&');
    let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.find_map(|(key, value)| (key == name).then_some(value))
}
