use std::net::SocketAddr;

use super::Name;

/// Names a set of hosts and certificates. Listeners that serve the same set share one table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName(pub Name);

impl TableName {
    /// The table behind `--http` and `--https`.
    pub fn public() -> Self {
        Self("public".into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub name: Name,
    pub address: SocketAddr,
    pub protocol: ListenerProtocol,
    pub table: TableName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListenerProtocol {
    /// HTTP/1.1, and HTTP/2 by prior knowledge.
    Http,
    /// TLS, then HTTP/1.1 or HTTP/2 by ALPN.
    Https,
}
