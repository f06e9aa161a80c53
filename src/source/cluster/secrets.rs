//! Fetches each referenced Secret, and fetches it again when a metadata watch shows a change.
//! Nothing is kept of other Secrets. ConfigMaps are handled the same way, and "Secret" in this file
//! includes them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use kube::Client;
use kube::api::GetParams;
use kube::core::Request;
use tokio::sync::mpsc;

use super::client::CallError;
use super::collection::Collection;
use super::json::Json;
use super::queue::Queue;
use super::rest::{path_of, send};
use super::watch::Event;
use super::{NamespacedName, Options};
use crate::api::{Kind, Object, ObjectKey};
use crate::model::Name;
use crate::source::{Mailbox, Update};

pub(super) const CONCURRENT_FETCHES: usize = 8;

/// A Secret and its resource version.
pub(super) type SecretVersion = (ObjectKey, Name);

/// The Secrets that one watch covers.
#[derive(Clone)]
pub(super) enum Scope {
    Namespace(Kind, Option<Name>),
    One(NamespacedName),
}

impl Scope {
    pub(super) fn all(options: &Options) -> impl Iterator<Item = Self> {
        let namespaces = options.scopes();
        let mut all = Vec::new();
        for &kind in &options.fetched {
            all.extend(
                namespaces
                    .iter()
                    .map(|namespace| Self::Namespace(kind, namespace.clone())),
            );
            match kind {
                Kind::Secret => all.extend(
                    options
                        .default_certificate
                        .clone()
                        .filter(|secret| options.is_outside(&secret.namespace))
                        .map(Self::One),
                ),
                _ => all.extend(
                    (options
                        .config_namespaces
                        .iter()
                        .filter(|one| options.is_outside(one)))
                    .map(|one| Self::Namespace(kind, Some(one.clone()))),
                ),
            }
        }
        all.into_iter()
    }

    pub(super) fn collection(&self) -> Collection {
        let collection = match self {
            Self::Namespace(Kind::Secret, namespace) => {
                Collection::of(Kind::Secret, namespace.as_deref())
                    .fields("type!=helm.sh/release.v1".to_owned())
            }
            Self::Namespace(kind, namespace) => Collection::of(*kind, namespace.as_deref()),
            Self::One(secret) => {
                Collection::of(Kind::Secret, Some(&secret.namespace)).named(&secret.name)
            }
        };
        collection.metadata_only()
    }

    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Namespace(kind, _) => *kind,
            Self::One(_) => Kind::Secret,
        }
    }

    fn covers(&self, key: &ObjectKey) -> bool {
        match self {
            _ if key.kind != self.kind() => false,
            Self::Namespace(_, namespace) => namespace.as_ref().is_none_or(|n| *n == key.namespace),
            Self::One(secret) => secret.namespace == key.namespace && secret.name == key.name,
        }
    }
}

pub(super) fn secret_version(kind: Kind, secret: Json) -> Option<SecretVersion> {
    let (namespace, name) = (secret.metadata("namespace"), secret.metadata("name"));
    let key = ObjectKey::new(kind, namespace, name);
    Some((key, secret.metadata("resourceVersion").into()))
}

/// Runs until the control loop has gone.
pub(super) async fn follow(
    client: &Client,
    mut versions: impl Stream<Item = (Scope, Event<SecretVersion>)> + Unpin,
    desired: &Mailbox<bool>,
    updates: &mpsc::Sender<Update>,
) {
    let mut secrets = Secrets {
        wanted: BTreeMap::new(),
        queue: Queue::new(CONCURRENT_FETCHES),
    };
    let mut fetches = FuturesUnordered::new();
    loop {
        tokio::select! {
            desired = desired.take() => secrets.set_wanted(desired),
            Some((scope, event)) = versions.next() => secrets.observe(&scope, event),
            key = secrets.queue.start() => match secrets.wanted.contains_key(&key) {
                true => fetches.push(async move { (fetch(client, &key).await, key) }),
                false => secrets.queue.finish(&key),
            },
            Some((result, key)) = fetches.next() => {
                if let Some(update) = secrets.fetched(key, result)
                    && updates.send(update).await.is_err()
                {
                    return;
                }
            }
        }
    }
}

