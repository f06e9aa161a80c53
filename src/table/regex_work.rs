//! Bounds the work that path regexes do for one request, because a lookup cannot be interrupted.
//!
//! Work is the number of regexes that are tried, times the length of the path.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};

use super::{Route, Slot};
use crate::model::{Origin, PathEncoding, PathMatch, Rule};
use crate::telemetry::Metrics;

/// This allows 5,000 regexes for a path of 200 bytes, and 17 for a path of 60 KiB.
const MAX_LOOKUP_WORK: usize = 1 << 20;
/// This allows a few interpretations of a path that is near the limit.
const MAX_SHARED_WORK: usize = 4 * MAX_LOOKUP_WORK;
/// Starting a regex takes time, however short the path is.
const MIN_REGEX_WORK: usize = 32;

thread_local! {
    /// The work that is left under the current [`SharedRegexLimit`], if there is one.
    static SHARED_WORK_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The result of a lookup that gave up. It stands for any rule that was not tried, so it denies
/// its paths, and every check that compares rules fails closed.
pub(super) static UNDECIDED: LazyLock<Arc<Route>> = LazyLock::new(|| {
    let origin = Origin {
        kind: "Limit",
        namespace: "".into(),
        name: "regex-work".into(),
    };
    // The check of a decoded path heeds only the rules whose path is not ASCII.
    let path = PathMatch::Regex("…".into(), PathEncoding::Escaped);
    Arc::new(Route {
        slot: Slot::detached(),
        path: path.clone(),
        has_conditions: false,
        is_refused: true,
        service: None,
        metrics: Metrics::new(1).route(&origin, None),
        next_route: None,
        filter_refs: None,
        regex: None,
        share_counts: Default::default(),
        rule: Arc::new(Rule::refusing(origin, path)),
    })
});

/// The work of one lookup, on all the hosts that it tries.
#[derive(Default)]
pub(super) struct RegexWork(Cell<usize>);

impl RegexWork {
    /// Counts one more regex, and returns whether it may run.
    pub(super) fn admit(&self, path: &str) -> bool {
        let work = path.len().max(MIN_REGEX_WORK);
        let shared = SHARED_WORK_LEFT.get();
        SHARED_WORK_LEFT.set(shared.map(|left| left.saturating_sub(work)));
        self.0.set(match shared {
            Some(left) if left < work => usize::MAX,
            _ => self.0.get().saturating_add(work),
        });
        !self.is_exceeded()
    }

    #[inline]
    pub(super) fn is_exceeded(&self) -> bool {
        self.0.get() > MAX_LOOKUP_WORK
    }
}

/// While this exists, the thread's lookups also have one limit in total. A check that repeats
/// lookups holds it, and must not await meanwhile.
#[must_use]
pub struct SharedRegexLimit {
    is_outermost: bool,
    stays_on_thread: PhantomData<*const ()>,
}

impl SharedRegexLimit {
    pub fn begin() -> Self {
        let left = SHARED_WORK_LEFT.get();
        SHARED_WORK_LEFT.set(left.or(Some(MAX_SHARED_WORK)));
        Self {
            is_outermost: left.is_none(),
            stays_on_thread: PhantomData,
        }
    }
}

impl Drop for SharedRegexLimit {
    fn drop(&mut self) {
        if self.is_outermost {
            SHARED_WORK_LEFT.set(None);
        }
    }
}
