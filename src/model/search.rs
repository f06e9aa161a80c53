//! Regexes that may use lookaround or backreferences, with a bound on their work.

use std::fmt;
use std::sync::Arc;

use super::Pattern;
use super::pattern::REGEX_CACHE_SIZE;

/// Each step may read the rest of the text, so the work is bounded by the product of
/// `MAX_BACKTRACKS` and `MAX_BACKTRACKED_TEXT`.
const MAX_BACKTRACKS: usize = 10_000;
const MAX_BACKTRACKED_TEXT: usize = 4096;

#[derive(Clone)]
pub enum Search {
    Linear(Pattern),
    Backtracking(Arc<fancy_regex::Regex>),
}

/// Deciding whether the regex matches would take too long.
#[derive(Debug, PartialEq, Eq)]
pub struct Undecided;

impl Search {
    /// Uses backtracking only if the pattern needs it. A backtracking engine's error is returned as
    /// text.
    pub fn anywhere(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        match Pattern::anywhere(pattern, max_size) {
            Err(regex::Error::Syntax(_)) => {}
            linear => return linear.map(Self::Linear),
        }
        // `fancy_regex` has no ASCII word boundary, and the matched text is ASCII anyway.
        let pattern = pattern
            .replace(r"(?-u:\b)", r"\b")
            .replace(r"(?-u:\B)", r"\B");
        let built = fancy_regex::RegexBuilder::new(&pattern)
            .backtrack_limit(MAX_BACKTRACKS)
            .delegate_size_limit(max_size)
            .delegate_dfa_size_limit(REGEX_CACHE_SIZE)
            .build();
        built
            .map(|regex| Self::Backtracking(regex.into()))
            .map_err(|error| regex::Error::Syntax(error.to_string()))
    }

    pub fn at_start(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        // The pattern is checked alone first. Otherwise a stray `)` could close the enclosing group
        // and escape the anchor.
        Self::anywhere(pattern, max_size)?;
        Self::anywhere(&format!("^(?:{pattern})"), max_size)
    }

    pub fn is_match(&self, text: &str) -> Result<bool, Undecided> {
        match self {
            Self::Linear(pattern) => Ok(pattern.is_match(text)),
            Self::Backtracking(_) if text.len() > MAX_BACKTRACKED_TEXT => Err(Undecided),
            Self::Backtracking(regex) => regex.is_match(text).map_err(|_| Undecided),
        }
    }

    /// Groups 0 to 9 of the first match.
    pub fn groups<'t>(&self, text: &'t str) -> Result<Option<[&'t str; 10]>, Undecided> {
        Ok(match self {
            Self::Linear(pattern) => (pattern.captures(text)).map(|all| {
                std::array::from_fn(|index| all.get(index).map_or("", |one| one.as_str()))
            }),
            Self::Backtracking(_) if text.len() > MAX_BACKTRACKED_TEXT => return Err(Undecided),
            Self::Backtracking(regex) => {
                (regex.captures(text).map_err(|_| Undecided)?).map(|all| {
                    std::array::from_fn(|index| all.get(index).map_or("", |one| one.as_str()))
                })
            }
        })
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Linear(pattern) => pattern.as_str(),
            Self::Backtracking(regex) => regex.as_str(),
        }
    }
}

impl PartialEq for Search {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Search {}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.as_str())
    }
}
