use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::options::Options;
use super::timeouts::Timeouts;
use crate::model::{Action, Filter, Rule};
use crate::table::{NextRoute, Route};
use crate::telemetry::{Outcome, RouteSeries, RuleHistograms};
use crate::upstream::{ExternalPools, Pool, Pools};

/// A route that is unused for this many sweeps is evicted. That also removes deleted routes.
const SWEEPS_PER_ROUND: u8 = 10;

/// A worker's handles on the routes that it has used recently. A request holds a [`LocalRoute`]
/// instead of the table. So it writes no shared reference count, and a long stream keeps no old
/// table alive.
pub(crate) struct LocalRoutes {
    /// The index is `None` in a dry run, which must not count in any metric.
    pub(crate) worker: Option<usize>,
    /// An entry holds its route, so no other route can be given that slot meanwhile.
    by_slot: RefCell<Vec<Option<Rc<LocalRoute>>>>,
    pools: Pools,
    pub(crate) external_pools: ExternalPools,
    /// The timeouts of routes that have no `ForwardOptions`.
    pub(crate) timeouts: Timeouts,
    sweeps: Cell<u8>,
}

pub(crate) struct LocalRoute {
    pub(crate) route: Arc<Route>,
    /// The pool is `None` for a rule that does not forward to a Service.
    pub(crate) pool: Option<Rc<Pool>>,
    pub(crate) series: Arc<RouteSeries>,
    pub(crate) timeouts: Option<Box<Timeouts>>,
    /// A condition among the route's filters can deny a request.
    pub(crate) denies_by_condition: bool,
    pub(crate) matches_again: bool,
    pub(crate) edits_request_headers: bool,
    /// The route has counts of its own, as a share of a split.
    pub(crate) is_share: bool,
    has_filters: bool,
    has_next_route: bool,
    was_used: Cell<bool>,
}

impl LocalRoute {
    /// If there are no filters, the rule is not read, which avoids a cache miss.
    pub(crate) fn filters(&self) -> &[Filter] {
        if self.has_filters {
            &self.rule().filters
        } else {
            &[]
        }
    }

    pub(crate) fn next_route(&self) -> Option<&NextRoute> {
        self.has_next_route
            .then(|| self.route.next_route.as_deref())?
    }

    pub(crate) fn details(&self) -> Option<&RuleHistograms> {
        self.route.filter_refs.as_ref()?.details.as_deref()
    }

    #[inline(never)]
    pub(crate) fn count_share(&self, worker: usize, outcome: &Outcome) {
        if let Some(counts) = self.route.share_counts.get() {
            counts.record(worker, outcome);
        }
    }

    pub(crate) fn action(&self) -> &Action {
        if self.route.is_refused {
            &Action::Refuse
        } else {
            &self.rule().action
        }
    }

    pub(crate) fn rule(&self) -> &Rule {
        &self.route.rule
    }
}

impl LocalRoutes {
    pub(crate) fn new(worker: usize, options: &Options) -> Self {
        let limits = options
            .pool_limits
            .per_worker(options.metrics.workers.len());
        Self {
            worker: Some(worker),
            by_slot: RefCell::default(),
            pools: Pools::new(limits),
            external_pools: ExternalPools::new(options.resolver.clone(), limits),
            timeouts: Timeouts::new(&options.limits),
            sweeps: Cell::new(0),
        }
    }

    pub(crate) fn get(&self, route: &Arc<Route>) -> Rc<LocalRoute> {
        let (mut by_slot, slot) = (self.by_slot.borrow_mut(), route.slot.index);
        if by_slot.len() <= slot {
            by_slot.resize(slot + 1, None);
        }
        let local = by_slot[slot].get_or_insert_with(|| self.new_local_route(route));
        local.was_used.set(true);
        local.clone()
    }

    #[cold]
    fn new_local_route(&self, route: &Arc<Route>) -> Rc<LocalRoute> {
        let pool = match (&route.rule.action, &route.service) {
            (Action::Forward(backend), Some(service)) => {
                Some(self.pools.get(service, &backend.protocol))
            }
            _ => None,
        };
        let series = self
            .worker
            .map_or_else(Arc::default, |worker| route.metrics.series(worker));
        Rc::new(LocalRoute {
            route: route.clone(),
            pool,
            series,
            timeouts: (route.rule.forward_options.as_ref())
                .map(|forward_options| self.timeouts.with_options(forward_options).into()),
            denies_by_condition: (route.rule.filters.iter())
                .any(|filter| matches!(filter, Filter::When(_)) && filter.can_deny()),
            matches_again: route.rule.filters.iter().any(Filter::matches_again),
            edits_request_headers: route.rule.filters.iter().any(Filter::edits_request_headers),
            is_share: self.worker.is_some() && route.share_counts.get().is_some(),
            has_filters: !route.rule.filters.is_empty(),
            has_next_route: route.next_route.is_some(),
            was_used: Cell::new(true),
        })
    }

    pub(crate) fn all_pools(&self) -> Vec<Rc<Pool>> {
        [self.pools.all(), self.external_pools.all()].concat()
    }

    pub(crate) fn sweep(&self) {
        self.sweeps.update(|sweeps| (sweeps + 1) % SWEEPS_PER_ROUND);
        if self.sweeps.get() == 0 {
            for entry in self.by_slot.borrow_mut().iter_mut() {
                entry.take_if(|route| !route.was_used.take());
            }
        }
        self.pools.sweep();
        self.external_pools.sweep();
    }
}
