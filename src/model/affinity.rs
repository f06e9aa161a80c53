use std::time::Duration;

use http::HeaderName;

use super::Name;

/// Keeps a client on one endpoint, by a token that means the same to every replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Affinity {
    pub source: AffinitySource,
    /// Keeps tokens from showing the endpoints' addresses.
    pub salt: u128,
    pub lifetime: Option<Duration>,
    pub idle_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AffinitySource {
    Cookie {
        name: Name,
        /// Such as `; Path=/`.
        attributes: Name,
        expires_after: Option<Duration>,
    },
    Header(HeaderName),
}
