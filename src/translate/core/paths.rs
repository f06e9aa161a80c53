//! Paths and path regexes as users write them.

use super::re2::to_regex_syntax;
use crate::api::{Finding, Quoted};
use crate::model::{PathEncoding, PathMatch, Search, normalise_path};

/// The dot is left out because in a path it is usually literal.
pub(crate) const REGEX_SYNTAX: [char; 13] = [
    '\\', '^', '$', '*', '+', '?', '(', ')', '[', ']', '{', '}', '|',
];
/// The path at which a CA fetches the response to an HTTP-01 challenge.
pub(crate) const ACME_PATH: &str = "/.well-known/acme-challenge/";
const MAX_PLACEHOLDER_CHARS: usize = 256;

pub(crate) fn literal(text: &str, is_exact: bool) -> Result<PathMatch, Finding> {
    read_literal(text, is_exact).map_err(|(cause, fix)| {
        Finding::error("InvalidPath", format!("{} {cause}", Quoted(text))).fix(fix)
    })
}

fn read_literal(text: &str, is_exact: bool) -> Result<PathMatch, (&'static str, &'static str)> {
    if !text.starts_with('/') {
        return Err(("does not start with a slash", "add one"));
    }
    if text.contains(['?', '#']) {
        return Err(("has a query or fragment", "match on the path alone"));
    }
    // Resolving dot segments would turn `/a/..` into `/` and expose far more than intended.
    let dots = text.replace("%2e", ".").replace("%2E", ".");
    if dots
        .split('/')
        .any(|segment| segment == "." || segment == "..")
    {
        return Err(("has a . or .. segment", "write the path that it stands for"));
    }
    let path = normalise_path(text).ok_or(("has a malformed escape", "write a % sign as %25"))?;
    if is_exact {
        Ok(PathMatch::Exact(path.into()))
    } else if path.ends_with("//") {
        Err(("ends in two slashes", "remove them"))
    } else {
        let trimmed = path.strip_suffix('/').filter(|rest| !rest.is_empty());
        Ok(PathMatch::Prefix(trimmed.unwrap_or(&path).into()))
    }
}

/// A user may write a space as ` ` or as `%20`, and either regex must match.
pub(crate) fn regex_match(pattern: &str) -> PathMatch {
    PathMatch::Regex(pattern.into(), PathEncoding::EscapedOrDecoded)
}

/// Whether an RE2 pattern is usable as a match for a whole path. This compiles nothing while a
/// table has that match.
pub(crate) fn is_whole_path_regex(pattern: &str, max_size: usize) -> bool {
    let pattern = to_regex_syntax(pattern);
    regex_syntax::parse(&pattern).is_ok()
        && Search::linear_at_start(&format!("(?:{pattern})$"), max_size).is_ok()
}

/// `fix` is the advice for a syntax error.
pub(crate) fn regex_error(text: &str, error: &regex::Error, fix: &str) -> Finding {
    let fix = match error {
        regex::Error::CompiledTooBig(_) => "simplify it, or raise --max-regex-size",
        _ => fix,
    };
    let message = format!(
        "{} is not a usable regex: {}",
        Quoted(text),
        regex_cause(error)
    );
    Finding::error("InvalidRegex", message).fix(fix)
}

/// The last line of the error is the cause. The earlier lines repeat the pattern.
pub(crate) fn regex_cause(error: &regex::Error) -> String {
    let error = error.to_string();
    let last = error.lines().last().unwrap_or_default();
    last.trim_start_matches("error: ").to_owned()
}

/// What a regex begins with, up to its first special character.
pub(crate) fn literal_start(pattern: &str) -> String {
    let characters = pattern.trim_start_matches('^').chars();
    let start = characters.take_while(|c| *c != '.' && !REGEX_SYNTAX.contains(c));
    start.take(MAX_PLACEHOLDER_CHARS).collect()
}
