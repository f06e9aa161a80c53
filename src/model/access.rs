//! Who may send requests to a rule, and how many.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method, StatusCode};
use ipnet::IpNet;

use super::{Backend, Name, Networks, Template};

/// The first network that holds an address says whether it is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IpAccessList(pub Vec<(IpNet, bool)>);

impl IpAccessList {
    pub fn decision(&self, address: IpAddr) -> Option<bool> {
        let address = address.to_canonical();
        let found = self
            .0
            .iter()
            .find(|(network, _)| network.contains(&address));
        found.map(|&(_, is_allowed)| is_allowed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Auth {
    pub passwords: Option<Arc<BasicAuth>>,
    pub call: Option<ExternalAuth>,
    /// With this, any one of the three lets a request in. Without, it must pass both.
    pub or_address: Option<IpAccessList>,
    /// Where a request is sent in place of a 401.
    pub sign_in: Option<Template>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct BasicAuth {
    pub realm: Name,
    /// Then every hash is a [`PasswordHash::Digest`].
    pub uses_digest: bool,
    pub by_user: BTreeMap<Name, PasswordHash>,
}

/// Each but the first two holds the whole text of the hash.
#[derive(Clone, PartialEq, Eq)]
pub enum PasswordHash {
    Plain(Name),
    /// The sum, and then any salt.
    Sha1(Arc<[u8]>),
    Md5Crypt(Name),
    ShaCrypt(Name),
    Bcrypt(Name),
    /// RFC 7616's H(A1), by MD5.
    Digest(Name),
}

impl fmt::Debug for BasicAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A hash must never reach a log.
        write!(
            f,
            "Passwords({:?}, {} users)",
            self.realm,
            self.by_user.len()
        )
    }
}

/// A request without a body, which has the client's headers. A 2xx admits, and 401 and 403 deny.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExternalAuth {
    pub destination: Destination,
    pub method: Method,
    /// Set on the call.
    pub headers: Vec<(HeaderName, Template)>,
    /// From its reply to the request. The client's own are always removed.
    pub copied: Vec<HeaderName>,
    /// Otherwise its cookies reach the client only with a success.
    pub always_sets_cookies: bool,
    pub cache: Option<AuthCache>,
}

/// A URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub backend: Backend,
    pub host: HeaderValue,
    pub target: Template,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthCache {
    pub key: Template,
    /// `None` stands for any status.
    pub lifetimes: Vec<(Option<StatusCode>, Duration)>,
}

/// For each client address, over all of a process's workers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Rules with the same one share their counts, which outlast changes to them.
    pub account: u64,
    pub measure: LimitKind,
    pub exempt: Networks,
    pub status: StatusCode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitKind {
    /// One in each interval, and so many more at once.
    Rate {
        interval: Duration,
        burst: u32,
    },
    InFlight(u32),
}
