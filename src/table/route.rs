use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use regex::Regex;

use super::{Lookup, SharedTable, Slot, Split};
use crate::model::{Condition, PathMatch, Rule};
use crate::telemetry::RouteMetrics;
use crate::upstream::Service;

/// A rule, with all that serving it needs looked up.
pub struct Route {
    pub slot: Slot,
    /// Copied from the rule, so that a lookup need not go there. With many routes, every object
    /// that a request touches is a cache miss.
    pub(super) path: PathMatch,
    pub(super) has_conditions: bool,
    pub is_refused: bool,
    pub rule: Arc<Rule>,
    pub service: Option<Arc<Service>>,
    pub metrics: Arc<RouteMetrics>,
    pub onward: Option<Box<Onward>>,
    pub(super) regex: Option<Box<Regex>>,
}

/// The way to another route, which decides in this one's place.
pub enum Onward {
    Split(Split),
    Table(SharedTable),
}

impl Route {
    pub fn matches_path(&self, path: &str) -> bool {
        match &self.path {
            PathMatch::Exact(exact) => path == &**exact,
            PathMatch::Prefix(prefix) => {
                prefix.len() == 1
                    || path
                        .strip_prefix(&**prefix)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            PathMatch::StartsWith(start) => path.starts_with(&**start),
            // One that could not be compiled refuses all, or a shorter rule would get its requests.
            PathMatch::Regex(_) => match &self.regex {
                Some(regex) => regex.is_match(path),
                None => self.is_refused,
            },
        }
    }

    pub(super) fn conditions_hold(&self, request: &Lookup<'_>) -> bool {
        !self.has_conditions
            || self
                .rule
                .conditions
                .iter()
                .all(|condition| match condition {
                    Condition::Method(test) => {
                        test.accepts(Some(request.method.as_str().as_bytes()))
                    }
                    Condition::Host(test) => test.accepts(Some(request.host.as_bytes())),
                    Condition::Header(name, test) => {
                        test.accepts(joined(request.headers, name).as_deref())
                    }
                    Condition::Query(name, test) => {
                        test.accepts(parameter(request.query, name).map(str::as_bytes))
                    }
                })
    }
}

/// RFC 9110 §5.3.
fn joined<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, [u8]>> {
    let mut values = headers.get_all(name).iter().map(|value| value.as_bytes());
    let mut all = Cow::Borrowed(values.next()?);
    for value in values {
        all.to_mut().push(b',');
        all.to_mut().extend_from_slice(value);
    }
    Some(all)
}

fn parameter<'a>(query: &'a str, name: &str) -> Option<&'a str> {
    let pairs = query.strip_prefix('?')?.split('&');
    let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.find_map(|(key, value)| (key == name).then_some(value))
}
