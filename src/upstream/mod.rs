//! Endpoints, balancing and connections to them. [`Service`] is shared; the rest is per worker.

mod balance;
mod budget;
mod dial;
mod endpoint;
mod health;
mod multiplexed;
mod pool;
mod service;
mod tls;

pub use dial::DialError;
pub use endpoint::{Checkout, Endpoint, InFlight, Needs};
pub use multiplexed::StreamSlot;
pub use pool::{Fault, Pool, Pools};
pub use service::{Service, Services};
