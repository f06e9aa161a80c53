//! Which connections are redirected to the sidecar, as nftables chains.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv6Net};

use super::{Exclusions, GROUP, INBOUND_PORT, OUTBOUND_PORT, PortRange};

/// The original destination has no interface, without which the sidecar cannot reach these.
const LINK_LOCAL: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0), 10);

/// The app sees the sidecar's connections from this address. Many apps trust 127.0.0.1: PostgreSQL's
/// image asks for no password there.
const SIDECAR_SOURCE: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 6);

/// Translates every new connection that meets all the conditions, unless a bypass matches it.
pub(super) struct Chain {
    pub(super) name: &'static CStr,
    pub(super) hook: Hook,
    pub(super) bypasses: Vec<Match>,
    pub(super) conditions: Vec<Match>,
    pub(super) nat: Nat,
}

#[derive(Clone, Copy)]
pub(super) enum Nat {
    Redirect { port: u16 },
    Source(Ipv4Addr),
}

/// The values are the kernel's `NF_INET_*`.
#[derive(Clone, Copy)]
pub(super) enum Hook {
    Prerouting = 0,
    Output = 3,
    Postrouting = 4,
}

#[derive(Clone, Copy)]
pub(super) enum Match {
    NotTcp,
    /// The group of the process that opened the socket.
    Group(u32),
    /// Whether the destination is one of the pod's own addresses.
    IsLocal(bool),
    Ports(PortRange),
    Network(IpNet),
}

pub(super) fn chains(exclusions: &Exclusions) -> [Chain; 3] {
    let ports = |ranges: &[PortRange]| Vec::from_iter(ranges.iter().copied().map(Match::Ports));
    let mut inbound = vec![Match::NotTcp, Match::IsLocal(false)];
    inbound.extend(ports(&exclusions.inbound_ports));
    let mut outbound = vec![
        Match::NotTcp,
        Match::Group(GROUP),
        Match::IsLocal(true),
        Match::Network(LINK_LOCAL.into()),
    ];
    outbound.extend(ports(&exclusions.outbound_ports));
    let networks = exclusions.outbound_networks.iter();
    outbound.extend(networks.copied().map(Match::Network));
    [
        // A connection within the pod meets only the output hook, because NAT decides once.
        Chain {
            name: c"inbound",
            hook: Hook::Prerouting,
            bypasses: inbound,
            conditions: Vec::new(),
            nat: Nat::Redirect { port: INBOUND_PORT },
        },
        Chain {
            name: c"outbound",
            hook: Hook::Output,
            bypasses: outbound,
            conditions: Vec::new(),
            nat: Nat::Redirect {
                port: OUTBOUND_PORT,
            },
        },
        Chain {
            name: c"to_app",
            hook: Hook::Postrouting,
            bypasses: vec![Match::NotTcp],
            conditions: vec![
                Match::Group(GROUP),
                Match::Network(IpAddr::from(Ipv4Addr::LOCALHOST).into()),
            ],
            nat: Nat::Source(SIDECAR_SOURCE),
        },
    ]
}
