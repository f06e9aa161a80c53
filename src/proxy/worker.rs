//! A thread with a runtime of its own, and the state that its requests use without sharing.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::spawn_local;

use super::accept::{Bound, Dispatcher, Handoff};
use super::auth_cache::AuthResponses;
use super::drain::{Phase, reach};
use super::generated_headers::GeneratedHeaders;
use super::listener::{LocalListener, SharedListener};
use super::passwords::PasswordHasher;
use super::quota::Quota;
use super::rate_limit::RateLimiter;
use super::routes::LocalRoutes;
use super::{Limits, Options, compress, connection, mirror, request_body};
use crate::telemetry::{AccessLog, Metrics, RouteSeries, Tracer, WorkerMetrics};
use crate::upstream::PoolLimits;

/// How many tasks run before a busy worker looks for new events. A longer run batches more writes.
const TASKS_PER_POLL: u32 = 256;
const MAX_FLOWS: u64 = 16_384;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Assignment {
    pub(super) index: usize,
    pub(super) options: Options,
    pub(super) accepting: Option<(mpsc::UnboundedReceiver<Bound>, Dispatcher)>,
    pub(super) inbox: mpsc::Receiver<Handoff>,
    pub(super) limiter: Arc<RateLimiter>,
    pub(super) phase: watch::Receiver<Phase>,
}

pub(super) struct Worker {
    pub(super) index: usize,
    pub(super) limits: Limits,
    /// Each entry's task holds its setup, so that no other can have that address.
    listeners: RefCell<HashMap<*const SharedListener, Rc<LocalListener>>>,
    pub(super) routes: LocalRoutes,
    pub(super) generated_headers: GeneratedHeaders,
    pub(super) mirrors: Quota,
    pub(super) encoders: Quota,
    pub(super) buffered_bytes: Quota,
    pub(super) limiter: Arc<RateLimiter>,
    pub(super) hasher: PasswordHasher,
    pub(super) auth_responses: AuthResponses,
    /// Of UDP.
    pub(super) flows: Cell<u64>,
    phase: watch::Receiver<Phase>,
    pub(super) access_log: Option<AccessLog>,
    pub(super) tracer: Option<Tracer>,
    pub(super) unrouted: Arc<RouteSeries>,
    metrics: Arc<Metrics>,
    has_no_connections: Notify,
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
        accepting,
        mut inbox,
        limiter,
        phase,
    } = assignment;
    let worker = Rc::new(Worker::new(index, options, limiter, phase));
    if let Some((sockets, dispatcher)) = accepting {
        spawn_local(dispatcher.run(sockets, worker.clone()));
    }
    let housekeeping = worker.clone();
    spawn_local(async move {
        let flush_log = async {
            if let Some(log) = &housekeeping.access_log {
                log.flush_regularly().await;
            }
        };
        tokio::join!(housekeeping.sweep_regularly(), flush_log);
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
    fn new(
        index: usize,
        options: Options,
        limiter: Arc<RateLimiter>,
        phase: watch::Receiver<Phase>,
    ) -> Self {
        Self {
            index,
            listeners: RefCell::default(),
            routes: LocalRoutes::new(index, &options),
            generated_headers: GeneratedHeaders::new(),
            mirrors: Quota::new(mirror::MAX_IN_FLIGHT),
            encoders: Quota::new(compress::MAX_ENCODERS),
            buffered_bytes: Quota::new(request_body::MAX_BUFFERED_IN_ALL),
            limiter,
            hasher: PasswordHasher::new(),
            auth_responses: AuthResponses::default(),
            flows: Cell::new(0),
            phase,
            access_log: options
                .access_log
                .map(|(format, output)| AccessLog::new(format, output)),
            tracer: options.tracer,
            unrouted: options.metrics.unrouted.series(index),
            limits: options.limits,
            metrics: options.metrics,
            has_no_connections: Notify::new(),
        }
    }

    /// One that shares nothing with the others, and sends no copies.
    pub(super) fn for_dry_run(limits: Limits) -> Rc<Self> {
        let options = Options {
            limits,
            pool_limits: PoolLimits {
                max_requests: 1,
                spill_at: 1,
            },
            access_log: None,
            tracer: None,
            resolver: None,
            metrics: Metrics::new(1),
        };
        let mut worker = Self::new(
            0,
            options,
            RateLimiter::new(),
            watch::channel(Phase::Serving).1,
        );
        (worker.routes.worker, worker.mirrors) = (None, Quota::new(0));
        Rc::new(worker)
    }

    pub(super) async fn reach(&self, phase: Phase) {
        reach(&mut self.phase.clone(), phase).await;
    }

    /// Anyone can begin one, from a forged address, so they get only a part of our descriptors.
    pub(super) fn max_flows(&self) -> u64 {
        (self.limits.max_connections / 8).min(MAX_FLOWS)
    }

    pub(super) fn listener(
        self: &Rc<Self>,
        shared_listener: &Arc<SharedListener>,
    ) -> Rc<LocalListener> {
        let mut listeners = self.listeners.borrow_mut();
        let local = listeners
            .entry(Arc::as_ptr(shared_listener))
            .or_insert_with(|| {
                let local = Rc::new(shared_listener.localise(&self.limits));
                spawn_local(
                    self.clone()
                        .drain_on_close(shared_listener.clone(), local.clone()),
                );
                local
            });
        local.clone()
    }

    /// Sends a listener's clients away when it or the whole proxy closes.
    async fn drain_on_close(
        self: Rc<Self>,
        shared_listener: Arc<SharedListener>,
        local: Rc<LocalListener>,
    ) {
        let shutdown = async {
            self.reach(Phase::Announcing).await;
            local.drain.enter(Phase::Announcing);
            self.reach(Phase::Closing).await;
        };
        tokio::select! {
            () = shutdown => {}
            _ = shared_listener.retired.wait() => {}
        }
        local.drain.enter(Phase::Closing);
        self.listeners
            .borrow_mut()
            .remove(&Arc::as_ptr(&shared_listener));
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
            for listener in self.listeners.borrow().values() {
                listener.table.borrow_mut().load();
            }
            self.routes.sweep();
            self.metrics().heartbeats.add(1);
        }
    }
}
