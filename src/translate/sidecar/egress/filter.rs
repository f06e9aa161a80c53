//! Which addresses an allowed name may lead to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;

use super::{AllowedDestination, Destination};
use crate::translate::AddressFilter;

/// What IANA's special-purpose registries mark as not globally reachable, multicast, and the
/// address of Azure's host agent.
static NOT_PUBLIC_V4: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
         192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
         168.63.129.16/32",
    )
});
/// Within 2000::/3, outside which nothing is public. Teredo and 6to4 can lead to any IPv4 address.
static NOT_PUBLIC_V6: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| networks("2001::/23 2001:db8::/32 2002::/16 3fff::/20"));

pub struct EgressFilter {
    pub allowed_destinations: Vec<AllowedDestination>,
    pub address_filter: AddressFilter,
}

impl EgressFilter {
    /// Returns why a destination is forbidden, as a phrase that follows "is". `is_local` is as
    /// for [`AddressFilter::deny_reason`].
    pub fn deny_reason(&self, destination: SocketAddr, is_local: bool) -> Option<&'static str> {
        let ip = destination.ip().to_canonical();
        let by_address = |allowance: &AllowedDestination| {
            matches!(allowance.destination, Destination::Address(allowed) if allowed.to_canonical() == ip)
                && allowance.ports().contains(&destination.port())
        };
        let by_network = |allowance: &AllowedDestination| matches!(allowance.destination, Destination::Network(network) if network.contains(&ip));
        if self.allowed_destinations.iter().any(by_address) {
            return None;
        }
        // Allowing a wide network must not also allow loopback or the metadata service.
        self.address_filter
            .deny_reason(destination, is_local)
            .or_else(|| {
                (!is_public(ip) && !self.allowed_destinations.iter().any(by_network))
                    .then_some("a private address")
            })
    }
}

fn is_public(ip: IpAddr) -> bool {
    let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&ip));
    match ip {
        IpAddr::V4(_) => !is_in(&NOT_PUBLIC_V4),
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into())
            }
            [first, ..] => first >> 13 == 1 && !is_in(&NOT_PUBLIC_V6),
        },
    }
}

fn networks(list: &str) -> Vec<IpNet> {
    list.split_whitespace()
        .map(|text| text.parse().expect("a network"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(allowed: &str, destination: &str) -> bool {
        let allowed_destinations = allowed
            .split_whitespace()
            .map(|text| text.parse().unwrap())
            .collect();
        let address_filter = EgressFilter {
            allowed_destinations,
            address_filter: AddressFilter::default(),
        };
        address_filter
            .deny_reason(destination.parse().unwrap(), false)
            .is_none()
    }

    #[test]
    fn only_public_addresses_are_allowed_by_default() {
        for refused in [
            "10.1.2.3",
            "172.31.0.1",
            "192.168.0.1",
            "100.64.0.1",
            "127.0.0.1",
            "169.254.169.254",
            "0.0.0.0",
            "168.63.129.16",
            "198.18.0.1",
            "240.0.0.1",
            "255.255.255.255",
            "[::1]",
            "[fd00::1]",
            "[fe80::1]",
            "[::ffff:10.0.0.1]",
            "[64:ff9b::10.0.0.1]",
            "[64:ff9b:1::1]",
            "[2002:a00:1::]",
            "[2001::1]",
        ] {
            assert!(
                !passes("*.example.com", &format!("{refused}:443")),
                "{refused}"
            );
        }
        for public in [
            "172.32.0.1",
            "100.128.0.1",
            "[2600::1]",
            "[::ffff:172.32.0.1]",
            "[64:ff9b::172.32.0.1]",
        ] {
            assert!(passes("", &format!("{public}:443")), "{public}");
        }
    }

    #[test]
    fn an_allowed_address_is_limited_to_its_ports_and_a_network_never_allows_loopback() {
        for (allowed, destination, expected) in [
            ("10.0.0.1", "10.0.0.1:443", true),
            ("10.0.0.1", "10.0.0.1:22", false),
            ("10.0.0.1", "10.0.0.2:443", false),
            ("127.0.0.1:81", "[::ffff:127.0.0.1]:81", true),
            ("[fd00::1]:81", "[fd00::1]:81", true),
            ("10.0.0.0/8", "10.9.9.9:5432", true),
            ("0.0.0.0/0", "127.0.0.1:80", false),
            ("0.0.0.0/0", "169.254.169.254:80", false),
        ] {
            assert_eq!(
                passes(allowed, destination),
                expected,
                "{destination} given {allowed}"
            );
        }
    }
}
