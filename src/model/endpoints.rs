use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::{Name, Protocol};

/// Where a Service port's new requests may go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoints {
    /// Nearest first, then by address. No address comes twice.
    pub members: Vec<Endpoint>,
    pub policy: Option<Arc<ServicePolicy>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub distance: Distance,
    pub address: SocketAddr,
    /// `None` unless zones are followed.
    pub zone: Option<Zone>,
    /// Only to be shown.
    pub zone_name: Option<Name>,
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self {
            distance: Distance::Far,
            address,
            zone: None,
            zone_name: None,
        }
    }
}

/// Farther endpoints get only what nearer ones cannot take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Node,
    /// In our zone, or lent to it by a hint.
    Zone,
    Region,
    Far,
}

/// Where an endpoint really is, compared with us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Same,
    Other,
    Unknown,
}

/// What holds for a Service port whichever rule leads to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServicePolicy {
    /// In flight from this process.
    pub max_requests: Option<u32>,
    /// How long a new endpoint takes to get its full share.
    pub slow_start: Option<Duration>,
    pub health_check: Option<HealthCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    pub probe: Probe,
    pub host: Name,
    pub interval: Duration,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A GET of this path and query, which must get a status from 200 to 399.
    Http(Name),
    /// `grpc.health.v1.Health/Check` of this service. Empty stands for the whole server.
    Grpc(Name),
}
