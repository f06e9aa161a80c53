//! Tracks whether an endpoint is ejected, and its slow start when it returns.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

const FIRST_EJECTION_MS: u64 = 5_000;
/// Each ejection that soon follows another lasts twice as long, up to 160 seconds.
const MAX_DOUBLINGS: u32 = 5;
/// How long a returning endpoint takes to reach its full weight.
const RETURN_RAMP: Duration = Duration::from_secs(10);
/// A ramp starts at the full weight divided by this number, so that the endpoint is tried at once.
const INITIAL_WEIGHT_DIVISOR: u64 = 10;

/// An endpoint's health, which all workers read. It is written only when it changes.
#[derive(Default)]
pub(super) struct Health {
    /// A time on the clock of [`now_ms`], or 0 for an endpoint in full service.
    returns_at: AtomicU64,
    ramp_ms: AtomicU32,
    /// Ejections since the endpoint was last in full service.
    ejections: AtomicU32,
}

/// An endpoint's [`Health`] at one moment. The variants are ordered from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    FailsChecks,
    /// The duration is the time left until the endpoint returns.
    Ejected(Duration),
    Ramping,
    Healthy,
}

impl Health {
    /// Also returns the number of ejections since the endpoint was last in full service.
    pub(super) fn condition(&self) -> (Condition, u32) {
        let condition = match self.returns_at.load(Relaxed) {
            u64::MAX => Condition::FailsChecks,
            time if let Some(left @ 1..) = time.checked_sub(now_ms()) => {
                Condition::Ejected(Duration::from_millis(left))
            }
            _ if self.is_in_full_service() => Condition::Healthy,
            _ => Condition::Ramping,
        };
        (condition, self.ejections.load(Relaxed))
    }

    pub(super) fn is_in_full_service(&self) -> bool {
        let returns_at = self.returns_at.load(Relaxed);
        returns_at == 0 || self.has_ramped_since(returns_at)
    }

    /// Whether the endpoint may take its turn. During a ramp, the probability grows with time.
    pub(super) fn admits(&self) -> bool {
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

    pub(super) fn is_ejected(&self) -> bool {
        self.returns_at.load(Relaxed) > now_ms()
    }

    pub(super) fn eject(&self) {
        let doublings = self.ejections.fetch_add(1, Relaxed).min(MAX_DOUBLINGS);
        self.ramp_from(now_ms() + (FIRST_EJECTION_MS << doublings), RETURN_RAMP);
    }

    /// Takes the endpoint out of balancing until [`Self::reinstate`] is called.
    pub(super) fn suspend(&self) {
        self.ramp_from(u64::MAX, RETURN_RAMP);
    }

    pub(super) fn reinstate(&self) {
        self.start_slowly(RETURN_RAMP);
    }

    pub(super) fn start_slowly(&self, ramp: Duration) {
        self.ramp_from(now_ms(), ramp);
    }

    /// Resets the ejection count if the endpoint has finished its ramp and still works.
    pub(super) fn note_success(&self) {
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
}
