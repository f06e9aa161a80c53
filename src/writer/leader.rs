//! Takes part in leader election, and writes Ingress status and Events while this replica leads.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;

use super::address::{self, Addresses};
use super::lease::Election;
use super::{events, status};
use crate::api::ObjectKey;
use crate::api::desired::IngressStatus;
use crate::source::CoalescingQueue;
use crate::source::cluster::watch::Watcher;
use crate::source::cluster::{Options, Publish};

type StatusUpdates = CoalescingQueue<Option<IngressStatus>>;

/// Every replica keeps these statuses, so that any replica can take over.
type IngressStatuses = BTreeMap<ObjectKey, IngressStatus>;

/// Returns when `stop` has come and the Lease is free.
pub(super) async fn run_election(
    watcher: &Watcher,
    options: &Options,
    publish: Option<&Publish>,
    event_renewal: Duration,
    changes: &StatusUpdates,
    is_leader: &watch::Sender<bool>,
    stop: impl Future<Output = ()>,
) {
    let (lease, settings) = (options.lease(), options.writes.settings.clone());
    let mut election = Election::new(watcher.client.clone(), lease.clone(), identity(), settings);
    let announce = |leads| {
        watcher.state.is_leader.store(leads, Ordering::Relaxed);
        is_leader.send_replace(leads);
    };
    let mut statuses = IngressStatuses::new();
    let terms = async {
        loop {
            tokio::select! {
                () = election.acquire() => {}
                never = relay(changes, &mut statuses, &[]) => match never {},
            }
            tracing::info!("holding Lease {lease}: this replica writes status and Events");
            announce(true);
            tokio::select! {
                () = election.renew() => {}
                never = lead(watcher, publish, event_renewal, changes, &mut statuses) => match never {},
            }
            announce(false);
            tracing::warn!("lost Lease {lease}: still serving, no longer writing");
        }
    };
    tokio::select! {
        () = stop => {}
        () = terms => {}
    }
    announce(false);
    election.release().await;
}

async fn lead(
    watcher: &Watcher,
    publish: Option<&Publish>,
    event_renewal: Duration,
    changes: &StatusUpdates,
    statuses: &mut IngressStatuses,
) -> Infallible {
    let readers = [StatusUpdates::default(), StatusUpdates::default()];
    let [for_status, for_events] = &readers;
    let (sender, addresses) = watch::channel(Addresses::new());
    let find_addresses = async {
        match publish {
            Some(Publish::Service(service)) => {
                match address::follow_service(watcher, service, &sender).await {}
            }
            Some(Publish::Addresses(list)) => {
                sender.send_replace(list.iter().cloned().collect());
            }
            None => {}
        }
        std::future::pending().await
    };
    tokio::select! {
        never = relay(changes, statuses, &readers) => never,
        never = find_addresses => never,
        never = status::write(&watcher.client, for_status, addresses) => never,
        never = events::report(&watcher.client, for_events, event_renewal) => never,
    }
}

/// Keeps `statuses` up to date. Each reader gets every status first, and then each change.
async fn relay(
    changes: &StatusUpdates,
    statuses: &mut IngressStatuses,
    readers: &[StatusUpdates],
) -> Infallible {
    for reader in readers {
        for (key, status) in &*statuses {
            reader.post(key.clone(), Some(status.clone()));
        }
    }
    loop {
        for (key, status) in changes.take().await {
            for reader in readers {
                reader.post(key.clone(), status.clone());
            }
            match status.filter(|status| status.is_ours) {
                Some(status) => statuses.insert(key, status),
                None => statuses.remove(&key),
            };
        }
    }
}

/// The host name tells people which pod leads. Host networking and restarts make it ambiguous.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "gunwale".to_owned());
    format!("{host}_{:016x}", fastrand::u64(..))
}
