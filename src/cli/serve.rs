//! Starts the parts of a running proxy, and stops them in order.

use std::io;
use std::net::SocketAddr;
use std::num::NonZero;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, join4, pending};
use ipnet::IpNet;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpStream;
use tokio::runtime::LocalRuntime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, SetOnce};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::envoy::Drains;
use super::flags::backends::DEFAULT_SPILL_REQUESTS;
use super::flags::limits::LimitArgs;
use super::flags::peers::network;
use super::flags::units::duration;
use super::{Failure, bad_input, failed};
use crate::admin::{self, Admin, Stage};
use crate::control::{self, Control, SharedPublisher, SharedReports, StaticSource};
use crate::inject::capture::probe::AppProbe;
use crate::model::{Listener, Networks};
use crate::proxy::{self, Limits, Proxy, StoreOptions};
use crate::table::Publisher;
use crate::telemetry::{
    Exporter, LogDestination, LogFormat, LogOutput, Metrics, NginxLabels, TraceSettings,
};
use crate::upstream::{PoolLimits, Resolver};

const MAX_DEFAULT_WORKERS: usize = 8;
const APP_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a quick shutdown waits for the Lease to be given up.
const LEASE_RELEASE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub(super) struct ServeArgs {
    /// Threads that serve traffic [default: the CPUs allowed, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,

    /// The format of the access log, which goes to standard output [default: json; with --compat,
    /// that controller's format]
    #[arg(long, value_name = "FORM", value_enum)]
    access_log: Option<AccessLog>,

    /// How long requests in flight have to finish after the proxy stops accepting connections
    #[arg(long, value_name = "TIME", default_value = "240s", value_parser = duration)]
    drain_timeout: Duration,

    /// Also allow these networks to use the admin page and /api [default: only loopback]
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = network)]
    admin_allow: Vec<Option<IpNet>>,

    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum AccessLog {
    Json,
    Text,
    Off,
}

impl ServeArgs {
    pub(super) fn has_access_log_flag(&self) -> bool {
        self.access_log.is_some()
    }
}

pub(super) struct ProxyConfig {
    pub(super) listeners: Vec<Listener>,
    pub(super) admin: Option<SocketAddr>,
    /// `control` supplies the routes from Kubernetes objects, and `local` supplies the other routes.
    pub(super) control: Option<control::Options>,
    pub(super) local: Option<StaticSource>,
    pub(super) resolver: Option<Arc<dyn Resolver>>,
    pub(super) max_service_requests: Option<u32>,
    pub(super) zone_spill_requests: u32,
    /// After SIGTERM, the proxy keeps serving while any of these addresses accepts connections.
    pub(super) app_addresses: Vec<SocketAddr>,
    pub(super) app_probes: Vec<AppProbe>,
    pub(super) drain_delay: Duration,
    /// Gives the admin port Envoy's paths.
    pub(super) drains: Option<Drains>,
    pub(super) nginx_labels: Option<NginxLabels>,
    pub(super) rate_limit_store: Option<StoreOptions>,
    /// Takes precedence over the `OTEL_*` variables.
    pub(super) traces: Option<TraceSettings>,
    pub(super) log_destination: LogDestination,
    pub(super) settings: Settings,
}

pub(super) struct Settings {
    pub(super) workers: Option<u16>,
    pub(super) access_log: Option<LogFormat>,
    pub(super) drain_timeout: Duration,
    pub(super) admin_allow: Networks,
    pub(super) limits: Limits,
}

impl From<ServeArgs> for Settings {
    fn from(args: ServeArgs) -> Self {
        Self {
            workers: args.workers,
            access_log: match args.access_log.unwrap_or(AccessLog::Json) {
                AccessLog::Json => Some(LogFormat::Json),
                AccessLog::Text => Some(LogFormat::Text),
                AccessLog::Off => None,
            },
            drain_timeout: args.drain_timeout,
            admin_allow: Networks::from_iter(args.admin_allow.into_iter().flatten()),
            limits: Limits::from(&args.limits),
        }
    }
}

