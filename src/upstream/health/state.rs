//! Tracks whether an endpoint is ejected, and its slow start when it returns.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::liveness::ProbeKind;
use crate::model::Failover;

const FIRST_EJECTION_MS: u64 = 5_000;
/// Each ejection that soon follows another lasts twice as long, up to 160 seconds.
const MAX_DOUBLINGS: u32 = 5;
/// How long a returning endpoint takes to reach its full weight.
const RETURN_RAMP: Duration = Duration::from_secs(10);
/// A ramp starts at the full weight divided by this number, so that the endpoint is tried at once.
const INITIAL_WEIGHT_DIVISOR: u64 = 10;

/// An endpoint's health, which all workers read. It is written only when it changes.
#[derive(Default)]
pub(in crate::upstream) struct Health {
    /// A time on the clock of [`now_ms`], or 0 for an endpoint in full service.
    returns_at: AtomicU64,
    ramp_ms: AtomicU32,
    /// Ejections since the endpoint was last in full service.
    ejections: AtomicU32,
    /// The [`ProbeKind`] that found the endpoint silent, or 0. Only the same probe ends the silence.
    silence: AtomicU8,
    /// The earliest time for the next liveness probe. It is [`PROBING`] while a probe runs.
    next_probe_at: AtomicU64,
    responded_during_probe: AtomicBool,
    /// The [`LastResult`]. It is only shown, and has no effect on balancing.
    last_result: AtomicU8,
}

/// What the latest requests have shown. An endpoint can fail without being ejected, because some
/// endpoints of a Service always stay in service.
#[derive(Clone, Copy)]
pub(in crate::upstream) enum LastResult {
    Responded,
    Unreachable,
    Failing,
}

const PROBING: u64 = u64::MAX;

/// The right to probe an endpoint, which one worker holds at a time.
pub(in crate::upstream) struct ProbeClaim {
    health: Arc<Health>,
    next_probe_at: u64,
}

impl ProbeClaim {
    pub(in crate::upstream) fn health(&self) -> &Health {
        &self.health
    }

    /// Whether any worker has reported a response from the endpoint since the claim.
    pub(in crate::upstream) fn has_seen_response(&self) -> bool {
        self.health.responded_during_probe.load(Relaxed)
    }
}

impl Drop for ProbeClaim {
    fn drop(&mut self) {
        self.health.next_probe_at.store(self.next_probe_at, Relaxed);
    }
}

/// An endpoint's [`Health`] at one moment. The variants are ordered from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    FailsChecks,
    /// The endpoint is ejected until it responds to a probe.
    Silent,
    /// The duration is the time left until the endpoint returns.
    Ejected(Duration),
    /// The last attempt to connect failed.
    Unreachable,
    /// Several requests in a row have failed.
    Failing,
    Ramping,
    Healthy,
}

impl Health {
    /// Also returns the number of ejections since the endpoint was last in full service.
    pub(in crate::upstream) fn condition(&self) -> (Condition, u32) {
        let last_result = self.last_result.load(Relaxed);
        let condition = match self.returns_at.load(Relaxed) {
            u64::MAX => Condition::FailsChecks,
            _ if self.is_silent() => Condition::Silent,
            time if let Some(left @ 1..) = time.checked_sub(now_ms()) => {
                Condition::Ejected(Duration::from_millis(left))
            }
            _ if last_result == LastResult::Unreachable as u8 => Condition::Unreachable,
            _ if last_result == LastResult::Failing as u8 => Condition::Failing,
            _ if self.is_in_full_service() => Condition::Healthy,
            _ => Condition::Ramping,
        };
        (condition, self.ejections.load(Relaxed))
    }

    pub(in crate::upstream) fn is_in_full_service(&self) -> bool {
        let returns_at = self.returns_at.load(Relaxed);
        !self.is_silent() && (returns_at == 0 || self.has_ramped_since(returns_at))
    }

    /// Whether the endpoint may take its turn. During a ramp, the probability grows with time.
    pub(in crate::upstream) fn admits(&self) -> bool {
        if self.is_silent() {
            return false;
        }
        let returns_at = self.returns_at.load(Relaxed);
        if returns_at == 0 {
            return true;
        }
        let Some(back_for) = now_ms().checked_sub(returns_at) else {
            return false;
        };
        let ramp = u64::from(self.ramp_ms.load(Relaxed));
        fastrand::u64(..=ramp) <= back_for.max(ramp / INITIAL_WEIGHT_DIVISOR)
    }

    pub(in crate::upstream) fn is_ejected(&self) -> bool {
        self.is_silent() || self.returns_at.load(Relaxed) > now_ms()
    }

    /// Whether the endpoint still gets the requests that a session or a hash key sends to it.
    pub(in crate::upstream) fn keeps_pinned(&self, failover: Failover) -> bool {
        let passes_checks = || self.returns_at.load(Relaxed) != u64::MAX;
        match failover {
            Failover::WhenEjected => !self.is_ejected(),
            Failover::OnRetry => passes_checks() && !self.is_silent(),
            Failover::Never => passes_checks(),
        }
    }

    pub(in crate::upstream) fn is_silent(&self) -> bool {
        self.silence.load(Relaxed) != 0
    }

    /// The probe that a silent endpoint must pass.
    pub(in crate::upstream) fn silence(&self) -> Option<ProbeKind> {
        let silence = self.silence.load(Relaxed);
        [ProbeKind::Connect, ProbeKind::Request]
            .into_iter()
            .find(|kind| *kind as u8 == silence)
    }

    /// Takes the endpoint out of balancing until [`Self::end_silence`] is called.
    pub(in crate::upstream) fn eject_as_silent(&self, probe: ProbeKind) {
        self.ejections.fetch_add(1, Relaxed);
        self.silence.store(probe as u8, Relaxed);
    }

