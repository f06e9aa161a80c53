//! Metrics and the access log.

mod access_log;
mod control;
mod counter;
mod details;
mod envoy;
mod failures;
mod log_line;
mod log_output;
mod metrics;
mod nginx;
mod own_log;
mod page;
mod prometheus;
mod route;
mod staleness;
mod summary;
mod trace;

pub use access_log::AccessLog;
pub use control::ControlState;
pub use counter::Counter;
pub use details::{Details, Sample};
pub use log_line::{LogEntry, LogFormat};
pub use log_output::{LogOutput, LogSender};
pub use metrics::{Expiries, Metrics, WorkerMetrics};
pub use nginx::Controller;
pub use own_log::OwnLog;
pub use route::{
    AUTH_FAILED, BUCKET_MICROS, Outcome, RequestCounts, RouteMetrics, RouteSeries, Totals,
};
pub use staleness::{LastSync, Staleness};
pub use summary::Summary;
pub use trace::{Exporter, SpanContext, TraceSettings, Tracer};
