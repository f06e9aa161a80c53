//! The control loop: from a source's updates to changes to the model.

mod admission;
mod comparison;
mod compiler_thread;
mod control_loop;
mod egress;
mod install;
mod options;
mod own_ingresses;
mod providers;
mod publication;
mod reconciler;
mod reports;
mod rollout_analysis;
mod snapshot;
mod static_providers;
mod static_source;
mod system;
mod tenants;
mod update_receiver;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

pub use admission::Admission;
pub use egress::EgressResolver;
pub use options::{Input, Options};
pub use reports::SharedReports;
pub(crate) use snapshot::stand_ins::ASSUMED;
pub use snapshot::{LoadedObjects, Skipped, Snapshot};
pub use static_source::{StaticSource, read_file};

use crate::manifest::{self, FileErrors};
use crate::model::{Binding, Change};
use crate::source::cluster::{self, Cluster};
use crate::source::dns::Dns;
use crate::source::files::Files;
use crate::source::{self, Update};
use crate::table::Publisher;
use crate::telemetry::{ControlState, Metrics};
use crate::translate::{self, Credentials, Mode, PodLabels};
use crate::writer;
use compiler_thread::CompilerThread;
use control_loop::ControlLoop;
use providers::Providers;
use reconciler::Reconciler;
use rollout_analysis::RolloutAnalyser;
use update_receiver::UpdateReceiver;

/// The control loop holds the lock while it compiles.
pub type SharedPublisher = Arc<tokio::sync::Mutex<Publisher>>;

