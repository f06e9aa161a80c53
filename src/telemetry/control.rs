use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::{SourceErrors, Staleness};
use crate::model::{Name, Origin};

/// What the control loop tells the admin port about itself.
#[derive(Debug, Default)]
pub struct ControlState {
    /// Every source has been read once and the result is being served.
    pub synced: SetOnce<()>,
    /// This replica holds no Lease and will not try to acquire a Lease again.
    pub lease_released: SetOnce<()>,
    pub is_leader: AtomicBool,
    pub served_objects: AtomicU64,
    pub degraded_objects: AtomicU64,
    pub refused_objects: AtomicU64,
    /// The verdict and the worst reason of each object that is degraded or refused.
    pub object_problems: Mutex<BTreeMap<Origin, [&'static str; 2]>>,
    /// Files that no longer parse and are served from their last good content.
    pub stale_files: AtomicU64,
    /// Secrets that no longer hold a usable key pair and are served from their last good pair.
    pub stale_certificates: AtomicU64,
    /// Like `stale_certificates`, but for key pairs and CA bundles that are read from file paths.
    pub stale_mounts: AtomicU64,
    pub stale_splits: AtomicU64,
    pub watch_errors: AtomicU64,
    pub failed_lookups: AtomicU64,
    pub failed_key_fetches: AtomicU64,
    /// The controller's ConfigMap has an unsupported access control, so an older version is in
    /// force.
    pub is_config_map_refused: AtomicBool,
    /// The fingerprint is equal on replicas that have the same Ingresses.
    pub fingerprint: AtomicU64,
    /// An update has arrived from a source, and is not fully applied yet.
    pub is_change_pending: AtomicBool,
    pub staleness: Staleness,
    pub source_errors: SourceErrors,
    pub served: Mutex<Served>,
    /// The RBAC permissions that the replica lacks. The replica is not ready without them.
    pub missing_permissions: Mutex<BTreeSet<String>>,
    /// The lists of policies that have failed for another cause. The replica is not ready without
    /// them.
    pub unread_policies: Mutex<BTreeSet<String>>,
}

/// What this replica has put in its tables.
#[derive(Debug, Default)]
pub struct Served {
    /// Each object's status, in JSON.
    pub statuses: BTreeMap<Origin, Name>,
    /// Hashes of configuration that the leader asks every replica about.
    pub config_hashes: BTreeSet<Name>,
}
