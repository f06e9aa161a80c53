//! Limits on timeouts and retries. Every API parses its settings into `ForwardOptions`.

use std::sync::Arc;
use std::time::Duration;

use crate::model::ForwardOptions;

pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
pub(crate) const MAX_RETRIES: u8 = 10;
pub(crate) const DEFAULT_BACKOFF: Duration = Duration::from_millis(25);

/// Returns the options as a rule stores them. A rule with the default options stores nothing.
pub(crate) fn for_rule(options: ForwardOptions) -> Option<Arc<ForwardOptions>> {
    (options != ForwardOptions::default()).then(|| options.into())
}

/// Zero switches a timeout off.
pub(crate) fn unless_zero(time: Duration) -> Duration {
    match time.is_zero() {
        true => MAX_TIMEOUT,
        false => time.min(MAX_TIMEOUT),
    }
}

/// The options for a time limit on all attempts together, and on each attempt.
pub(crate) fn deadlines(total: Option<Duration>, attempt: Option<Duration>) -> ForwardOptions {
    let [total, attempt] = [total, attempt].map(|time| time.map(unless_zero));
    ForwardOptions {
        // Otherwise Gunwale's default timeout could fire first.
        reply_timeout: attempt.or(total),
        total_timeout: total.filter(|&time| time < MAX_TIMEOUT),
        attempt_timeout: attempt.filter(|&time| time < MAX_TIMEOUT),
        ..ForwardOptions::default()
    }
}
