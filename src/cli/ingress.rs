//! `gunwale ingress`: the edge proxy.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use std::time::Duration;

use super::flags::backends::BackendArgs;
use super::flags::edge::EdgeArgs;
use super::flags::nginx::NginxServeArgs;
use super::flags::publish::PublishArgs;
use super::flags::settings::GivenFlags;
use super::flags::units::duration;
use super::serve::{ProxyConfig, ServeArgs, serve};
use super::{Failure, bad_input};

const ADMIN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 9901);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    publish: PublishArgs,

    /// Where to serve HTTP
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    http: SocketAddr,

    /// Where to serve HTTPS
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443")]
    https: SocketAddr,

    /// Where to serve /healthz, /readyz, /metrics and, on loopback, the admin page [default: 0.0.0.0:9901; with
    /// --compat, port 10254]
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,

    /// How long to keep accepting connections after SIGTERM, while load balancers notice that the
    /// pod is unready
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    drain_delay: Duration,

    #[command(flatten)]
    serve: ServeArgs,

    #[command(flatten)]
    backends: BackendArgs,

    #[command(flatten)]
    given: GivenFlags,

    #[command(flatten)]
    edge: EdgeArgs,

    #[command(flatten)]
    running: NginxServeArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let given = [args.http, args.https, args.admin.unwrap_or(ADMIN)];
    let is_admin_by_default = args.edge.nginx.is_compatible() && args.admin.is_none();
    let [http, https, admin] = args.running.addresses(given, is_admin_by_default);
    let rate_limit_store = args.edge.rate_limits.store().map_err(bad_input)?;
    let mut writes = args.publish.into_options();
    writes.settings = args.given.to_published();
    let (mut control, listeners) = args.edge.into_options(http, https, writes);
    args.backends.apply(&mut control);
    if let Some(compat) = &mut control.routing.compat {
        compat.uses_nginx_log_format = !args.serve.has_access_log_flag();
    }
    let nginx_labels = args.running.apply(&mut control);
    let config = ProxyConfig {
        control: Some(control),
        max_service_requests: args.backends.max_service_requests,
        zone_spill_requests: args.backends.zone_spill_requests,
        admin: Some(admin),
        nginx_labels,
        rate_limit_store,
        drain_delay: args.drain_delay,
        ..ProxyConfig::new(listeners, args.serve)
    };
    serve(config, |_| {})
}
