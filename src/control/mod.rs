//! The control loop: from a source's updates to changes to the model.

mod reconciler;
mod reports;
mod snapshot;

use std::io::Write;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc;

pub use snapshot::Snapshot;

use crate::api::ObjectKey;
use crate::model::{Change, Name};
use crate::source::cluster::{self, Cluster, NamespacedName};
use crate::source::dns::Dns;
use crate::source::files::{self, FileErrors, Files};
use crate::source::{self, Feedback, Update};
use crate::telemetry::ControlState;
use crate::translate::{self, Guard, Mode, OwnPort, Serving, ZoneOptions};
use reconciler::Reconciler;

/// Timers do not notice the wall clock being set, so a long wait is taken in pieces.
const MAX_SLEEP: Duration = Duration::from_secs(600);
/// A turn this long has freed megabytes, which an idle allocator would keep for good.
const LARGE_TURN: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct Options {
    pub input: Input,
    /// If empty, all.
    pub namespaces: Vec<Name>,
    pub classes: Vec<Name>,
    pub default_certificate: Option<ObjectKey>,
    /// Our admin port, which no EndpointSlice in a cluster may lead to.
    pub admin: Option<SocketAddr>,
    pub writes: cluster::WriteOptions,
    pub serving: Serving,
    /// If empty, the system's.
    pub dns_servers: Vec<SocketAddr>,
    pub file_limits: files::Limits,
}

#[derive(Clone, Debug)]
pub enum Input {
    Cluster {
        context: Option<String>,
    },
    Files(Vec<PathBuf>),
    /// Manifests in memory.
    Text(String),
}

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
    #[error("cannot set up DNS for --external-names: {0}; name a server with --dns-server")]
    Dns(String),
}

pub struct Control {
    source: Source,
    dns: Option<Dns>,
    options: translate::Options,
}

enum Source {
    Cluster(Cluster),
    Files(Files),
}

impl Control {
    /// Does what can fail for good, such as reading the files for the first time.
    pub async fn start(options: Options) -> Result<Self, Error> {
        if let Input::Files(paths) = &options.input
            && paths.iter().any(|path| path == files::STDIN)
        {
            return Err(Error::Stdin);
        }
        let dns = (options.serving.external_names).then(|| Dns::new(&options.dns_servers));
        Ok(Self {
            dns: dns
                .transpose()
                .map_err(|error| Error::Dns(error.to_string()))?,
            source: Source::open(&options).await?,
            options: options.for_translator(Mode::Files),
        })
    }

    /// Publishes every change until dropped, since endpoints keep changing while we drain. At
    /// `shutdown` it only gives up the Lease.
    pub async fn run(
        self,
        publish: impl FnMut(Vec<Change>),
        state: Arc<ControlState>,
        shutdown: impl Future<Output = ()>,
    ) {
        let (sender, updates) = source::channel();
        let feedback = Feedback::default();
        let is_cluster = matches!(self.options.mode, Mode::Cluster(_));
        let reconciler = Reconciler::new(self.options, is_cluster.then(|| feedback.clone()));
        let names = reconciler.names.clone();
        let resolving = async {
            if let Some(dns) = &self.dns {
                dns.follow(&names, &sender, &state).await;
            }
        };
        tokio::join!(
            resolving,
            self.source
                .run(sender.clone(), &feedback, state.clone(), shutdown),
            reconcile(reconciler, updates, publish, &state)
        );
    }
}

impl Source {
    async fn open(options: &Options) -> Result<Self, Error> {
        Ok(match &options.input {
            Input::Cluster { context } => {
                let cluster = Cluster::connect(options.for_cluster(context.clone())).await?;
                if let Some(context) = cluster.context() {
                    // Whatever the log level: the wrong cluster is an easy mistake to make.
                    let _ = writeln!(std::io::stderr(), "using the kube context {context:?}");
                }
                Self::Cluster(cluster)
            }
            Input::Files(paths) => {
                if options.writes.publish.is_some() {
                    tracing::warn!("--publish-* has no effect with --from");
                }
                Self::Files(Files::load(
                    paths.clone(),
                    options.namespaces.clone(),
                    options.file_limits,
                )?)
            }
            Input::Text(text) => Self::Files(Files::from_text("<built-in>", text)?),
        })
    }

    async fn run(
        self,
        updates: mpsc::Sender<Update>,
        feedback: &Feedback,
        state: Arc<ControlState>,
        shutdown: impl Future<Output = ()>,
    ) {
        match self {
            Self::Cluster(cluster) => cluster.run(updates, feedback, state, shutdown).await,
            Self::Files(mut files) => {
                let _ = state.resigned.set(());
                if updates.send(files.take_update()).await.is_ok()
                    && let Err(error) = files.watch(updates.clone(), state)
                {
                    tracing::error!("cannot follow the files, so changes need a restart: {error}");
                }
            }
        }
    }
}

async fn reconcile(
    mut reconciler: Reconciler,
    mut updates: mpsc::Receiver<Update>,
    mut publish: impl FnMut(Vec<Change>),
    state: &ControlState,
) {
    let mut queued = Vec::new();
    loop {
        let sleep = reconciler.next_wake().map_or(MAX_SLEEP, |wake| {
            let left = Timestamp::now().duration_until(wake);
            Duration::try_from(left).unwrap_or_default().min(MAX_SLEEP)
        });
        // Takes all that is queued, so that a burst is translated once.
        let limit = updates.max_capacity();
        if tokio::time::timeout(sleep, updates.recv_many(&mut queued, limit)).await == Ok(0) {
            // The source has no more to say.
            return std::future::pending().await;
        }
        let start = Instant::now();
        let changes = reconciler.step(queued.drain(..), Timestamp::now());
        if !changes.is_empty() {
            publish(changes);
        }
        reconciler.describe(state);
        if start.elapsed() >= LARGE_TURN {
            mimalloc::collect(true);
        }
    }
}

impl Options {
    /// Everything from `input`, as if no other flag were given.
    pub fn new(input: Input) -> Self {
        Self {
            input,
            namespaces: Vec::new(),
            classes: Vec::new(),
            default_certificate: None,
            admin: None,
            writes: cluster::WriteOptions::default(),
            serving: Serving::default(),
            dns_servers: Vec::new(),
            file_limits: files::Limits::default(),
        }
    }

    fn for_cluster(&self, context: Option<String>) -> cluster::Options {
        let certificate = self.default_certificate.clone();
        cluster::Options {
            context,
            namespaces: self.namespaces.clone(),
            default_certificate: certificate.map(
                |ObjectKey {
                     namespace, name, ..
                 }| NamespacedName { namespace, name },
            ),
            classes: self.classes.clone(),
            place_labels: self
                .serving
                .zones
                .iter()
                .flat_map(ZoneOptions::labels)
                .collect(),
            writes: self.writes.clone(),
        }
    }

    fn for_translator(&self, mode_for_files: Mode) -> translate::Options {
        let admin = self.admin.map(|address| OwnPort {
            port: address.port(),
            is_own_address,
        });
        translate::Options {
            mode: match self.input {
                Input::Cluster { .. } => Mode::Cluster(Guard { admin }),
                Input::Files(_) | Input::Text(_) => mode_for_files,
            },
            classes: self.classes.clone(),
            default_certificate: self.default_certificate.clone(),
            serving: self.serving.clone(),
        }
    }
}

/// Only an address of this host can be bound. Nothing is sent.
fn is_own_address(address: IpAddr) -> bool {
    let bound = UdpSocket::bind((address, 0));
    !bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrNotAvailable)
}
