//! A class of requests whose outcome changes, as the command prints it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::Serialize;

use super::replay::Traffic;

/// The kinds are in order, from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
#[value(rename_all = "camelCase")]
pub(crate) enum Kind {
    AccessWeakened,
    NoLongerServed,
    BackendChanged,
    NewlyServed,
    AccessTightened,
    OtherChange,
    Undecided,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub kind: Kind,
    pub example: Example,
    pub before: String,
    pub after: String,
    pub details: Vec<String>,
    /// Exact names, wildcards, and `*` for the names that no rule has.
    pub hosts: BTreeSet<String>,
    pub objects: Vec<Responsible>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
}

#[derive(Serialize)]
pub(crate) struct Example {
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub listener: String,
    /// Each of the next three fields is set only if the outcome depends on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<(String, String)>,
    /// A shell command that sends the request. It is empty if the change is about no particular request.
    pub command: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Responsible {
    pub side: SideName,
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// The match of the object's rule that takes the request.
    pub rule: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SideName {
    Before,
    After,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::AccessWeakened => "accessWeakened",
            Self::NoLongerServed => "noLongerServed",
            Self::BackendChanged => "backendChanged",
            Self::NewlyServed => "newlyServed",
            Self::AccessTightened => "accessTightened",
            Self::OtherChange => "otherChange",
            Self::Undecided => "undecided",
        }
    }
}
