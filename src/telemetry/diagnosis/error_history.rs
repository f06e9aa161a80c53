//! Which of a series' latest requests were server errors. Only an error writes anything.

use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU64, Ordering::Relaxed};

/// Without a further error, a series stops counting as failing after this many seconds.
const MAX_AGE: i64 = 300;

/// One thread writes the history. A reader may see half an update, which the next reading corrects.
#[derive(Default)]
pub(crate) struct ErrorHistory {
    /// The number of the request that failed last, counting from 1.
    last_request: AtomicU64,
    last_second: AtomicI64,
    /// One bit for each request. The lowest bit is `last_request`.
    bits: AtomicU16,
}

impl ErrorHistory {
    #[cold]
    pub(crate) fn add(&self, request: u64, second: i64) {
        self.bits.store(self.bits_at(request) | 1, Relaxed);
        self.last_request.store(request, Relaxed);
        self.last_second.store(second, Relaxed);
    }

    /// The errors among the last 16 of `requests`, if they are recent and at least a quarter.
    pub(crate) fn frequent_errors(&self, requests: u64, second: i64) -> u64 {
        let errors = u64::from(self.bits_at(requests).count_ones());
        let is_recent = second - self.last_second.load(Relaxed) <= MAX_AGE;
        match is_recent && errors * 4 >= requests.min(u16::BITS.into()) {
            true => errors,
            false => 0,
        }
    }

    fn bits_at(&self, request: u64) -> u16 {
        let passed = request.saturating_sub(self.last_request.load(Relaxed));
        let passed = u32::try_from(passed).unwrap_or(u32::MAX);
        self.bits.load(Relaxed).unbounded_shl(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_count_while_they_are_frequent_and_recent() {
        let history = ErrorHistory::default();
        for request in 1001..=1003 {
            history.add(request, 0);
        }
        assert_eq!(history.frequent_errors(1003, 0), 0);
        history.add(1005, 0);
        assert_eq!(history.frequent_errors(1005, MAX_AGE), 4);
        assert_eq!(history.frequent_errors(1005, MAX_AGE + 1), 0);
        assert_eq!(history.frequent_errors(1016, 0), 4);
        assert_eq!(history.frequent_errors(1017, 0), 0);
        assert_eq!(history.frequent_errors(u64::MAX, 0), 0);
    }
}
