//! Starts the parts of a running proxy, and stops them in order.

use std::io;
use std::net::SocketAddr;
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::limits::LimitArgs;
use super::units::duration;
use super::{FAILED, UNREADABLE_INPUT, fail};
use crate::admin::Admin;
use crate::control::{self, Control};
use crate::model::{Listener, ListenerProtocol, Peers, TableName};
use crate::proxy::{self, Limits, Proxy};
use crate::table::Publisher;
use crate::telemetry::{LogFormat, LogOutput, Metrics};
use crate::upstream::PoolLimits;

const MAX_DEFAULT_WORKERS: usize = 8;
/// How long a quick shutdown waits for the Lease to be given up.
const LEASE_RELEASE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub(super) struct ServeArgs {
    /// Threads that serve traffic [default: the CPUs allowed, at most 8]
    #[arg(long, env = "GUNWALE_WORKERS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,

    /// The form of the access log, which goes to standard output
    #[arg(long, env = "GUNWALE_ACCESS_LOG", value_name = "FORM", value_enum, default_value_t = AccessLog::Json)]
    access_log: AccessLog,

    /// How long requests in flight have to finish once we stop accepting
    #[arg(long, env = "GUNWALE_DRAIN_TIMEOUT", value_name = "TIME", default_value = "240s", value_parser = duration)]
    drain_timeout: Duration,

    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum AccessLog {
    Json,
    Text,
    Off,
}

pub(super) struct Plan {
    pub(super) control: control::Options,
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
    pub(super) admin: SocketAddr,
    pub(super) peers: Peers,
    pub(super) max_service_requests: Option<u32>,
    pub(super) zone_spill_requests: u32,
    pub(super) drain_delay: Duration,
    pub(super) args: ServeArgs,
}

/// Where we listen, with port 0 filled in.
pub(super) struct Addresses {
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
    pub(super) admin: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Input(#[from] control::Error),
    #[error(transparent)]
    Proxy(#[from] proxy::StartError),
    #[error("cannot listen on {0} for admin: {1}")]
    Admin(SocketAddr, io::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

pub(super) fn serve(plan: Plan, on_ready: impl FnOnce(&Addresses)) -> ExitCode {
    raise_descriptor_limit();
    let runtime = match tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => return fail(FAILED, &error),
    };
    let ended = runtime.block_on(run(plan, on_ready));
    runtime.shutdown_background();
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(error @ Error::Input(_)) => fail(UNREADABLE_INPUT, &error),
        Err(error) => fail(FAILED, &error),
    }
}

async fn run(mut plan: Plan, on_ready: impl FnOnce(&Addresses)) -> Result<(), Error> {
    let mut signals = Signals::new()?;
    plan.control.admin = Some(plan.admin);
    let internal = plan.control.internal;
    let control = Control::start(plan.control).await?;

    let metrics = Metrics::new(plan.args.workers());
    let log_output = LogOutput::to_stdout(metrics.clone())?;
    let mut publisher = Publisher::new(metrics.clone());
    let listener = |name: &str, address, protocol| Listener {
        name: name.into(),
        address,
        protocol,
        table: TableName::public(),
        peers: plan.peers.clone(),
    };
    let mut listeners = vec![
        listener("http", plan.http, ListenerProtocol::Http),
        listener("https", plan.https, ListenerProtocol::Https),
    ];
    // No load balancer stands in front of it, though pods may have addresses in the same network.
    listeners.extend(internal.map(|address| Listener {
        table: TableName::internal(),
        peers: Peers::default(),
        ..listener("internal", address, ListenerProtocol::Http)
    }));
    let limits = Limits::from(&plan.args.limits);
    // Each takes a connection on both sides, so this leaves a quarter of the descriptors.
    let half = u32::try_from(limits.max_connections.div_ceil(2)).unwrap_or(u32::MAX);
    let pool_limits = PoolLimits {
        max_requests: plan.max_service_requests.unwrap_or(half),
        spill_at: plan.zone_spill_requests,
    };
    let proxy = Proxy::start(
        &listeners,
        &mut publisher,
        &proxy::Options {
            limits,
            pool_limits,
            access_log: plan
                .args
                .log_format()
                .map(|format| (format, log_output.sender())),
            metrics: metrics.clone(),
        },
    )?;
    let (admin, admin_address) =
        Admin::start(plan.admin, metrics.clone(), plan.peers.proxy_protocol_from)
            .map_err(|error| Error::Admin(plan.admin, error))?;
    let addresses = Addresses {
        http: proxy.addresses()[0],
        https: proxy.addresses()[1],
        admin: admin_address,
    };
    let internal = proxy.addresses().get(2).map(tracing::field::display);
    info!(http = %addresses.http, https = %addresses.https, admin = %addresses.admin, internal, "listening");

    let leaving = Notify::new();
    let controlling = control.run(
        |changes| publisher.apply(changes),
        metrics.clone(),
        leaving.notified(),
    );
    let lifecycle = async {
        let became_ready = async {
            metrics.control.synced.wait().await;
            proxy.serve();
            admin.is_ready.store(true, Relaxed);
            info!("ready");
            on_ready(&addresses);
            std::future::pending().await
        };
        tokio::select! { () = became_ready => {}, () = signals.next() => {} }
        let was_ready = admin.is_ready.swap(false, Relaxed);
        leaving.notify_one();
        if was_ready {
            tokio::select! {
                () = drain(&proxy, plan.drain_delay, plan.args.drain_timeout) => {}
                () = signals.next() => warn!("signalled again; stopping now"),
            }
        }
        let _ = timeout(LEASE_RELEASE_LIMIT, metrics.control.resigned.wait()).await;
    };
    tokio::select! { () = controlling => {}, () = lifecycle => {} }
    proxy.stop().await;
    log_output.finish();
    info!("stopped");
    Ok(())
}

async fn drain(proxy: &Proxy, delay: Duration, limit: Duration) {
    info!("shutting down; accepting for {delay:?} more");
    proxy.announce_shutdown();
    sleep(delay).await;
    if timeout(limit, proxy.drain()).await.is_err() {
        warn!("cutting the connections still open after {limit:?}");
    }
}

impl ServeArgs {
    fn workers(&self) -> usize {
        // Takes the cgroup's CPU quota into account.
        let allowed = || {
            std::thread::available_parallelism()
                .map_or(1, NonZero::get)
                .min(MAX_DEFAULT_WORKERS)
        };
        self.workers.map_or_else(allowed, usize::from)
    }

    fn log_format(&self) -> Option<LogFormat> {
        match self.access_log {
            AccessLog::Json => Some(LogFormat::Json),
            AccessLog::Text => Some(LogFormat::Text),
            AccessLog::Off => None,
        }
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! { _ = self.terminate.recv() => {}, _ = self.interrupt.recv() => {} }
    }
}

/// Container runtimes often set a soft limit of 1,024 beneath a generous hard one.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}
