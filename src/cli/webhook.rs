//! `gunwale webhook`: the admission webhook.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::flags::nginx::NginxArgs;
use super::flags::routes::RouteArgs;
use super::flags::sources::SourceArgs;
use super::flags::units::{duration, switch};
use super::inject::{check_sidecar_args, image};
use super::serve::Signals;
use super::{FAILED, UNREADABLE_INPUT, fail};
use crate::control::Admission;
use crate::inject::DEFAULT_IMAGE;
use crate::webhook::{Identity, Injector, Server};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Where to serve /inject, /validate, /healthz and /readyz
    #[arg(
        long,
        env = "GUNWALE_HTTPS",
        value_name = "ADDR",
        default_value = "0.0.0.0:8443"
    )]
    https: SocketAddr,

    /// The webhook's own certificate chain, in PEM. Read again when it changes
    #[arg(long, env = "GUNWALE_CERT", value_name = "FILE")]
    cert: PathBuf,

    /// The private key for --cert, in PEM
    #[arg(long, env = "GUNWALE_KEY", value_name = "FILE")]
    key: PathBuf,

    /// The sidecar's image
    #[arg(long, env = "GUNWALE_IMAGE", default_value = DEFAULT_IMAGE, value_parser = image)]
    image: String,

    /// How long to keep accepting connections after SIGTERM, while the API server notices the
    /// shutdown
    #[arg(long, env = "GUNWALE_DRAIN_DELAY", value_name = "TIME", default_value = "5s", value_parser = duration)]
    drain_delay: Duration,

    /// Watch the cluster's Ingresses, and reject an Ingress that would be refused. Also pass the
    /// proxy's flags that decide what is served
    #[arg(long, env = "GUNWALE_VALIDATE", value_parser = switch)]
    validate: bool,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    routes: RouteArgs,

    #[command(flatten)]
    nginx: NginxArgs,
}

pub(super) fn run(args: Args) -> ExitCode {
    let identity = match Identity::load(args.cert.clone(), args.key.clone()) {
        Ok(identity) => identity,
        Err(error) => return fail(UNREADABLE_INPUT, &io::Error::other(error)),
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    match runtime.and_then(|runtime| runtime.block_on(serve(args, identity))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(FAILED, &error),
    }
}

async fn serve(args: Args, identity: Identity) -> io::Result<()> {
    let mut signals = Signals::new()?;
    let listener = TcpListener::bind(args.https).await;
    let listener = listener
        .map_err(|error| io::Error::other(format!("cannot listen on {}: {error}", args.https)))?;
    let injector = Injector {
        image: args.image,
        check_args: check_sidecar_args,
    };
    let mut options = args.sources.into_options();
    args.routes.apply(&mut options);
    args.nginx.apply(&mut options);
    let (admission, following) = match args.validate {
        true => Some(Admission::start(options).await.map_err(io::Error::other)?).unzip(),
        false => (None, None),
    };
    let following = async {
        OptionFuture::from(following).await;
        std::future::pending().await
    };
    let server = Server::new(identity, injector, admission);
    info!(https = %listener.local_addr()?, "listening");

    let signalled = Notify::new();
    let leave = async {
        signalled.notified().await;
        info!("shutting down; accepting for {:?} more", args.drain_delay);
        server.announce_shutdown();
        tokio::time::sleep(args.drain_delay).await;
    };
    let twice = async {
        signals.next().await;
        signalled.notify_one();
        signals.next().await;
    };
    tokio::select! {
        () = server.clone().serve(listener, leave) => {}
        () = following => {}
        () = twice => warn!("signalled again; stopping now"),
    }
    info!("stopped");
    Ok(())
}
