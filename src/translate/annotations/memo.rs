//! Builds a part of a rule once for all the rules that have it.

use std::cell::RefCell;

use super::parser::Parser;

/// The last value that was built, with its key and whether building it caused a refusal. One value
/// is enough, because the rules of a host are built one after another.
pub(crate) struct Memo<T, K = ()>(RefCell<Option<(K, T, bool)>>);

impl<T, K> Default for Memo<T, K> {
    fn default() -> Self {
        Self(RefCell::new(None))
    }
}

impl<G> Parser<'_, G> {
    /// Calls `build` unless `memo` has a value for `key`. A refusal repeats with the value.
    pub(crate) fn memoized<T: Clone, K: PartialEq>(
        &mut self,
        memo: &Memo<T, K>,
        key: K,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let known = memo.0.take().filter(|(last, ..)| *last == key);
        let (key, value, is_refused) = known.unwrap_or_else(|| {
            let outer = std::mem::take(&mut self.is_refused);
            let value = build(self);
            (key, value, std::mem::replace(&mut self.is_refused, outer))
        });
        self.is_refused |= is_refused;
        memo.0.replace(Some((key, value.clone(), is_refused)));
        value
    }
}