/// `None` if there is no such Secret.
pub(super) async fn fetch(client: &Client, key: &ObjectKey) -> Result<Option<Object>, CallError> {
    // The name is a tenant's text, and is about to be part of a URL.
    if NamespacedName::new(&key.namespace, &key.name).is_err() {
        return Ok(None);
    }
    let secrets = Request::new(path_of(key.kind, Some(&key.namespace)));
    match send(client, secrets.get(&key.name, &GetParams::default())).await {
        Ok(secret) => Ok(secret.decode(key.kind)),
        Err(error) if error.code() == Some(404) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Reports every Secret as unreadable, so that a process without permission to read Secrets does
/// not wait for them.
pub(super) async fn decline(desired: &Mailbox<bool>, updates: &mpsc::Sender<Update>) {
    loop {
        for (key, _) in desired
            .take()
            .await
            .into_iter()
            .filter(|(_, is_wanted)| *is_wanted)
        {
            let secret =
                crate::api::Secret::unreadable(key, "only `gunwale ingress` reads Secrets");
            if updates
                .send(Update::Apply(Object::Secret(secret.into())))
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

struct Secrets {
    /// The version of each Secret that was last sent, if any.
    wanted: BTreeMap<ObjectKey, Option<Name>>,
    queue: Queue,
}

impl Secrets {
    fn set_wanted(&mut self, desired: BTreeMap<ObjectKey, bool>) {
        for (key, is_wanted) in desired {
            if is_wanted {
                self.queue.push(&key, Duration::ZERO);
                self.wanted.insert(key, None);
            } else {
                self.wanted.remove(&key);
            }
        }
    }

    fn observe(&mut self, scope: &Scope, event: Event<SecretVersion>) {
        match event {
            Event::Applied((key, version)) => self.compare(&key, Some(&version)),
            Event::Deleted((key, _)) => self.compare(&key, None),
            Event::Listed(versions) => {
                let versions: BTreeMap<_, _> = versions.into_iter().collect();
                let covered = self.wanted.keys().filter(|key| scope.covers(key));
                for key in covered.cloned().collect::<Vec<_>>() {
                    self.compare(&key, versions.get(&key));
                }
            }
        }
    }

    fn compare(&mut self, key: &ObjectKey, version: Option<&Name>) {
        // A fetch that is under way may have read the Secret before this change.
        if let Some(sent) = self.wanted.get(key)
            && (sent.as_ref() != version || self.queue.is_running(key))
        {
            self.queue.push(key, Duration::ZERO);
        }
    }

    fn fetched(
        &mut self,
        key: ObjectKey,
        result: Result<Option<Object>, CallError>,
    ) -> Option<Update> {
        match result {
            Ok(secret) => {
                self.queue.finish(&key);
                let version = secret
                    .as_ref()
                    .and_then(|s| s.meta().resource_version.clone());
                *self.wanted.get_mut(&key)? = version;
                Some(secret.map_or(Update::Delete(key), Update::Apply))
            }
            // No update is sent, even for a 403. A new replica then stays unready, so it cannot
            // replace a replica that has the certificate.
            Err(error) => {
                if self.queue.retry(&key) {
                    tracing::warn!("cannot fetch {key}, retrying: {error}");
                }
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::super::fake_api::{FakeApi, status};
    use super::*;

    struct Fixture {
        api: FakeApi,
        desired: Arc<Mailbox<bool>>,
        versions: mpsc::Sender<Event<SecretVersion>>,
        updates: mpsc::Receiver<Update>,
    }

    impl Fixture {
        async fn wanting(name: &str) -> Self {
            let api = FakeApi::start().await;
            let desired = Arc::new(Mailbox::default());
            desired.post(key(name), true);
            let (versions, mut events) = mpsc::channel(1);
            let events = futures_util::stream::poll_fn(move |cx| events.poll_recv(cx));
            let events = events.map(|event| (Scope::Namespace(Kind::Secret, None), event));
            let (sender, updates) = crate::source::channel();
            let (client, mailbox) = (api.client.clone(), desired.clone());
            tokio::spawn(async move { follow(&client, events, &mailbox, &sender).await });
            Self {
                api,
                desired,
                versions,
                updates,
            }
        }

        async fn see(&self, event: Event<SecretVersion>) {
            self.versions.send(event).await.unwrap();
            // There is room again once the event has been taken.
            drop(self.versions.reserve().await);
        }

        /// The version in the next update, or `None` if it is a deletion.
        async fn next_version(&mut self) -> Option<String> {
            match self.updates.recv().await.unwrap() {
                Update::Apply(secret) => secret.meta().resource_version.as_deref().map(Into::into),
                Update::Delete(_) => None,
                other => panic!("unexpected {other:?}"),
            }
        }
    }

    fn key(name: &str) -> ObjectKey {
        ObjectKey::new(Kind::Secret, "shop", name)
    }

    fn secret(version: &str) -> Value {
        json!({"metadata": {"namespace": "shop", "name": "tls", "resourceVersion": version}})
    }

    #[tokio::test]
    async fn a_failed_fetch_is_retried_and_is_not_an_absence() {
        let mut f = Fixture::wanting("tls").await;
        f.api
            .expect("/shop/secrets/tls")
            .await
            .respond(403, status(403));
        f.api
            .expect("/shop/secrets/tls")
            .await
            .respond(200, secret("1"));
        assert_eq!(f.next_version().await.as_deref(), Some("1"));
    }

    #[tokio::test]
    async fn only_wanted_secrets_that_changed_are_fetched() {
        let mut f = Fixture::wanting("tls").await;
        f.api.expect("/secrets/tls").await.respond(200, secret("1"));
        f.next_version().await;
        f.see(Event::Applied((key("other"), "2".into()))).await;
        f.see(Event::Listed(vec![(key("tls"), "1".into())])).await;
        f.desired.post(key("new"), true);
        f.api.expect("/secrets/new").await.respond(404, status(404));
        assert_eq!(f.next_version().await, None);

        f.see(Event::Listed(Vec::new())).await;
        f.api.expect("/secrets/tls").await.respond(404, status(404));
        assert_eq!(f.next_version().await, None);
    }

    #[tokio::test]
    async fn a_deletion_during_a_fetch_is_not_lost() {
        let mut f = Fixture::wanting("tls").await;
        let slow = f.api.expect("/secrets/tls").await;
        f.see(Event::Deleted((key("tls"), "2".into()))).await;
        slow.respond(200, secret("1"));
        f.api.expect("/secrets/tls").await.respond(404, status(404));
        assert_eq!(f.next_version().await.as_deref(), Some("1"));
        assert_eq!(f.next_version().await, None);
    }

    #[tokio::test]
    async fn a_name_cannot_reach_another_namespace() {
        let mut f = Fixture::wanting("../../other/secrets/tls").await;
        tokio::select! {
            update = f.updates.recv() => assert!(matches!(update, Some(Update::Delete(_)))),
            _ = f.api.expect("") => panic!("the name was sent to the API server"),
        }
    }
}
