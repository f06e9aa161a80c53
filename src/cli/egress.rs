//! `gunwale egress`: a gateway to the outside hosts that are allowed.

use std::net::SocketAddr;
use std::path::PathBuf;

use std::sync::Arc;
use std::time::Duration;

use super::flags::backends::dns_server;
use super::flags::sources::InputArgs;
use super::flags::units::duration;
use super::serve::{ProxyConfig, ServeArgs, serve};
use super::{Failure, bad_input};
use crate::control::{EgressResolver, StaticSource};
use crate::translate::{AllowedDestination, Role, egress_changes, egress_listener};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("allowed").args(["allow", "watch_namespace", "from"]).multiple(true).required(true))]
pub(super) struct Args {
    /// Where to accept proxy requests, including CONNECT
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    http: SocketAddr,

    /// Allow a host name, a wildcard such as *.example.com, or an IP address, on the given port or
    /// on 80 and 443 (repeatable). A network such as 10.1.0.0/16 lets allowed names resolve to
    /// addresses in that network
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow: Vec<AllowedDestination>,

    #[command(flatten)]
    input: InputArgs,

    /// CA certificates to trust, in addition to the system's, when the gateway originates TLS
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,

    /// The DNS server to use (repeatable) [default: as in /etc/resolv.conf]
    #[arg(long, value_name = "IP[:PORT]", value_delimiter = ',', value_parser = dns_server)]
    dns_server: Vec<SocketAddr>,

    /// Where to serve /healthz, /readyz, /metrics and, on loopback, the admin page
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:9901")]
    admin: SocketAddr,

    /// How long to keep accepting connections after SIGTERM, while Kubernetes notices that the pod
    /// is unready
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    drain_delay: Duration,

    #[command(flatten)]
    serve: ServeArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let changes = egress_changes(&args.allow);
    let ca = args.ca.as_deref();
    let resolver = EgressResolver::new(args.allow, args.http, args.admin, &args.dns_server, ca)
        .map_err(bad_input)?;
    let control = args.input.names_objects().then(|| {
        let mut control = args.input.into_options();
        (control.routing.role, control.routing.traffic_routes) = (Role::Egress, false);
        control
    });
    let config = ProxyConfig {
        admin: Some(args.admin),
        control,
        local: Some(StaticSource::new(Box::new(move |_| changes.clone()))),
        resolver: Some(Arc::new(resolver)),
        drain_delay: args.drain_delay,
        ..ProxyConfig::new(vec![egress_listener(args.http)], args.serve)
    };
    serve(config, |_| {})
}
