//! What the admin page and Events show beyond the metrics.

mod error_history;
mod failures;
mod route_failures;
mod share;
mod source_errors;

pub(super) use error_history::ErrorHistory;
pub use failures::FailedRequest;
pub(super) use failures::RecentFailures;
pub use route_failures::{FailureKind, RouteFailure, RouteFailures};
pub use share::ShareCounts;
pub use source_errors::{Source, SourceError, SourceErrors, WatchErrors};
