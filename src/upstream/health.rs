//! Ejection of endpoints that keep failing, and their gradual return.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use tokio::time::Instant;

const FIRST_EJECTION_MS: u64 = 5_000;
/// Each ejection that soon follows another lasts twice as long, up to 160 seconds.
const MAX_DOUBLINGS: u32 = 5;
/// How long a returning endpoint takes to get its full share.
const RAMP_MS: u64 = 10_000;
/// So that it is tried from the moment that it returns.
const MIN_SHARE_MS: u64 = RAMP_MS / 10;

/// What all workers know of an endpoint. Written only when that changes.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Health {
    /// On the clock of [`now_ms`]; 0 for an endpoint in full service.
    returns_at: AtomicU64,
    /// Since it was last in full service.
    ejections: AtomicU32,
}

impl Health {
    /// Whether it may have this request. A returning endpoint may by a growing chance.
    pub(super) fn admits(&self) -> bool {
        let returns_at = self.returns_at.load(Relaxed);
        if returns_at == 0 {
            return true;
        }
        let Some(back_for) = now_ms().checked_sub(returns_at) else {
            return false;
        };
        fastrand::u64(..RAMP_MS) < back_for.max(MIN_SHARE_MS)
    }

    pub(super) fn is_ejected(&self) -> bool {
        self.returns_at.load(Relaxed) > now_ms()
    }

    pub(super) fn eject(&self) {
        let doublings = self.ejections.fetch_add(1, Relaxed).min(MAX_DOUBLINGS);
        self.returns_at
            .store(now_ms() + (FIRST_EJECTION_MS << doublings), Relaxed);
    }

    /// Clears the record of one that still works at its full share.
    pub(super) fn note_success(&self) {
        let returns_at = self.returns_at.load(Relaxed);
        if returns_at != 0
            && now_ms() >= returns_at + RAMP_MS
            && self
                .returns_at
                .compare_exchange(returns_at, 0, Relaxed, Relaxed)
                .is_ok()
        {
            self.ejections.store(0, Relaxed);
        }
    }
}

fn now_ms() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u64
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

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
