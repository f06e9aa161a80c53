//! Metrics and the access log.

mod access_log;
mod control;
mod counter;
mod details;
mod envoy;
mod exposition;
mod failures;
mod log_line;
mod log_output;
mod metrics;
mod nginx;
mod plain_text;
mod process_log;
mod prometheus;
mod resources;
mod route;
mod staleness;
mod summary;
mod trace;

pub use access_log::AccessLog;
pub use control::ControlState;
pub use counter::Counter;
pub use details::{RuleHistograms, Sample};
pub use log_line::{LogEntry, LogFormat};
pub use log_output::{LogDestination, LogOutput, LogSender};
pub use metrics::{Expiries, Metrics, RateLimitMetrics, WorkerMetrics};
pub use nginx::{NGINX_LOG_FORMAT, NginxLabels};
pub use plain_text::PlainTextCaller;
pub use process_log::ProcessLog;
pub use route::{
    AUTH_FAILED, BUCKET_MICROS, Outcome, RequestCounts, RouteMetrics, RouteSeries, Totals,
};
pub use staleness::{LastSync, Staleness};
pub use summary::RequestSummary;
pub use trace::{Collector, Exporter, SpanContext, TraceSettings, Tracer};