impl ProxyConfig {
    pub(super) fn new(listeners: Vec<Listener>, settings: impl Into<Settings>) -> Self {
        Self {
            listeners,
            admin: None,
            control: None,
            local: None,
            resolver: None,
            max_service_requests: None,
            zone_spill_requests: DEFAULT_SPILL_REQUESTS,
            app_addresses: Vec::new(),
            app_probes: Vec::new(),
            drain_delay: Duration::ZERO,
            drains: None,
            nginx_labels: None,
            rate_limit_store: None,
            traces: None,
            log_destination: LogDestination::Stdout,
            settings: settings.into(),
        }
    }
}

/// Where we listen, with port 0 filled in.
pub(super) struct Addresses {
    pub(super) listeners: Vec<SocketAddr>,
    pub(super) admin: Option<SocketAddr>,
}

pub(super) fn serve(config: ProxyConfig, on_ready: impl FnOnce(&Addresses)) -> Result<(), Failure> {
    raise_descriptor_limit();
    let runtime = LocalRuntime::new().map_err(failed)?;
    let ended = runtime.block_on(run(config, on_ready));
    runtime.shutdown_background();
    ended
}

async fn run(config: ProxyConfig, on_ready: impl FnOnce(&Addresses)) -> Result<(), Failure> {
    let mut signals = Signals::new().map_err(failed)?;
    let control = match config.control {
        Some(mut options) => {
            options.admin = config.admin;
            Some(Control::start(options).await.map_err(bad_input)?)
        }
        None => None,
    };
    let workers = config.settings.workers;
    let metrics = Metrics::new(workers.map_or_else(default_workers, usize::from));
    let _ = config
        .nginx_labels
        .map(|labels| metrics.nginx_labels.set(labels));
    if config.log_destination != LogDestination::Stdout {
        // Tools that rotate Envoy's logs send this signal, which would end the process.
        drop(signal(SignalKind::user_defined1()).map_err(failed)?);
    }
    let log_output = LogOutput::start(config.log_destination, metrics.clone()).map_err(failed)?;
    let traces = config.traces.or_else(TraceSettings::from_environment);
    let exporter = traces.map(|settings| Exporter::start(settings, &metrics));
    let exporter = exporter.transpose().map_err(failed)?;
    let mut publisher = Publisher::new(metrics.clone());
    publisher.always_split_kind = Some(crate::api::Kind::TrafficRoute.name());
    let limits = config.settings.limits;
    // Each request uses a client and a backend connection, so this leaves a quarter of the
    // descriptors free.
    let half = u32::try_from(limits.max_connections.div_ceil(2)).unwrap_or(u32::MAX);
    let options = proxy::Options {
        limits,
        pool_limits: PoolLimits {
            max_requests: config.max_service_requests.unwrap_or(half),
            spill_at: config.zone_spill_requests,
        },
        access_log: (config.settings.access_log).map(|format| (format, log_output.sender())),
        rate_limit_store: config.rate_limit_store,
        tracer: exporter.as_ref().map(Exporter::tracer),
        resolver: config.resolver,
        metrics: metrics.clone(),
    };
    let proxy = Proxy::start(&config.listeners, &mut publisher, &options).map_err(failed)?;
    drop(options);
    let first = config.listeners.first();
    let load_balancers = first.map(|first| first.peers.proxy_protocol_from.clone());
    let reports = SharedReports::default();
    let admin = Admin::new(admin::Options {
        metrics: metrics.clone(),
        listeners: proxy.listening(),
        reports: reports.clone(),
        load_balancers: load_balancers.unwrap_or_default(),
        allowed_networks: config.settings.admin_allow,
        envoy: config.drains.as_ref().map(Drains::paths),
        app_probes: config.app_probes,
    });
    let listen = |address| {
        let cannot_listen =
            |error| failed(format!("cannot listen on {address} for admin: {error}"));
        admin.listen(address).map_err(cannot_listen)
    };
    let addresses = Addresses {
        listeners: proxy.addresses().to_vec(),
        admin: config.admin.map(listen).transpose()?,
    };
    log_addresses(&config.listeners, &addresses);

    let (state, shutdown, static_config_loaded) = (&metrics.control, Notify::new(), SetOnce::new());
    let publisher = SharedPublisher::new(publisher.into());
    let controlling = async {
        let Some(control) = control else {
            return drop([state.synced.set(()), state.lease_released.set(())]);
        };
        let set_listeners = |changes, tables: &mut _| proxy.apply(changes, tables);
        control
            .run(
                publisher.clone(),
                set_listeners,
                metrics.clone(),
                reports,
                shutdown.notified(),
            )
            .await;
    };
    let static_publishing = async {
        let Some(local) = config.local else {
            return drop(static_config_loaded.set(()));
        };
        let publish = async |changes, is_complete: bool| {
            publisher.lock().await.apply(changes);
            is_complete.then(|| static_config_loaded.set(()));
        };
        local.run(publish, state).await;
    };
    let lifecycle = async {
        let became_ready = async {
            state.synced.wait().await;
            static_config_loaded.wait().await;
            proxy.serve();
            admin.set_stage(Stage::Ready);
            info!("ready");
            on_ready(&addresses);
            pending().await
        };
        let signal =
            tokio::select! { never = became_ready => never, signal = signals.next() => signal };
        let was_ready = admin.set_stage(Stage::Draining) == Stage::Ready;
        shutdown.notify_one();
        if was_ready {
            // Ctrl-C at a terminal is meant to stop this process, so it does not wait for the app.
            let app_addresses = match signal == SignalKind::terminate() {
                true => &config.app_addresses[..],
                false => &[],
            };
            tokio::select! {
                () = drain(&proxy, app_addresses, config.drain_delay, config.settings.drain_timeout) => {}
                _ = signals.next() => warn!("signalled again; stopping now"),
            }
        }
        let _ = timeout(LEASE_RELEASE_LIMIT, state.lease_released.wait()).await;
    };
    let draining = async {
        if let Some(drains) = config.drains {
            drains.follow_drain_requests(&proxy).await;
        }
    };
    let sources = join4(controlling, static_publishing, draining, pending::<()>());
    tokio::select! { _ = sources => {}, () = lifecycle => {} }
    proxy.stop().await;
    log_output.finish();
    exporter.into_iter().for_each(Exporter::finish);
    info!("stopped");
    Ok(())
}

