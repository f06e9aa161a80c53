//! One iteration of the control loop, without the waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::OutgoingQueues;
use super::providers::ProviderStates;
use super::reports::Reports;
use crate::api::desired::{IngressStatus, Outcome};
use crate::api::{Kind, ObjectKey, ServingState};
use crate::model::{Change, Name, Provider};
use crate::source::{CoalescingQueue, Store, Update};
use crate::telemetry::ControlState;
use crate::translate::{self, Credentials, Locality, ProviderAccess, Report, Translator};

/// A new replica waits this long for its first keys. A tenant's dead provider must not keep the
/// replica unready.
const MAX_WAIT_FOR_PROVIDERS: SignedDuration = SignedDuration::from_secs(3);

pub(super) struct Reconciler {
    store: Store,
    pub(super) translator: Translator,
    pub(super) reports: Reports,
    /// `None` unless the source is a cluster.
    queues: Option<OutgoingQueues>,
    /// The DNS names that are now wanted (`true`) or no longer are.
    pub(super) names: Arc<CoalescingQueue<bool, Name>>,
    /// Each outcome that has changed since `publish_state` last ran, with the one that it replaces.
    unpublished: Vec<(ObjectKey, [Option<Arc<Outcome>>; 2])>,
    pub(super) credentials: Option<watch::Receiver<Option<Credentials>>>,
    pub(super) pod_labels: Option<watch::Receiver<Option<translate::PodLabels>>>,
    /// The changes to the wanted providers that have not been published.
    pub(super) providers: BTreeMap<Provider, Option<ProviderAccess>>,
    pub(super) provider_states: Arc<ProviderStates>,
    /// It is set while only providers keep the replica from being ready.
    providers_deadline: Option<Timestamp>,
    logged_locality: Option<Locality>,
    unknown_service: Option<ObjectKey>,
    is_ready: bool,
}

fn changed_value<T: Clone>(receiver: &mut watch::Receiver<Option<T>>) -> Option<T> {
    let latest = receiver.borrow_and_update();
    latest.has_changed().then(|| latest.clone())?
}

impl Reconciler {
    pub(super) fn new(options: translate::Options, queues: Option<OutgoingQueues>) -> Self {
        let mut translator = Translator::new(options);
        translator.expect_provider_states();
        Self {
            store: Store::default(),
            translator,
            reports: Reports::default(),
            queues,
            names: Arc::default(),
            unpublished: Vec::new(),
            credentials: None,
            pod_labels: None,
            providers: BTreeMap::new(),
            provider_states: Arc::default(),
            providers_deadline: None,
            logged_locality: None,
            unknown_service: None,
            is_ready: false,
        }
    }

