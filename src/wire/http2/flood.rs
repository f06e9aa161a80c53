//! Limits the frames that cost work but carry no request or response, such as PING, SETTINGS,
//! PRIORITY and empty DATA. Each such frame spends credit. Useful frames and time earn credit.

use tokio::time::Instant;

use super::Reason;

const MAX_CREDIT: usize = 10_000;
/// Enough for any keep-alive on a connection that has no other traffic.
const CREDIT_PER_SECOND: u128 = 100;

pub(super) struct FloodBudget {
    credit: usize,
    refilled: Instant,
}

impl FloodBudget {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            credit: MAX_CREDIT,
            refilled: now,
        }
    }

    pub(super) fn earn(&mut self, credit: usize) {
        self.credit = MAX_CREDIT.min(self.credit.saturating_add(credit));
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
