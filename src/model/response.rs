//! What a rule does to bodies and to errors, and what its requests are counted as.

use http::{HeaderName, StatusCode};

use super::{Backend, Name, Template};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compression {
    pub coding: Coding,
    pub level: u32,
    pub min_length: u64,
    /// In lower case. `*` stands for all.
    pub types: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Gzip,
    Brotli,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BandwidthLimit {
    pub bytes_per_second: u64,
    /// So many bytes go at once.
    pub after: u64,
}

/// A backend that answers in place of errors. It is told the status in `X-Code`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorPages {
    pub backend: Backend,
    /// For these it is asked for `/`.
    pub statuses: Vec<StatusCode>,
    /// Otherwise only our own replies are replaced.
    pub replaces_backends: bool,
    /// It gets the requests themselves while the rule's backend has no endpoints.
    pub stands_in: bool,
    pub headers: Vec<(HeaderName, Template)>,
}

/// A rule that has these is also counted by method and status, under ingress-nginx's metric names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels {
    pub host: Name,
    pub path: Name,
    pub service: Name,
    pub port: Name,
    /// The Service port in one word.
    pub backend: Name,
    /// The same for the canary, if that takes the request.
    pub canary: Name,
}
