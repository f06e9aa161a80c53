use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache};
use foldhash::HashMap;

use super::budget::RetryBudget;
use super::dial::Dialer;
use super::health::outliers;
use super::health::silence::SilenceDetector;
use super::health::state::LastResult;
use super::load_balancer::LoadBalancer;
use super::service::EndpointSet;
use super::{Endpoint, InFlight, Service};
use crate::model::{Backend, Failover, Name, Protocol, ServicePort};

const FAILURES_TO_EJECT: u8 = 5;
/// How many endpoints a rate of rejections is compared with.
const COMPARED_PEERS: usize = 8;

/// How an attempt went wrong on the endpoint's side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// No connection could be made.
    Unreachable,
    /// The connection broke, which fails every request that shares it at once.
    Broken,
    /// An error status or a malformed response. The cause may be overload or the requests
    /// themselves.
    BadResponse,
    /// The status 500. Only outlier detection tells it from a `BadResponse`.
    InternalError,
    /// No response came in time, which ejects an endpoint only while other endpoints respond.
    Timeout { others_respond: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct PoolLimits {
    /// The limit on requests in flight to one Service, across all its ports.
    pub max_requests: u32,
    /// With this many requests in flight on a near endpoint, farther endpoints are used.
    pub spill_at: u32,
}

impl PoolLimits {
    /// Divides the limits among the workers, so that the workers need no coordination.
    pub fn per_worker(self, workers: usize) -> Self {
        Self {
            max_requests: self.max_requests.div_ceil(workers as u32),
            spill_at: self.spill_at.div_ceil(workers as u32),
        }
    }
}

/// One worker's pools. They belong to no table, so they outlive every swap.
pub struct Pools {
    by_backend: RefCell<HashMap<Backend, Rc<Pool>>>,
    /// Requests in flight, by the Service's namespace and name.
    in_flight: RefCell<HashMap<[Name; 2], Weak<Cell<u32>>>>,
    limits: PoolLimits,
}

impl Pools {
    pub fn new(limits: PoolLimits) -> Self {
        Self {
            by_backend: RefCell::default(),
            in_flight: RefCell::default(),
            limits,
        }
    }

    pub fn get(&self, service: &Arc<Service>, protocol: &Protocol) -> Rc<Pool> {
        let backend = Backend {
            service: service.port.clone(),
            protocol: protocol.clone(),
        };
        self.by_backend
            .borrow_mut()
            .entry(backend)
            .or_insert_with(|| {
                let in_flight = self.counter(service);
                Rc::new(Pool::new(service.clone(), protocol, in_flight, self.limits))
            })
            .clone()
    }

    fn counter(&self, Service { port, .. }: &Service) -> Rc<Cell<u32>> {
        let mut counters = self.in_flight.borrow_mut();
        let known = counters
            .entry([port.namespace.clone(), port.name.clone()])
            .or_default();
        let counter = known.upgrade().unwrap_or_default();
        *known = Rc::downgrade(&counter);
        counter
    }

    pub fn all(&self) -> Vec<Rc<Pool>> {
        self.by_backend.borrow().values().cloned().collect()
    }

    /// Closes connections that are dead, long idle or to removed endpoints. Call it once a second.
    pub fn sweep(&self) {
        self.by_backend
            .borrow_mut()
            .retain(|_, pool| pool.sweep() || Rc::strong_count(pool) > 1);
        self.in_flight
            .borrow_mut()
            .retain(|_, counter| counter.strong_count() > 0);
    }
}

/// One worker's view of a Service port.
pub struct Pool {
    /// The Service port as logs show it.
    pub name: Box<str>,
    state: RefCell<State>,
    /// The pools of the Service's other ports use the same counter.
    in_flight: Rc<Cell<u32>>,
    /// The count of its references, less one, is the count of blocked transfers.
    blocked: Rc<()>,
    limits: PoolLimits,
    budget: RetryBudget,
    /// The count wraps around, and only its changes matter.
    successes: Cell<u32>,
    silence: Rc<SilenceDetector>,
    dialer: Rc<Dialer>,
    service: Arc<Service>,
}

struct State {
    published: Cache<Arc<ArcSwap<EndpointSet>>, Arc<EndpointSet>>,
    /// The endpoint set from which the fields below were built.
    seen: Arc<EndpointSet>,
    own_cap: Option<u32>,
    load_balancer: LoadBalancer,
}

/// Counts a transfer in [`Pool::blocked_transfers`] until it is dropped.
pub struct BlockedTransfer {
    _count: Rc<()>,
}

/// Counts a request against a Service port's limit, across all of the request's attempts.
pub struct Admission<'p> {
    pool: &'p Pool,
    is_counted_by_service: bool,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.pool.in_flight.update(|count| count - 1);
        if self.is_counted_by_service {
            self.pool.service.leave();
        }
    }
}

