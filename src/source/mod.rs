//! Where objects come from. A source sends [`Update`]s to the control loop and never
//! writes anything.

mod backlog;
pub(crate) mod backoff;
pub mod cluster;
mod coalescing_queue;
pub mod dns;
pub mod files;
mod store;

use tokio::sync::mpsc;

pub use backlog::Backlog;
pub use coalescing_queue::CoalescingQueue;
pub use store::{Edit, Store};

use crate::api::{DnsAnswer, Kind, Object, ObjectKey};
use crate::model::{HostPattern, Name};

const QUEUED_UPDATES: usize = 1024;

#[derive(Clone, Debug)]
pub enum Update {
    Apply(Object),
    /// Also sent for a wanted Secret that does not exist.
    Delete(ObjectKey),
    /// All the objects of a kind in a namespace, or in every namespace for `None`. Other objects in
    /// that scope are deleted.
    Replace {
        kind: Kind,
        namespace: Option<Name>,
        objects: Vec<Object>,
    },
    /// Updates that take effect together.
    Batch(Vec<Update>),
    /// Everything but the Secrets that are fetched on demand has been sent once.
    Synced,
    /// What a wanted DNS name now resolves to.
    Resolved(Name, DnsAnswer),
    /// Changes to the record of which namespace owns each host.
    Owners(Vec<(HostPattern, Option<Name>)>),
}

pub fn channel() -> (mpsc::Sender<Update>, mpsc::Receiver<Update>) {
    mpsc::channel(QUEUED_UPDATES)
}
