//! A labelled rule's requests, by method and status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;

use crate::model::{Labels, Origin};

const SECONDS: [f64; 11] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];
const BYTES: [f64; 10] = [10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 100.0];
const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT",
];

/// Names, help and bounds, in the order of [`Sample::values`]. The bounds are ingress-nginx's.
pub(super) const HISTOGRAMS: [(&str, &str, &[f64]); 6] = [
    (
        "request_duration_seconds",
        "Time from the request's headers to the end of the response.",
        &SECONDS,
    ),
    (
        "response_duration_seconds",
        "The part of the request's duration that the backend took.",
        &SECONDS,
    ),
    (
        "header_duration_seconds",
        "Time until the backend's response headers.",
        &SECONDS,
    ),
    (
        "connect_duration_seconds",
        "Time to connect to the backend.",
        &SECONDS,
    ),
    (
        "request_size",
        "Bytes of the request line, headers and body.",
        &BYTES,
    ),
    ("response_size", "Bytes of the response body.", &BYTES),
];

/// Histograms by method and status.
pub(super) type Series = BTreeMap<(&'static str, u16), Box<[Histogram; HISTOGRAMS.len()]>>;

pub struct RuleHistograms {
    pub(super) labels: (Origin, Arc<Labels>),
    /// Only one worker takes each lock, except during a scrape.
    by_worker: Box<[WorkerSeries]>,
}

#[derive(Default)]
#[repr(align(64))]
struct WorkerSeries(Mutex<Series>);

#[derive(Clone, Copy, Default)]
pub(super) struct Histogram {
    /// The buckets are not cumulative. The bucket after the last bound counts all larger values.
    pub(super) buckets: [u64; SECONDS.len() + 1],
    pub(super) sum: f64,
}

/// The backend's times are `None` if no backend was reached.
pub struct Sample {
    pub status: u16,
    pub duration: Duration,
    pub backend_time: Option<Duration>,
    pub backend_head_time: Option<Duration>,
    pub backend_connect_time: Option<Duration>,
    pub request_size: u64,
    pub response_size: u64,
}

impl Sample {
    fn values(&self) -> [Option<f64>; HISTOGRAMS.len()] {
        let times = [
            Some(self.duration),
            self.backend_time,
            self.backend_head_time,
            self.backend_connect_time,
        ];
        let [whole, backend, head, connect] = times.map(|time| Some(time?.as_secs_f64()));
        [
            whole,
            backend,
            head,
            connect,
            Some(self.request_size as f64),
            Some(self.response_size as f64),
        ]
    }
}

impl RuleHistograms {
    pub(super) fn new(origin: Origin, labels: Arc<Labels>, workers: usize) -> Arc<Self> {
        let by_worker = (0..workers).map(|_| WorkerSeries::default()).collect();
        Arc::new(Self {
            labels: (origin, labels),
            by_worker,
        })
    }

    pub fn labels(&self) -> &Labels {
        &self.labels.1
    }

    pub fn record(&self, worker: usize, method: &Method, sample: &Sample) {
        // Unknown methods get one label. Otherwise a client could create unlimited series.
        let method = METHODS
            .into_iter()
            .find(|known| method == known)
            .unwrap_or("invalid_method");
        let mut series = self.by_worker[worker].0.lock();
        let histograms = series.entry((method, sample.status)).or_default();
        for ((histogram, (.., bounds)), value) in
            histograms.iter_mut().zip(HISTOGRAMS).zip(sample.values())
        {
            if let Some(value) = value {
                histogram.buckets[bounds.partition_point(|&bound| bound < value)] += 1;
                histogram.sum += value;
            }
        }
    }

    pub(super) fn is_used(&self) -> bool {
        (self.by_worker.iter()).any(|WorkerSeries(series)| !series.lock().is_empty())
    }

    pub(super) fn add_to(&self, total: &mut Series) {
        for WorkerSeries(series) in &self.by_worker {
            for (key, histograms) in &*series.lock() {
                add_histograms(&mut **total.entry(*key).or_default(), &**histograms);
            }
        }
    }
}

fn add_histograms(sums: &mut [Histogram], more: &[Histogram]) {
    for (sum, more) in sums.iter_mut().zip(more) {
        for (sum, more) in sum.buckets.iter_mut().zip(more.buckets) {
            *sum += more;
        }
        sum.sum += more.sum;
    }
}
