use std::fmt;
use std::sync::Arc;

use super::{Certificate, Name};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backend {
    pub service: ServicePort,
    pub protocol: Protocol,
}

/// A port of a Service, by its number however the rule named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServicePort {
    /// Empty for a backend that is not from Kubernetes.
    pub namespace: Name,
    pub name: Name,
    pub port: u16,
    pub is_udp: bool,
}

impl ServicePort {
    /// Of a host that is known by its DNS name or its address.
    pub fn outside(host: Name, port: u16) -> Self {
        Self {
            namespace: "".into(),
            name: host,
            port,
            is_udp: false,
        }
    }
}

impl fmt::Display for ServicePort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        let suffix = if self.is_udp { "/udp" } else { "" };
        write!(f, "{}:{}{suffix}", self.name, self.port)
    }
}

/// How we speak to a backend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http1,
    /// HTTP/2 without TLS, by prior knowledge.
    H2c,
    Tls(Arc<BackendTls>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BackendTls {
    /// A DNS name or an IP address: what we ask for. An address is not sent.
    pub server_name: Name,
    /// Without any, whoever answers is taken for the backend.
    pub cas: Option<CaBundle>,
    pub client_certificate: Option<Arc<Certificate>>,
    pub names: PeerNames,
    pub version: HttpVersion,
    pub max_intermediates: Option<u8>,
}

impl BackendTls {
    pub fn new(server_name: Name, cas: Option<CaBundle>) -> Self {
        Self {
            server_name,
            cas,
            client_certificate: None,
            names: PeerNames::ServerName,
            version: HttpVersion::Negotiated,
            max_intermediates: None,
        }
    }
}

/// What a verified certificate must be issued for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PeerNames {
    ServerName,
    /// DNS names and URIs.
    OneOf(Vec<Name>),
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HttpVersion {
    /// By ALPN, preferring HTTP/2.
    Negotiated,
    Http1,
    /// Whatever ALPN says.
    Http2,
}

/// The certificates to trust, in DER.
pub type CaBundle = Arc<[Vec<u8>]>;
