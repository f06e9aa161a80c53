//! Keeps the process within its limits on memory and file descriptors. `wire::pressure` has the
//! levels, and `worker/shedding.rs` acts on them.

pub(crate) mod cgroup;
pub(crate) mod connections;
pub(crate) mod heavy_services;
pub(crate) mod monitor;
