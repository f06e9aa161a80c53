//! Translates a rule's matches, and ranks them.

use std::cmp::Reverse;

use http::header::HOST;
use http::{HeaderName, HeaderValue};

use crate::api::gateway::{Match, PathMatcher, Route, UNSUPPORTED_VALUE, ValueMatcher};
use crate::api::{Finding, Quoted};
use crate::model::{Condition, PathMatch, Pattern, Rule, Search, ValueMatch};
use crate::translate::DEFAULT_REGEX_SIZE;
use crate::translate::core::budget::required_prefix;
use crate::translate::core::paths::{
    is_whole_path_regex, literal, literal_start, regex_error, regex_match,
};
use crate::translate::core::re2::to_regex_syntax;
use crate::translate::gateway::resolver::{as_error, invalid_value, unsupported};

/// Fields are in order of precedence; the least rank wins, and then the oldest route.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    tier: PathKind,
    length: Reverse<u16>,
    lacks_method: bool,
    headers: Reverse<u8>,
    queries: Reverse<u8>,
    /// The match is wider than intended, because the original could not be read.
    is_placeholder: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PathKind {
    Exact,
    Regex,
    Prefix,
}

pub(super) struct Matcher {
    pub path: PathMatch,
    pub conditions: Vec<Condition>,
    pub rank: Rank,
}

struct Reader<'a> {
    max_regex_size: usize,
    compiles_regexes: bool,
    errors: &'a mut Vec<Finding>,
}

/// After an error, the result matches at least the intended requests. It is `None` if no request
/// could match.
pub(super) fn read(
    spec: &Match,
    max_regex_size: usize,
    errors: &mut Vec<Finding>,
) -> Option<Matcher> {
    read_with(spec, Some(max_regex_size), errors)
}

/// The result matches at least the intended requests, and has their rank.
pub(super) fn read_without_regexes(spec: &Match) -> Option<Matcher> {
    read_with(spec, None, &mut Vec::new())
}

/// The line of the first of the route's rules that has this rule's match. A later rule with the same
/// match gets no requests.
pub(crate) fn line_of_rule(route: &Route, rule: &Rule) -> Option<u32> {
    let is_same = |spec: &Match| {
        read(spec, DEFAULT_REGEX_SIZE, &mut Vec::new())
            .is_some_and(|one| one.path == rule.path && one.conditions == rule.conditions)
    };
    let found = route.rules.iter().find(|spec| match &*spec.matches {
        [] => is_same(&Match::default()),
        matches => matches.iter().any(is_same),
    });
    Some(found?.line)
}

fn read_with(
    spec: &Match,
    max_regex_size: Option<usize>,
    errors: &mut Vec<Finding>,
) -> Option<Matcher> {
    let known = errors.len();
    let mut reader = Reader {
        max_regex_size: max_regex_size.unwrap_or(0),
        compiles_regexes: max_regex_size.is_some(),
        errors,
    };
    let (path, tier, length) = reader.path(&spec.path)?;
    let (headers, queries) = (
        first_of_each_name(&spec.headers, str::eq_ignore_ascii_case),
        first_of_each_name(&spec.queries, str::eq),
    );
    let method = spec
        .method
        .map(|method| ValueMatch::Exact(HeaderValue::from_static(method)));
    let mut conditions = Vec::from_iter(method.map(Condition::Method));
    for test in &headers {
        conditions.push(reader.header(test)?);
    }
    for test in &queries {
        conditions.push(Condition::Query(test.name.clone(), reader.value(test)));
    }
    conditions.shrink_to_fit();
    let count = |all: &[_]| Reverse(all.len().try_into().unwrap_or(u8::MAX));
    let rank = Rank {
        tier,
        length: Reverse(length.try_into().unwrap_or(u16::MAX)),
        lacks_method: spec.method.is_none(),
        headers: count(&headers),
        queries: count(&queries),
        is_placeholder: errors.len() > known,
    };
    Some(Matcher {
        path,
        conditions,
        rank,
    })
}

/// Of several tests of one name, only the first counts.
fn first_of_each_name(
    tests: &[ValueMatcher],
    is_same: fn(&str, &str) -> bool,
) -> Vec<&ValueMatcher> {
    let mut firsts = Vec::<&ValueMatcher>::new();
    for test in tests {
        if !firsts.iter().any(|first| is_same(&first.name, &test.name)) {
            firsts.push(test);
        }
    }
    firsts
}

