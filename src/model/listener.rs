use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Version};

use super::{Capture, HostPattern, LogLine, Name, Networks};

/// Names a set of hosts and certificates. Listeners that serve the same set share one table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName(pub Name);

impl TableName {
    /// The table that `--http` and `--https` serve.
    pub fn public() -> Self {
        Self("public".into())
    }

    /// The table that `--internal` serves.
    pub fn internal() -> Self {
        Self("internal".into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub name: Name,
    pub address: SocketAddr,
    /// If true, an IPv6 socket does not accept IPv4 clients.
    pub is_ipv6_only: bool,
    pub protocol: ListenerProtocol,
    pub table: TableName,
    pub peers: Peers,
    pub http_options: HttpOptions,
    pub limits: ClientLimits,
    /// If the map is not empty, a TLS listener hands each connection to the listener whose pattern
    /// best matches the SNI, or else closes it. A wildcard spans any number of labels. A chosen
    /// listener without TLS gets the encrypted bytes.
    pub by_server_name: BTreeMap<HostPattern, Arc<Listener>>,
    pub capture: Option<Capture>,
}

impl Listener {
    /// Creates a listener that has the options of an edge proxy and trusts no peer.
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
            by_server_name: BTreeMap::new(),
            capture: None,
        }
    }

    pub fn binding(&self) -> Binding {
        Binding {
            address: self.address,
            is_udp: self.protocol == ListenerProtocol::Udp,
        }
    }
}

/// An address and a transport. No two listeners can have the same binding.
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

/// A listener's overrides of the process-wide limits.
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
    /// These headers are removed from every request before anything reads the request.
    pub reserved_headers: Vec<HeaderName>,
    pub forwarding: Forwarding,
    /// With [`Forwarding::Append`] or [`Forwarding::Trust`], this many addresses at the end of
    /// `X-Forwarded-For` are proxies, and the address before them is the client.
    pub trusted_hops: u8,
    /// With the same two modes, this value replaces `X-Forwarded-Proto`.
    pub forced_scheme: Option<HeaderValue>,
    /// If true, generated request ids are UUIDs instead of 32 hexadecimal digits.
    pub generates_uuids: bool,
    pub request_ids: RequestIds,
    pub server: ServerHeader,
    /// If true, the proxy follows a backend's `X-Accel-Redirect`, and hides that header and its
    /// relatives from the client.
    pub obeys_accel_headers: bool,
    /// If false, a path is matched and forwarded as it was sent, even if it is ambiguous.
    pub normalises_paths: bool,
    /// If true, repeated slashes in a path become one slash, for the rules and for the backend.
    pub merges_slashes: bool,
    /// If true, the backend gets a path as it was sent whenever every interpretation of the path
    /// selects the same rule. If false, the backend always gets the path that was matched.
    pub keeps_raw_paths: bool,
    /// If false, HTTP/1 header names are sent in lower case.
    pub keeps_header_case: bool,
    /// A path is matched in the form of [`super::decoded_merged_path`], though not forwarded in it.
    pub matches_decoded_path: bool,
    /// If true, TRACE gets 405. CONNECT, a method in lower case, a path that has `%00` or leaves
    /// the root, and a host with an empty label get 400.
    pub has_strict_request_line: bool,
    /// A request whose first line is longer gets 414.
    pub max_request_line: Option<usize>,
    /// The host of an HTTP/1.0 request that names none. If `None`, the local address is used.
    pub default_host: Option<HeaderValue>,
    pub host_port: HostPort,
    /// Opens a tunnel for CONNECT, matched as a request for `/` on its target.
    pub allows_connect: bool,
    /// If true, `Upgrade` is also forwarded from a request that has a body, is HTTP/1.0, or does not
    /// list the header in `Connection`.
    pub allows_irregular_upgrades: bool,
    /// A request with any other HTTP version gets 426.
    pub versions: RangeInclusive<Version>,
    /// If true, a backend that is unreachable or disconnects causes 503 instead of 502 or 504.
    pub fails_as_unavailable: bool,
    /// If true, the proxy's own error response to a gRPC call has a gRPC status instead of an HTTP
    /// status.
    pub sends_grpc_statuses: bool,
    /// If true, `:scheme` tells an HTTP/2 backend the client's scheme, not the upstream
    /// connection's.
    pub passes_scheme: bool,
    /// The protocols that ALPN offers, in order of preference.
    pub alpn: Vec<Name>,
    /// The port that clients dial, which may differ from the port that the proxy binds.
    pub public_port: Option<u16>,
    /// Overrides the process-wide format of the access log.
    pub log_line: Option<Arc<LogLine>>,
    /// If false, requests get no span even if the process sends traces.
    pub is_traced: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            reserved_headers: Vec::new(),
            forwarding: Forwarding::Replace,
            trusted_hops: 0,
            forced_scheme: None,
            generates_uuids: false,
            request_ids: RequestIds {
                keeps_any: false,
                are_generated: true,
                are_returned: true,
            },
            server: ServerHeader::IfAbsent(HeaderValue::from_static("gunwale")),
            obeys_accel_headers: false,
            normalises_paths: true,
            merges_slashes: false,
            keeps_raw_paths: true,
            keeps_header_case: true,
            matches_decoded_path: false,
            has_strict_request_line: false,
            max_request_line: None,
            default_host: None,
            log_line: None,
            is_traced: true,
            host_port: HostPort::Ignored,
            allows_connect: false,
            allows_irregular_upgrades: false,
            versions: Version::HTTP_10..=Version::HTTP_2,
            fails_as_unavailable: false,
            sends_grpc_statuses: true,
            passes_scheme: false,
            public_port: None,
            alpn: ["h2", "http/1.1", "http/1.0"].map(Name::from).into(),
        }
    }
}

