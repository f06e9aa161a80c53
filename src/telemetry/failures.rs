//! One worker's latest failed requests.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::RequestSummary;

const KEPT_OF_EACH_CLASS: usize = 50;

/// Server errors are kept apart, so that a scanner's 404s cannot push them out.
#[derive(Default)]
pub struct RecentFailures(Mutex<[VecDeque<RequestSummary>; 2]>);

impl RecentFailures {
    pub fn add(&self, failed: RequestSummary) {
        let kept = &mut self.0.lock()[usize::from(failed.outcome.is_server_error())];
        if kept.len() == KEPT_OF_EACH_CLASS {
            kept.pop_front();
        }
        kept.push_back(failed);
    }

    pub fn all(&self) -> Vec<RequestSummary> {
        self.0.lock().iter().flatten().cloned().collect()
    }
}
