//! Finds the Services that select a sidecar's pod. They can change while the pod runs, and so can
//! the pod's labels.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::RoutePolicies;
use crate::api::{ObjectKey, RoutePolicy, Service};
use crate::translate::core::inputs::{Cache, Inputs};
use crate::translate::{OwnServices, PodLabels};

#[derive(Default)]
pub(in crate::translate) struct Selection {
    labels: Option<PodLabels>,
    /// Includes the policies of other Services, because such a Service may come to select the pod.
    policies: BTreeMap<ObjectKey, Arc<RoutePolicy>>,
    is_stale: bool,
}

impl Selection {
    pub(in crate::translate) fn set_labels(&mut self, labels: PodLabels) {
        (self.labels, self.is_stale) = (Some(labels), true);
    }

    pub(in crate::translate) fn set_policy(
        &mut self,
        key: &ObjectKey,
        policy: Option<Arc<RoutePolicy>>,
    ) {
        match policy {
            Some(policy) => self.policies.insert(key.clone(), policy),
            None => self.policies.remove(key),
        };
        self.is_stale = true;
    }

    pub(in crate::translate) fn note_service_edit(&mut self) {
        self.is_stale = true;
    }

    /// Returns whether the sidecar's own Services have changed.
    pub(in crate::translate) fn update(
        &mut self,
        cache: &mut Cache,
        policies: &mut RoutePolicies,
    ) -> bool {
        let is_stale = std::mem::take(&mut self.is_stale);
        let own = cache.options.routing.own_services.as_ref();
        let Some((old, labels)) = own.zip(self.labels.as_ref()).filter(|_| is_stale) else {
            return false;
        };
        let selecting = Some(self.selecting(old, labels, cache.inputs()));
        if selecting == old.selecting {
            return false;
        }
        let new = OwnServices {
            selecting,
            ..OwnServices::clone(old)
        };
        for (key, policy) in &self.policies {
            let is_ours = new.are_targeted_by(policy);
            policies.set(key.clone(), is_ours.then(|| policy.clone()));
        }
        cache.options.routing.own_services = Some(new.into());
        true
    }

    fn selecting(
        &self,
        own: &OwnServices,
        labels: &PodLabels,
        inputs: Inputs<'_>,
    ) -> BTreeSet<ObjectKey> {
        let selects = |service: &&Service| {
            let mut selector = service.selector.iter();
            service.meta.key.namespace == own.namespace
                && service.external_name.is_none()
                && !service.selector.is_empty()
                && selector.all(|(name, value)| labels.get(name) == Some(value))
        };
        // Callers still reach the pod's address after a Service is deleted or its file is lost.
        let is_kept = |key: &&ObjectKey| {
            let mut policies = self.policies.values();
            inputs.services.get(key).is_none()
                && (!inputs.is_cluster() || policies.any(|policy| targets(policy, key)))
        };
        let kept = own.selecting.iter().flatten().filter(is_kept);
        let found = inputs.services.all().filter(selects);
        let found = found.map(|service| &service.meta.key);
        found.chain(kept).cloned().collect()
    }
}

fn targets(policy: &RoutePolicy, service: &ObjectKey) -> bool {
    let mut targets = policy.spec.target_refs.iter();
    targets.any(|target| target.key(&policy.meta.key) == *service)
}
