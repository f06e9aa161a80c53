//! What the admin page shows beyond the metrics.

mod error_history;
mod failures;
mod share;
mod source_errors;

pub(super) use error_history::ErrorHistory;
pub use failures::FailedRequest;
pub(super) use failures::RecentFailures;
pub use share::ShareCounts;
pub use source_errors::{Source, SourceError, SourceErrors, WatchErrors};
