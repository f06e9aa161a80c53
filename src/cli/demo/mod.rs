//! `gunwale demo`: the real proxy on built-in manifests and backends.

mod backend;

use std::error::Error;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::ExitCode;

use super::ingress::edge_listeners;
use super::serve::{Addresses, Plan, ServeArgs, serve};
use super::{FAILED, fail};
use crate::control::{Input, Options};
use crate::model::Peers;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Where to serve HTTP [default: 127.0.0.1:8080, or a free port]
    #[arg(long, env = "GUNWALE_HTTP", value_name = "ADDR")]
    http: Option<SocketAddr>,

    /// Where to serve HTTPS [default: 127.0.0.1:8443, or a free port]
    #[arg(long, env = "GUNWALE_HTTPS", value_name = "ADDR")]
    https: Option<SocketAddr>,

    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:9901, or a free port]
    #[arg(long, env = "GUNWALE_ADMIN", value_name = "ADDR")]
    admin: Option<SocketAddr>,

    #[command(flatten)]
    serve: ServeArgs,
}

pub(super) fn run(args: Args) -> ExitCode {
    let manifests = match start_backends() {
        Ok(manifests) => manifests,
        Err(error) => return fail(FAILED, &*error),
    };
    let [http, https, admin] = [(args.http, 8080), (args.https, 8443), (args.admin, 9901)]
        .map(|(given, usual_port)| given.unwrap_or_else(|| loopback(usual_port)));
    let plan = Plan {
        control: Some(Options::new(Input::Text(manifests))),
        admin: Some(admin),
        ..Plan::new(edge_listeners(http, https, &Peers::default()), args.serve)
    };
    serve(plan, print_things_to_try)
}

/// Returns the manifests that route to them.
fn start_backends() -> Result<String, Box<dyn Error>> {
    let pair = rcgen::generate_simple_self_signed(["shop.localhost".to_owned()])?;
    Ok(include_str!("manifests.yaml")
        .replace("$WEB_1", &backend::start("web-1")?.to_string())
        .replace("$WEB_2", &backend::start("web-2")?.to_string())
        .replace("$API_1", &backend::start("api-1")?.to_string())
        .replace("$BLOG_1", &backend::start("blog-v1")?.to_string())
        .replace("$BLOG_2", &backend::start("blog-v2")?.to_string())
        .replace("$CERTIFICATE", &serde_json::to_string(&pair.cert.pem())?)
        .replace(
            "$KEY",
            &serde_json::to_string(&pair.signing_key.serialize_pem())?,
        ))
}

fn loopback(usual_port: u16) -> SocketAddr {
    let is_free = TcpListener::bind((Ipv4Addr::LOCALHOST, usual_port)).is_ok();
    (Ipv4Addr::LOCALHOST, if is_free { usual_port } else { 0 }).into()
}

fn print_things_to_try(addresses: &Addresses) {
    let ([http, https], Some(admin)) = (&addresses.listeners[..], addresses.admin) else {
        return;
    };
    let (ip, port) = (https.ip(), https.port());
    let _ = writeln!(
        std::io::stdout(),
        "
Gunwale is serving shop.localhost and blog.localhost. Try these in another terminal:

  # Two pods take turns
  curl -H 'Host: shop.localhost' http://{http}/
  # Another path, another Service, reached over HTTP/2
  curl -H 'Host: shop.localhost' http://{http}/api/items
  # HTTPS, with a self-signed certificate
  curl -k --resolve shop.localhost:{port}:{ip} https://shop.localhost:{port}/
  # A TrafficRoute sends two requests in ten to the latest revision
  curl -s -H 'Host: blog.localhost' 'http://{http}/[1-10]' | grep Hello
  # That revision alone
  curl -H 'Host: next.blog.localhost' http://{http}/
  # Prometheus metrics
  curl http://{admin}/metrics

The access log follows. Ctrl-C stops."
    );
}
