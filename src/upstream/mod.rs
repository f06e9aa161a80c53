//! Endpoints, balancing and connections to them. A [`Service`] and its endpoints' health are
//! shared, and active checks have a thread of their own. Pools and all that they hold are per
//! worker.

mod balance;
mod budget;
mod checker;
mod dial;
mod endpoint;
mod external;
mod health;
mod http2;
mod keepalive;
mod liveness;
mod load_balancer;
mod pool;
mod probe;
mod rejections;
mod service;
mod shared_dial;
mod silence;
mod tls;
mod verify;
mod waiting;

pub use dial::DialError;
pub use endpoint::{Checkout, ConnectionNeeds, Endpoint, InFlight};
pub use external::{ExternalPools, Resolver, Unresolved};
pub use health::Condition;
pub use http2::StreamSlot;
pub use liveness::ProbeKind;
pub use pool::{BlockedTransfer, Fault, Pool, PoolLimits, Pools};
pub use service::{Service, Services};
pub use tls::load_key;
pub use verify::is_issued_for_one_of;
