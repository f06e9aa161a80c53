use std::sync::Arc;
use std::time::Duration;

use super::Limits;
use crate::model::{Retry, Tuning};

const DEFAULT_RETRIES: u8 = 2;

/// How long a request waits for its backend, and how often it tries.
pub(super) struct Patience {
    pub(super) connect_timeout: Duration,
    pub(super) reply_timeout: Duration,
    pub(super) send_timeout: Duration,
    pub(super) stream_idle_timeout: Duration,
    pub(super) total_timeout: Option<Duration>,
    pub(super) attempt_timeout: Option<Duration>,
    /// It has either of those two.
    pub(super) has_deadline: bool,
    pub(super) retries: u8,
    pub(super) retry: Option<Arc<Retry>>,
}

impl Patience {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            connect_timeout: limits.connect_timeout,
            reply_timeout: limits.reply_timeout,
            send_timeout: limits.reply_timeout,
            stream_idle_timeout: limits.stream_idle_timeout,
            total_timeout: None,
            attempt_timeout: None,
            has_deadline: false,
            retry: None,
            retries: DEFAULT_RETRIES,
        }
    }

    pub(super) fn tuned(&self, tuning: &Tuning) -> Self {
        Self {
            connect_timeout: tuning.connect_timeout.unwrap_or(self.connect_timeout),
            reply_timeout: tuning.reply_timeout.unwrap_or(self.reply_timeout),
            send_timeout: tuning
                .send_timeout
                .or(tuning.reply_timeout)
                .unwrap_or(self.send_timeout),
            stream_idle_timeout: (tuning.stream_idle_timeout).unwrap_or(self.stream_idle_timeout),
            total_timeout: tuning.total_timeout,
            attempt_timeout: tuning.attempt_timeout,
            has_deadline: tuning.total_timeout.or(tuning.attempt_timeout).is_some(),
            retry: tuning.retry.clone(),
            retries: tuning.retries.unwrap_or(self.retries),
        }
    }
}
