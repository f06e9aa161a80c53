use std::time::Duration;

use super::Limits;
use crate::model::Tuning;

const DEFAULT_RETRIES: u8 = 2;

/// How long a request waits for its backend, and how often it tries.
pub(super) struct Patience {
    pub(super) connect_timeout: Duration,
    pub(super) reply_timeout: Duration,
    pub(super) stream_idle_timeout: Duration,
    pub(super) total_timeout: Option<Duration>,
    pub(super) retries: u8,
}

impl Patience {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            connect_timeout: limits.connect_timeout,
            reply_timeout: limits.reply_timeout,
            stream_idle_timeout: limits.stream_idle_timeout,
            total_timeout: None,
            retries: DEFAULT_RETRIES,
        }
    }

    pub(super) fn tuned(&self, tuning: &Tuning) -> Self {
        Self {
            connect_timeout: tuning.connect_timeout.unwrap_or(self.connect_timeout),
            reply_timeout: tuning.reply_timeout.unwrap_or(self.reply_timeout),
            stream_idle_timeout: (tuning.stream_idle_timeout).unwrap_or(self.stream_idle_timeout),
            total_timeout: tuning.total_timeout,
            retries: tuning.retries.unwrap_or(self.retries),
        }
    }
}