impl Pool {
    pub(super) fn new(
        service: Arc<Service>,
        protocol: &Protocol,
        in_flight: Rc<Cell<u32>>,
        limits: PoolLimits,
    ) -> Self {
        let state = State {
            published: Cache::new(service.endpoint_set.clone()),
            seen: Arc::default(),
            own_cap: None,
            load_balancer: LoadBalancer::new(),
        };
        let dialer = Rc::new(Dialer::new(protocol));
        Self {
            name: service.port.to_string().into(),
            state: RefCell::new(state),
            in_flight,
            blocked: Rc::new(()),
            limits,
            budget: RetryBudget::new(),
            successes: Cell::new(0),
            silence: SilenceDetector::new(service.port.clone(), dialer.clone()).into(),
            dialer,
            service,
        }
    }

    pub fn port(&self) -> &ServicePort {
        &self.service.port
    }

    /// The requests to all of the Service's ports.
    pub fn requests_in_flight(&self) -> u32 {
        self.in_flight.get()
    }

    /// The requests whose data waits for a slow client or a slow backend.
    pub fn blocked_transfers(&self) -> u32 {
        Rc::strong_count(&self.blocked) as u32 - 1
    }

    pub fn count_blocked_transfer(&self) -> BlockedTransfer {
        BlockedTransfer {
            _count: self.blocked.clone(),
        }
    }

    /// Closes connections that have been idle for this many sweeps, until `count` is zero.
    pub fn close_idle_connections(&self, sweeps: u8, count: &mut u64) {
        for endpoint in &self.state.borrow().load_balancer.endpoints {
            endpoint.close_idle_connections(sweeps, count);
        }
    }