    /// An ejection for failures, or a failing health check, stays in force.
    pub(in crate::upstream) fn end_silence(&self) {
        self.ramp_ms.store(RETURN_RAMP.as_millis() as u32, Relaxed);
        self.returns_at.fetch_max(now_ms(), Relaxed);
        self.silence.store(0, Relaxed);
    }

    /// Returns `None` while another probe runs, or within the interval that the last claim gave.
    pub(in crate::upstream) fn claim_probe(
        self: &Arc<Self>,
        interval: Duration,
    ) -> Option<ProbeClaim> {
        let now = now_ms();
        let claim = |time| (time <= now).then_some(PROBING);
        (self.next_probe_at.fetch_update(Relaxed, Relaxed, claim)).ok()?;
        self.responded_during_probe.store(false, Relaxed);
        Some(ProbeClaim {
            health: self.clone(),
            next_probe_at: now + interval.as_millis() as u64,
        })
    }

    pub(in crate::upstream) fn note_response(&self) {
        if self.next_probe_at.load(Relaxed) == PROBING {
            self.responded_during_probe.store(true, Relaxed);
        }
    }

    pub(in crate::upstream) fn eject(&self) {
        let doublings = self.ejections.fetch_add(1, Relaxed).min(MAX_DOUBLINGS);
        self.ramp_from(now_ms() + (FIRST_EJECTION_MS << doublings), RETURN_RAMP);
    }

    /// The endpoint returns with its full weight. Its next ejection is longer by `base`, unless a
    /// request succeeds first.
    pub(in crate::upstream) fn eject_for(&self, base: Duration, max: Duration) {
        let count = self.ejections.fetch_add(1, Relaxed).saturating_add(1);
        let time = base.saturating_mul(count).min(max);
        self.ramp_from(now_ms() + time.as_millis() as u64, Duration::ZERO);
    }

    /// Takes the endpoint out of balancing until [`Self::reinstate`] is called.
    pub(in crate::upstream) fn suspend(&self) {
        self.ramp_from(u64::MAX, RETURN_RAMP);
    }

    pub(in crate::upstream) fn reinstate(&self) {
        self.start_slowly(RETURN_RAMP);
    }

    pub(in crate::upstream) fn start_slowly(&self, ramp: Duration) {
        self.ramp_from(now_ms(), ramp);
    }

    pub(in crate::upstream) fn note_result(&self, result: LastResult) {
        if self.last_result.load(Relaxed) != result as u8 {
            self.last_result.store(result as u8, Relaxed);
        }
    }

    /// An error response shows that the endpoint can be reached, but not that it works.
    pub(in crate::upstream) fn note_reachable(&self) {
        if self.last_result.load(Relaxed) == LastResult::Unreachable as u8 {
            self.note_result(LastResult::Responded);
        }
    }

    /// Resets the ejection count if the endpoint has finished its ramp and still works.
    pub(in crate::upstream) fn note_success(&self) {
        let returns_at = self.returns_at.load(Relaxed);
        if returns_at != 0
            && self.has_ramped_since(returns_at)
            && self
                .returns_at
                .compare_exchange(returns_at, 0, Relaxed, Relaxed)
                .is_ok()
        {
            self.ejections.store(0, Relaxed);
        }
    }

    fn has_ramped_since(&self, returns_at: u64) -> bool {
        now_ms() >= returns_at.saturating_add(self.ramp_ms.load(Relaxed).into())
    }

    fn ramp_from(&self, time: u64, ramp: Duration) {
        let ramp = ramp.as_millis().try_into().unwrap_or(u32::MAX);
        self.ramp_ms.store(ramp, Relaxed);
        self.returns_at.store(time, Relaxed);
    }
}

/// The result is never 0, because 0 in `returns_at` means full service.
fn now_ms() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u64 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_endpoint_returns_gradually_and_later_each_time() {
        fastrand::seed(1);
        let health = Health::default();
        let tenths_after = async |seconds| {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            ((0..10_000).filter(|_| health.admits()).count() + 500) / 1000
        };
        health.eject();
        assert_eq!(
            [
                tenths_after(4).await,
                tenths_after(1).await,
                tenths_after(5).await
            ],
            [0, 1, 5]
        );
        health.note_success();
        health.eject();
        assert_eq!([tenths_after(9).await, tenths_after(11).await], [0, 10]);
        health.note_success();
        health.eject();
        assert_eq!(tenths_after(5).await, 1, "a full recovery starts it afresh");
    }

    #[tokio::test(start_paused = true)]
    async fn neither_time_nor_a_health_check_ends_silence() {
        let health = Health::default();
        health.eject_as_silent(ProbeKind::Request);
        health.reinstate();
        tokio::time::advance(Duration::from_secs(3600)).await;
        assert!(health.is_ejected() && !health.admits() && !health.is_in_full_service());
        health.end_silence();
        assert!(health.condition().0 == Condition::Ramping);

        health.eject_as_silent(ProbeKind::Connect);
        health.suspend();
        health.end_silence();
        assert!(health.condition().0 == Condition::FailsChecks);
    }

    #[tokio::test(start_paused = true)]
    async fn one_probe_runs_at_a_time_and_learns_of_responses() {
        let (health, interval) = (Arc::new(Health::default()), Duration::from_secs(5));
        health.note_response();
        let claim = health.claim_probe(interval).unwrap();
        assert!(!claim.has_seen_response());
        health.note_response();
        assert!(claim.has_seen_response());
        tokio::time::advance(interval * 2).await;
        assert!(health.claim_probe(interval).is_none());
        drop(claim);
        assert!(health.claim_probe(interval).is_some());
        assert!(health.claim_probe(interval).is_none());
    }
}
