use std::fmt;
use std::net::SocketAddr;

use super::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Backend {
    pub service: ServicePort,
    pub protocol: Protocol,
}

/// A TCP port of a Service, by its number however the rule named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServicePort {
    pub namespace: Name,
    pub name: Name,
    pub port: u16,
}

impl fmt::Display for ServicePort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.namespace, self.name, self.port)
    }
}

/// How we speak to a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Http1,
    /// HTTP/2 without TLS, by prior knowledge.
    H2c,
    /// Unverified TLS, then HTTP/2 or HTTP/1.1 by ALPN.
    Tls,
}

/// The addresses that may be sent new requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoints {
    /// Sorted, without repeats.
    pub addresses: Vec<SocketAddr>,
}
