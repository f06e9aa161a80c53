use std::cell::Cell;
use std::rc::Rc;

/// How much of something one worker may have at once.
pub(super) struct Allowance(Rc<Cell<usize>>);

/// Given back when it is dropped.
pub(super) struct Held {
    left: Rc<Cell<usize>>,
    amount: usize,
}

impl Allowance {
    pub(super) fn new(most: usize) -> Self {
        Self(Cell::new(most).into())
    }

    pub(super) fn take(&self, amount: usize) -> Option<Held> {
        self.0.set(self.0.get().checked_sub(amount)?);
        Some(Held {
            left: self.0.clone(),
            amount,
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.left.update(|left| left + self.amount);
    }
}
