use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;

use super::route::RouteLabels;
use super::{ControlState, Counter, RouteMetrics};
use crate::model::{Origin, ServicePort};

/// Everything that `/metrics` shows. Each worker writes to parts of its own, summed when read.
pub struct Metrics {
    pub control: Arc<ControlState>,
    pub table_swaps: Counter,
    pub endpoint_updates: Counter,
    pub dropped_log_lines: AtomicU64,
    /// Out of balancing for failing their active health checks.
    pub unhealthy_endpoints: AtomicU64,
    pub workers: Box<[WorkerMetrics]>,
    /// For requests that no rule took.
    pub unrouted: Arc<RouteMetrics>,
    routes: Mutex<Routes>,
}

#[derive(Default)]
#[repr(align(128))]
pub struct WorkerMetrics {
    /// Written by whichever thread hands a connection over, and by the worker when it ends.
    pub open_connections: AtomicU64,
    pub connections: Counter,
    pub failed_handshakes: Counter,
    pub excess_connections: Counter,
    pub bad_proxy_headers: Counter,
    /// Goes up about once a second while the worker is running its tasks.
    pub heartbeats: Counter,
}

/// Routes own their metrics, so a series lasts across swaps and goes with its last route.
#[derive(Default)]
struct Routes {
    by_labels: HashMap<RouteLabels, Weak<RouteMetrics>>,
    prune_at: usize,
}

impl Metrics {
    pub fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            control: Arc::default(),
            table_swaps: Counter::default(),
            endpoint_updates: Counter::default(),
            dropped_log_lines: AtomicU64::new(0),
            unhealthy_endpoints: AtomicU64::new(0),
            workers: (0..workers).map(|_| WorkerMetrics::default()).collect(),
            unrouted: RouteMetrics::new(
                RouteLabels {
                    origin: None,
                    service: None,
                },
                workers,
            ),
            routes: Mutex::default(),
        })
    }

    pub fn route(&self, origin: &Origin, service: Option<&ServicePort>) -> Arc<RouteMetrics> {
        let labels = RouteLabels {
            origin: Some(origin.clone()),
            service: service.cloned(),
        };
        let mut routes = self.routes();
        if let Some(metrics) = routes.by_labels.get(&labels).and_then(Weak::upgrade) {
            return metrics;
        }
        if routes.by_labels.len() >= routes.prune_at {
            routes
                .by_labels
                .retain(|_, metrics| metrics.strong_count() > 0);
            routes.prune_at = routes.by_labels.len() * 2;
        }
        let metrics = RouteMetrics::new(labels.clone(), self.workers.len());
        routes.by_labels.insert(labels, Arc::downgrade(&metrics));
        metrics
    }

    /// Those that have seen a request, in order of their labels.
    pub(super) fn used_routes(&self) -> Vec<Arc<RouteMetrics>> {
        let mut used: Vec<_> = self
            .routes()
            .by_labels
            .values()
            .filter_map(Weak::upgrade)
            .collect();
        used.push(self.unrouted.clone());
        used.retain(|route| route.by_worker.iter().any(|series| series.get().is_some()));
        used.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        used
    }

    fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
