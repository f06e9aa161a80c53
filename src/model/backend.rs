use std::fmt;
use std::sync::Arc;

use super::{Certificate, Name};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http1,
    /// HTTP/2 without TLS, by prior knowledge.
    H2c,
    /// TLS, then HTTP/2 or HTTP/1.1 by ALPN.
    Tls(Arc<BackendTls>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BackendTls {
    /// A DNS name or an IP address: what we ask for, and what a verified certificate must be for.
    pub server_name: Name,
    /// Without any, whoever answers is taken for the backend.
    pub authorities: Option<Authorities>,
    pub client_certificate: Option<Arc<Certificate>>,
}

/// The certificates to trust, in DER.
pub type Authorities = Arc<[Vec<u8>]>;
