//! One turn of the control loop, without its waiting.

use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;

use super::reports::Reports;
use crate::api::{Kind, Object, ObjectKey, Verdict};
use crate::model::Change;
use crate::source::{Feedback, IngressStatus, Store, Update};
use crate::telemetry::ControlState;
use crate::translate::{self, Report, Translator};

pub(super) struct Reconciler {
    store: Store,
    translator: Translator,
    reports: Reports,
    /// Only a cluster listens.
    feedback: Option<Feedback>,
    is_ready: bool,
}

impl Reconciler {
    pub(super) fn new(options: translate::Options, feedback: Option<Feedback>) -> Self {
        Self {
            store: Store::default(),
            translator: Translator::new(options),
            reports: Reports::default(),
            feedback,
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
        if !self.store.is_synced() {
            return Vec::new();
        }
        let translation = self.translator.translate(self.store.take_edits(), now);
        for (key, is_wanted) in translation.secrets {
            if !is_wanted {
                self.store.forget(&key);
            }
            if let Some(feedback) = &self.feedback {
                feedback.secrets.post(key, is_wanted);
            }
        }
        for (key, report) in translation.reports {
            if self.reports.get(&key) != report.as_ref() {
                self.post_status(&key, report.as_ref());
                self.reports.set(key, report);
            }
        }
        if !self.is_ready && !self.translator.awaits_secrets() {
            self.is_ready = true;
            tracing::info!(
                served = self.reports.count(Verdict::Served),
                degraded = self.reports.count(Verdict::Degraded),
                refused = self.reports.count(Verdict::Refused),
                "configuration loaded"
            );
        }
        translation.changes
    }

    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        self.translator.next_wake()
    }

    /// To be called once the changes are published, since it may declare us ready.
    pub(super) fn describe(&self, state: &ControlState) {
        for (gauge, count) in [
            (&state.served_objects, self.reports.count(Verdict::Served)),
            (
                &state.degraded_objects,
                self.reports.count(Verdict::Degraded),
            ),
            (&state.refused_objects, self.reports.count(Verdict::Refused)),
            (
                &state.stale_certificates,
                self.translator.stale_certificates(),
            ),
        ] {
            gauge.store(count as u64, Relaxed);
        }
        if self.is_ready {
            let _ = state.synced.set(());
        }
    }

    fn post_status(&self, key: &ObjectKey, report: Option<&Report>) {
        let Some(feedback) = self.feedback.as_ref().filter(|_| key.kind == Kind::Ingress) else {
            return;
        };
        let status = match self.store.get(key) {
            Some(Object::Ingress(ingress)) => Some(IngressStatus {
                ingress: ingress.clone(),
                is_ours: report.is_some(),
                findings: report.map_or(&[][..], |report| &report.findings).into(),
            }),
            _ => None,
        };
        feedback.ingresses.post(key.clone(), status);
    }
}