    pub(super) fn step(
        &mut self,
        updates: impl IntoIterator<Item = Update>,
        now: Timestamp,
    ) -> Vec<Change> {
        updates
            .into_iter()
            .for_each(|update| self.store.apply(update));
        if !self.store.is_synced() || self.is_waiting_for_secrets(now) {
            return Vec::new();
        }
        for (name, answer) in self.store.take_answers() {
            self.translator.set_dns_answer(&name, answer);
        }
        for (provider, state) in self.provider_states.take() {
            self.translator.set_provider_state(&provider, state);
        }
        if let Some(credentials) = self.credentials.as_mut().and_then(changed_value) {
            self.translator.set_credentials(credentials);
        }
        if let Some(labels) = self.pod_labels.as_mut().and_then(changed_value) {
            self.translator.set_pod_labels(labels);
        }
        self.translator
            .set_recorded_owners(self.store.take_owners());
        let translation =
            super::system::translate(&mut self.translator, self.store.take_edits(), now);
        self.log_zone();
        self.note_unknown_service();
        self.providers.extend(translation.providers);
        for (name, is_wanted) in translation.names {
            self.names.post(name, is_wanted);
        }
        let awaited = self.translator.awaited_secrets();
        if !self.is_ready && awaited > 0 && translation.secrets.values().any(|is_wanted| *is_wanted)
        {
            tracing::info!("not ready until {awaited} Secrets and ConfigMaps have been fetched");
        }
        for (key, is_wanted) in translation.secrets {
            if !is_wanted {
                self.store.forget(&key);
            }
            if let Some(queues) = &self.queues {
                queues.secrets.post(key, is_wanted);
            }
        }
        if let Some(queues) = &self.queues {
            for (key, update) in translation.gateway_services {
                queues.writes.gateway_services.post(key, update);
            }
            for (host, update) in translation.owners {
                queues.writes.owners.post(host, update);
            }
        }
        for (key, report) in translation.reports {
            let old = self.reports.get(&key);
            self.post_outcome(&key, old.as_ref(), report.as_ref());
            if old != report {
                self.post_ingress_status(&key, report.as_ref());
                self.reports.set(key, report);
            }
        }
        let providers_deadline = self.providers_deadline.take();
        if !self.is_ready
            && self.translator.awaited_secrets() == 0
            && !self.translator.is_held_back()
            && self.unknown_service.is_none()
            && !self.translator.is_awaiting_names()
            && !self.translator.is_awaiting_credentials()
            && !self.translator.is_awaiting_pod_labels()
            && !self.is_waiting_for_providers(providers_deadline, now)
        {
            self.is_ready = true;
            tracing::info!(
                served = self.reports.count(ServingState::Served),
                degraded = self.reports.count(ServingState::Degraded),
                refused = self.reports.count(ServingState::Refused),
                "configuration loaded"
            );
        }
        translation.changes
    }

    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        let wakes = [self.translator.next_wake(), self.providers_deadline];
        wakes.into_iter().flatten().min()
    }

    /// Call this after the changes are published, because it may mark the proxy as ready.
    pub(super) fn publish_state(&mut self, state: &ControlState) {
        for (key, [old, new]) in std::mem::take(&mut self.unpublished) {
            let mut served = state.served.lock();
            served.statuses.remove(&key.origin());
            old.and_then(|old| served.config_hashes.take(old.config_hash.as_ref()?));
            if let Some(new) = new {
                served.statuses.insert(key.origin(), new.status.clone());
                served.config_hashes.extend(new.config_hash.clone());
            }
        }
        self.reports.publish_problems(state);
        let (reports, translator) = (&self.reports, &self.translator);
        let set = |gauge: &AtomicU64, count: usize| gauge.store(count as u64, Relaxed);
        set(&state.served_objects, reports.count(ServingState::Served));
        set(
            &state.degraded_objects,
            reports.count(ServingState::Degraded),
        );
        set(&state.refused_objects, reports.count(ServingState::Refused));
        set(&state.stale_certificates, translator.stale_certificates());
        set(&state.stale_splits, translator.stale_splits());
        state
            .is_config_map_refused
            .store(translator.is_held_back(), Relaxed);
        state.fingerprint.store(self.reports.fingerprint, Relaxed);
        if self.is_ready {
            let _ = state.synced.set(());
        }
    }

    /// Nothing is served until the first Secrets have all arrived, so they are translated together.
    /// Otherwise an Ingress that names thousands of Secrets would be translated many times.
    fn is_waiting_for_secrets(&self, now: Timestamp) -> bool {
        let edited = self.store.edited();
        let is_secret = |key: &ObjectKey| key.kind.is_fetched();
        !self.is_ready
            && self.next_wake().is_none_or(|wake| wake > now)
            && edited.len() < self.translator.awaited_secrets()
            // Keys sort by kind.
            && edited.first().is_some_and(is_secret)
            && edited.last().is_some_and(is_secret)
    }

    fn is_waiting_for_providers(&mut self, deadline: Option<Timestamp>, now: Timestamp) -> bool {
        let deadline = deadline.or(now.checked_add(MAX_WAIT_FOR_PROVIDERS).ok());
        self.providers_deadline =
            deadline.filter(|&deadline| now < deadline && self.translator.is_awaiting_providers());
        self.providers_deadline.is_some()
    }

    fn note_unknown_service(&mut self) {
        let unknown = self.translator.unknown_service();
        if let Some(key) = unknown.filter(|_| unknown != self.unknown_service.as_ref()) {
            let effect = match (self.is_ready, &self.queues) {
                (false, _) => "not ready",
                (true, None) => "refusing every call",
                (true, Some(_)) => "serving without its policies",
            };
            tracing::error!(
                "{effect}: {key} does not exist, and no RoutePolicy targets it; check --service \
                 and, with --from, the files and --watch-namespace"
            );
        }
        self.unknown_service = unknown.cloned();
    }

    fn log_zone(&mut self) {
        let locality = self.translator.own_locality();
        match locality
            .as_ref()
            .filter(|_| locality != self.logged_locality)
        {
            Some(Locality {
                zone: Some(zone),
                region,
            }) => {
                tracing::info!(?zone, region = region.as_deref(), "preferring our own zone");
            }
            Some(_) => tracing::warn!(
                "our zone is unknown, so traffic is not kept in it; give --zone, or --node-name \
                 and the right to list Nodes"
            ),
            None => {}
        }
        self.logged_locality = locality;
    }

    fn post_ingress_status(&self, key: &ObjectKey, report: Option<&Report>) {
        let is_route =
            key.kind == Kind::Ingress || (key.kind.is_custom() && key.kind.is_namespaced());
        let Some(queues) = self.queues.as_ref().filter(|_| is_route) else {
            return;
        };
        let status = self.store.get(key).map(|object| IngressStatus {
            object: object.clone(),
            is_ours: report.is_some(),
            findings: report.map_or(&[][..], |report| &report.findings).into(),
        });
        queues.writes.ingresses.post(key.clone(), status);
    }

    /// Posts even an unchanged outcome, because our write may have been undone without our seeing
    /// it.
    fn post_outcome(&mut self, key: &ObjectKey, old: Option<&Report>, report: Option<&Report>) {
        let outcomes = [old, report].map(|report| report?.outcome.clone());
        if let Some(queues) = self.queues.as_ref().filter(|_| outcomes != [None, None]) {
            let object = report.map(|report| report.object.clone());
            let latest = object.zip(outcomes[1].clone());
            queues.writes.outcomes.post(key.clone(), latest);
        }
        if outcomes[0] != outcomes[1] {
            self.unpublished.push((key.clone(), outcomes));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::api::Object;
    use crate::translate::{AddressFilter, Mode};

    fn start() -> (Reconciler, OutgoingQueues) {
        let options = translate::Options {
            mode: Mode::Cluster(AddressFilter::default()),
            classes: vec!["ours".into()],
            default_certificate: None,
            routing: Default::default(),
        };
        let queues = OutgoingQueues::default();
        (Reconciler::new(options, Some(queues.clone())), queues)
    }

    fn ingress(class: &str, address: &str) -> Update {
        let json = json!({
            "metadata": {"name": "web", "resourceVersion": address},
            "spec": {"ingressClassName": class, "tls": [{"hosts": ["a.test"], "secretName": "tls"}]},
            "status": {"loadBalancer": {"ingress": [{"ip": address}]}},
        });
        Update::Apply(Object::from_cluster(
            Kind::Ingress,
            &serde_json::from_value(json).unwrap(),
        ))
    }

    fn take_posted<T>(queue: &CoalescingQueue<T>) -> Vec<T> {
        queue
            .take()
            .now_or_never()
            .unwrap_or_default()
            .into_values()
            .collect()
    }

    #[test]
    fn ready_only_once_synced_and_the_secrets_are_answered() {
        let ((mut reconciler, queues), now) = (start(), Timestamp::now());
        reconciler.step([ingress("ours", "192.0.2.1")], now);
        assert!(!reconciler.is_ready && take_posted(&queues.secrets).is_empty());

        reconciler.step([Update::Synced], now);
        assert!(!reconciler.is_ready);
        assert_eq!(take_posted(&queues.secrets), [true]);
        assert!(
            take_posted(&queues.writes.ingresses)[0]
                .as_ref()
                .unwrap()
                .findings
                .is_empty()
        );

        reconciler.step(
            [Update::Delete(ObjectKey::new(
                Kind::Secret,
                "default",
                "tls",
            ))],
            now,
        );
        assert!(reconciler.is_ready);
        let status = take_posted(&queues.writes.ingresses).remove(0).unwrap();
        assert_eq!(status.findings[0].reason, "SecretNotFound");
        assert_eq!(reconciler.reports.count(ServingState::Degraded), 1);
    }

    #[test]
    fn the_first_secrets_are_translated_together_unless_something_else_changes() {
        let ((mut reconciler, queues), now) = (start(), Timestamp::now());
        let naming = |secrets: &[&str]| {
            let tls = secrets
                .iter()
                .map(|name| json!({"hosts": ["a.test"], "secretName": name}));
            let spec = json!({"ingressClassName": "ours", "tls": tls.collect::<Vec<_>>()});
            let json = json!({"metadata": {"name": "web"}, "spec": spec});
            let node = serde_json::from_value(json).unwrap();
            Update::Apply(Object::from_cluster(Kind::Ingress, &node))
        };
        let absent = |name: &str| Update::Delete(ObjectKey::new(Kind::Secret, "default", name));
        reconciler.step([naming(&["a", "b", "c", "d"]), Update::Synced], now);
        take_posted(&queues.writes.ingresses);

        reconciler.step([absent("a")], now);
        assert_eq!(take_posted(&queues.writes.ingresses), []);
        reconciler.step([naming(&["a", "b", "c"])], now);
        assert_eq!(take_posted(&queues.writes.ingresses).len(), 1);

        reconciler.step([absent("b")], now);
        assert!(!reconciler.is_ready);
        reconciler.step([absent("c")], now);
        assert!(reconciler.is_ready);
    }

    #[test]
    fn status_follows_an_ingress_until_it_leaves_our_class() {
        let ((mut reconciler, queues), now) = (start(), Timestamp::now());
        reconciler.step([ingress("ours", "192.0.2.1"), Update::Synced], now);
        take_posted(&queues.secrets);

        assert_eq!(reconciler.step([ingress("ours", "192.0.2.2")], now), []);
        let status = take_posted(&queues.writes.ingresses).remove(0).unwrap();
        assert_eq!(
            status.object.meta().resource_version.as_deref(),
            Some("192.0.2.2")
        );

        reconciler.step([ingress("theirs", "192.0.2.2")], now);
        assert!(
            !take_posted(&queues.writes.ingresses)
                .remove(0)
                .unwrap()
                .is_ours
        );
        assert_eq!(take_posted(&queues.secrets), [false]);

        reconciler.step([ingress("theirs", "192.0.2.3")], now);
        assert_eq!(take_posted(&queues.writes.ingresses), []);
    }
}
