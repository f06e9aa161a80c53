//! `gunwale ingress`: the edge proxy.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use super::backends::BackendArgs;
use super::peers::PeerArgs;
use super::publish::PublishArgs;
use super::routes::RouteArgs;
use super::serve::{Plan, ServeArgs, serve};
use super::sources::SourceArgs;
use super::units::duration;
use crate::control::Options;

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

    /// Where to serve /healthz, /readyz, /metrics and, on loopback, /api
    #[arg(
        long,
        env = "GUNWALE_ADMIN",
        value_name = "ADDR",
        default_value = "0.0.0.0:9901"
    )]
    admin: SocketAddr,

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
}

pub(super) fn run(args: Args) -> ExitCode {
    let mut control = Options {
        writes: args.publish.into_options(),
        ..args.sources.into_options()
    };
    args.backends.apply(&mut control);
    args.routes.apply(&mut control);
    let plan = Plan {
        control,
        max_service_requests: args.backends.max_service_requests,
        zone_spill_requests: args.backends.zone_spill_requests,
        http: args.http,
        https: args.https,
        admin: args.admin,
        drain_delay: args.drain_delay,
        peers: args.peers.into(),
        args: args.serve,
    };
    serve(plan, |_| {})
}
