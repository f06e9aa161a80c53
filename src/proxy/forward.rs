//! Picks an endpoint and a connection to it, and tries again where that is safe.

use std::future::poll_fn;
use std::rc::Rc;

use futures_util::TryFutureExt;
use http::Version;
use http::uri::Scheme;
use tokio::time::Instant;

use super::exchange::{Downstream, Ended, Exchange};
use super::failure::Failure;
use super::wait::unless_cancelled;
use super::{retry, tunnel};
use crate::telemetry::Outcome;
use crate::upstream::{Checkout, DialError, Endpoint, Fault, InFlight, Needs, Pool};
use crate::wire::{BodyReader, Error, ReplyWriter, http1};

pub(super) async fn forward(
    pool: &Pool,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> Result<(), Failure> {
    let _admission = pool.admit().ok_or(Failure::BackendFull)?;
    let (client, record) = (downstream.client, &downstream.record);
    let pinned = (client.signed_in.endpoint_in(pool, &record.sender))
        .or_else(|| record.marks.as_ref()?.endpoint_in(pool));
    let mut endpoint = pinned.or_else(|| pool.pick()).ok_or(Failure::NoEndpoint)?;
    let mut tried = Vec::new();
    loop {
        downstream.record.note_attempt(&endpoint);
        let attempted = attempt(&endpoint, downstream).await;
        let is_excused = matches!(attempted, Err(Failure::ReplyTimeout))
            && was_short_of_time(downstream)
            && !pool.others_are_responding(&endpoint);
        if !is_excused {
            judge(pool, &endpoint, attempted, &mut downstream.record.outcome);
        }
        let Err(failure) = attempted else {
            return Ok(());
        };
        if !retry::is_allowed(failure, pool, downstream) {
            return Err(failure);
        }
        tried.push((*endpoint).clone());
        let asked_for = downstream.patience.retry.as_deref();
        if let Some(retry) = asked_for.filter(|retry| !retry.backoff.is_zero()) {
            Box::pin(retry::back_off(retry.backoff, downstream)).await?;
        }
        // With no other endpoint, another connection to the same one may still do.
        let again = || {
            (asked_for.is_some() || matches!(failure, Failure::Backend(_)))
                .then(|| pool.pick_except(&[]))
                .flatten()
        };
        endpoint = pool.pick_except(&tried).or_else(again).ok_or(failure)?;
    }
}

/// Whether the request's deadline ended an attempt that had only a part of the time, since
/// authentication or earlier attempts took the rest. A healthy endpoint can fail so too.
fn was_short_of_time<R, W>(downstream: &Downstream<'_, R, W>) -> bool {
    let (record, limits) = (
        &downstream.record,
        downstream.patience.total_timeout.zip(downstream.deadline),
    );
    limits.is_some_and(|(total, deadline)| {
        Instant::now() >= deadline
            && (record.outcome.attempts > 1 || record.auth_time() > total / 10)
    })
}

/// A client's fault, our own or an orderly refusal of a stream is not held against an endpoint.
pub(super) fn judge(
    pool: &Pool,
    endpoint: &InFlight,
    attempted: Result<(), Failure>,
    outcome: &mut Outcome,
) {
    let is_bad = |status| matches!(status, 500 | 502..=504);
    let fault = match attempted {
        Ok(()) if is_bad(outcome.status) => Fault::BadReply,
        Err(Failure::Unwanted(status)) if is_bad(status.as_u16()) => Fault::BadReply,
        Ok(()) => return pool.note_success(endpoint),
        Err(Failure::Backend(Error::Unprocessed) | Failure::Connect(DialError::Exhausted)) => {
            return;
        }
        Err(Failure::Connect(_)) => Fault::Unreachable,
        Err(Failure::Backend(Error::Closed | Error::Io(_) | Error::Reset(_))) => Fault::Broken,
        Err(Failure::Backend(_) | Failure::ReplyTimeout) => Fault::BadReply,
        Err(_) => return,
    };
    outcome.ejections += u8::from(pool.note_fault(endpoint, fault));
}

async fn attempt(
    endpoint: &InFlight,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> Result<(), Failure> {
    let head = downstream.head;
    let private =
        (downstream.client.signed_in).private_copy(endpoint, head, &downstream.record.sender);
    let endpoint = private.as_ref().unwrap_or(endpoint);
    let needs = Needs {
        http1: head.upgrade.is_some(),
        certainly_open: head.has_body || !head.method.is_idempotent(),
    };
    let checkout = match endpoint.reuse(needs) {
        Some(checkout) => checkout,
        None => Box::pin(connect(endpoint, needs, downstream)).await?,
    };
    match checkout {
        Checkout::Http1(connection) => {
            let (mut writer, mut reader) = http1::send_request(&connection, head);
            let mut exchange = Exchange::new(downstream, Version::HTTP_11)?;
            match poll_fn(|cx| exchange.poll(cx, downstream, &mut writer, &mut reader)).await {
                Ok(Ended::Complete) => {}
                Ok(Ended::Switched) => {
                    return Box::pin(tunnel::after_switch(&connection, downstream)).await;
                }
                Err(Failure::Backend(_)) if writer.is_untouched() => {
                    return Err(Failure::Backend(Error::Unprocessed));
                }
                Err(failure) => return Err(failure),
            }
            if writer.is_complete() && reader.leaves_connection_reusable() {
                drop(writer);
                endpoint.keep(connection);
            }
        }
        Checkout::Http2(slot) => {
            let scheme = match downstream.client.listener().manners.passes_scheme {
                false => endpoint.scheme(),
                true if downstream.record.sender.used_tls => Scheme::HTTPS,
                true => Scheme::HTTP,
            };
            let (mut writer, mut reader) =
                slot.send_request(head, scheme)
                    .map_err(|error| match error {
                        Error::Malformed(fault) => Failure::BadRequest(fault),
                        error => Failure::Backend(error),
                    })?;
            let mut exchange = Exchange::new(downstream, Version::HTTP_2)?;
            poll_fn(|cx| exchange.poll(cx, downstream, &mut writer, &mut reader)).await?;
        }
    }
    Ok(())
}

async fn connect(
    endpoint: &Rc<Endpoint>,
    needs: Needs,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> Result<Checkout, Failure> {
    let connecting = endpoint.connect(needs, downstream.patience.connect_timeout);
    let connecting = connecting.map_err(Failure::Connect);
    let started = Instant::now();
    let connected = unless_cancelled(downstream.reply, downstream.deadline, connecting).await;
    if let Some(marks) = &mut downstream.record.marks {
        marks.connect_time += started.elapsed();
    }
    connected
}
