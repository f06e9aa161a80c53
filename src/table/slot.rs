use std::sync::{Arc, Mutex, PoisonError};

/// A small index that no other live route has. Workers keep their per-route state at this index.
pub struct Slot {
    pub index: usize,
    /// Unlike the index, the serial number is never reused.
    pub serial: u64,
    free: FreeList,
}

impl Slot {
    /// The slot of a route that is in no table. No other route has its serial number.
    pub(super) fn detached() -> Self {
        Self {
            index: 0,
            serial: u64::MAX,
            free: FreeList::default(),
        }
    }
}

type FreeList = Arc<Mutex<Vec<usize>>>;

#[derive(Default)]
pub(super) struct Slots {
    free: FreeList,
    made: usize,
    taken: u64,
}

impl Slots {
    pub(super) fn take(&mut self) -> Slot {
        let freed = self
            .free
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop();
        let index = freed.unwrap_or(self.made);
        self.made = self.made.max(index + 1);
        self.taken += 1;
        Slot {
            index,
            serial: self.taken,
            free: self.free.clone(),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(self.index);
    }
}
