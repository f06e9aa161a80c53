use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};

use super::health::Health;
use crate::model::{Endpoints, ServicePort};

/// A Service port's endpoints, which change without any table being rebuilt.
pub struct Service {
    pub port: ServicePort,
    pub(super) endpoints: Arc<ArcSwap<Endpoints>>,
    health: Mutex<HashMap<SocketAddr, Weak<Health>>>,
}

impl Service {
    /// The same one for every worker, for as long as any of them uses the address.
    pub(super) fn health(&self, address: SocketAddr) -> Arc<Health> {
        let mut known = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() > 2 * self.endpoints.load().addresses.len() {
            known.retain(|_, health| health.strong_count() > 0);
        }
        known
            .get(&address)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let health = Arc::default();
                known.insert(address, Arc::downgrade(&health));
                health
            })
    }
}

/// The one [`Service`] of each port that has endpoints or routes.
#[derive(Default)]
pub struct Services {
    by_port: HashMap<ServicePort, Arc<Service>>,
    /// Without endpoints in the model, and kept only while something holds them.
    unlisted: HashSet<ServicePort>,
    prune_at: usize,
}

impl Services {
    pub fn get(&mut self, port: &ServicePort) -> Arc<Service> {
        if let Some(service) = self.by_port.get(port) {
            return service.clone();
        }
        self.prune();
        let service = Arc::new(Service {
            port: port.clone(),
            endpoints: Arc::default(),
            health: Mutex::default(),
        });
        self.by_port.insert(port.clone(), service.clone());
        self.unlisted.insert(port.clone());
        service
    }

    /// Says whether the endpoints changed.
    pub fn set(&mut self, port: ServicePort, endpoints: Option<Endpoints>) -> bool {
        let service = self.get(&port);
        match endpoints {
            Some(_) => self.unlisted.remove(&port),
            None => self.unlisted.insert(port),
        };
        let endpoints = endpoints.unwrap_or_default();
        let differs = **service.endpoints.load() != endpoints;
        if differs {
            service.endpoints.store(Arc::new(endpoints));
        }
        differs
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
