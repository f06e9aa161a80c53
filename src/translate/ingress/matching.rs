//! An Ingress's paths as the model's matches, and their precedence.

use std::cmp::Reverse;

use crate::api::{Finding, PathType, Quoted};
use crate::model::{PathMatch, compile_regex, normalise_path};
use crate::translate::hosts::Rank;

/// A dot is left out: in a path it is far more often a dot.
const REGEX_SYNTAX: [char; 13] = [
    '\\', '^', '$', '*', '+', '?', '(', ')', '[', ']', '{', '}', '|',
];
const MAX_STAND_IN_CHARS: usize = 256;

pub(super) struct ReadPath {
    /// `None` if no request could have the path.
    pub matcher: Option<(PathMatch, Rank)>,
    pub finding: Option<Finding>,
}

pub(super) fn path(text: &str, path_type: PathType, max_regex_size: usize) -> ReadPath {
    let without_glob = text.strip_suffix('*').filter(|rest| rest.ends_with('/'));
    let without_glob = without_glob.unwrap_or(text);
    let (text, is_exact) = match path_type {
        PathType::ImplementationSpecific if without_glob.contains(REGEX_SYNTAX) => {
            return regex(text, max_regex_size);
        }
        PathType::ImplementationSpecific => (without_glob, false),
        PathType::Prefix => (text, false),
        PathType::Exact => (text, true),
    };
    match literal(text, is_exact) {
        Ok(path) => ReadPath {
            matcher: Some(ranked(path)),
            finding: text.contains(REGEX_SYNTAX).then(|| {
                let message = format!("{} is matched character for character", Quoted(text));
                let fix = "if it is a pattern, set pathType to ImplementationSpecific";
                Finding::note("LiteralPath", message).fix(fix)
            }),
        },
        Err((cause, fix)) => ReadPath {
            matcher: None,
            finding: Some(
                Finding::error("InvalidPath", format!("{} {cause}", Quoted(text))).fix(fix),
            ),
        },
    }
}

fn literal(text: &str, is_exact: bool) -> Result<PathMatch, (&'static str, &'static str)> {
    if !text.starts_with('/') {
        return Err(("does not start with a slash", "add one"));
    }
    if text.contains(['?', '#']) {
        return Err(("has a query or fragment", "match on the path alone"));
    }
    // Resolving them would turn `/a/..` into `/`, and expose far more than it seems to.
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

fn regex(text: &str, max_size: usize) -> ReadPath {
    let Err(error) = compile_regex(text, max_size) else {
        let is_encoded = text.bytes().all(|byte| byte.is_ascii_graphic());
        return ReadPath {
            matcher: Some(ranked(PathMatch::Regex(text.into()))),
            finding: (!is_encoded).then(|| {
                let message = format!("{} has characters that requests send escaped", Quoted(text));
                Finding::warning("UnescapedRegex", message).fix("write them as %XX, in upper case")
            }),
        };
    };
    let is_too_large = matches!(error, regex::Error::CompiledTooBig(_));
    // The last line is the cause; those before it repeat the pattern.
    let error = error.to_string();
    let cause = error
        .lines()
        .last()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    let message = format!("{} is not a usable regex: {cause}", Quoted(text));
    let fix = match is_too_large {
        true => "simplify it, or raise --max-regex-size",
        false => "use RE2 syntax, or pathType Prefix for a literal path",
    };
    ReadPath {
        matcher: stand_in(text),
        finding: Some(Finding::error("InvalidRegex", message).fix(fix)),
    }
}

/// Matches the literal start of a regex that does not compile, so that the requests it was meant
/// for are refused rather than passed to a shorter rule.
pub(super) fn stand_in(pattern: &str) -> Option<(PathMatch, Rank)> {
    let characters = pattern.trim_start_matches('^').chars();
    let start = characters.take_while(|c| *c != '.' && !REGEX_SYNTAX.contains(c));
    let start: String = start.take(MAX_STAND_IN_CHARS).collect();
    let rank = Rank {
        is_inexact: true,
        length: Reverse(start.len()),
        is_stand_in: true,
    };
    (!start.is_empty()).then(|| (PathMatch::Regex(regex::escape(&start).into()), rank))
}

fn ranked(path: PathMatch) -> (PathMatch, Rank) {
    let rank = Rank::of(&path);
    (path, rank)
}