impl Reader<'_> {
    /// Also returns the length by which the match is ranked.
    fn path(&mut self, test: &PathMatcher) -> Option<(PathMatch, PathKind, usize)> {
        let (service, method, is_regex) = match test {
            PathMatcher::Any => return self.literal("/", PathKind::Prefix),
            PathMatcher::Exact(path) => return self.literal(path, PathKind::Exact),
            PathMatcher::Prefix(path) => return self.literal(path, PathKind::Prefix),
            PathMatcher::Regex(pattern) => return self.regex_or_prefix(pattern, &[]),
            PathMatcher::Grpc {
                service,
                method,
                is_regex,
            } => (service.as_deref(), method.as_deref(), *is_regex),
        };
        match (service.map(|name| name.trim_start_matches('.')), method) {
            (None, None) => self.literal("/", PathKind::Prefix),
            _ if is_regex => {
                let parts = [service, method].map(|part| part.map_or("[^/]+", without_anchors));
                self.regex_or_prefix(&format!("/(?:{})/(?:{})", parts[0], parts[1]), &parts)
            }
            (Some(service), Some(method)) => {
                self.literal(&format!("/{service}/{method}"), PathKind::Exact)
            }
            (Some(service), None) => self.literal(&format!("/{service}/"), PathKind::Prefix),
            (None, Some(method)) => {
                // This ranks after any match on a service, and before an empty match.
                let (path, ..) =
                    self.regex_or_prefix(&format!("/[^/]+/{}", regex::escape(method)), &[])?;
                Some((path, PathKind::Prefix, 2))
            }
        }
    }

    fn regex_or_prefix(
        &mut self,
        pattern: &str,
        parts: &[&str],
    ) -> Option<(PathMatch, PathKind, usize)> {
        if self.compiles_regexes {
            return self.regex(pattern, parts);
        }
        let start = PathMatch::StartsWith(required_prefix(pattern).into());
        Some((start, PathKind::Regex, pattern.len()))
    }

    fn literal(&mut self, text: &str, tier: PathKind) -> Option<(PathMatch, PathKind, usize)> {
        let path = literal(text, tier == PathKind::Exact).or_else(|finding| {
            self.errors.push(as_error(finding, UNSUPPORTED_VALUE));
            literal(&format!("/{text}"), tier == PathKind::Exact)
        });
        let path = path.ok()?;
        let length = path.text().len();
        Some((path, tier, length))
    }

    /// The regex must match the whole path. Each of `parts` must be a valid regex by itself.
    fn regex(&mut self, pattern: &str, parts: &[&str]) -> Option<(PathMatch, PathKind, usize)> {
        if parts.iter().chain([&pattern]).all(|part| {
            is_whole_path_regex(part, self.max_regex_size) || self.pattern(part).is_some()
        }) {
            let whole = format!("(?:{})$", to_regex_syntax(pattern));
            return Some((regex_match(&whole), PathKind::Regex, pattern.len()));
        }
        // RE2 has no look-around, so the rule is refused. It still matches the intended requests.
        if Search::at_start(&to_regex_syntax(pattern), self.max_regex_size).is_ok() {
            return Some((
                regex_match(&to_regex_syntax(pattern)),
                PathKind::Regex,
                pattern.len(),
            ));
        }
        let start = literal_start(pattern);
        let start = literal(&start, true).ok()?.name().clone();
        let length = start.len();
        Some((PathMatch::StartsWith(start), PathKind::Prefix, length))
    }

    fn pattern(&mut self, text: &str) -> Option<Pattern> {
        let pattern = Pattern::whole(&to_regex_syntax(text), self.max_regex_size);
        if let Err(error) = &pattern {
            let finding = regex_error(text, error, "use RE2 syntax");
            self.errors.push(as_error(finding, UNSUPPORTED_VALUE));
        }
        pattern.ok()
    }

    fn header(&mut self, test: &ValueMatcher) -> Option<Condition> {
        match HeaderName::try_from(&*test.name) {
            Ok(name) if name == HOST => Some(Condition::Host(self.value(test))),
            Ok(name) => Some(Condition::Header(name, self.value(test))),
            Err(_) => {
                let finding = invalid_value(&test.name, "is not a header's name", "correct it");
                self.errors.push(finding);
                None
            }
        }
    }

    fn value(&mut self, test: &ValueMatcher) -> ValueMatch {
        if test.is_regex && !self.compiles_regexes {
            return ValueMatch::Present;
        }
        if test.is_regex {
            return self
                .pattern(&test.value)
                .map_or(ValueMatch::Present, ValueMatch::Regex);
        }
        if let Ok(value) = HeaderValue::from_bytes(test.value.as_bytes()) {
            return ValueMatch::Exact(value);
        }
        let message = format!("no request can have the value {}", Quoted(&test.value));
        self.errors
            .push(unsupported(message, "remove its control characters"));
        ValueMatch::Present
    }
}

/// Anchors could never match in the middle of a path.
fn without_anchors(pattern: &str) -> &str {
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    pattern
        .strip_suffix('$')
        .filter(|rest| !rest.ends_with('\\'))
        .unwrap_or(pattern)
}
