//! A thread with a runtime of its own, and the state that its requests use without sharing.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::Cache;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::spawn_local;

use super::accept::{Bound, Dispatcher, Handoff};
use super::drain::{Drain, Phase, reach};
use super::headers::Stamps;
use super::routes::LocalRoutes;
use super::tls::Terminator;
use super::{Limits, Options, connection};
use crate::model::{Listener, Manners, Peers};
use crate::table::{SharedTable, Table};
use crate::telemetry::{AccessLog, Metrics, RouteSeries, WorkerMetrics};

/// How many tasks run before a busy worker looks for new events. A longer run batches more writes.
const TASKS_PER_POLL: u32 = 256;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Assignment {
    pub(super) index: usize,
    pub(super) options: Options,
    pub(super) listeners: Vec<ListenerSetup>,
    pub(super) accepting: Option<(Vec<Bound>, Dispatcher)>,
    pub(super) inbox: mpsc::Receiver<Handoff>,
    pub(super) phase: watch::Receiver<Phase>,
}

#[derive(Clone)]
pub(super) struct ListenerSetup {
    pub(super) table: SharedTable,
    pub(super) tls: Option<Arc<Terminator>>,
    pub(super) listener: Listener,
}

pub(super) struct Worker {
    pub(super) index: usize,
    pub(super) max_connections: u64,
    pub(super) listeners: Box<[LocalListener]>,
    pub(super) routes: LocalRoutes,
    pub(super) stamps: Stamps,
    pub(super) drain: Drain,
    pub(super) access_log: Option<AccessLog>,
    pub(super) unrouted: Arc<RouteSeries>,
    metrics: Arc<Metrics>,
    has_no_connections: Notify,
}

pub(super) struct LocalListener {
    /// Loading from this reads one shared pointer and writes nothing.
    pub(super) table: RefCell<Cache<SharedTable, Arc<Table>>>,
    pub(super) tls: Option<Arc<Terminator>>,
    pub(super) is_http: bool,
    pub(super) peers: Peers,
    pub(super) manners: Manners,
    pub(super) limits: Limits,
}

pub(super) fn spawn(assignment: Assignment) -> io::Result<()> {
    let (started, has_started) = std::sync::mpsc::channel();
    std::thread::Builder::new()
        .name(format!("worker-{}", assignment.index))
        .spawn(move || {
            // Outlives the runtime, so the proxy counts us as ended only once the log is flushed.
            let mut phase = assignment.phase.clone();
            match Builder::new_current_thread()
                .enable_all()
                .event_interval(TASKS_PER_POLL)
                .build_local(LocalOptions::default())
            {
                Err(error) => drop(started.send(Err(error))),
                Ok(runtime) => {
                    let _ = started.send(Ok(()));
                    runtime.block_on(async {
                        tokio::select! {
                            _ = spawn_local(run(assignment)) => {}
                            () = reach(&mut phase, Phase::Stopped) => {}
                        }
                    });
                }
            }
        })?;
    has_started.recv().map_err(io::Error::other)?
}

async fn run(assignment: Assignment) {
    let Assignment {
        index,
        options,
        listeners,
        accepting,
        mut inbox,
        phase,
    } = assignment;
    let worker = Rc::new(Worker::new(index, options, listeners));
    if let Some((bound, dispatcher)) = accepting {
        for (listener, bound) in bound.into_iter().enumerate() {
            let accepting = dispatcher
                .clone()
                .run(bound, listener, worker.clone(), phase.clone());
            spawn_local(async {
                accepting
                    .await
                    .inspect_err(|error| tracing::error!("a listener failed: {error}"))
            });
        }
    }
    let chores = worker.clone();
    spawn_local(async move {
        let flush_log = async {
            if let Some(log) = &chores.access_log {
                log.flush_regularly().await;
            }
        };
        tokio::join!(
            chores.drain.follow(phase),
            chores.sweep_regularly(),
            flush_log
        );
    });

    // The inbox closes when the last listener does.
    while let Some((tcp, arrival)) = inbox.recv().await {
        match TcpStream::from_std(tcp) {
            Ok(tcp) => connection::spawn(&worker, tcp, arrival),
            Err(_) => worker.connection_ended(),
        }
    }
    while worker.metrics().open_connections.load(Relaxed) > 0 {
        worker.has_no_connections.notified().await;
    }
}

impl Worker {
    fn new(index: usize, options: Options, listeners: Vec<ListenerSetup>) -> Self {
        let local = |ListenerSetup {
                         table,
                         tls,
                         listener,
                     }| LocalListener {
            table: RefCell::new(Cache::new(table)),
            tls,
            is_http: listener.protocol.is_http(),
            peers: listener.peers,
            manners: listener.manners,
            limits: options.limits.with(listener.limits),
        };
        Self {
            index,
            listeners: listeners.into_iter().map(local).collect(),
            routes: LocalRoutes::new(index, &options),
            stamps: Stamps::new(),
            drain: Drain::default(),
            access_log: options
                .access_log
                .map(|(format, output)| AccessLog::new(format, output)),
            unrouted: options.metrics.unrouted.series(index),
            max_connections: options.limits.max_connections,
            metrics: options.metrics,
            has_no_connections: Notify::new(),
        }
    }

    pub(super) fn metrics(&self) -> &WorkerMetrics {
        &self.metrics.workers[self.index]
    }

    pub(super) fn connection_ended(&self) {
        if self.metrics().open_connections.fetch_sub(1, Relaxed) == 1 {
            self.has_no_connections.notify_waiters();
        }
    }

    async fn sweep_regularly(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            // Or a quiet listener would keep an old table in memory.
            for listener in &self.listeners {
                listener.table.borrow_mut().load();
            }
            self.routes.sweep();
            self.metrics().heartbeats.add(1);
        }
    }
}
