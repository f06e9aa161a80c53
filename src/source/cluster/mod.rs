//! A Kubernetes cluster as the source of objects.

pub(crate) mod client;
pub(crate) mod collection;
mod discovery;
pub(crate) mod failure_events;
#[cfg(test)]
pub(crate) mod fake_api;
pub(crate) mod host_record;
mod installs;
pub(crate) mod json;
mod names;
mod options;
mod page;
mod policies;
mod polled_secrets;
pub(crate) mod queue;
pub(crate) mod rest;
mod secrets;
mod token_file;
mod visible;
pub(crate) mod watch;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use kube::Client;
use tokio::sync::{SetOnce, mpsc};

pub use client::ConnectError;
pub use host_record::host_record_in;
pub use installs::{Install, SETTINGS_ANNOTATION};
pub use names::{NamespacedName, parse_address, parse_name};
pub use options::{GatewayServiceOptions, MAX_EVENT_RENEWAL, Options, Publish, WriteOptions};
pub use visible::{ReportedEvent, Visible};

use super::{CoalescingQueue, Update};
use crate::api::{Kind, Object, ObjectKey, Secret};
use crate::model::Name;
use crate::telemetry::ControlState;
use client::CallError;
use collection::Collection;
use discovery::Discovery;
use host_record::HostRecord;
use json::Json;

use watch::{Event, Watcher};

/// How long the first sync waits for Nodes. Without Nodes, traffic is still served but may cross
/// zones.
const NODE_WAIT: Duration = Duration::from_secs(3);

pub struct Cluster {
    pub(crate) client: Client,
    discovery: Arc<Discovery>,
    context: Option<String>,
    own_namespace: Name,
    pub(crate) options: Options,
    pub(crate) host_record: Option<HostRecord>,
    /// Set when every watch has listed.
    pub(crate) synced: SetOnce<()>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {what}: {cause}")]
pub struct ReadError {
    what: String,
    cause: CallError,
}

impl Cluster {
    /// Reads the credentials. The API server need not be up yet.
    pub async fn connect(options: Options) -> Result<Self, ConnectError> {
        let (client, context) = client::connect(options.context.as_deref()).await?;
        let of_pod = std::env::var("POD_NAMESPACE").ok();
        let of_pod = of_pod.and_then(|text| parse_name(&text).ok().map(Name::from));
        let own_namespace = options.own_namespace.clone().or(of_pod);
        Ok(Self {
            own_namespace: own_namespace.unwrap_or_else(|| client.default_namespace().into()),
            host_record: HostRecord::new(&options, client.default_namespace()),
            client,
            discovery: Arc::default(),
            context,
            options,
            synced: SetOnce::new(),
        })
    }

    /// The kubeconfig's context in use, or `None` for a pod's service account.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// The install's namespace, if this process is a part of the install.
    pub fn own_namespace(&self) -> &Name {
        &self.own_namespace
    }

    /// Sends every object and then every change, until the control loop has gone.
    ///
    /// In `wanted_secrets`, `true` means that a Secret is now referenced. Each `true` is answered with
    /// an `Apply` or a `Delete`, even if the Secret was sent before, and later changes follow.
    /// `false` means that the control loop has dropped the Secret.
    pub async fn follow(
        &self,
        updates: mpsc::Sender<Update>,
        wanted_secrets: &CoalescingQueue<bool>,
        state: Arc<ControlState>,
    ) {
        let watcher = self.watcher(state);
        let (policies, others): (Vec<_>, Vec<_>) =
            (self.collections()).partition(|one| one.kind == Kind::RoutePolicy);
        let objects = others.into_iter().map(|one| self.updates(&watcher, one));
        let versions = secrets::collections(&self.options).map(|one| secrets::watch(&watcher, one));
        // The Secrets' lists are dropped: none is wanted before `Synced`, so each fetch is newer.
        let ((mut lists, objects), (_, versions), (first_nodes, nodes), (record, owners)) = tokio::join!(
            after_first(objects),
            after_first(versions),
            self.follow_nodes(&watcher),
            host_record::follow(self.host_record.as_ref(), &watcher)
        );
        // Policies are listed last, so that no route is newer than the policies that cover it.
        let policies = self.follow_policies(&watcher, policies).await;
        let objects = stream::select(objects, policies.updates);
        let versions = stream::select(versions, policies.secret_versions);
        lists.extend(first_nodes.into_iter().chain(record).chain(policies.lists));
        let _ = self.synced.set(());

        let forward = async {
            let first = stream::iter([Update::Batch(lists), Update::Synced]);
            let mut all = first.chain(stream::select(objects, stream::select(nodes, owners)));
            while let Some(update) = all.next().await
                && updates.send(update).await.is_ok()
            {}
        };
        let answer_secrets = async {
            match self.options.is_edge() {
                true => secrets::follow(&self.client, versions, wanted_secrets, &updates).await,
                false if self.options.policy_namespace.is_some() => {
                    polled_secrets::follow(&self.client, wanted_secrets, &updates).await
                }
                false => secrets::report_unreadable(wanted_secrets, &updates).await,
            }
        };
        tokio::select! {
            () = forward => {}
            () = answer_secrets => {}
        }
    }

