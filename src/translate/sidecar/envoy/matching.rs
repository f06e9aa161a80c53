//! `RouteMatch`.

use http::HeaderValue;
use http::header::CONTENT_TYPE;

use super::headers::header_name;
use super::proto::Field;
use crate::model::{Condition, PathEncoding, PathMatch, Pattern, ValueMatch};
use crate::translate::DEFAULT_REGEX_SIZE;
use crate::translate::core::paths::regex_cause;
use crate::translate::core::re2;

const TEXT_KINDS: [&str; 5] = ["exact", "prefix", "suffix", "contains", "safe_regex"];
const HEADER_TESTS: [&str; 7] = [
    "string_match",
    "present_match",
    "exact_match",
    "prefix_match",
    "suffix_match",
    "contains_match",
    "safe_regex_match",
];

pub(super) struct Match {
    pub(super) path: PathMatch,
    /// How much of the path a `prefix_rewrite` replaces. `None` for all.
    pub(super) prefix_length: Option<usize>,
    pub(super) conditions: Vec<Condition>,
}

pub(super) fn read(field: &Field<'_>) -> Option<Match> {
    let mut conditions = Vec::from_iter(field.get("headers").items().iter().filter_map(header));
    let parameters = field.get("query_parameters").items();
    conditions.extend(parameters.iter().filter_map(parameter));
    if field.given("grpc").is_some() {
        let types = literal_pattern(r"application/grpc(\+.*)?");
        conditions.push(Condition::Header(CONTENT_TYPE, ValueMatch::Regex(types)));
    }
    let ignores_case = field.get("case_sensitive").flag() == Some(false);
    let (kind, value) =
        field.required_one_of(&["prefix", "path", "path_separated_prefix", "safe_regex"])?;
    let regex = |pattern: String| {
        compiled(&value, &pattern)?;
        Some(PathMatch::Regex(pattern.into(), PathEncoding::Escaped))
    };
    if kind == "safe_regex" {
        let path = regex(format!("(?:{})$", safe_regex(&value)?.as_str()))?;
        return Some(Match {
            path,
            prefix_length: None,
            conditions,
        });
    }
    let text = value.parse("a path that a request could have", |text| {
        let is_path = text.starts_with('/') && !text.contains(['?', '#']);
        match kind {
            "prefix" => is_path || text.is_empty(),
            "path" => is_path,
            _ => is_path && !text.ends_with('/'),
        }
        .then_some(text)
    })?;
    let path = match (kind, ignores_case) {
        ("prefix", _) if text.len() <= 1 => PathMatch::Prefix("/".into()),
        ("prefix", false) => PathMatch::StartsWith(text.into()),
        ("path", false) => PathMatch::Exact(text.into()),
        (_, false) => PathMatch::Prefix(text.into()),
        ("prefix", true) => regex(literal(text, true))?,
        ("path", true) => regex(literal(text, true) + "$")?,
        (_, true) => regex(literal(text, true) + "(?:/|$)")?,
    };
    Some(Match {
        path,
        prefix_length: Some(text.len()),
        conditions,
    })
}

/// `RegexMatcher`, unanchored.
pub(super) fn safe_regex(field: &Field<'_>) -> Option<Pattern> {
    field.skip(&["google_re2"]);
    let regex = field.required("regex");
    compiled(&regex, &re2::to_regex_syntax(regex.text()?))
}

pub(super) fn compiled(field: &Field<'_>, pattern: &str) -> Option<Pattern> {
    let result = Pattern::anywhere(pattern, DEFAULT_REGEX_SIZE);
    let refuse = |cause| field.refuse(&format!("is not a regex that Gunwale can run: {cause}"));
    result.map_err(|error| refuse(regex_cause(&error))).ok()
}

/// Envoy folds only ASCII letters.
pub(super) fn literal(text: &str, ignores_case: bool) -> String {
    let spell = |character: char| match ignores_case && character.is_ascii_alphabetic() {
        true => format!("(?i-u:{character})"),
        false => re2::literal(character),
    };
    text.chars().map(spell).collect()
}

fn header(field: &Field<'_>) -> Option<Condition> {
    let is_inverted = field.get("invert_match").is_true();
    let name = field.required("name");
    // The host that conditions see is in lower case.
    let is_host = matches!(name.text(), Some(":authority" | "host"));
    let test = header_test(field, is_host, is_inverted)?;
    match name.text()? {
        ":method" => Some(Condition::Method(test)),
        ":path" => Some(Condition::Target(test)),
        name if name.eq_ignore_ascii_case("upgrade") => Some(Condition::Upgrade(test)),
        _ if is_host => Some(Condition::Host(test)),
        _ => Some(Condition::Header(header_name(&name)?, test)),
    }
}

/// The test of a `HeaderMatcher`.
pub(super) fn header_test(
    field: &Field<'_>,
    ignores_case: bool,
    is_inverted: bool,
) -> Option<ValueMatch> {
    field.only_defaults(&[("treat_missing_header_as_empty", "false")]);
    let presence = |is_present: bool| match is_present != is_inverted {
        true => Some(ValueMatch::Present),
        false => Some(ValueMatch::Absent),
    };
    match field.one_of(&HEADER_TESTS) {
        None => presence(true),
        Some(("present_match", value)) => presence(value.flag()?),
        Some(("exact_match", value)) if value.text() == Some("") => presence(true),
        Some(("string_match", matcher)) => string_match(&matcher, ignores_case, is_inverted),
        Some((kind, value)) => {
            let kind = kind.trim_end_matches("_match");
            text_match(kind, &value, ignores_case, is_inverted)
        }
    }
}

fn parameter(field: &Field<'_>) -> Option<Condition> {
    let name = field.required("name").name();
    let test = match field.one_of(&["string_match", "present_match"]) {
        Some(("string_match", matcher)) => string_match(&matcher, false, false)?,
        Some((_, presence)) if presence.flag() == Some(false) => ValueMatch::Absent,
        _ => ValueMatch::Present,
    };
    Some(Condition::Query(name?, test))
}

pub(super) fn string_match(
    matcher: &Field<'_>,
    ignores_case: bool,
    is_inverted: bool,
) -> Option<ValueMatch> {
    let is_asked = matcher.get("ignore_case").is_true();
    let (kind, value) = matcher.required_one_of(&TEXT_KINDS)?;
    let ignores_case = ignores_case || (is_asked && kind != "safe_regex");
    text_match(kind, &value, ignores_case, is_inverted)
}

fn text_match(
    kind: &str,
    value: &Field<'_>,
    ignores_case: bool,
    is_inverted: bool,
) -> Option<ValueMatch> {
    let text = || Some(literal(value.text()?, ignores_case));
    let pattern = match kind {
        "exact" if !ignores_case && !is_inverted => {
            let exact = value.parse("a header's value", |text| {
                HeaderValue::from_bytes(text.as_bytes()).ok()
            });
            return exact.map(ValueMatch::Exact);
        }
        "exact" => format!("^{}$", text()?),
        "prefix" => format!("^{}", text()?),
        "suffix" => format!("{}$", text()?),
        "contains" => text()?,
        _ if ignores_case => format!("^(?i:{})$", safe_regex(value)?.as_str()),
        _ => format!("^(?:{})$", safe_regex(value)?.as_str()),
    };
    let pattern = compiled(value, &pattern)?;
    Some(if is_inverted {
        ValueMatch::NotRegex(pattern)
    } else {
        ValueMatch::Regex(pattern)
    })
}

pub(super) fn literal_pattern(pattern: &str) -> Pattern {
    Pattern::whole(pattern, DEFAULT_REGEX_SIZE).expect("a short literal is a small regex")
}
