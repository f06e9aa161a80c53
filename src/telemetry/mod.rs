//! Metrics and the access log.

mod access_log;
mod control;
mod counter;
mod details;
mod envoy;
mod log_line;
mod log_output;
mod metrics;
mod nginx;
mod own_log;
mod page;
mod prometheus;
mod route;
mod staleness;

pub use access_log::AccessLog;
pub use control::ControlState;
pub use counter::Counter;
pub use details::{Details, Sample};
pub use log_line::{LogEntry, LogFormat};
pub use log_output::{LogOutput, LogSender};
pub use metrics::{Metrics, WorkerMetrics};
pub use nginx::Controller;
pub use own_log::OwnLog;
pub use route::{Outcome, RouteMetrics, RouteSeries, Score};
pub use staleness::{Contact, Staleness};
