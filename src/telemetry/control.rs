use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio::sync::SetOnce;

use super::Staleness;

/// What the control loop tells the admin port about itself.
#[derive(Debug, Default)]
pub struct ControlState {
    /// Every source has been read once and the result is being served.
    pub synced: SetOnce<()>,
    /// We hold no Lease and will not try for one again.
    pub resigned: SetOnce<()>,
    pub is_leader: AtomicBool,
    pub served_objects: AtomicU64,
    pub degraded_objects: AtomicU64,
    pub refused_objects: AtomicU64,
    /// Files that no longer parse and are served from their last good content.
    pub stale_files: AtomicU64,
    /// Secrets that no longer hold a usable pair and are served from their last good one.
    pub stale_certificates: AtomicU64,
    pub watch_errors: AtomicU64,
    pub failed_lookups: AtomicU64,
    pub staleness: Staleness,
}
