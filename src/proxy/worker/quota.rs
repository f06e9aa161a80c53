use std::cell::Cell;
use std::rc::Rc;

/// How much of a resource one worker may use at once.
pub(crate) struct Quota(Rc<Cell<usize>>);

/// Dropping the permit returns its amount to the quota.
pub(crate) struct QuotaPermit {
    left: Rc<Cell<usize>>,
    amount: usize,
}

impl Quota {
    pub(crate) fn new(most: usize) -> Self {
        Self(Cell::new(most).into())
    }

    pub(crate) fn take(&self, amount: usize) -> Option<QuotaPermit> {
        self.0.set(self.0.get().checked_sub(amount)?);
        Some(QuotaPermit {
            left: self.0.clone(),
            amount,
        })
    }
}

impl Drop for QuotaPermit {
    fn drop(&mut self) {
        self.left.update(|left| left + self.amount);
    }
}
