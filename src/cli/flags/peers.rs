//! The flags that describe clients and the load balancers before us.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::{Networks, Peers, TlsVersion};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Clients and load balancers")]
pub(crate) struct PeerArgs {
    /// Require a PROXY header, version 1 or 2, from these peers. Other peers are treated as direct
    /// clients
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = network)]
    proxy_protocol_from: Vec<Network>,

    /// Trust the X-Forwarded-* headers that these peers send
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = network)]
    trusted_proxies: Vec<Network>,

    /// The minimum TLS version for clients: 1.2 or 1.3
    #[arg(long, value_name = "VERSION", default_value = "1.2", value_parser = tls_version)]
    tls_min_version: TlsVersion,
}

impl From<PeerArgs> for Peers {
    fn from(args: PeerArgs) -> Self {
        Self {
            proxy_protocol_from: Networks::from_iter(
                args.proxy_protocol_from.into_iter().flatten(),
            ),
            trusted_proxies: Networks::from_iter(args.trusted_proxies.into_iter().flatten()),
            tls_min_version: args.tls_min_version,
        }
    }
}

/// `None` for an empty variable, or what follows a final comma.
type Network = Option<IpNet>;

pub(crate) fn network(text: &str) -> Result<Network, &'static str> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    match network.map_err(|_| "expected an address or a network, such as 10.0.0.0/8")? {
        // Peers are compared in their IPv4 form, so an IPv4-mapped network would never match.
        IpNet::V6(network) if network.addr().to_ipv4_mapped().is_some() => {
            Err("write an IPv4 network in IPv4 notation, not as IPv4-mapped IPv6")
        }
        network => Ok(Some(network)),
    }
}

fn tls_version(text: &str) -> Result<TlsVersion, &'static str> {
    match text {
        "1.2" => Ok(TlsVersion::V1_2),
        "1.3" => Ok(TlsVersion::V1_3),
        _ => Err("expected 1.2 or 1.3"),
    }
}
