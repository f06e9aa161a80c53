//! Whether a request is tried again, and when.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use super::exchange::Downstream;
use super::failure::Failure;
use crate::upstream::Pool;
use crate::wire::{BodyReader, Error, ReplyWriter};

/// Times the first wait.
const LONGEST_BACKOFF: u32 = 10;

pub(super) fn is_allowed(
    failure: Failure,
    pool: &Pool,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> bool {
    let is_asked_for = downstream.patience.retry.is_some();
    let retries = match downstream.patience.retries {
        retries if retries == 0 || is_asked_for => retries,
        retries => retries + pool.spare_retries(),
    };
    if downstream.record.outcome.attempts > retries || !downstream.body.rewind() {
        return false;
    }
    match failure {
        Failure::Connect(_) | Failure::Backend(Error::Unprocessed) | Failure::Unwanted(_) => true,
        Failure::Backend(Error::Closed | Error::Io(_) | Error::Reset(_)) => {
            is_asked_for || (downstream.head.method.is_idempotent() && pool.afford_retry())
        }
        Failure::ReplyTimeout => {
            is_asked_for && downstream.deadline.is_none_or(|end| Instant::now() < end)
        }
        _ => false,
    }
}

/// Whether to drop a reply and try again. That of the last attempt always reaches the client.
#[inline]
pub(super) fn is_unwanted(
    status: StatusCode,
    downstream: &Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> bool {
    let patience = downstream.patience;
    patience.retry.as_ref().is_some_and(|retry| {
        retry.statuses.contains(&status)
            && downstream.record.outcome.attempts <= patience.retries
            && downstream.body.can_rewind()
    })
}

pub(super) async fn back_off(
    first_wait: Duration,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> Result<(), Failure> {
    let doublings = downstream.record.outcome.attempts.saturating_sub(1);
    let factor = 2u32.saturating_pow(doublings.into()).min(LONGEST_BACKOFF);
    let end = Instant::now() + (first_wait * factor).mul_f64(1.0 + fastrand::f64() / 2.0);
    let (end, result) = match downstream.deadline {
        Some(deadline) if deadline <= end => (deadline, Err(Failure::ReplyTimeout)),
        _ => (end, Ok(())),
    };
    poll_fn(|cx| match downstream.reply.poll_abandoned(cx) {
        Poll::Ready(cause) => Poll::Ready(Err(Failure::from_client(cause))),
        Poll::Pending => downstream.timer.poll_until(cx, end).map(|()| result),
    })
    .await
}