    /// Returns `None` if too many requests are in flight.
    pub fn admit(&self) -> Option<Admission<'_>> {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        // A Service may ask for less than the operator allows, never for more.
        let has_room = self.in_flight.get() < self.limits.max_requests
            && state.own_cap.is_none_or(|cap| self.service.enter(cap));
        has_room.then(|| {
            self.in_flight.update(|count| count + 1);
            self.budget.earn();
            Admission {
                pool: self,
                is_counted_by_service: state.own_cap.is_some(),
            }
        })
    }

    /// The endpoint for the first attempt of a request that has just been admitted.
    pub fn pick(&self) -> Option<InFlight> {
        let load_balancer = &mut self.state.borrow_mut().load_balancer;
        Some(InFlight::new(
            load_balancer.first(self.limits.spill_at)?.clone(),
        ))
    }

    /// The endpoint for a retry.
    pub fn pick_except(&self, tried: &[Rc<Endpoint>]) -> Option<InFlight> {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        Some(InFlight::new(
            state.load_balancer.pick_for_retry(tried)?.clone(),
        ))
    }

    /// Finds a specific endpoint. Returns `None` if the endpoint is removed, or `failover` applies.
    pub fn find(
        &self,
        failover: Failover,
        is_wanted: impl Fn(&Endpoint) -> bool,
    ) -> Option<InFlight> {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        let found = state
            .load_balancer
            .endpoints
            .iter()
            .find(|endpoint| is_wanted(endpoint))?;
        (found.health.keeps_pinned(failover)).then(|| InFlight::pinned(found.clone()))
    }

    /// Like [`Self::find`], for the endpoint at this position of the hash ring.
    pub fn find_on_ring(&self, failover: Failover, position: u32) -> Option<InFlight> {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        let index = state.seen.ring().find(position)?;
        let found = state.load_balancer.endpoints.get(index)?;
        (found.health.keeps_pinned(failover)).then(|| InFlight::pinned(found.clone()))
    }

    /// Picks one of the `among` endpoints that rank highest for this key (rendezvous hashing). A
    /// rank depends only on the key and the address, so replicas agree, and a change moves the
    /// fewest keys.
    pub fn pick_by_hash(&self, failover: Failover, key: u64, among: usize) -> Option<InFlight> {
        let state = self.state.borrow();
        let healthy = state
            .load_balancer
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.health.keeps_pinned(failover));
        let rank = |endpoint: &Endpoint| Reverse(mix(endpoint.fingerprint() ^ key));
        let mut ranked: Vec<_> = healthy.map(|endpoint| (rank(endpoint), endpoint)).collect();
        let last = among.min(ranked.len()).checked_sub(1)?;
        let (_, (_, chosen), _) =
            ranked.select_nth_unstable_by_key(fastrand::usize(..=last), |(rank, _)| *rank);
        Some(InFlight::pinned(chosen.clone()))
    }

    pub fn is_empty(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        state.load_balancer.endpoints.is_empty()
    }

    /// Retries in addition to the rule's own, so that each distance can get an attempt.
    pub fn extra_retries(&self) -> u8 {
        self.state.borrow().load_balancer.tiers()
    }

    pub fn note_success(&self, endpoint: &InFlight) {
        endpoint.failures.set(0);
        endpoint.rejections.note_accepted();
        endpoint.health.note_success();
        endpoint.health.note_result(LastResult::Responded);
        self.successes.update(|count| count.wrapping_add(1));
    }

    /// The endpoint works, but has declined the request. That never ejects it, because the cause
    /// may be one client's quota.
    #[cold]
    pub fn note_rejection(&self, endpoint: &InFlight) {
        endpoint.failures.set(0);
        endpoint.health.note_result(LastResult::Responded);
        self.count_rejection(endpoint);
    }

    /// The client left before the response. That is like a rejection if the endpoint responds to
    /// nothing else either, as when an application hangs behind a server that passes probes.
    #[cold]
    pub fn note_cancellation(&self, endpoint: &InFlight) {
        if endpoint.waiting.is_long() {
            self.count_rejection(endpoint);
        }
    }

    fn count_rejection(&self, endpoint: &InFlight) {
        // A pinned client's requests say nothing about how the peers would treat them.
        if endpoint.is_pinned {
            return;
        }
        let endpoints = &self.state.borrow().load_balancer.endpoints;
        let (before, after) = endpoints.split_at(fastrand::usize(..=endpoints.len()));
        let peers = (after.iter().chain(before))
            .filter(|peer| !Rc::ptr_eq(peer, endpoint) && !peer.health.is_silent())
            .take(COMPARED_PEERS);
        (endpoint.rejections).note_rejected(peers.map(|peer| &peer.rejections));
    }

    /// The number of endpoints that this worker's probes have ejected since the last call.
    pub fn take_ejections(&self) -> u8 {
        self.silence.ejections.take()
    }

    /// Whether the pool has had a good response since this was last asked about the endpoint.
    pub fn others_are_responding(&self, endpoint: &Endpoint) -> bool {
        endpoint.successes_seen.replace(self.successes.get()) != self.successes.get()
    }

    /// Returns whether this fault ejected the endpoint. After the endpoint returns, one more
    /// failure ejects it again.
    pub fn note_fault(&self, endpoint: &InFlight, fault: Fault) -> bool {
        let is_ejected = self.count_fault(endpoint, fault);
        let is_failing = endpoint.failures.get() >= FAILURES_TO_EJECT;
        match fault {
            Fault::Unreachable => endpoint.health.note_result(LastResult::Unreachable),
            _ if is_failing => endpoint.health.note_result(LastResult::Failing),
            Fault::BadResponse | Fault::InternalError => endpoint.health.note_reachable(),
            Fault::Broken | Fault::Timeout { .. } => {}
        }
        is_ejected
    }

    fn count_fault(&self, endpoint: &InFlight, fault: Fault) -> bool {
        if fault == Fault::Broken && endpoint.overlaps_a_failure() {
            return false;
        }
        let state = self.state.borrow();
        let endpoints = &state.load_balancer.endpoints;
        if let Some(settings) = (state.seen.policy.as_ref()).and_then(|p| p.outlier_detection) {
            let is_gateway_failure = fault != Fault::InternalError;
            return outliers::note_failure(&settings, endpoint, is_gateway_failure, endpoints);
        }
        endpoint
            .failures
            .update(|failures| failures.saturating_add(1));
        if endpoint.failures.get() < FAILURES_TO_EJECT || endpoint.health.is_ejected() {
            return false;
        }
        let most = match fault {
            Fault::Unreachable => endpoints.len().saturating_sub(1),
            Fault::Timeout {
                others_respond: false,
            } => 0,
            Fault::Broken | Fault::BadResponse | Fault::InternalError | Fault::Timeout { .. } => {
                endpoints.len() / 2
            }
        };
        let ejected = endpoints.iter().filter(|other| other.health.is_ejected());
        let may_eject = ejected.count() < most;
        if may_eject {
            endpoint.health.eject();
        } else {
            // Otherwise the last endpoint left in the local zone would get every request.
            endpoint.deprioritise();
        }
        may_eject
    }

    /// Spends retry budget for a request that a backend may have processed. Returns whether there
    /// was enough.
    pub fn try_spend_retry(&self) -> bool {
        self.budget.spend()
    }

    /// Returns whether any connection is left.
    pub(super) fn sweep(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        // This worker's next request sees the table that retired the Service port.
        if state.seen.is_retired {
            state
                .load_balancer
                .follow(&EndpointSet::default(), &self.dialer);
        }
        self.silence.sweep(&state.load_balancer.endpoints);
        let endpoints = state.load_balancer.endpoints.iter();
        endpoints.filter(|endpoint| endpoint.sweep()).count() > 0
    }
}

/// The result must not change between releases, so that replicas agree during an upgrade.
fn mix(value: u64) -> u64 {
    let fold = |value: u64| {
        let product = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    fold(fold(value))
}

impl State {
    fn refresh(&mut self, dialer: &Rc<Dialer>) {
        let published = self.published.load();
        if !Arc::ptr_eq(published, &self.seen) {
            self.seen = published.clone();
            self.own_cap = published.policy.as_ref().and_then(|p| p.max_requests);
            self.load_balancer.follow(published, dialer);
        }
    }
}