    /// Returns the first list of Nodes, if it arrives in time, and a stream of later changes.
    async fn follow_nodes(
        &self,
        watcher: &Watcher,
    ) -> (Option<Update>, BoxStream<'static, Update>) {
        if self.options.topology_labels.is_empty() {
            return (None, stream::empty().boxed());
        }
        let nodes = Collection::of(Kind::Node, None).metadata_only().optional();
        let mut updates = self.updates(watcher, nodes);
        let first = tokio::time::timeout(NODE_WAIT, updates.next()).await;
        (first.ok().flatten(), updates)
    }

    fn updates(&self, watcher: &Watcher, collection: Collection) -> BoxStream<'static, Update> {
        let (kind, namespace) = (collection.kind, collection.namespace.clone());
        let only_key = collection.only_key();
        let events = watcher.watch(collection, self.decoder(kind));
        let updates = events.map(move |event| match event {
            // Another watch may cover the rest of the namespace.
            Event::Listed(mut objects) if let Some(key) = &only_key => {
                (objects.pop()).map_or_else(|| Update::Delete(key.clone()), Update::Apply)
            }
            Event::Listed(objects) => Update::Replace {
                kind,
                namespace: namespace.clone(),
                objects,
            },
            Event::Applied(object) => Update::Apply(object),
            Event::Deleted(object) => Update::Delete(object.key().clone()),
        });
        updates.boxed()
    }

    fn decoder(&self, kind: Kind) -> impl Fn(Json) -> Option<Object> + use<> {
        let labels = self.options.topology_labels.clone();
        move |json| {
            let mut object = json.decode(kind)?;
            object.retain_topology(&labels);
            Some(object)
        }
    }

    /// Fetches each Secret. Many users who may read Ingresses may not read Secrets, so a 403
    /// affects only that Secret.
    pub async fn read_secrets(&self, keys: Vec<ObjectKey>) -> Result<Update, ReadError> {
        let fetches = stream::iter(keys).map(|key| async {
            match secrets::fetch(&self.client, &key).await {
                Ok(secret) => Ok(secret.map_or(Update::Delete(key), Update::Apply)),
                Err(cause) if cause.code() == Some(403) => {
                    Ok(Update::Apply(Object::Secret(Secret::hidden(key).into())))
                }
                Err(cause) => Err(ReadError {
                    what: key.to_string(),
                    cause,
                }),
            }
        });
        fetches
            .buffered(secrets::CONCURRENT_FETCHES)
            .try_collect()
            .await
            .map(Update::Batch)
    }

    pub(crate) fn watcher(&self, state: Arc<ControlState>) -> Watcher {
        let (client, discovery) = (self.client.clone(), self.discovery.clone());
        Watcher {
            client,
            discovery,
            state,
        }
    }

    fn collections(&self) -> impl Iterator<Item = Collection> + use<> {
        let options = &self.options;
        let kinds = options.kinds.iter();
        let mut all = Vec::from_iter(kinds.flat_map(|&kind| options.collections_of(kind)));
        let is_outside = |service: &&NamespacedName| options.is_outside(&service.namespace);
        let template = options.gateway_services.as_ref().map(|one| &one.template);
        let home = template
            .filter(is_outside)
            .map(|template| &template.namespace);
        all.extend(home.map(|home| Collection::of(Kind::Service, Some(home))));
        if let Some(service) = options.internal_service.as_ref().filter(is_outside)
            && home != Some(&service.namespace)
        {
            all.push(Collection::one(Kind::Service, service));
        }
        if let Some(config_map) = &options.config_map {
            all.push(Collection::one(Kind::ConfigMap, config_map));
        }
        if let Some(namespace) = &options.policy_namespace {
            all.push(Collection::of(Kind::RoutePolicy, Some(namespace)));
            let services = Collection::of(Kind::Service, Some(namespace));
            all.extend(options.is_outside(namespace).then_some(services));
        }
        let is_edge = options.is_edge();
        all.into_iter()
            .map(move |one| match is_optional(one.kind, is_edge) {
                true => one.optional(),
                false => one.required(),
            })
    }
}

/// Whether it is safe to serve without a kind. Without a policy, its targets would be unprotected.
/// Without a route, its requests would go to a less specific route.
fn is_optional(kind: Kind, is_edge: bool) -> bool {
    match kind {
        // A route is refused if it names an object that cannot be read.
        Kind::Foreign(kind) => !kind.is_policy(),
        // A sidecar has no wider route, so it answers 404.
        Kind::TrafficRoute => !is_edge,
        // Without its routes, a sidecar calls a Service directly.
        Kind::HttpRoute | Kind::GrpcRoute => !is_edge,
        // `check` says that it has not seen ingress-nginx's flags.
        Kind::Deployment | Kind::DaemonSet => true,
        _ => false,
    }
}

/// The first item of every stream, and then the rest of them merged.
async fn after_first<T>(
    streams: impl Iterator<Item = BoxStream<'static, T>>,
) -> (Vec<T>, impl Stream<Item = T> + Unpin) {
    let started = join_all(streams.map(StreamExt::into_future)).await;
    let (first, rest): (Vec<_>, Vec<_>) = started.into_iter().unzip();
    (
        first.into_iter().flatten().collect(),
        stream::select_all(rest),
    )
}
