//! Regexes, bounded in size.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::Hir;

use super::regex_cache::{Cached, RegexCache};

/// The largest compiled size that an operator may allow, in bytes.
pub const MAX_REGEX_SIZE: usize = 16 << 20;
/// The cache that a regex may keep for each thread that runs it, in bytes.
pub(super) const REGEX_CACHE_SIZE: usize = 256 * 1024;

static PATTERNS: RegexCache<Box<str>, Regex> = RegexCache::new();

/// A compiled regex that compares by its text.
#[derive(Clone)]
pub struct Pattern(Arc<Cached<Box<str>, Regex>>);

impl Pattern {
    pub fn anywhere(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        let compile = |_: &_, max_size| build(pattern, max_size);
        PATTERNS
            .get_or_compile(pattern.into(), max_size, compile)
            .map(Self)
    }

    pub fn whole(pattern: &str, max_size: usize) -> Result<Self, regex::Error> {
        // A stray `)` could close the enclosing group and escape the anchors.
        parse(pattern)?;
        Self::anywhere(&format!("^(?:{pattern})$"), max_size)
    }
}

pub(super) fn parse(pattern: &str) -> Result<Hir, regex::Error> {
    regex_syntax::parse(pattern).map_err(|error| regex::Error::Syntax(error.to_string()))
}

fn build(pattern: &str, max_size: usize) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern)
        .size_limit(max_size)
        .dfa_size_limit(REGEX_CACHE_SIZE)
        .build()
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.as_str())
    }
}
