use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::Name;

/// Names a set of hosts and certificates. Listeners that serve the same set share one table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName(pub Name);

impl TableName {
    /// The table behind `--http` and `--https`.
    pub fn public() -> Self {
        Self("public".into())
    }

    /// The table behind `--internal`.
    pub fn internal() -> Self {
        Self("internal".into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub name: Name,
    pub address: SocketAddr,
    pub protocol: ListenerProtocol,
    pub table: TableName,
    pub peers: Peers,
}

/// What a listener asks and believes of those who connect to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peers {
    /// These must begin with a PROXY header, and the client that it names stands in for them.
    pub proxy_protocol_from: Networks,
    /// Their forwarded headers are believed.
    pub trusted_proxies: Networks,
    pub tls_min_version: TlsVersion,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Networks(pub Vec<IpNet>);

impl Networks {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0
            .iter()
            .any(|network| network.contains(&address.to_canonical()))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TlsVersion {
    #[default]
    V1_2,
    V1_3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListenerProtocol {
    /// HTTP/1.1, and HTTP/2 by prior knowledge.
    Http,
    /// TLS, then HTTP/1.1 or HTTP/2 by ALPN.
    Https,
}
