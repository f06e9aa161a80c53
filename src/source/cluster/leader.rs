//! Stands for election, and writes status and Events while elected.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering;

use tokio::sync::watch;

use super::address::{self, Addresses};
use super::lease::Election;
use super::watch::Watcher;
use super::{Publish, events, status};
use crate::api::ObjectKey;
use crate::source::{IngressStatus, Mailbox};

type News = Mailbox<Option<IngressStatus>>;

/// Kept by every replica, so that any of them can take over.
type Ingresses = BTreeMap<ObjectKey, IngressStatus>;

/// Returns when `stop` has come and the Lease is free.
pub(super) async fn campaign(
    watcher: &Watcher,
    lease: &str,
    publish: Option<&Publish>,
    news: &News,
    stop: impl Future<Output = ()>,
) {
    let mut election = Election::new(watcher.client.clone(), lease.to_owned(), identity());
    let is_leader = &watcher.state.is_leader;
    let mut ingresses = Ingresses::new();
    let terms = async {
        loop {
            tokio::select! {
                () = election.win() => {}
                never = relay(news, &mut ingresses, &[]) => match never {},
            }
            tracing::info!("holding Lease {lease}: this replica writes status and Events");
            is_leader.store(true, Ordering::Relaxed);
            tokio::select! {
                () = election.hold() => {}
                never = lead(watcher, publish, news, &mut ingresses) => match never {},
            }
            is_leader.store(false, Ordering::Relaxed);
            tracing::warn!("lost Lease {lease}: still serving, no longer writing");
        }
    };
    tokio::select! {
        () = stop => {}
        () = terms => {}
    }
    is_leader.store(false, Ordering::Relaxed);
    election.release().await;
}

async fn lead(
    watcher: &Watcher,
    publish: Option<&Publish>,
    news: &News,
    ingresses: &mut Ingresses,
) -> Infallible {
    let readers = [News::default(), News::default()];
    let [for_status, for_events] = &readers;
    let (sender, addresses) = watch::channel(Addresses::new());
    let find_addresses = async {
        match publish {
            Some(Publish::Service(service)) => {
                let (namespace, name) = (&service.namespace, &service.name);
                match address::follow_service(watcher, namespace, name, &sender).await {}
            }
            Some(Publish::Addresses(list)) => {
                sender.send_replace(list.iter().cloned().collect());
            }
            None => {}
        }
        std::future::pending().await
    };
    tokio::select! {
        never = relay(news, ingresses, &readers) => never,
        never = find_addresses => never,
        never = status::write(&watcher.client, for_status, addresses) => never,
        never = events::report(&watcher.client, for_events) => never,
    }
}

/// Keeps `ingresses` current, and tells each reader first of all of them and then of changes.
async fn relay(news: &News, ingresses: &mut Ingresses, readers: &[News]) -> Infallible {
    for reader in readers {
        for (key, status) in &*ingresses {
            reader.post(key.clone(), Some(status.clone()));
        }
    }
    loop {
        for (key, status) in news.take().await {
            for reader in readers {
                reader.post(key.clone(), status.clone());
            }
            match status.filter(|status| status.is_ours) {
                Some(status) => ingresses.insert(key, status),
                None => ingresses.remove(&key),
            };
        }
    }
}

/// The host name tells people which pod leads. Host networking and restarts make it ambiguous.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "gunwale".to_owned());
    format!("{host}_{:016x}", fastrand::u64(..))
}
