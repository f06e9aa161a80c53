use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;

use super::counter::{Counter, KeyedCounters};
use super::diagnosis::ErrorHistory;
use crate::model::{Origin, ServicePort, Zone};

/// Upper bounds of the duration histogram.
pub const BUCKET_MICROS: [u64; 14] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 10_000_000, 60_000_000,
];

/// The series of the rules that one object sends to one Service port.
pub struct RouteMetrics {
    pub(super) labels: RouteLabels,
    pub(super) by_worker: Box<[OnceLock<Arc<RouteSeries>>]>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RouteLabels {
    pub(super) origin: Option<Origin>,
    pub(super) service: Option<ServicePort>,
}

impl RouteMetrics {
    pub(super) fn new(labels: RouteLabels, workers: usize) -> Arc<Self> {
        Arc::new(Self {
            labels,
            by_worker: (0..workers).map(|_| OnceLock::new()).collect(),
        })
    }

    /// The latest server errors of the workers on which these rules often fail now.
    pub fn frequent_errors(&self) -> u64 {
        let now = Timestamp::now().as_second();
        let errors = |one: &RouteSeries| one.error_history.frequent_errors(one.requests(), now);
        self.all_series().map(errors).sum()
    }

    pub(super) fn all_series(&self) -> impl Iterator<Item = &RouteSeries> {
        self.by_worker
            .iter()
            .filter_map(|series| Some(&**series.get()?))
    }

    /// The same reason may appear once for each worker.
    pub(super) fn failures(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.all_series().flat_map(|series| series.failures.iter())
    }

    /// The same status may appear once for each worker.
    pub(super) fn statuses(&self) -> impl Iterator<Item = (u16, u64)> {
        self.all_series().flat_map(|series| {
            series
                .statuses
                .iter()
                .chain([(200, series.succeeded.get())])
        })
    }

    /// A redirect or a denial does not count, because it may never have reached the backend.
    pub fn successes(&self) -> u64 {
        let successes = self
            .statuses()
            .filter(|(status, _)| (101..300).contains(status));
        successes.map(|(_, count)| count).sum()
    }

    pub fn series(&self, worker: usize) -> Arc<RouteSeries> {
        self.by_worker[worker].get_or_init(Arc::default).clone()
    }
}

/// One worker's part of a [`RouteMetrics`]. The fields that every request writes are first, and
/// adjacent.
#[derive(Default)]
#[repr(C, align(64))]
pub struct RouteSeries {
    pub(super) succeeded: Counter,
    pub(super) total_micros: Counter,
    pub(super) bytes_received: Counter,
    pub(super) bytes_sent: Counter,
    pub(super) buckets: [Counter; BUCKET_MICROS.len() + 1],
    pub(super) retries: Counter,
    pub(super) ejections: Counter,
    pub(super) server_errors: Counter,
    /// Every status except 200, which `succeeded` counts.
    pub(super) statuses: KeyedCounters<u16>,
    pub(super) failures: KeyedCounters<&'static str>,
    pub(super) zones: KeyedCounters<Zone>,
    error_history: ErrorHistory,
}

/// The failure reason for a request whose authentication gave no result.
pub const AUTH_FAILED: &str = "auth_failed";

/// How a request ended.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub status: u16,
    /// Why the proxy failed the request or could not finish it.
    pub failure: Option<&'static str>,
    pub duration: Duration,
    pub bytes_received: u64,
    pub bytes_sent: u64,
    /// How many times the proxy tried to reach a backend.
    pub attempts: u8,
    /// How many attempts got their endpoint ejected.
    pub ejections: u8,
    /// The zone of the last endpoint tried.
    pub zone: Option<Zone>,
    pub grpc_status: Option<u8>,
    /// The failure was on the backend's side, whatever status had been sent by then.
    pub is_backend_failure: bool,
}

impl Outcome {
    pub fn is_server_error(&self) -> bool {
        // The gRPC codes are UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and
        // DATA_LOSS. The proxy's own 4xx stays a client error, whichever code it was sent as.
        self.status >= 500
            || self.is_backend_failure
            || (self.status < 400 && matches!(self.grpc_status, Some(2 | 4 | 12..=15)))
    }
}

/// The summed counts of a set of routes, since the routes were created.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub client_errors: u64,
    pub server_errors: u64,
    pub ejections: u64,
    /// Requests by duration. Each request is in exactly one bucket.
    pub buckets: [u64; BUCKET_MICROS.len() + 1],
}

impl Totals {
    pub fn with(mut self, route: &RouteMetrics) -> Self {
        for series in route.all_series() {
            let client_errors = series
                .statuses
                .iter()
                .filter(|(status, _)| (400..500).contains(status));
            self.client_errors += client_errors.map(|(_, count)| count).sum::<u64>();
            self.server_errors += series.server_errors.get();
            self.ejections += series.ejections.get();
            for (sum, bucket) in self.buckets.iter_mut().zip(&series.buckets) {
                *sum += bucket.get();
            }
        }
        self
    }

    pub fn requests(&self) -> u64 {
        self.buckets.iter().sum()
    }
}

/// The counts of one weighted backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestCounts {
    pub requests: u64,
    pub server_errors: u64,
}

impl RouteSeries {
    fn requests(&self) -> u64 {
        self.buckets.iter().map(Counter::get).sum()
    }

    pub fn record(&self, outcome: &Outcome) {
        match outcome.status {
            200 => self.succeeded.add(1),
            status => self.statuses.count(status),
        }
        let micros = outcome.duration.as_micros() as u64;
        self.total_micros.add(micros);
        self.buckets[BUCKET_MICROS
            .iter()
            .take_while(|&&bound| micros > bound)
            .count()]
        .add(1);
        self.bytes_received.add(outcome.bytes_received);
        self.bytes_sent.add(outcome.bytes_sent);
        if outcome.attempts > 1 {
            self.retries.add(u64::from(outcome.attempts) - 1);
        }
        if outcome.ejections > 0 {
            self.ejections.add(outcome.ejections.into());
        }
        if outcome.is_server_error() {
            self.server_errors.add(1);
            (self.error_history).add(self.requests(), Timestamp::now().as_second());
        }
        if let Some(zone) = outcome.zone {
            self.zones.count(zone);
        }
        if let Some(reason) = outcome.failure {
            self.failures.count(reason);
        }
    }
}
