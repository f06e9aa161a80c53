//! Gives each share of a split its own counts, which outlive a change of the weights.

use std::sync::Arc;

use super::{Route, Split};
use crate::model::ServicePort;
use crate::telemetry::{RequestCounts, ShareCounts};

impl Route {
    /// The requests of this share, including the shares of a split inside it.
    pub fn share_totals(&self) -> RequestCounts {
        let mut totals = RequestCounts::default();
        for share in std::iter::once(self).chain(self.nested_shares()) {
            if let Some(counts) = share.share_counts.get() {
                counts.add_to(&mut totals);
            }
        }
        totals
    }

    /// `previous` is the route that this route replaces. If `counts_whole` is true, a route without
    /// a split is its own only share.
    pub(super) fn count_shares(&self, previous: Option<&Self>, counts_whole: bool, workers: usize) {
        let shares = match self.split() {
            Some(_) => self.nested_shares(),
            None if counts_whole => vec![self],
            None => return,
        };
        let known =
            (previous.into_iter()).flat_map(|one| one.nested_shares().into_iter().chain([one]));
        let mut known = Vec::from_iter(
            known.filter_map(|share| Some((share.share_key(), share.share_counts.get()?))),
        );
        for share in shares {
            let key = share.share_key();
            share.share_counts.get_or_init(|| {
                match known.iter().position(|(other, _)| *other == key) {
                    Some(index) => known.remove(index).1.clone(),
                    None => Arc::new(ShareCounts::new(workers)),
                }
            });
        }
    }

    fn nested_shares(&self) -> Vec<&Self> {
        let shares = self.split().into_iter().flat_map(Split::backends);
        (shares.flat_map(|share| std::iter::once(&**share).chain(share.nested_shares()))).collect()
    }

    fn share_key(&self) -> (Option<&ServicePort>, bool) {
        let backend = self.rule.action.first_backend();
        (backend.map(|one| &one.service), self.next_route.is_some())
    }
}
