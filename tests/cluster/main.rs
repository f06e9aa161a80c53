//! The chart and the binary on real Kubernetes. `tests/cluster/run` starts a cluster and runs these.

mod access;
mod chart;
mod harness;
mod resilience;
mod restart;
mod status;
mod traffic;
mod zones;
