//! The sidecar's listeners and routes, from flags, Services or an Envoy bootstrap file.

pub(super) mod capture;
pub(super) mod egress;
pub(super) mod envoy;
mod headless;
pub(super) mod inbound;
mod mesh;
pub(super) mod outbound;
