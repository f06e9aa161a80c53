//! Predicts the findings that an Ingress or a RoutePolicy would cause if it were added to the
//! cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Error, Options, OutgoingQueues, Source, install, system};
use crate::api::{Finding, Kind, Object, ObjectKey, Severity};
use crate::model::Name;
use crate::source::{self, Store};
use crate::translate::{
    HOST_NOT_OWNED, Mode, Report, TRAFFIC_ROUTE_NOT_FOUND, Translator, UNREADABLE_REFERENCE,
};

/// Another object must be created or repaired, which may happen after this object is written. For
/// example, Helm applies a Middleware after the Ingress that names it.
const WAITS_FOR_ANOTHER_OBJECT: [&str; 5] = [
    UNREADABLE_REFERENCE,
    TRAFFIC_ROUTE_NOT_FOUND,
    "TargetNotFound",
    "PolicyNotFound",
    "InvalidPolicy",
];

pub struct Admission(Mutex<State>);

struct State {
    store: Store,
    translator: Translator,
    errors: BTreeMap<ObjectKey, Vec<Finding>>,
    /// The GatewayClasses that the proxy serves. Gateway API is not read.
    gateway_classes: Vec<Name>,
}

/// Existing errors do not count. Otherwise a refused Ingress could not be fixed in steps.
pub struct AdmissionResult {
    /// The object's own new errors, and the errors that an Ingress would cause in other routes.
    pub new_errors: Vec<(ObjectKey, Finding)>,
    /// The object's other problems, and the errors that a policy would cause in routes.
    pub warnings: Vec<(ObjectKey, Finding)>,
}

impl Admission {
    /// The returned future keeps the state up to date. Services and Secrets are assumed to exist,
    /// because they are often applied just after the Ingress.
    pub async fn start(
        mut options: Options,
        gateway_classes: Vec<Name>,
    ) -> Result<(Arc<Self>, impl Future<Output = ()>), Error> {
        let is_cluster = matches!(options.input, super::Input::Cluster { .. });
        let mut translating = options.for_translator(Mode::PartialFiles);
        (translating.mode, translating.routing.filters_by_class) = (Mode::PartialFiles, is_cluster);
        options.reads_only_routes = true;
        let source = Source::open(&options).await?;
        install::use_own_namespace(&source, &mut translating.routing);
        let state = State {
            store: Store::default(),
            translator: Translator::new(translating),
            errors: BTreeMap::new(),
            gateway_classes,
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
                    Source::Files(files) => {
                        super::follow_files(*files, sender, Arc::default()).await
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
        let mut review = AdmissionResult {
            new_errors: state.forbidden_gateway_classes(&object),
            warnings: Vec::new(),
        };
        let translator = &mut state.translator;
        translator.begin_dry_run();
        let reports = system::translate(translator, vec![(key.clone(), Some(object))], now).reports;
        translator.end_dry_run();
        system::translate(translator, vec![(key.clone(), stored)], now);
        for (owner, report) in reports {
            let known = state.errors.get(&owner).into_iter().flatten();
            let known: BTreeSet<_> = known.map(|old| &old.message).collect();
            for finding in report.into_iter().flat_map(|report| report.findings) {
                let is_new = finding.is_error() && !known.contains(&finding.message);
                review.add(&key, &owner, finding, is_new);
            }
        }
        // The object's own warnings come first, because only a few are shown.
        review.warnings.sort_by_key(|(owner, _)| *owner != key);
        review
    }
}

impl AdmissionResult {
    fn add(&mut self, key: &ObjectKey, owner: &ObjectKey, finding: Finding, is_new_error: bool) {
        let (is_own, waits) = (
            owner == key,
            WAITS_FOR_ANOTHER_OBJECT.contains(&finding.reason),
        );
        let list = match finding.reason {
            // A host's owner is free to stop sharing it.
            HOST_NOT_OWNED if !is_own => return,
            // Another install may serve the target, and Gateway API is not read.
            "TargetNotServed" => return,
            // A ReferenceGrant may allow the auth server.
            "RefNotPermitted" if finding.field.starts_with("spec.externalAuth") => return,
            // Otherwise any tenant could block a mandatory policy with a route that it would refuse.
            _ if is_new_error && !is_own && key.kind == Kind::RoutePolicy => &mut self.warnings,
            _ if is_new_error && !waits => &mut self.new_errors,
            _ if is_own && finding.severity > Severity::Note => &mut self.warnings,
            _ => return,
        };
        list.push((owner.clone(), finding));
    }
}

impl State {
    fn forbidden_gateway_classes(&self, object: &Object) -> Vec<(ObjectKey, Finding)> {
        let (Object::RoutePolicy(policy), key) = (object, object.key()) else {
            return Vec::new();
        };
        let targets = policy.spec.target_refs.iter().enumerate();
        let ours = targets.filter(|(_, target)| {
            target.kind == Kind::GatewayClass && self.gateway_classes.contains(&target.name)
        });
        let errors = ours.filter_map(|(index, target)| {
            let error = self.translator.check_policy_target(key, target).err()?;
            Some((
                key.clone(),
                error.at(format!("spec.targetRefs[{index}]"), 0),
            ))
        });
        errors.collect()
    }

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
