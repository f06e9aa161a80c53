//! The flags for Gateway API.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

use super::peers::network;
use super::sources::name;
use super::units::switch;
use crate::api::Kind;
use crate::control::{Input, Options};
use crate::model::{Name, Networks, Peers};
use crate::source::cluster::{NamespacedName, Publish};
use crate::translate::GatewayOptions;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Gateway API")]
pub(crate) struct GatewayArgs {
    /// Serve Gateway API in a cluster. With --from it is always served
    #[arg(long, value_parser = switch)]
    gateway_api: bool,

    /// Serve only this GatewayClass (repeatable) [default: every class with the controller
    /// gunwale.dev/gateway; with --from, also classes that are not in the files]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    gateway_class: Vec<Name>,

    /// The Service of Gunwale's pods. Each Gateway gets a copy of this Service in the same
    /// namespace [default: the value of --publish-service]
    #[arg(long, value_name = "NS/NAME")]
    gateway_service: Option<NamespacedName>,

    /// The type of each Gateway's Service
    #[arg(long, value_name = "TYPE", default_value = "LoadBalancer", value_parser = ["LoadBalancer", "ClusterIP"])]
    gateway_service_type: String,

    /// The addresses that Gateways in a cluster may ask for (repeatable) [default: none]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    gateway_addresses: Vec<Option<IpNet>>,
}

impl GatewayArgs {
    /// Gateways listen in the same address family as `http`, and for the same `peers`.
    pub(crate) fn apply(self, options: &mut Options, http: SocketAddr, peers: Peers) {
        let published = match &options.writes.publish {
            Some(Publish::Service(service)) => Some(service.clone()),
            _ => None,
        };
        let is_on = self.gateway_api || !matches!(options.input, Input::Cluster { .. });
        options.routing.gateways = is_on.then(|| GatewayOptions {
            classes: self.gateway_class,
            service: self
                .gateway_service
                .or(published)
                .map(|service| service.key(Kind::Service)),
            has_load_balancers: self.gateway_service_type == "LoadBalancer",
            addresses: Networks::from_iter(self.gateway_addresses.into_iter().flatten()),
            bind_address: match http.is_ipv6() {
                true => IpAddr::V6(Ipv6Addr::UNSPECIFIED),
                false => IpAddr::V4(Ipv4Addr::UNSPECIFIED),
            },
            peers,
        });
    }
}
