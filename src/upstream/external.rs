//! Pools for hosts that are known only once a request names them.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::LocalBoxFuture;
use tokio::time::Instant;

use super::{Pool, PoolLimits, Service};
use crate::model::{BackendTls, CaBundle, Endpoints, Protocol, ServicePort};

/// The limit for each worker. Further hosts are served, but are resolved and dialled every time.
const MAX_HOSTS: usize = 4096;

/// Resolves external hosts. The proxy dials only the addresses that the resolver returns.
pub trait Resolver: Send + Sync {
    /// Returns the addresses and their time to live. The host may be an IP address.
    fn resolve<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> LocalBoxFuture<'a, Result<(Vec<IpAddr>, Duration), Unresolved>>;

    /// The CAs that verify the certificates of external hosts.
    fn cas(&self) -> CaBundle;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The text is the reason, for the log.
    Forbidden(&'static str),
    NoAddress,
}

/// One worker's pools for external hosts.
pub struct ExternalPools {
    resolver: Option<Arc<dyn Resolver>>,
    limits: PoolLimits,
    /// The key is the host and port, and whether TLS is used.
    hosts: RefCell<HashMap<(ServicePort, bool), Host>>,
}

struct Host {
    service: Arc<Service>,
    pool: Rc<Pool>,
    expiry: Instant,
}

impl ExternalPools {
    pub fn new(resolver: Option<Arc<dyn Resolver>>, limits: PoolLimits) -> Self {
        Self {
            resolver,
            limits,
            hosts: RefCell::default(),
        }
    }

    pub async fn pool(
        &self,
        host: &str,
        port: u16,
        uses_tls: bool,
    ) -> Result<Rc<Pool>, Unresolved> {
        let key = (ServicePort::external(host.into(), port), uses_tls);
        if let Some(known) = self
            .hosts
            .borrow()
            .get(&key)
            .filter(|known| known.expiry > Instant::now())
        {
            return Ok(known.pool.clone());
        }
        let resolver = self.resolver.as_ref().ok_or(Unresolved::NoAddress)?;
        let bare = host.trim_matches(['[', ']']);
        let (addresses, lifetime) = resolver.resolve(bare, port).await?;

        let hosts = &mut *self.hosts.borrow_mut();
        let mut entry = hosts.remove(&key).unwrap_or_else(|| {
            let protocol = match uses_tls {
                true => Protocol::Tls(BackendTls::new(bare.into(), Some(resolver.cas())).into()),
                false => Protocol::Http1,
            };
            let service = Service::new(key.0.clone());
            let pool = Pool::new(
                service.clone(),
                &protocol,
                Rc::new(Cell::new(0)),
                self.limits,
            );
            Host {
                service,
                pool: pool.into(),
                expiry: Instant::now(),
            }
        });
        let members = addresses
            .into_iter()
            .map(|ip| std::net::SocketAddr::new(ip, port).into());
        entry.service.set_endpoints(Endpoints {
            members: members.collect(),
            policy: None,
        });
        entry.expiry = Instant::now() + lifetime;
        let pool = entry.pool.clone();
        if hosts.len() < MAX_HOSTS {
            hosts.insert(key, entry);
        }
        Ok(pool)
    }

    pub fn all(&self) -> Vec<Rc<Pool>> {
        Vec::from_iter(self.hosts.borrow().values().map(|host| host.pool.clone()))
    }

    /// Call this once a second.
    pub fn sweep(&self) {
        let now = Instant::now();
        (self.hosts.borrow_mut()).retain(|_, host| {
            host.pool.sweep() || host.expiry > now || Rc::strong_count(&host.pool) > 1
        });
    }
}
