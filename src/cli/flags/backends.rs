//! The flags that say how requests are spread over a Service's endpoints.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use clap::value_parser;

use super::units::duration;
use crate::control::Options;
use crate::model::Name;
use crate::translate::{Locality, ZoneOptions};

pub(crate) const DEFAULT_SPILL_REQUESTS: u32 = 64;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Backends")]
pub(crate) struct BackendArgs {
    /// The maximum number of requests in flight to one Service port; further requests get 503
    /// [default: half of --max-connections]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_service_requests: Option<u32>,

    /// How long a new endpoint takes to get its full share of traffic
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = duration)]
    slow_start: Duration,

    /// The DNS server for ExternalName Services (repeatable) [default: as in /etc/resolv.conf]
    #[arg(long, value_name = "IP[:PORT]", value_delimiter = ',', value_parser = dns_server)]
    dns_server: Vec<SocketAddr>,

    /// Prefer endpoints in the proxy's zone, then in its region. Gunwale then reads the labels of
    /// Nodes
    #[arg(long, value_parser = super::units::switch)]
    zone_aware: bool,

    /// The proxy's zone [default: the zone of its Node]
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,

    /// The proxy's region [default: the region of its Node]
    #[arg(long, value_name = "NAME")]
    region: Option<String>,

    /// The Node that the proxy runs on
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,

    /// The Node label that names a zone [default: topology.kubernetes.io/zone, then
    /// failure-domain.beta.kubernetes.io/zone]
    #[arg(long, value_name = "KEY")]
    zone_label: Option<String>,

    /// The Node label that names a region [default: topology.kubernetes.io/region, then
    /// failure-domain.beta.kubernetes.io/region]
    #[arg(long, value_name = "KEY")]
    region_label: Option<String>,

    /// How many requests each nearby endpoint may have in flight before more distant endpoints are
    /// used
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SPILL_REQUESTS, value_parser = value_parser!(u32).range(1..))]
    pub(crate) zone_spill_requests: u32,
}

impl BackendArgs {
    pub(crate) fn apply(&self, options: &mut Options) {
        // The downward API gives an empty variable for a label that is absent.
        let name = |text: &Option<String>| {
            let text = text.as_deref().map(str::trim);
            text.filter(|text| !text.is_empty()).map(Name::from)
        };
        let zones = ZoneOptions {
            own: Locality {
                zone: name(&self.zone),
                region: name(&self.region),
            },
            node: name(&self.node_name),
            zone_label: name(&self.zone_label),
            region_label: name(&self.region_label),
        };
        if !self.zone_aware && zones.own != Locality::default() {
            tracing::warn!("--zone and --region have no effect without --zone-aware");
        }
        options.routing.zones = self.zone_aware.then_some(zones);
        options.routing.slow_start = self.slow_start;
        options.dns_servers.clone_from(&self.dns_server);
    }
}

pub(crate) fn dns_server(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let with_default_port = |_| text.parse::<IpAddr>().map(|ip| (ip, 53).into());
    let address = text.parse().or_else(with_default_port);
    address.map_err(|_| "expected an IP address, with or without a port")
}
