use std::fmt;

use http::{HeaderName, HeaderValue, Method};
use regex::{Regex, RegexBuilder};

use super::{Backend, Name};

const MAX_COMPILED_REGEX_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub path: PathMatch,
    /// All of these must hold too.
    pub conditions: Vec<Condition>,
    pub filters: Vec<Filter>,
    pub action: Action,
    pub origin: Origin,
}

/// Compared with the request's normalised path, so it must be in that form itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathMatch {
    Exact(Name),
    /// Whole segments. Has no final slash, unless it is `/`.
    Prefix(Name),
    /// A pattern that [`compile_regex`] accepts.
    Regex(Name),
}

impl PathMatch {
    pub fn text(&self) -> &str {
        let (Self::Exact(text) | Self::Prefix(text) | Self::Regex(text)) = self;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Method(Method),
    Header(HeaderName, HeaderValue),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Answers plain HTTP with a 308 to the same URL over HTTPS.
    RedirectToHttps,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Forward(Backend),
    /// The rule cannot be served as written. It keeps its match and answers 503, so that its
    /// requests never fall to a shorter rule.
    Refuse,
}

/// The object that a rule came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub kind: &'static str,
    pub namespace: Name,
    pub name: Name,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Compiles a path pattern, anchored at the start and bounded in size.
pub fn compile_regex(pattern: &str) -> Result<Regex, regex::Error> {
    let build = |pattern: &str| {
        RegexBuilder::new(pattern)
            .size_limit(MAX_COMPILED_REGEX_BYTES)
            .dfa_size_limit(MAX_COMPILED_REGEX_BYTES)
            .build()
    };
    // Checked alone first, or a stray `)` could close our group and escape the anchor.
    build(pattern)?;
    build(&format!("^(?:{pattern})"))
}
