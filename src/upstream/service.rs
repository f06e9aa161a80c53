use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};

use super::health::checker::Checker;
use super::health::state::{Condition, Health};
use super::ring::Ring;
use crate::model::{self, Endpoints, ServicePolicy, ServicePort};
use crate::telemetry::Metrics;

/// A Service port's endpoints, which change without any table being rebuilt.
pub struct Service {
    pub port: ServicePort,
    pub(super) endpoint_set: Arc<ArcSwap<EndpointSet>>,
    /// Requests are counted here only if the Service has its own limit, which spans all workers.
    in_flight: AtomicU32,
}

/// [`Endpoints`], each with its health.
#[derive(Default)]
pub(super) struct EndpointSet {
    pub(super) members: Box<[Member]>,
    pub(super) policy: Option<Arc<ServicePolicy>>,
    /// No table leads to this port any more. The members stay for requests that an older table
    /// routed.
    pub(super) is_retired: bool,
    /// The ring is built when a request first needs it.
    ring: OnceLock<Box<Ring>>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) endpoint: model::Endpoint,
    pub(super) health: Arc<Health>,
}

impl Service {
    pub(super) fn new(port: ServicePort) -> Arc<Self> {
        Arc::new(Self {
            port,
            endpoint_set: Arc::default(),
            in_flight: AtomicU32::new(0),
        })
    }

    /// Lists each endpoint with its condition and its ejections since it was last in full service.
    pub fn endpoints(&self) -> Vec<(model::Endpoint, (Condition, u32))> {
        let endpoint_set = self.endpoint_set.load();
        let members = endpoint_set.members.iter();
        members
            .map(|member| (member.endpoint.clone(), member.health.condition()))
            .collect()
    }

    /// The result has no strong references left soon after the endpoints change.
    pub fn current_endpoints(&self) -> Weak<dyn Send + Sync> {
        let endpoints: Weak<EndpointSet> = Arc::downgrade(&self.endpoint_set.load_full());
        endpoints
    }

    /// Returns whether the endpoints changed.
    pub(super) fn set_endpoints(&self, endpoints: Endpoints) -> bool {
        let current = self.endpoint_set.load();
        let differs = !current.is_made_from(&endpoints);
        if differs {
            self.endpoint_set
                .store(Arc::new(current.followed_by(endpoints)));
        }
        differs
    }

    /// Returns whether the request fits under `cap`. If it does, [`Self::leave`] must follow.
    pub(super) fn enter(&self, cap: u32) -> bool {
        let step = |count| (count < cap).then(|| count + 1);
        self.in_flight.fetch_update(Relaxed, Relaxed, step).is_ok()
    }

    pub(super) fn leave(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }
}

impl EndpointSet {
    pub(super) fn ring(&self) -> &Ring {
        let addresses = self.members.iter().map(|member| member.endpoint.address);
        self.ring.get_or_init(|| Ring::new(addresses).into())
    }

    fn is_made_from(&self, endpoints: &Endpoints) -> bool {
        let members = self.members.iter().map(|member| &member.endpoint);
        !self.is_retired && self.policy == endpoints.policy && members.eq(&endpoints.members)
    }

    fn followed_by(&self, Endpoints { members, policy }: Endpoints) -> Self {
        let known: HashMap<_, _> = (self.members.iter())
            .filter(|_| !self.is_retired)
            .map(|member| (member.endpoint.address, &member.health))
            .collect();
        // The first endpoints skip slow start, because no other endpoint could take their traffic.
        let slow_start = policy.as_ref().and_then(|policy| policy.slow_start);
        let slow_start = slow_start.filter(|_| !known.is_empty());
        let member = |endpoint: model::Endpoint| {
            let health = known.get(&endpoint.address).map(|&known| known.clone());
            let health = health.unwrap_or_else(|| {
                let health = Health::default();
                if let Some(ramp) = slow_start {
                    health.start_slowly(ramp);
                }
                Arc::new(health)
            });
            Member { endpoint, health }
        };
        Self {
            members: members.into_iter().map(member).collect(),
            policy,
            is_retired: false,
            ring: OnceLock::new(),
        }
    }
}

/// The one [`Service`] of each port that has endpoints or routes.
pub struct Services {
    by_port: HashMap<ServicePort, Arc<Service>>,
    /// Ports without endpoints in the model. Each is kept only while something holds its `Service`.
    unlisted: HashSet<ServicePort>,
    prune_at: usize,
    checker: Checker,
    metrics: Arc<Metrics>,
}

impl Services {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            by_port: HashMap::default(),
            unlisted: HashSet::default(),
            prune_at: 0,
            checker: Checker::new(metrics.clone()),
            metrics,
        }
    }

    /// Returns the `Service` for a new route.
    pub fn get(&mut self, port: &ServicePort) -> Arc<Service> {
        let service = self.entry(port);
        if service.endpoint_set.load().is_retired {
            service.endpoint_set.store(Arc::default());
        }
        service
    }

    fn entry(&mut self, port: &ServicePort) -> Arc<Service> {
        if let Some(service) = self.by_port.get(port) {
            return service.clone();
        }
        self.prune();
        let service = Service::new(port.clone());
        self.by_port.insert(port.clone(), service.clone());
        self.unlisted.insert(port.clone());
        service
    }

    /// Returns whether the endpoints changed.
    pub fn set(&mut self, port: &ServicePort, endpoints: Endpoints) -> bool {
        let service = self.entry(port);
        self.unlisted.remove(port);
        (self.metrics).set_ready_endpoints(port, Some(endpoints.members.len()));
        if !service.set_endpoints(endpoints) {
            return false;
        }
        let endpoint_set = service.endpoint_set.load();
        let check = endpoint_set
            .policy
            .as_ref()
            .and_then(|p| p.health_check.as_ref());
        self.checker.set(&service, check);
        true
    }

    /// Call this once no table leads to the port. Returns whether the port had endpoints.
    pub fn retire(&mut self, port: ServicePort) -> bool {
        let service = self.entry(&port);
        self.metrics.set_ready_endpoints(&port, None);
        self.unlisted.insert(port);
        self.checker.set(&service, None);
        let current = service.endpoint_set.load();
        service.endpoint_set.store(Arc::new(EndpointSet {
            members: current.members.clone(),
            policy: current.policy.clone(),
            is_retired: true,
            ring: OnceLock::new(),
        }));
        !current.is_retired && !current.members.is_empty()
    }

    fn prune(&mut self) {
        if self.unlisted.len() < self.prune_at {
            return;
        }
        self.unlisted.retain(|port| {
            let is_held = self
                .by_port
                .get(port)
                .is_some_and(|service| Arc::strong_count(service) > 1);
            if !is_held {
                self.by_port.remove(port);
            }
            is_held
        });
        self.prune_at = self.unlisted.len() * 2;
    }
}
