use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::SetOnce;

use super::Staleness;
use crate::model::{Name, Origin};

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
    /// The same, for pairs and authorities that are named by their paths.
    pub stale_mounts: AtomicU64,
    pub stale_splits: AtomicU64,
    pub watch_errors: AtomicU64,
    pub failed_lookups: AtomicU64,
    /// The controller's ConfigMap has a guard that we cannot honour, so an older one is in force.
    pub is_held_back: AtomicBool,
    /// Equal on replicas that have the same Ingresses.
    pub fingerprint: AtomicU64,
    pub staleness: Staleness,
    served: Mutex<Served>,
    missing_rights: Mutex<BTreeSet<String>>,
}

/// What this replica has put in its tables.
#[derive(Debug, Default)]
pub struct Served {
    /// In JSON.
    pub statuses: BTreeMap<Origin, Name>,
    /// Hashes of configuration that the leader asks every replica about.
    pub receipts: BTreeSet<Name>,
}

impl ControlState {
    /// The rights in the cluster that the replica lacks, and is not ready without.
    pub fn missing_rights(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.missing_rights
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
