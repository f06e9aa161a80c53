use http::HeaderValue;

use crate::model::Pattern;

/// Which other origins may call a rule. This policy overrides the backend's CORS headers.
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
    /// Echoes what the preflight asks for. Browsers do not honour `*` for a request with
    /// credentials.
    Any,
}
