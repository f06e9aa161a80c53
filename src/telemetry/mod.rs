//! Metrics and the access log.

mod control;

pub use control::ControlState;