fn log_addresses(listeners: &[Listener], addresses: &Addresses) {
    let names = listeners.iter().map(|listener| &*listener.name);
    let admin = addresses.admin.iter().map(|address| ("admin", address));
    let all = names.zip(&addresses.listeners).chain(admin);
    let words = all.map(|(name, address)| format!("{}={address}", name.escape_debug()));
    info!("listening {}", Vec::from_iter(words).join(" "));
}

async fn drain(proxy: &Proxy, app_addresses: &[SocketAddr], delay: Duration, limit: Duration) {
    proxy.announce_shutdown();
    if !app_addresses.is_empty() {
        info!("waiting for the app to shut down first");
        let _ = timeout(limit, join_all(app_addresses.iter().map(until_closed))).await;
    }
    info!("shutting down; accepting for {delay:?} more");
    sleep(delay).await;
    if timeout(limit, proxy.drain()).await.is_err() {
        warn!("closing the connections that are still open after {limit:?}");
    }
}

async fn until_closed(address: &SocketAddr) {
    while TcpStream::connect(address).await.is_ok() {
        sleep(APP_CHECK_INTERVAL).await;
    }
}

/// Takes the cgroup's CPU quota into account.
fn default_workers() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, NonZero::get);
    allowed.min(MAX_DEFAULT_WORKERS)
}

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(super) async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = self.interrupt.recv() => SignalKind::interrupt(),
        }
    }
}

/// Container runtimes often set a soft limit of 1,024 and a much higher hard limit.
fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}