/// The listeners that could not be opened, and why. Each publication tries them again.
pub type Unbound = BTreeMap<Binding, String>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Files(#[from] FileErrors),
    #[error("only `gunwale check` reads standard input; give --from a file or a folder")]
    Stdin,
    #[error(transparent)]
    Connect(#[from] cluster::ConnectError),
    #[error(transparent)]
    Read(#[from] cluster::ReadError),
    #[error("cannot set up DNS: {0}; name a server with --dns-server")]
    Dns(String),
    #[error(
        "--knative needs --internal, --internal-service, and --publish-service or --publish-address"
    )]
    KnativeAddresses,
    #[error("--gateway-api needs --gateway-service or --publish-service")]
    GatewayService,
    #[error("--ca: {0}")]
    CaBundle(String),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

pub struct Control {
    source: Source,
    compiler: CompilerThread,
    /// Without ExternalName Services, the resolver is created only when an annotation's URL needs
    /// it.
    dns: Option<Dns>,
    dns_servers: Vec<SocketAddr>,
    options: translate::Options,
    credentials: Option<watch::Receiver<Option<Credentials>>>,
    pod_labels: Option<watch::Receiver<Option<PodLabels>>>,
}

/// What the control loop tells the cluster source and the writer.
#[derive(Clone, Default)]
struct OutgoingQueues {
    secrets: Arc<source::CoalescingQueue<bool>>,
    writes: Arc<writer::PendingWrites>,
}

enum Source {
    Cluster(Box<Cluster>),
    Files(Box<Files>),
}

impl Control {
    /// Does the steps that can fail permanently, such as reading the files for the first time.
    pub async fn start(mut options: Options) -> Result<Self, Error> {
        if let Input::Files(paths) = &options.input
            && paths.iter().any(|path| path == manifest::STDIN)
        {
            return Err(Error::Stdin);
        }
        if matches!(options.input, Input::Cluster { .. })
            && options.routing.knative.is_some()
            && (options.routing.internal_service.is_none() || options.writes.publish.is_none())
        {
            return Err(Error::KnativeAddresses);
        }
        if matches!(options.input, Input::Cluster { .. })
            && options.routing.role.is_edge()
            && (options.routing.gateways.as_ref())
                .is_some_and(|gateways| gateways.service.is_none())
        {
            return Err(Error::GatewayService);
        }
        let dns = (options.routing.external_names).then(|| Dns::new(&options.dns_servers));
        let dns = (dns.transpose()).map_err(|error| Error::Dns(error.to_string()))?;
        let source = Source::open(&options).await?;
        install::use_own_namespace(&source, &mut options.routing);
        Ok(Self {
            dns,
            source,
            compiler: CompilerThread::start().map_err(Error::Thread)?,
            options: options.for_translator(Mode::Files),
            credentials: options.credentials,
            pod_labels: options.pod_labels,
            dns_servers: options.dns_servers,
        })
    }

    /// Publishes every change until dropped, since endpoints keep changing while we drain. At
    /// `shutdown` it only gives up the Lease.
    pub async fn run(
        self,
        publisher: SharedPublisher,
        set_listeners: impl Fn(Vec<Change>, &mut Publisher) -> Unbound,
        metrics: Arc<Metrics>,
        reports: SharedReports,
        shutdown: impl Future<Output = ()>,
    ) {
        let state = metrics.control.clone();
        let (sender, updates) = source::channel();
        let queues = OutgoingQueues::default();
        let is_cluster = matches!(self.options.mode, Mode::Cluster(_));
        let staged = OutgoingQueues {
            secrets: queues.secrets.clone(),
            writes: Arc::default(),
        };
        let receiver = UpdateReceiver::new(&self.options, publisher.lock().await.endpoints());
        let (provider_states, endpoints) = (Arc::default(), publisher.lock().await.endpoints());
        let providers = Providers::new(
            &self.options,
            &self.dns_servers,
            endpoints,
            Arc::clone(&provider_states),
            state.clone(),
        );
        let mut reconciler = Reconciler::new(self.options, is_cluster.then(|| staged.clone()));
        reconciler.provider_states = provider_states.clone();
        reconciler.reports.shared = reports.clone();
        reconciler.credentials.clone_from(&self.credentials);
        reconciler.pod_labels.clone_from(&self.pod_labels);
        let waking = futures_util::future::join(
            wake_on_change(self.credentials, &sender),
            wake_on_change(self.pod_labels, &sender),
        );
        let names = reconciler.names.clone();
        let resolving = async {
            let dns = match self.dns {
                Some(dns) => Ok(dns),
                None => {
                    // Waits until a name is wanted, and leaves it in the queue.
                    for (name, is_wanted) in names.take().await {
                        names.post(name, is_wanted);
                    }
                    // resolv.conf(5): without that file, the server is this machine.
                    Dns::new(&self.dns_servers)
                        .or_else(|_| Dns::new(&[(Ipv4Addr::LOCALHOST, 53).into()]))
                }
            };
            match dns {
                Ok(dns) => dns.follow(&names, &sender, &state).await,
                Err(error) => tracing::error!("cannot set up DNS: {error}"),
            }
        };
        let failures = writer::FailureSource {
            metrics: &metrics,
            uid_of: &|key| reports.lock().get(key)?.object.meta().uid.clone(),
        };
        let reading = self
            .source
            .run(sender.clone(), &queues, failures, state.clone(), shutdown);
        let analyser = RolloutAnalyser::new(metrics.clone());
        let control_loop = ControlLoop {
            compiler: self.compiler,
            receiver: receiver.into(),
            providers: providers.into(),
            publisher,
            set_listeners,
            staged_writes: &staged.writes,
            writes: &queues.writes,
            state: &state,
        };
        let reconciling = control_loop.run(reconciler, analyser, updates);
        let fetching = provider_states.wake(&sender);
        tokio::join!(waking, resolving, fetching, reading, reconciling);
    }
}

async fn wake_on_change<T>(value: Option<watch::Receiver<T>>, updates: &mpsc::Sender<Update>) {
    let Some(mut value) = value else { return };
    while value.changed().await.is_ok() && updates.send(Update::Batch(Vec::new())).await.is_ok() {}
}

impl Source {
    async fn open(options: &Options) -> Result<Self, Error> {
        Ok(match &options.input {
            Input::Cluster { context } => {
                let cluster = Cluster::connect(options.for_cluster(context.clone())).await?;
                if let Some(context) = cluster.context() {
                    // This is printed at every log level, because using the wrong cluster is an
                    // easy mistake.
                    let _ = writeln!(std::io::stderr(), "using the kube context {context:?}");
                }
                Self::Cluster(cluster.into())
            }
            Input::Files(paths) => {
                if options.writes.publish.is_some() {
                    tracing::warn!("--publish-* has no effect with --from");
                }
                Self::Files(options.load_files(paths.clone())?.into())
            }
            Input::Text(text) => Self::Files(Files::from_text("<built-in>", text)?.into()),
        })
    }

    async fn run(
        self,
        updates: mpsc::Sender<Update>,
        queues: &OutgoingQueues,
        failures: writer::FailureSource<'_>,
        state: Arc<ControlState>,
        shutdown: impl Future<Output = ()>,
    ) {
        match self {
            Self::Cluster(cluster) => {
                let writing = async {
                    writer::run(&cluster, &queues.writes, failures, state.clone(), shutdown).await;
                    let _ = state.lease_released.set(());
                };
                tokio::join!(
                    cluster.follow(updates, &queues.secrets, state.clone()),
                    writing
                );
            }
            Self::Files(files) => follow_files(*files, updates, state).await,
        }
    }
}

async fn follow_files(mut files: Files, updates: mpsc::Sender<Update>, state: Arc<ControlState>) {
    let _ = state.lease_released.set(());
    if updates.send(files.take_update()).await.is_ok()
        && let Err(error) = files.watch(updates.clone(), state)
    {
        tracing::error!("cannot follow the files, so changes need a restart: {error}");
    }
}
