//! `gunwale ingress`: the edge proxy.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use super::backends::BackendArgs;
use super::gateways::GatewayArgs;
use super::nginx::{NginxArgs, RunningArgs};
use super::peers::PeerArgs;
use super::publish::PublishArgs;
use super::routes::RouteArgs;
use super::serve::{Plan, ServeArgs, serve};
use super::sources::SourceArgs;
use super::units::duration;
use crate::control::Options;
use crate::model::{Listener, ListenerProtocol, Peers, TableName};

const ADMIN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 9901);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    publish: PublishArgs,

    /// Where to serve HTTP
    #[arg(
        long,
        env = "GUNWALE_HTTP",
        value_name = "ADDR",
        default_value = "0.0.0.0:8080"
    )]
    http: SocketAddr,

    /// Where to serve HTTPS
    #[arg(
        long,
        env = "GUNWALE_HTTPS",
        value_name = "ADDR",
        default_value = "0.0.0.0:8443"
    )]
    https: SocketAddr,

    /// Where to serve /healthz, /readyz, /metrics and, on loopback, /api [default: 0.0.0.0:9901; with
    /// --compat, port 10254]
    #[arg(long, env = "GUNWALE_ADMIN", value_name = "ADDR")]
    admin: Option<SocketAddr>,

    /// How long to keep accepting after SIGTERM, while load balancers notice that we are unready
    #[arg(long, env = "GUNWALE_DRAIN_DELAY", value_name = "TIME", default_value = "5s", value_parser = duration)]
    drain_delay: Duration,

    #[command(flatten)]
    serve: ServeArgs,

    #[command(flatten)]
    peers: PeerArgs,

    #[command(flatten)]
    backends: BackendArgs,

    #[command(flatten)]
    routes: RouteArgs,

    #[command(flatten)]
    gateways: GatewayArgs,

    #[command(flatten)]
    nginx: NginxArgs,

    #[command(flatten)]
    running: RunningArgs,
}

pub(super) fn run(args: Args) -> ExitCode {
    let mut control = Options {
        writes: args.publish.into_options(),
        ..args.sources.into_options()
    };
    args.backends.apply(&mut control);
    args.routes.apply(&mut control);
    let peers = Peers::from(args.peers);
    let given = [args.http, args.https, args.admin.unwrap_or(ADMIN)];
    let [http, https, admin] = args
        .running
        .addresses(given, args.nginx.is_compatible() && args.admin.is_none());
    let mut listeners = edge_listeners(http, https, &peers);
    args.gateways.apply(&mut control, Some(http), peers);
    args.nginx.apply(&mut control);
    control.serving.https_port = https.port();
    if let Some(compat) = &mut control.serving.compat {
        (compat.listeners, compat.logs_as_nginx) =
            (listeners.clone(), !args.serve.names_access_log());
    }
    let controller = args.running.apply(&mut control);
    // No load balancer stands in front of it, though pods may have addresses in the same network.
    let internal = |address| {
        Listener::new(
            "internal",
            address,
            ListenerProtocol::Http,
            TableName::internal(),
        )
    };
    listeners.extend(control.internal.map(internal));
    let plan = Plan {
        control: Some(control),
        max_service_requests: args.backends.max_service_requests,
        zone_spill_requests: args.backends.zone_spill_requests,
        admin: Some(admin),
        controller,
        drain_delay: args.drain_delay,
        ..Plan::new(listeners, args.serve)
    };
    serve(plan, |_| {})
}

pub(super) fn edge_listeners(http: SocketAddr, https: SocketAddr, peers: &Peers) -> Vec<Listener> {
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
