//! The requests of one share of a split. The metrics cannot give them, because all the rules that
//! an object sends to one Service port have the same series.

use std::sync::OnceLock;

use crate::telemetry::{Counter, Outcome, RequestCounts};

pub struct ShareCounts {
    workers: usize,
    /// The counters are allocated for the first request.
    by_worker: OnceLock<Box<[WorkerCounts]>>,
}

#[derive(Default)]
#[repr(align(64))]
struct WorkerCounts {
    requests: Counter,
    server_errors: Counter,
}

impl ShareCounts {
    pub fn new(workers: usize) -> Self {
        Self {
            workers,
            by_worker: OnceLock::new(),
        }
    }

    pub fn record(&self, worker: usize, outcome: &Outcome) {
        let allocate = || (0..self.workers).map(|_| WorkerCounts::default()).collect();
        let counts = &self.by_worker.get_or_init(allocate)[worker];
        counts.requests.add(1);
        counts.server_errors.add(outcome.is_server_error().into());
    }

    pub fn add_to(&self, sum: &mut RequestCounts) {
        for counts in self.by_worker.get().into_iter().flatten() {
            sum.requests += counts.requests.get();
            sum.server_errors += counts.server_errors.get();
        }
    }
}
