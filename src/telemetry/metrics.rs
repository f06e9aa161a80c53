use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::diagnosis::RecentFailures;
use super::diagnosis::RouteFailures;
use super::plain_text::PlainTextCallers;
use super::resources::Resources;
use super::revision::RevisionMetrics;
use super::route::RouteLabels;
use super::trace::SpanCounts;
use super::{ControlState, Counter, NginxLabels, RouteMetrics, RuleHistograms, Totals};
use crate::model::{HostPattern, Labels, Name, Origin, ServicePort};

/// Everything that `/metrics` shows. Each worker writes its own counters, which a scrape sums.
pub struct Metrics {
    pub control: Arc<ControlState>,
    pub table_swaps: Counter,
    pub endpoint_updates: Counter,
    pub dropped_log_lines: AtomicU64,
    /// Endpoints that are out of balancing because they fail their active health checks.
    pub unhealthy_endpoints: AtomicU64,
    pub resources: Resources,
    pub plain_text: PlainTextCallers,
    pub rate_limits: OnceLock<Arc<RateLimitMetrics>>,
    pub workers: Box<[WorkerMetrics]>,
    /// The metrics of requests that matched no rule.
    pub unrouted: Arc<RouteMetrics>,
    /// If set, ingress-nginx's metrics are exposed too.
    pub nginx_labels: OnceLock<NginxLabels>,
    pub(super) ready_endpoints: Mutex<BTreeMap<ServicePort, usize>>,
    routes: Mutex<Registry<RouteLabels, RouteMetrics>>,
    pub(super) details: Mutex<Registry<(Origin, Arc<Labels>), RuleHistograms>>,
    revisions: Mutex<Registry<(Origin, Name), RevisionMetrics>>,
    /// The counts are set only while tracing is on.
    pub(super) spans: OnceLock<Arc<SpanCounts>>,
}

/// The last second in which each host's certificate is valid, in Unix time.
/// The second value is the `namespace/name` of the Secret.
pub type Expiries = BTreeMap<HostPattern, (i64, Option<Name>)>;

#[derive(Default)]
#[repr(align(128))]
pub struct WorkerMetrics {
    /// The accepting thread increments this count, and the worker decrements it when a connection
    /// ends.
    pub open_connections: AtomicU64,
    pub connections: Counter,
    pub failed_handshakes: Counter,
    pub excess_connections: Counter,
    pub bad_proxy_headers: Counter,
    /// What was refused, aborted or closed because a resource was short.
    pub shed_requests: Counter,
    pub shed_new_connections: Counter,
    pub shed_idle_connections: Counter,
    /// Goes up about once a second while the worker is running its tasks.
    pub heartbeats: Counter,
    pub failures: RecentFailures,
    pub route_failures: RouteFailures,
}

#[derive(Default)]
pub struct RateLimitMetrics {
    pub has_store: AtomicBool,
    pub is_store_up: AtomicBool,
    pub store_errors: AtomicU64,
    /// Admitted requests that the store was not told of, because a queue was full.
    pub unsent_requests: AtomicU64,
    /// Requests whose key had no room for a bucket of its own.
    pub overflows: AtomicU64,
}

/// Routes own their metrics, so a series survives table swaps and is dropped with its last route.
pub(super) struct Registry<K, V> {
    by_labels: HashMap<K, Weak<V>>,
    prune_at: usize,
}

impl<K, V> Default for Registry<K, V> {
    fn default() -> Self {
        Self {
            by_labels: HashMap::default(),
            prune_at: 0,
        }
    }
}

impl<K: Eq + Hash + Clone, V> Registry<K, V> {
    fn get(&mut self, labels: K, make: impl FnOnce(K) -> Arc<V>) -> Arc<V> {
        if let Some(known) = self.by_labels.get(&labels).and_then(Weak::upgrade) {
            return known;
        }
        if self.by_labels.len() >= self.prune_at {
            self.by_labels
                .retain(|_, metrics| metrics.strong_count() > 0);
            self.prune_at = self.by_labels.len() * 2;
        }
        let metrics = make(labels.clone());
        self.by_labels.insert(labels, Arc::downgrade(&metrics));
        metrics
    }

    pub(super) fn all(&self) -> Vec<Arc<V>> {
        self.by_labels.values().filter_map(Weak::upgrade).collect()
    }
}

impl Metrics {
    pub fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            control: Arc::default(),
            table_swaps: Counter::default(),
            endpoint_updates: Counter::default(),
            dropped_log_lines: AtomicU64::new(0),
            unhealthy_endpoints: AtomicU64::new(0),
            resources: Resources::default(),
            plain_text: PlainTextCallers::default(),
            rate_limits: OnceLock::new(),
            workers: (0..workers).map(|_| WorkerMetrics::default()).collect(),
            unrouted: RouteMetrics::new(RouteLabels::default(), workers),
            nginx_labels: OnceLock::new(),
            ready_endpoints: Mutex::default(),
            routes: Mutex::default(),
            details: Mutex::default(),
            revisions: Mutex::default(),
            spans: OnceLock::new(),
        })
    }

    pub fn route(&self, origin: &Origin, service: Option<&ServicePort>) -> Arc<RouteMetrics> {
        let labels = RouteLabels {
            origin: Some(origin.clone()),
            service: service.cloned(),
        };
        self.routes.lock().get(labels, |labels| {
            RouteMetrics::new(labels, self.workers.len())
        })
    }

    pub fn details(&self, origin: &Origin, labels: &Arc<Labels>) -> Arc<RuleHistograms> {
        let make = |(origin, labels)| RuleHistograms::new(origin, labels, self.workers.len());
        self.details
            .lock()
            .get((origin.clone(), labels.clone()), make)
    }

    pub fn revision(&self, owner: &Origin, revision: &Name) -> Arc<RevisionMetrics> {
        let make = |_| RevisionMetrics::new(self.workers.len());
        (self.revisions.lock()).get((owner.clone(), revision.clone()), make)
    }

    /// `None` removes the series of a port that no route uses any more.
    pub fn set_ready_endpoints(&self, port: &ServicePort, count: Option<usize>) {
        let mut counts = self.ready_endpoints.lock();
        match count {
            Some(count) => counts.insert(port.clone(), count),
            None => counts.remove(port),
        };
    }

    pub fn open_connections(&self) -> u64 {
        self.sum(|worker| worker.open_connections.load(Relaxed))
    }

    /// Sums one count over all workers.
    pub(super) fn sum(&self, count: impl Fn(&WorkerMetrics) -> u64) -> u64 {
        self.workers.iter().map(count).sum()
    }

    pub fn totals(&self) -> Totals {
        let routes = self.routes.lock().all();
        routes
            .iter()
            .chain([&self.unrouted])
            .fold(Totals::default(), |totals, route| totals.with(route))
    }

    /// The metrics of routes that have seen a request, sorted by label. The references are weak, so
    /// that overlapping scrapes cannot keep the series of a removed route alive.
    pub(super) fn used_routes(&self) -> Vec<Weak<RouteMetrics>> {
        let mut used = self.routes.lock().all();
        used.push(self.unrouted.clone());
        used.retain(|route| route.by_worker.iter().any(|series| series.get().is_some()));
        used.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        used.iter().map(Arc::downgrade).collect()
    }
}
