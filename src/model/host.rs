use std::fmt;
use std::sync::Arc;

use super::{Name, Rule};

/// Names are in lower case and have no final dot. A name has a port only if the listener's
/// [`super::HostPort`] asks for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostPattern {
    Exact(Name),
    /// `*.example.com` is held as `example.com`.
    Wildcard(Name),
    Any,
}

impl HostPattern {
    /// Yields this pattern, then each pattern that covers it if a wildcard spans any number of
    /// labels.
    pub fn with_wildcards(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |host| {
            let (Self::Exact(name) | Self::Wildcard(name)) = host else {
                return None;
            };
            let parent = name.split_once('.').map(|(_, parent)| parent.into());
            Some(parent.map_or(Self::Any, Self::Wildcard))
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(name) => f.write_str(name),
            Self::Wildcard(suffix) => write!(f, "*.{suffix}"),
            Self::Any => f.write_str("*"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The rules in order of precedence. The first rule that matches takes the request.
    pub rules: Vec<Arc<Rule>>,
    pub wildcard_depth: WildcardDepth,
    /// Whether a request that matches no rule here tries less specific hosts before the fallback.
    pub falls_through: bool,
    /// The table's fallback, or a rule of a less specific host, gets this host's requests only if
    /// its origin is in one of these namespaces. `None` allows any.
    pub fallback_namespaces: Option<Arc<[Name]>>,
}

/// How many labels the `*` of a wildcard stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WildcardDepth {
    OneLabel,
    AnyLabels,
}
