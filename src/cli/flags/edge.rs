//! The flags that decide what the edge proxy serves, which `check` and `explain` take too.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::gateways::GatewayArgs;
use super::nginx::NginxArgs;
use super::peers::PeerArgs;
use super::rate_limits::RateLimitArgs;
use super::routes::RouteArgs;
use super::sources::SourceArgs;
use crate::control::Options;
use crate::model::{Listener, ListenerProtocol, Peers, TableName};
use crate::source::cluster::WriteOptions;

#[derive(Debug, clap::Args)]
pub(crate) struct EdgeArgs {
    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    peers: PeerArgs,

    #[command(flatten)]
    routes: RouteArgs,

    #[command(flatten)]
    gateways: GatewayArgs,

    #[command(flatten)]
    pub(crate) rate_limits: RateLimitArgs,

    #[command(flatten)]
    pub(crate) nginx: NginxArgs,
}

impl EdgeArgs {
    /// Also returns the listeners that the proxy starts with.
    pub(crate) fn into_options(
        self,
        http: SocketAddr,
        https: SocketAddr,
        writes: WriteOptions,
    ) -> (Options, Vec<Listener>) {
        let mut options = Options {
            writes,
            ..self.sources.into_options()
        };
        let peers = Peers::from(self.peers);
        let mut listeners = edge_listeners(http, https, &peers);
        self.routes.apply(&mut options);
        self.gateways.apply(&mut options, http, peers);
        self.rate_limits.apply(&mut options);
        self.nginx.apply(&mut options);
        match &mut options.routing.compat {
            Some(compat) => compat.listeners.clone_from(&listeners),
            None => options.routing.https_port = https.port(),
        }
        // The internal listener has no load balancer, although pods may have addresses in a load
        // balancer's network.
        let (protocol, table) = (ListenerProtocol::Http, TableName::internal());
        let internal = |address| Listener::new("internal", address, protocol, table);
        listeners.extend(options.internal.map(internal));
        (options, listeners)
    }

    /// The paths of `--from`.
    pub(crate) fn files_mut(&mut self) -> &mut Vec<PathBuf> {
        self.sources.files_mut()
    }

    /// The options of a hypothetical proxy on the usual ports, for commands that serve nothing.
    pub(crate) fn into_offline_options(self) -> (Options, Vec<Listener>) {
        let [http, https] = [8080, 8443].map(|port| SocketAddr::from(([0; 4], port)));
        self.into_options(http, https, WriteOptions::default())
    }
}

pub(crate) fn edge_listeners(http: SocketAddr, https: SocketAddr, peers: &Peers) -> Vec<Listener> {
    let both = [
        ("http", http, ListenerProtocol::Http),
        ("https", https, ListenerProtocol::Https),
    ];
    let listeners = both.map(|(name, address, protocol)| Listener {
        peers: peers.clone(),
        ..Listener::new(name, address, protocol, TableName::public())
    });
    listeners.into()
}
