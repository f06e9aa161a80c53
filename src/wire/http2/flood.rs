//! Limits the frames that cost work but carry no request or response, such as PING, SETTINGS,
//! PRIORITY and empty DATA. Each such frame spends credit. Useful frames and time earn credit.

use tokio::time::Instant;

use super::Reason;
use super::window::MAX_WINDOW;

const MAX_CREDIT: usize = 10_000;
/// Enough for any keep-alive on a connection that has no other traffic.
const CREDIT_PER_SECOND: u128 = 100;
const MAX_DISCARDABLE: usize = 64 << 20;

pub(super) struct FloodBudget {
    credit: usize,
    refilled: Instant,
    /// The bytes that window updates may give back at no cost, in steps of any size.
    returnable: u64,
    tiny_frames: usize,
    /// The bytes that may still be on their way on streams that the proxy has reset.
    discardable: usize,
}

impl FloodBudget {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            credit: MAX_CREDIT,
            refilled: now,
            returnable: 0,
            tiny_frames: 0,
            discardable: 0,
        }
    }

    pub(super) fn earn(&mut self, credit: usize) {
        self.credit = MAX_CREDIT.min(self.credit.saturating_add(credit));
    }

    /// `is_tiny` says that the peer's window allowed only a few bytes of the data.
    pub(super) fn note_data_sent(&mut self, count: usize, is_tiny: bool) {
        // Each byte is given back twice, for its stream and for the connection.
        self.returnable += 2 * count as u64;
        match is_tiny {
            true => self.tiny_frames += 1,
            false => self.earn(4),
        }
    }

    pub(super) fn spend_on_window_update(&mut self, increment: u32) -> Result<(), Reason> {
        let left = self.returnable.checked_sub(increment.into());
        self.returnable = left.unwrap_or(self.returnable);
        let cost = usize::from(left.is_none()) + std::mem::take(&mut self.tiny_frames);
        self.spend(cost)
    }

    pub(super) fn note_reset_sent(&mut self) {
        self.discardable = MAX_DISCARDABLE.min(self.discardable + MAX_WINDOW as usize);
    }

    pub(super) fn spend_on_discarded_data(&mut self, count: usize) -> Result<(), Reason> {
        let is_free = (1..=self.discardable).contains(&count);
        self.discardable = self.discardable.saturating_sub(count);
        self.spend(usize::from(!is_free))
    }

    pub(super) fn spend(&mut self, cost: usize) -> Result<(), Reason> {
        if self.credit < cost {
            let now = Instant::now();
            self.earn(((now - self.refilled).as_millis() * CREDIT_PER_SECOND / 1000) as usize);
            self.refilled = now;
        }
        self.credit = (self.credit.checked_sub(cost)).ok_or(Reason::ENHANCE_YOUR_CALM)?;
        Ok(())
    }
}
