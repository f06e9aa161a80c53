use std::time::Duration;

use http::HeaderName;

use crate::model::Name;

/// Keeps a client on one endpoint, using a token that every replica understands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Affinity {
    pub source: AffinitySource,
    /// The salt keeps tokens from revealing endpoint addresses.
    pub salt: u128,
    pub lifetime: Option<Duration>,
    pub idle_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AffinitySource {
    Cookie {
        name: Name,
        /// The cookie's attributes, such as `; Path=/`.
        attributes: Name,
        expires_after: Option<Duration>,
    },
    Header(HeaderName),
}
