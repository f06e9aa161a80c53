use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::{Name, Protocol};

/// Where a Service port's new requests may go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoints {
    /// The endpoints, sorted by distance and then by address. No address appears twice.
    pub members: Vec<Endpoint>,
    pub policy: Option<Arc<ServicePolicy>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub distance: Distance,
    pub address: SocketAddr,
    /// The zone is `None` unless zone-aware routing is on.
    pub zone: Option<Zone>,
    /// The name is only for display.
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

/// Farther endpoints get only the requests that nearer endpoints cannot take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Node,
    /// The endpoint is in the proxy's zone, or a topology hint assigns it to that zone.
    Zone,
    Region,
    Far,
}

/// An endpoint's real zone, compared with the proxy's zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Same,
    Other,
    Unknown,
}

/// Settings that apply to a Service port, whichever rule leads to the port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServicePolicy {
    /// The limit on requests in flight from this process.
    pub max_requests: Option<u32>,
    /// How long a new endpoint takes to reach its full weight.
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
    /// A `grpc.health.v1.Health/Check` of this service. An empty name means the whole server.
    Grpc(Name),
}
