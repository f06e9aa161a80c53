//! The counts that decide whether a rollout is aborted.

use std::sync::Arc;

use super::Counter;

/// The requests that one object's rollout has sent to one revision, through any rule.
pub struct RevisionMetrics(Box<[WorkerCounts]>);

#[derive(Default)]
#[repr(align(64))]
struct WorkerCounts {
    requests: Counter,
    server_errors: Counter,
    timed: Counter,
    slow: Counter,
}

#[derive(Clone, Copy, Default)]
pub struct RevisionCounts {
    pub requests: u64,
    pub server_errors: u64,
    /// The requests that are known to have been slow, or not slow.
    pub timed: u64,
    pub slow: u64,
}

impl RevisionMetrics {
    pub(super) fn new(workers: usize) -> Arc<Self> {
        let by_worker = (0..workers).map(|_| WorkerCounts::default());
        Arc::new(Self(by_worker.collect()))
    }

    /// `is_slow` is `None` if the request says nothing about the revision's latency.
    pub fn record(&self, worker: usize, is_server_error: bool, is_slow: Option<bool>) {
        let counts = &self.0[worker];
        counts.requests.add(1);
        counts.server_errors.add(is_server_error.into());
        counts.timed.add(is_slow.is_some().into());
        counts.slow.add((is_slow == Some(true)).into());
    }

    pub fn counts(&self) -> RevisionCounts {
        let sum = |count: fn(&WorkerCounts) -> &Counter| -> u64 {
            self.0.iter().map(|one| count(one).get()).sum()
        };
        RevisionCounts {
            requests: sum(|one| &one.requests),
            server_errors: sum(|one| &one.server_errors),
            timed: sum(|one| &one.timed),
            slow: sum(|one| &one.slow),
        }
    }
}
