//! The destinations that a tenant may not send traffic to.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// EC2's metadata service has this address beside its link-local one.
const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

/// Holds the proxy's own ports, which are forbidden on the addresses of this machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct AddressFilter {
    pub admin: Option<u16>,
    pub internal: Option<u16>,
}

impl AddressFilter {
    pub fn has_port(&self, port: u16) -> bool {
        [self.admin, self.internal].contains(&Some(port))
    }

    /// Returns why a destination is forbidden, as a phrase that follows "is". `is_local` says
    /// whether the address belongs to this machine, and matters only if [`Self::has_port`] is true.
    pub fn deny_reason(&self, destination: SocketAddr, is_local: bool) -> Option<&'static str> {
        let ip = destination.ip().to_canonical();
        let (is_unspecified, is_link_local) = match ip {
            IpAddr::V4(ip) => (ip.octets()[0] == 0, ip.is_link_local() || ip.is_broadcast()),
            // `::/96` also holds the obsolete IPv4-compatible forms.
            IpAddr::V6(ip) => (
                ip.segments()[..6] == [0; 6],
                ip.is_unicast_link_local() || ip == EC2_METADATA,
            ),
        };
        let is_own = |port| is_local && port == Some(destination.port());
        if ip.is_loopback() {
            Some("a loopback address")
        } else if is_unspecified {
            Some("an unspecified address")
        } else if is_link_local {
            Some("a link-local address")
        } else if ip.is_multicast() {
            Some("a multicast address")
        } else if is_own(self.admin) {
            Some("the proxy's own admin port")
        } else if is_own(self.internal) {
            Some("the proxy's own internal port")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_and_special_addresses_are_denied() {
        let (admin, internal) = (Some(9901), Some(8081));
        let deny_reason = |text: &str| {
            let address: SocketAddr = text.parse().unwrap();
            let is_local = address.ip().to_canonical() == IpAddr::from([10, 0, 0, 1]);
            AddressFilter { admin, internal }.deny_reason(address, is_local)
        };
        for refused in [
            "127.9.9.9:80",
            "0.0.0.0:80",
            "169.254.1.1:80",
            "224.0.0.1:80",
            "[::]:80",
            "[::1]:80",
            "[fe80::1]:80",
            "[::ffff:127.0.0.1]:80",
            "[::ffff:169.254.1.1]:80",
            "[::127.0.0.1]:80",
            "10.0.0.1:9901",
            "10.0.0.1:8081",
            "[::ffff:10.0.0.1]:9901",
        ] {
            assert!(deny_reason(refused).is_some(), "{refused}");
        }
        for allowed in ["10.0.0.1:80", "10.0.0.2:9901", "[fd00::1]:80"] {
            assert_eq!(deny_reason(allowed), None, "{allowed}");
        }
    }
}
