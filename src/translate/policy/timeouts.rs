//! Limits on timeouts and retries. Every API parses its settings into `ForwardOptions`.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{ForwardOptions, Http1Options};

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

/// Takes each option from `top` if it is set there. The limits on a response's time go together, and
/// so do the options of retries.
pub(crate) fn overlay(base: &ForwardOptions, top: &ForwardOptions) -> ForwardOptions {
    let times = if top.reply_timeout.is_some() {
        top
    } else {
        base
    };
    let has_retries = top.retries.is_some() || top.retry.is_some();
    let retries = if has_retries { top } else { base };
    ForwardOptions {
        upload_timeout: top.upload_timeout.or(base.upload_timeout),
        connect_timeout: top.connect_timeout.or(base.connect_timeout),
        send_timeout: top.send_timeout.or(base.send_timeout),
        stream_idle_timeout: top.stream_idle_timeout.or(base.stream_idle_timeout),
        reply_timeout: times.reply_timeout,
        total_timeout: times.total_timeout,
        attempt_timeout: times.attempt_timeout,
        attempt_ends_at_headers: times.attempt_ends_at_headers,
        retries: retries.retries,
        retry: retries.retry.clone(),
        http1: match top.http1 == Http1Options::default() {
            true => base.http1,
            false => top.http1,
        },
    }
}
