//! The chart and the binary on real Kubernetes. `tests/cluster/run` starts a cluster and runs these.

mod access;
mod admin_page;
mod capture;
mod chart;
mod crd;
mod diagnosis;
mod failures;
mod gateways;
mod harness;
mod internal;
mod mesh;
mod modes;
mod nginx;
mod policies;
mod resilience;
mod restart;
mod rollouts;
mod route_policies;
mod sidecar;
mod status;
mod tenants;
mod traffic;
mod zones;
