//! The controller shares a process with the proxy, so a panic that one object causes must affect
//! only that object.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// `None` if `work` panicked. `work` must not leave half-changed state that is used afterwards.
pub(crate) fn catch_panic<T>(
    stage: &'static str,
    subject: impl Display,
    work: impl FnOnce() -> T,
) -> Option<T> {
    let work = || {
        #[cfg(test)]
        fault_injection::panic_if_armed(stage, &subject);
        work()
    };
    catch_unwind(AssertUnwindSafe(work))
        .inspect_err(|_| tracing::error!("a bug in Gunwale caused a panic while {stage} {subject}"))
        .ok()
}

/// No input is known to cause a panic, so tests inject a panic here.
#[cfg(test)]
pub(crate) mod fault_injection {
    use std::cell::Cell;
    use std::fmt::Display;

    thread_local!(static TARGET: Cell<(&'static str, &'static str)> = const { Cell::new(("", "")) });

    pub(crate) fn arm(stage: &'static str, part_of_subject: &'static str) {
        TARGET.set((stage, part_of_subject));
    }

    pub(super) fn panic_if_armed(stage: &str, subject: &dyn Display) {
        let (target_stage, part) = TARGET.get();
        assert!(stage != target_stage || !subject.to_string().contains(part));
    }
}
