//! Reads RoutePolicies. The policies in the install's own namespace may cover every route, so they
//! are read even if that namespace is not watched, with the Secrets and Services that they may name.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::SetOnce;

use super::collection::Collection;
use super::secrets::{self, VersionEvent};
use super::watch::Watcher;
use super::{Cluster, ReadError, Visible, after_first};
use crate::api::Kind;
use crate::model::Name;
use crate::source::Update;

pub(super) struct PolicyWatches<'a> {
    /// The first list of each collection.
    pub lists: Vec<Update>,
    pub updates: BoxStream<'a, Update>,
    pub secret_versions: BoxStream<'a, VersionEvent>,
}

impl Cluster {
    /// Returns when the policies have been listed. An unwatched namespace's Secrets and Services are
    /// read only once it has a policy, so an install without one needs no rights for them.
    pub(super) async fn follow_policies<'a>(
        &'a self,
        watcher: &'a Watcher,
        watched: Vec<Collection>,
    ) -> PolicyWatches<'a> {
        let (own, has_policies) = (&self.own_namespace, Arc::new(SetOnce::new()));
        let unwatched = self.unwatched_policies(own).map(|collection| {
            let has_policies = has_policies.clone();
            let updates = self.updates(watcher, collection.required());
            let note = move |update: &Update| {
                if has_objects(update) {
                    let _ = has_policies.set(());
                }
            };
            updates.inspect(note).boxed()
        });
        let watched = watched.into_iter().map(|one| self.updates(watcher, one));
        let (mut lists, policies) = after_first(watched.chain(unwatched)).await;

        let services = self.services_of(own);
        let secrets = self.options.fetched.iter();
        let secrets = secrets.map(|kind| Collection::of(*kind, Some(own)).metadata_only());
        let follow_services = move |one| self.updates(watcher, one);
        let follow_secrets = move |one| secrets::watch(watcher, one);
        if !has_policies.initialized() {
            // These are not required, or a new policy could make every replica unready at once. A
            // policy whose Secret or Service cannot be read refuses its targets.
            let services = once_set(has_policies.clone(), services, follow_services);
            return PolicyWatches {
                lists,
                updates: stream::select(policies, services).boxed(),
                secret_versions: once_set(has_policies, Vec::from_iter(secrets), follow_secrets),
            };
        }
        let services = services.into_iter().map(Collection::required);
        let secrets = secrets.map(Collection::required);
        let ((more_lists, services), (_, secret_versions)) = tokio::join!(
            after_first(services.map(follow_services)),
            after_first(secrets.map(follow_secrets))
        );
        lists.extend(more_lists);
        PolicyWatches {
            lists,
            updates: stream::select(policies, services).boxed(),
            secret_versions: secret_versions.boxed(),
        }
    }

    /// Lists an install's policies once, unless [`Self::read_visible`] has tried to. Returns `None` if
    /// the account may not list them, because a tenant must still be able to check its own routes.
    pub async fn read_policies_of(&self, install: &Name) -> Result<Option<Update>, ReadError> {
        let mut visible = Visible::default();
        let forbidden = self
            .add(self.unwatched_policies(install), &mut visible)
            .await?;
        if !visible.objects.is_empty() {
            self.add(self.services_of(install), &mut visible).await?;
        }
        let updates = visible.objects.into_iter().map(Update::Apply);
        Ok(forbidden
            .is_empty()
            .then(|| Update::Batch(updates.collect())))
    }

    fn unwatched_policies(&self, namespace: &Name) -> Option<Collection> {
        (self.options.kinds.contains(&Kind::RoutePolicy) && self.options.is_outside(namespace))
            .then(|| Collection::of(Kind::RoutePolicy, Some(namespace)))
    }

    /// The kinds that say how to reach the namespace's Services, unless they are read already.
    fn services_of(&self, namespace: &Name) -> Vec<Collection> {
        let gateways = self.options.gateway_services.as_ref();
        let has_services = gateways.is_some_and(|one| one.template.namespace == *namespace);
        let kinds = [Kind::Service, Kind::EndpointSlice, Kind::BackendTlsPolicy].into_iter();
        kinds
            .filter(|kind| self.options.kinds.contains(kind))
            .filter(|kind| !(has_services && *kind == Kind::Service))
            .map(|kind| Collection::of(kind, Some(namespace)))
            .collect()
    }
}

fn has_objects(update: &Update) -> bool {
    match update {
        Update::Apply(_) => true,
        Update::Replace { objects, .. } => !objects.is_empty(),
        Update::Batch(updates) => updates.iter().any(has_objects),
        _ => false,
    }
}

/// Starts to follow the collections when `signal` is set.
fn once_set<'a, T: 'static>(
    signal: Arc<SetOnce<()>>,
    collections: Vec<Collection>,
    follow: impl Fn(Collection) -> BoxStream<'static, T> + Send + 'a,
) -> BoxStream<'a, T> {
    let start = async move {
        signal.wait().await;
        stream::select_all(collections.into_iter().map(follow))
    };
    stream::once(start).flatten().boxed()
}
