//! Translates an Ingress's paths into matches, and ranks them.

use super::hosts::Rank;
use crate::api::{Finding, PathType, Quoted};
use crate::model::{PathMatch, Search};
use crate::translate::core::paths::{
    REGEX_SYNTAX, literal, literal_start, regex_error, regex_match,
};

pub(crate) struct ReadPath {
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
        Err(finding) => ReadPath {
            matcher: None,
            finding: Some(finding),
        },
    }
}

fn regex(text: &str, max_size: usize) -> ReadPath {
    let Err(error) = Search::linear_at_start(text, max_size) else {
        return ReadPath {
            matcher: Some(ranked(regex_match(text))),
            finding: None,
        };
    };
    let fix =
        "use RE2 syntax, add use-regex for look-around, or use pathType Prefix for a literal path";
    ReadPath {
        matcher: placeholder(text),
        finding: Some(regex_error(text, &error, fix)),
    }
}

/// Matches the literal start of a regex that does not compile, so that the requests it was meant
/// for are refused rather than passed to a shorter rule.
pub(crate) fn placeholder(pattern: &str) -> Option<(PathMatch, Rank)> {
    let start = literal_start(pattern);
    let rank = Rank::placeholder(start.len());
    (!start.is_empty()).then(|| (regex_match(&regex::escape(&start)), rank))
}

fn ranked(path: PathMatch) -> (PathMatch, Rank) {
    let rank = Rank::of(&path);
    (path, rank)
}