/// How `X-Forwarded-For` and related headers are handled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Forwarding {
    /// The proxy sets the headers, and uses incoming values only from trusted proxies.
    Replace,
    /// The proxy appends the peer to `X-Forwarded-For` and sets `X-Forwarded-Proto`. With trusted
    /// hops, an incoming `X-Forwarded-Proto` is trusted.
    Append,
    /// The headers pass unchanged. `X-Forwarded-Proto` is trusted, and is set if it is absent.
    Trust,
    Keep,
    /// The proxy also sets `X-Real-IP`, `X-Forwarded-Port`, `X-Forwarded-Scheme` and `X-Scheme`.
    RealIp(Box<RealIpOptions>),
}

/// Which forwarded headers are used, and which headers are passed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RealIpOptions {
    /// The header that lists the client and the proxies after it.
    pub for_header: HeaderName,
    /// Whether `for_header` names the client if a trusted proxy sends it.
    pub trusts_for_header: bool,
    /// The header that is passed on as `X-Original-Forwarded-Host`.
    pub host_header: HeaderName,
    pub origin_from: TrustOriginFrom,
    /// `X-Forwarded-For` is appended to, rather than replaced by the client's address.
    pub keeps_chain: bool,
    pub kept_names: HeaderNames,
    pub proxy_protocol: Option<ProxyProtocolOptions>,
}

/// The peers whose forwarded scheme, host and port are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrustOriginFrom {
    Nobody,
    TrustedProxies,
    Anyone,
}

/// The names that a request's headers may have. Other headers are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderNames {
    /// Letters, digits and `-`.
    Standard,
    WithUnderscores,
    Any,
}

/// With these options, a PROXY header's destination port is the forwarded port, and 443 means HTTPS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProxyProtocolOptions {
    /// Only these peers can name the client in their PROXY header.
    pub trusted_peers: Networks,
    /// The backend gets this header, with the text that the client's address was taken from.
    pub source_header: Option<HeaderName>,
}

/// What happens to `X-Request-ID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestIds {
    /// If false, an id is replaced unless it is short and has only the usual characters of ids.
    pub keeps_any: bool,
    /// If false, a request without an id is forwarded without one.
    pub are_generated: bool,
    /// If true, the proxy's own responses have the request's id.
    pub are_returned: bool,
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
    /// The name always has a port. A request without a port gets the scheme's default port.
    Always,
}

/// What a listener requires of its peers, and which peers it trusts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peers {
    /// Peers in these networks must send a PROXY header first. The client address in the header
    /// replaces the peer's address.
    pub proxy_protocol_from: Networks,
    /// The forwarded headers of peers in these networks are trusted.
    pub trusted_proxies: Networks,
    pub tls_min_version: TlsVersion,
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
    /// Like `Tcp`, but inside TLS.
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
