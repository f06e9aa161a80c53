//! The admission webhook. It needs nothing from the API server but its requests.

mod identity;
mod injector;
mod review;
mod server;

pub(crate) use identity::Identity;
pub(crate) use injector::Injector;
pub(crate) use server::Server;
