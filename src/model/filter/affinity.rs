use std::time::Duration;

use http::HeaderName;

use crate::model::{Name, ServicePort};

/// Keeps a client on one endpoint, using a token that every replica understands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Affinity {
    pub source: AffinitySource,
    /// The salt keeps tokens from revealing endpoint addresses.
    pub salt: u128,
    pub lifetime: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub failover: Failover,
    pub issue_when: IssueWhen,
    pub key_tokens: Option<KeyTokens>,
}

/// When a request leaves the endpoint that its session or its hash key selects. It always leaves
/// an endpoint that is removed, or that fails its health check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failover {
    /// While the endpoint is ejected, and for a retry.
    WhenEjected,
    /// While the endpoint is silent, and for a retry.
    OnRetry,
    Never,
}

/// Which responses give the client a new token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IssueWhen {
    /// The rule only follows the tokens that other rules issue.
    Never,
    FromBackend,
    /// Also the proxy's own response after a failed attempt. The cookie is set as if before the
    /// attempt, so the backend's cookies come after it.
    AfterAnyAttempt,
}

/// Cookies of the form `KEY|BACKEND`, which an earlier proxy issued. They are followed but never
/// issued.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyTokens {
    /// If true, a key is a digest of the backend's name and an endpoint's address. If false, a key
    /// is looked up on the hash ring.
    pub is_digest: bool,
    /// The name by which the earlier proxy knew each backend.
    pub backends: Vec<(ServicePort, Name)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hashing {
    pub method: HashMethod,
    pub failover: Failover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashMethod {
    /// Equal keys go to the same subset of this many endpoints.
    Rendezvous(u8),
    /// A Ketama ring of CRC-32 points.
    Ring,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AffinitySource {
    Cookie {
        name: Name,
        /// The cookie's attributes, such as `; Path=/`.
        attributes: Name,
        expires_after: Option<Duration>,
        /// The cookie is `Secure` over TLS. If true, TLS to a trusted proxy in front counts too.
        follows_forwarded_scheme: bool,
    },
    Header(HeaderName),
}
