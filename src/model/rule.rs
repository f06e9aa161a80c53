use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use regex::{Regex, RegexBuilder};

use super::{Backend, Name};

/// In compiled bytes: the most that an operator may allow.
pub const MAX_REGEX_SIZE: usize = 16 << 20;
/// What a regex may keep for each thread that runs it.
const REGEX_CACHE_SIZE: usize = 256 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub path: PathMatch,
    /// All of these must hold too.
    pub conditions: Vec<Condition>,
    pub filters: Vec<Filter>,
    pub action: Action,
    pub tuning: Option<Arc<Tuning>>,
    pub origin: Origin,
}

/// Where a rule departs from the limits of the process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    pub connect_timeout: Option<Duration>,
    pub reply_timeout: Option<Duration>,
    pub stream_idle_timeout: Option<Duration>,
    pub retries: Option<u8>,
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
    /// Marks the request as having passed, and refuses one that keeps coming back.
    StopLoops,
}

impl Filter {
    /// Whether it keeps some requests from the backend, so that none may find a way round it.
    pub fn is_guard(&self) -> bool {
        match self {
            Self::RedirectToHttps => true,
            Self::StopLoops => false,
        }
    }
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
pub fn compile_regex(pattern: &str, max_size: usize) -> Result<Regex, regex::Error> {
    let build = |pattern: &str| {
        RegexBuilder::new(pattern)
            .size_limit(max_size)
            .dfa_size_limit(REGEX_CACHE_SIZE)
            .build()
    };
    // Checked alone first, or a stray `)` could close our group and escape the anchor.
    build(pattern)?;
    build(&format!("^(?:{pattern})"))
}
