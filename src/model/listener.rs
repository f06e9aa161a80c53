use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Version};
use ipnet::IpNet;

use super::{LogLine, Name};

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
    /// Keeps IPv4 clients from an IPv6 address.
    pub is_ipv6_only: bool,
    pub protocol: ListenerProtocol,
    pub table: TableName,
    pub peers: Peers,
    pub http_options: HttpOptions,
    pub limits: ClientLimits,
}

impl Listener {
    /// With the manners of an edge proxy, and no peer trusted.
    pub fn new(
        name: &str,
        address: SocketAddr,
        protocol: ListenerProtocol,
        table: TableName,
    ) -> Self {
        let (peers, http_options, limits) = Default::default();
        Self {
            name: name.into(),
            address,
            is_ipv6_only: false,
            protocol,
            table,
            peers,
            http_options,
            limits,
        }
    }

    pub fn binding(&self) -> Binding {
        Binding {
            address: self.address,
            is_udp: self.protocol == ListenerProtocol::Udp,
        }
    }
}

/// What no two listeners can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Binding {
    pub address: SocketAddr,
    pub is_udp: bool,
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = if self.is_udp { "/udp" } else { "" };
        write!(f, "{}{suffix}", self.address)
    }
}

/// Where a listener departs from the limits of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClientLimits {
    pub max_head_size: Option<usize>,
    pub max_streams: Option<u32>,
    pub head_timeout: Option<Duration>,
    pub keep_alive_timeout: Option<Duration>,
}

/// What a listener does with every request, before and after its rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpOptions {
    /// Taken off every request before anything reads it.
    pub reserved_headers: Vec<HeaderName>,
    pub forwarding: Forwarding,
    /// The request ids that we make are UUIDs, rather than 32 digits.
    pub makes_uuids: bool,
    pub server: ServerHeader,
    /// If not, a path is matched and forwarded as it was sent, however ambiguous.
    pub normalises_paths: bool,
    /// A path is matched in the form of [`super::decoded_merged_path`], though not forwarded in it.
    pub matches_decoded_path: bool,
    pub host_port: HostPort,
    /// Opens a tunnel for CONNECT, matched as a request for `/` on its target.
    pub takes_connect: bool,
    /// Others get 426.
    pub versions: RangeInclusive<Version>,
    /// A backend that cannot be reached or hangs up gives 503, rather than 502 or 504.
    pub fails_as_unavailable: bool,
    /// An HTTP/2 backend is told the client's scheme, rather than that of our hop to it.
    pub passes_scheme: bool,
    /// What is offered over TLS, in order of preference.
    pub alpn: Vec<Name>,
    /// The port that clients dial, which may not be the one that we bind.
    pub public_port: Option<u16>,
    /// In place of the process's form of the access log.
    pub log_line: Option<Arc<LogLine>>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            reserved_headers: Vec::new(),
            forwarding: Forwarding::Replace,
            makes_uuids: false,
            server: ServerHeader::IfAbsent(HeaderValue::from_static("gunwale")),
            normalises_paths: true,
            matches_decoded_path: false,
            log_line: None,
            host_port: HostPort::Ignored,
            takes_connect: false,
            versions: Version::HTTP_10..=Version::HTTP_2,
            fails_as_unavailable: false,
            passes_scheme: false,
            public_port: None,
            alpn: ["h2", "http/1.1", "http/1.0"].map(Name::from).into(),
        }
    }
}

/// What becomes of `X-Forwarded-For` and its kin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Forwarding {
    /// We set them, and believe only trusted proxies.
    Replace,
    /// The peer joins `X-Forwarded-For`, and we set `X-Forwarded-Proto`.
    Append,
    /// They pass as they are. `X-Forwarded-Proto` is believed, and set if absent.
    Trust,
    Keep,
    /// We set `X-Real-IP`, the port and two more spellings of the scheme as well.
    RealIp(Box<RealIpOptions>),
}

/// What a trusted proxy is believed in, and what is passed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RealIpOptions {
    /// The header that lists the client and the proxies after it.
    pub hops: Option<HeaderName>,
    /// The scheme, host and port.
    pub trusts_origin: bool,
    /// `X-Forwarded-For` is appended to, rather than replaced by the client's address.
    pub keeps_chain: bool,
    pub keeps_underscored_names: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerHeader {
    IfAbsent(HeaderValue),
    Always(HeaderValue),
    Untouched,
    Removed,
}

/// Whether the names that hosts are matched by end in `:PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostPort {
    Ignored,
    AsSent,
    /// The scheme's usual one, if the request has none.
    Always,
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
    /// Bytes of any kind, which go to the rule for a request without a host.
    Tcp,
    /// The same inside TLS.
    Tls,
    Udp,
}

impl ListenerProtocol {
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Https | Self::Tls)
    }

    pub fn is_http(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }
}
