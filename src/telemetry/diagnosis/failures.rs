//! One worker's latest failed requests.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::model::{Name, TableName};
use crate::telemetry::RequestSummary;

const KEPT_OF_EACH_CLASS: usize = 50;

#[derive(Clone)]
pub struct FailedRequest {
    pub request: RequestSummary,
    /// The name and the table of the listener. Neither is unique alone.
    pub listener: (Name, TableName),
}

/// Server errors, 404s and other failures are kept apart, so that a scanner cannot push out the
/// failures of real clients.
#[derive(Default)]
pub struct RecentFailures(Mutex<[VecDeque<FailedRequest>; 3]>);

impl RecentFailures {
    pub fn add(&self, failed: FailedRequest) {
        let class = match &failed.request.outcome {
            outcome if outcome.is_server_error() => 0,
            outcome if outcome.status == 404 => 1,
            _ => 2,
        };
        let kept = &mut self.0.lock()[class];
        if kept.len() == KEPT_OF_EACH_CLASS {
            kept.pop_front();
        }
        kept.push_back(failed);
    }

    pub fn all(&self) -> Vec<FailedRequest> {
        self.0.lock().iter().flatten().cloned().collect()
    }
}
