//! The Lease, and everything that Gunwale writes to the cluster.

mod address;
mod event_api;
mod events;
mod failure_events;
mod gateway_services;
mod host_record;
mod leader;
mod lease;
mod outcomes;
mod replicas;
mod status;

use std::sync::Arc;

use crate::api::Object;
use crate::api::desired::{GatewayServiceUpdate, IngressStatus, Outcome, OwnerUpdate};
use crate::model::HostPattern;
use crate::source::CoalescingQueue;
use crate::source::cluster::{Cluster, MAX_EVENT_RENEWAL};
use crate::telemetry::ControlState;
pub(crate) use failure_events::FailureSource;
use replicas::Replicas;

type GatewayServiceUpdates = CoalescingQueue<Option<Arc<GatewayServiceUpdate>>>;
type Outcomes = CoalescingQueue<Option<(Object, Arc<Outcome>)>>;
type OwnerUpdates = CoalescingQueue<Option<OwnerUpdate>, HostPattern>;

/// The writes that the control loop has asked for.
#[derive(Default)]
pub(crate) struct PendingWrites {
    /// Ingresses and routes that are ours or just were, posted whenever they or their findings
    /// change. `None` means that the object was deleted.
    pub(crate) ingresses: CoalescingQueue<Option<IngressStatus>>,
    /// For kinds whose whole status is ours. `None` means deleted, or no longer ours.
    pub(crate) outcomes: Outcomes,
    /// Keyed by Gateway. `None` means that there is nothing more to do.
    pub(crate) gateway_services: GatewayServiceUpdates,
    /// Keyed by host. `None` means that the recorded owner is correct.
    pub(crate) owners: OwnerUpdates,
}

/// Writes status, Events and Gateways' Services while this replica holds the Lease, and urgent
/// outcomes and the Events of failed requests at any time.
/// After `stop` it releases the Lease and returns, leaving status as it is.
pub(crate) async fn run(
    cluster: &Cluster,
    pending: &PendingWrites,
    failures: FailureSource<'_>,
    state: Arc<ControlState>,
    stop: impl Future<Output = ()>,
) {
    let mut stop = std::pin::pin!(stop);
    let (client, options) = (&cluster.client, &cluster.options);
    let publish = options.writes.publish.as_ref();
    if !options.is_edge() || (cluster.context().is_some() && publish.is_none()) {
        if options.is_edge() {
            tracing::info!("writing nothing to the cluster: no --publish-* flag was given");
        }
        loop {
            tokio::select! {
                () = &mut stop => return,
                _ = pending.ingresses.take() => {}
                _ = pending.outcomes.take() => {}
                _ = pending.gateway_services.take() => {}
                _ = pending.owners.take() => {}
            }
        }
    }
    // A replica that cannot see the cluster must not keep the Lease from a replica that can.
    tokio::select! {
        () = &mut stop => return,
        _ = cluster.synced.wait() => {}
    }
    let watcher = cluster.watcher(state);
    let (is_leader, leadership) = tokio::sync::watch::channel(false);
    let replicas = Replicas::new(options);
    let publish = publish.filter(|_| !options.writes.skips_ingress_status);
    let services = options.gateway_services.as_ref();
    let record = cluster.host_record.as_ref();
    let renewal = options.writes.event_renewal.unwrap_or(MAX_EVENT_RENEWAL);
    tokio::select! {
        never = failure_events::report(client, failures, renewal) => match never {},
        () = leader::run_election(&watcher, options, publish, renewal, &pending.ingresses, &is_leader, stop) => {}
        never = replicas.follow(&watcher) => match never {},
        never = gateway_services::write(client, services, &pending.gateway_services, leadership.clone()) => match never {},
        never = host_record::write(client, record, &pending.owners, leadership.clone()) => match never {},
        never = outcomes::write(client, &pending.outcomes, &replicas, leadership) => match never {},
    }
}
