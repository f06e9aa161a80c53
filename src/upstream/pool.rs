use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Cache};
use foldhash::HashMap;

use super::balance::{Balancer, Load};
use super::budget::RetryBudget;
use super::dial::Dialer;
use super::{Endpoint, InFlight, Service};
use crate::model::{Backend, Endpoints, Protocol};

const FAILURES_TO_EJECT: u8 = 5;

/// How an attempt went wrong on the endpoint's side.
#[derive(Clone, Copy)]
pub enum Fault {
    /// No connection could be made.
    Unreachable,
    /// An error, a broken reply or none. The requests themselves, or overload, may be the cause.
    BadReply,
}

/// One worker's pools. They belong to no table, so they outlive every swap.
pub struct Pools {
    by_backend: RefCell<HashMap<Backend, Rc<Pool>>>,
    connect_timeout: Duration,
}

impl Pools {
    pub fn new(connect_timeout: Duration) -> Self {
        Self {
            by_backend: RefCell::default(),
            connect_timeout,
        }
    }

    pub fn get(&self, service: &Arc<Service>, protocol: Protocol) -> Rc<Pool> {
        let backend = Backend {
            service: service.port.clone(),
            protocol,
        };
        let new_pool = |backend: &Backend| {
            Rc::new(Pool::new(
                service.clone(),
                Dialer::new(backend, self.connect_timeout),
            ))
        };
        self.by_backend
            .borrow_mut()
            .entry(backend)
            .or_insert_with_key(new_pool)
            .clone()
    }

    /// Closes connections that are dead, long idle or to removed endpoints. Call it once a second.
    pub fn sweep(&self) {
        self.by_backend
            .borrow_mut()
            .retain(|_, pool| pool.sweep() || Rc::strong_count(pool) > 1);
    }
}

/// One worker's view of a Service port.
pub struct Pool {
    /// As logs show it.
    pub name: Box<str>,
    state: RefCell<State>,
    budget: RetryBudget,
    dialer: Rc<Dialer>,
    service: Arc<Service>,
}

struct State {
    published: Cache<Arc<ArcSwap<Endpoints>>, Arc<Endpoints>>,
    /// What `endpoints` was made from.
    seen: Arc<Endpoints>,
    /// In order of address.
    endpoints: Vec<Rc<Endpoint>>,
    balancer: Balancer,
}

impl Pool {
    fn new(service: Arc<Service>, dialer: Dialer) -> Self {
        let state = State {
            published: Cache::new(service.endpoints.clone()),
            seen: Arc::default(),
            endpoints: Vec::new(),
            balancer: Balancer::new(),
        };
        Self {
            name: service.port.to_string().into(),
            state: RefCell::new(state),
            budget: RetryBudget::new(),
            dialer: Rc::new(dialer),
            service,
        }
    }

    /// The endpoint for a request's first attempt.
    pub fn pick(&self) -> Option<InFlight> {
        self.budget.earn();
        self.pick_by(Balancer::choose, &[])
    }

    /// The endpoint for a further attempt.
    pub fn pick_except(&self, tried: &[SocketAddr]) -> Option<InFlight> {
        self.pick_by(Balancer::choose_out_of_turn, tried)
    }

    fn pick_by(
        &self,
        choose: impl Fn(&mut Balancer, usize, Load<'_>) -> Option<usize>,
        tried: &[SocketAddr],
    ) -> Option<InFlight> {
        let state = &mut *self.state.borrow_mut();
        state.refresh(self);
        let State {
            endpoints,
            balancer,
            ..
        } = state;
        let mut among = |healthy_only: bool| {
            choose(balancer, endpoints.len(), &|index| {
                let endpoint = &endpoints[index];
                let is_usable = !tried.contains(&endpoint.address)
                    && (!healthy_only || endpoint.health.admits());
                is_usable.then(|| endpoint.load())
            })
        };
        // An ejected endpoint is a better bet than none.
        let chosen = among(true).or_else(|| among(false))?;
        Some(InFlight::new(endpoints[chosen].clone()))
    }

    pub fn note_success(&self, endpoint: &Endpoint) {
        endpoint.failures.set(0);
        endpoint.health.note_success();
    }

    /// Says whether this ejected the endpoint. Once it returns, one more failure does so again.
    pub fn note_fault(&self, endpoint: &Endpoint, fault: Fault) -> bool {
        endpoint
            .failures
            .update(|failures| failures.saturating_add(1));
        if endpoint.failures.get() < FAILURES_TO_EJECT || endpoint.health.is_ejected() {
            return false;
        }
        let endpoints = &self.state.borrow().endpoints;
        let most = match fault {
            Fault::Unreachable => endpoints.len().saturating_sub(1),
            Fault::BadReply => endpoints.len() / 2,
        };
        let may_eject = endpoints
            .iter()
            .filter(|other| other.health.is_ejected())
            .count()
            < most;
        if may_eject {
            endpoint.health.eject();
        }
        may_eject
    }

    /// Whether a request that a backend may have worked on can be sent again.
    pub fn afford_retry(&self) -> bool {
        self.budget.spend()
    }

    /// Says whether any connection is left.
    fn sweep(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        state.refresh(self);
        state
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.sweep())
            .count()
            > 0
    }
}

impl State {
    fn refresh(&mut self, pool: &Pool) {
        let published = self.published.load();
        if Arc::ptr_eq(published, &self.seen) {
            return;
        }
        self.seen = published.clone();
        // A removed endpoint goes, with its connections, when its last request ends.
        let endpoints = self.seen.addresses.iter().map(|&address| {
            match self
                .endpoints
                .binary_search_by_key(&address, |endpoint| endpoint.address)
            {
                Ok(known) => self.endpoints[known].clone(),
                Err(_) => Rc::new(Endpoint::new(
                    address,
                    pool.service.health(address),
                    pool.dialer.clone(),
                )),
            }
        });
        self.endpoints = endpoints.collect();
    }
}
