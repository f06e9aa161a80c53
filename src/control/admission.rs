//! Predicts the findings that an Ingress would cause if it were added to the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Error, Options, OutgoingQueues, Source, system};
use crate::api::{Finding, Kind, Object, ObjectKey, Severity};
use crate::source::{self, Store};
use crate::translate::{HOST_NOT_OWNED, Mode, Report, Translator};

pub struct Admission(Mutex<State>);

struct State {
    store: Store,
    translator: Translator,
    errors: BTreeMap<ObjectKey, Vec<Finding>>,
}

/// Existing errors do not count. Otherwise a refused Ingress could not be fixed in steps.
pub struct AdmissionResult {
    /// The object's own new errors, and the errors that it would cause in other objects.
    pub new_errors: Vec<(ObjectKey, Finding)>,
    pub warnings: Vec<Finding>,
}

impl Admission {
    /// The returned future keeps the state up to date. Services and Secrets are assumed to exist,
    /// because they are often applied just after the Ingress.
    pub async fn start(
        mut options: Options,
    ) -> Result<(Arc<Self>, impl Future<Output = ()>), Error> {
        let is_cluster = matches!(options.input, super::Input::Cluster { .. });
        let mut translating = options.for_translator(Mode::PartialFiles);
        (translating.mode, translating.routing.filters_by_class) = (Mode::PartialFiles, is_cluster);
        options.reads_only_routes = true;
        let source = Source::open(&options).await?;
        let state = State {
            store: Store::default(),
            translator: Translator::new(translating),
            errors: BTreeMap::new(),
        };
        let admission = Arc::new(Self(Mutex::new(state)));
        let own = admission.clone();
        Ok((admission, async move {
            let ((sender, mut updates), queues) = (source::channel(), OutgoingQueues::default());
            let applying = async {
                while let Some(update) = updates.recv().await {
                    own.0.lock().apply(update);
                }
            };
            let reading = async {
                match source {
                    Source::Cluster(cluster) => {
                        cluster
                            .follow(sender, &queues.secrets, Arc::default())
                            .await
                    }
                    files => {
                        files
                            .run(sender, &queues, Arc::default(), std::future::pending())
                            .await
                    }
                }
            };
            tokio::join!(reading, applying);
        }))
    }

    pub fn is_ready(&self) -> bool {
        self.0.lock().store.is_synced()
    }

    pub fn review(&self, object: Object) -> AdmissionResult {
        let (state, key, now) = (&mut *self.0.lock(), object.key().clone(), Timestamp::now());
        let stored = state.store.get(&key).cloned();
        let translator = &mut state.translator;
        translator.begin_dry_run();
        let reports = system::translate(translator, vec![(key.clone(), Some(object))], now).reports;
        translator.end_dry_run();
        system::translate(translator, vec![(key.clone(), stored)], now);
        let mut review = AdmissionResult {
            new_errors: Vec::new(),
            warnings: Vec::new(),
        };
        for (owner, report) in reports {
            let known = state.errors.get(&owner).into_iter().flatten();
            let known: BTreeSet<_> = known.map(|old| &old.message).collect();
            for finding in report.into_iter().flat_map(|report| report.findings) {
                // A host's owner is free to stop sharing it.
                if finding.reason == HOST_NOT_OWNED && owner != key {
                    continue;
                }
                // Helm applies a Middleware after the Ingress that names it.
                if finding.severity == Severity::Error
                    && finding.reason != crate::translate::UNREADABLE_REFERENCE
                    && !known.contains(&finding.message)
                {
                    review.new_errors.push((owner.clone(), finding));
                } else if finding.severity > Severity::Note && owner == key {
                    review.warnings.push(finding);
                }
            }
        }
        review
    }
}

impl State {
    fn apply(&mut self, update: source::Update) {
        self.store.apply(update);
        if !self.store.is_synced() {
            return;
        }
        self.translator
            .set_recorded_owners(self.store.take_owners());
        let mut edits = self.store.take_edits();
        edits.retain(|(key, _)| !matches!(key.kind, Kind::Service | Kind::EndpointSlice));
        for (key, report) in
            system::translate(&mut self.translator, edits, Timestamp::now()).reports
        {
            match report.filter(|report| report.state() == crate::api::ServingState::Refused) {
                Some(Report { findings, .. }) => self.errors.insert(key, findings),
                None => self.errors.remove(&key),
            };
        }
    }
}
