//! Endpoints, balancing and connections to them. A [`Service`] and its endpoints' health are shared,
//! and active checks have a thread of their own. Pools and all that they hold are per worker.

mod balance;
mod budget;
mod checker;
mod choice;
mod dial;
mod endpoint;
mod health;
mod multiplexed;
mod outside;
mod pool;
mod probe;
mod service;
mod tls;
mod verify;

pub use dial::DialError;
pub use endpoint::{Checkout, Endpoint, InFlight, Needs};
pub use health::Condition;
pub use multiplexed::StreamSlot;
pub use outside::{Outside, Resolver, Unresolved};
pub use pool::{Fault, Pool, PoolLimits, Pools};
pub use service::{Service, Services};
pub use tls::load_key;
pub use verify::is_issued_for_one_of;
