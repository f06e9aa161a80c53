use http::HeaderValue;

use super::Pattern;

/// Which other sites' pages may call a rule. It overrules what the backend says of that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cors {
    pub origins: Pattern,
    pub allows_credentials: bool,
    pub methods: Allowed,
    pub headers: Allowed,
    pub exposed_headers: Option<HeaderValue>,
    pub max_age: HeaderValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed {
    /// Only what browsers always allow.
    Safelisted,
    Listed(HeaderValue),
    /// Whatever is asked for. A `*` would not count for a request with credentials.
    Any,
}
