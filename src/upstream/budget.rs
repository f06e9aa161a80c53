use std::cell::Cell;

/// Each request earns one credit, so retries add at most a fifth to a failing backend's load.
const CREDITS_PER_RETRY: u32 = 5;
const INITIAL_RETRIES: u32 = 100;
const MAX_SAVED_RETRIES: u32 = 1000;

pub(super) struct RetryBudget {
    credits: Cell<u32>,
}

impl RetryBudget {
    pub(super) fn new() -> Self {
        Self {
            credits: Cell::new(INITIAL_RETRIES * CREDITS_PER_RETRY),
        }
    }

    pub(super) fn earn(&self) {
        self.credits
            .update(|credits| (credits + 1).min(MAX_SAVED_RETRIES * CREDITS_PER_RETRY));
    }

    pub(super) fn spend(&self) -> bool {
        self.credits
            .get()
            .checked_sub(CREDITS_PER_RETRY)
            .map(|left| self.credits.set(left))
            .is_some()
    }
}
