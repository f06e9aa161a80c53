//! TLS towards clients: certificates to present, and client certificates to verify.

pub(crate) mod acceptor;
mod chain;
pub(crate) mod client_hello;
pub(crate) mod client_verifier;
pub(crate) mod identity;
pub(crate) mod refusal_log;
