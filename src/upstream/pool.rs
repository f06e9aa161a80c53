use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Cache};
use foldhash::HashMap;

use super::balance::Balancer;
use super::budget::RetryBudget;
use super::dial::Dialer;
use super::{Endpoint, InFlight, Service};
use crate::model::{Backend, Endpoints, Protocol};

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
    /// Held so that routes to this port keep finding the same one.
    _service: Arc<Service>,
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
            _service: service,
        }
    }

    /// The endpoint for a request's first attempt.
    pub fn pick(&self) -> Option<InFlight> {
        self.budget.earn();
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        let State {
            endpoints,
            balancer,
            ..
        } = state;
        let chosen = balancer.choose(endpoints.len(), |index| Some(endpoints[index].load()))?;
        Some(InFlight::new(endpoints[chosen].clone()))
    }

    /// The endpoint for a further attempt.
    pub fn pick_except(&self, tried: &[SocketAddr]) -> Option<InFlight> {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        let State {
            endpoints,
            balancer,
            ..
        } = state;
        let chosen = balancer.choose_out_of_turn(endpoints.len(), |index| {
            let endpoint = &endpoints[index];
            (!tried.contains(&endpoint.address)).then(|| endpoint.load())
        })?;
        Some(InFlight::new(endpoints[chosen].clone()))
    }

    /// Whether a request that a backend may have worked on can be sent again.
    pub fn afford_retry(&self) -> bool {
        self.budget.spend()
    }

    /// Says whether any connection is left.
    fn sweep(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        state.refresh(&self.dialer);
        state
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.sweep())
            .count()
            > 0
    }
}

impl State {
    fn refresh(&mut self, dialer: &Rc<Dialer>) {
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
                Err(_) => Rc::new(Endpoint::new(address, dialer.clone())),
            }
        });
        self.endpoints = endpoints.collect();
    }
}
