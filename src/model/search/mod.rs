//! Regexes that may use lookaround or backreferences, with a bound on their work.

mod automaton;
mod linear;
mod literals;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

pub use literals::fold_to_ascii;

use super::pattern::{REGEX_CACHE_SIZE, parse};
use super::regex_cache::{Cached, RegexCache};
use linear::Linear;

/// Each step may read the rest of the text, so the work is bounded by the product of
/// `MAX_BACKTRACKS` and `MAX_BACKTRACKED_TEXT`.
const MAX_BACKTRACKS: usize = 10_000;
/// A backtracking regex gives up on any longer text.
pub const MAX_BACKTRACKED_TEXT: usize = 4096;

static LINEAR: RegexCache<Source, Linear> = RegexCache::new();
static BACKTRACKING: RegexCache<Source, Backtracking> = RegexCache::new();

#[derive(Clone)]
pub enum Search {
    Linear(Arc<Cached<Source, Linear>>),
    Backtracking(Arc<Cached<Source, Backtracking>>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    text: Box<str>,
    /// The text is a user's pattern in an anchored group.
    is_wrapped: bool,
}

pub struct Backtracking {
    regex: fancy_regex::Regex,
    required: Box<[Box<str>]>,
}

/// Deciding whether the regex matches would take too long.
#[derive(Debug, PartialEq, Eq)]
pub struct Undecided;

impl Search {
    /// Uses backtracking only if the pattern needs it. A backtracking engine's error is returned as
    /// text.
    pub fn anywhere(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        let source = Source {
            text: pattern.into(),
            is_wrapped: false,
        };
        match Self::linear(pattern, source.clone(), max_size) {
            Err(regex::Error::Syntax(_)) => Self::backtracking(pattern, source, max_size),
            linear => linear,
        }
    }

    /// Compiles a rule's path. Checking a path with this costs little while a table has the path.
    pub fn at_start(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        match Self::linear_at_start(pattern, max_size) {
            Err(regex::Error::Syntax(_)) => {
                Self::backtracking(pattern, Source::at_start(pattern), max_size)
            }
            linear => linear,
        }
    }

    /// Like [`Self::at_start`], but a pattern that needs backtracking is an error.
    pub fn linear_at_start(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        Self::linear(pattern, Source::at_start(pattern), max_size)
    }

    fn linear(pattern: &str, source: Source, max_size: usize) -> Result<Self, regex::Error> {
        let compile = |source: &Source, max_size| {
            // The pattern is checked alone first. Otherwise a stray `)` could close the enclosing
            // group and escape the anchor.
            if source.is_wrapped {
                parse(pattern)?;
            }
            Linear::new(&source.text, max_size)
        };
        (LINEAR.get_or_compile(source, max_size, compile)).map(Self::Linear)
    }

    fn backtracking(pattern: &str, source: Source, max_size: usize) -> Result<Self, regex::Error> {
        let compile = |source: &Source, max_size| {
            if source.is_wrapped {
                build_backtracking(pattern, max_size)?;
            }
            let regex = build_backtracking(&source.text, max_size)?;
            let required = match source.is_wrapped {
                true => literals::required_by_backtracking(regex.as_str()),
                false => Box::default(),
            };
            Ok(Backtracking { regex, required })
        };
        (BACKTRACKING.get_or_compile(source, max_size, compile)).map(Self::Backtracking)
    }

    pub fn is_match(&self, text: &str) -> Result<bool, Undecided> {
        match self {
            Self::Linear(linear) => Ok(linear.is_match(text)),
            Self::Backtracking(_) if text.len() > MAX_BACKTRACKED_TEXT => Err(Undecided),
            Self::Backtracking(compiled) => compiled.regex.is_match(text).map_err(|_| Undecided),
        }
    }

    /// Groups 0 to 9 of the first match.
    pub fn groups<'t>(&self, text: &'t str) -> Result<Option<[&'t str; 10]>, Undecided> {
        Ok(match self {
            Self::Linear(linear) => linear.groups(text),
            Self::Backtracking(_) if text.len() > MAX_BACKTRACKED_TEXT => return Err(Undecided),
            Self::Backtracking(compiled) => {
                (compiled.regex.captures(text).map_err(|_| Undecided)?).map(|all| {
                    std::array::from_fn(|index| all.get(index).map_or("", |one| one.as_str()))
                })
            }
        })
    }

    /// Texts that every match contains, after [`fold_to_ascii`] and in lower case.
    pub fn required_literals(&self) -> &[Box<str>] {
        match self {
            Self::Linear(linear) => &linear.required,
            Self::Backtracking(compiled) => &compiled.required,
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Linear(linear) => &linear.key().text,
            Self::Backtracking(compiled) => compiled.regex.as_str(),
        }
    }
}

impl Source {
    /// With `s`, a decoded line break cannot carry a path past `.*`.
    fn at_start(pattern: &str) -> Self {
        Self {
            text: format!("^(?:(?s){pattern})").into(),
            is_wrapped: true,
        }
    }
}

fn build_backtracking(pattern: &str, max_size: usize) -> Result<fancy_regex::Regex, regex::Error> {
    // `fancy_regex` has no ASCII word boundary, and the matched text is ASCII anyway.
    let pattern = pattern
        .replace(r"(?-u:\b)", r"\b")
        .replace(r"(?-u:\B)", r"\B");
    let built = fancy_regex::RegexBuilder::new(&pattern)
        .backtrack_limit(MAX_BACKTRACKS)
        .delegate_size_limit(max_size)
        .delegate_dfa_size_limit(REGEX_CACHE_SIZE)
        .build();
    built.map_err(|error| regex::Error::Syntax(error.to_string()))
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
