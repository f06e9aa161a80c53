//! Follows one collection for ever: list, watch, and recover from whatever goes wrong.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use kube::Client;
use kube::core::WatchEvent;
use tokio::time::{Instant, sleep, timeout};

use super::client::{CallError, call};
use super::collection::Collection;
use super::discovery::Discovery;
use super::json::Json;
use crate::api::Kind;
use crate::source::backoff::backoff;
use crate::telemetry::{ControlState, LastSync, Source, WatchErrors};

/// The server is asked to end each watch this soon, so that a longer silence shows a dead
/// connection. The next watch resumes where the last one ended.
const WATCH_SECONDS: std::ops::Range<u32> = 25..40;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS.end as u64 + 5);
/// A watch that lasts this long has worked, even if nothing happened.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);
/// After this many failures, list again. Our resource version may be the cause, as when etcd has
/// been restored.
const FAILURES_PER_LIST: u32 = 4;

#[derive(Debug, PartialEq)]
pub(crate) enum Event<T> {
    /// Every existing object. This event always comes first. An object that is missing from a later
    /// list was deleted.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
}

impl<K: Ord, V> Event<(K, V)> {
    pub(crate) fn apply_to(self, map: &mut BTreeMap<K, V>) {
        match self {
            Self::Listed(entries) => *map = entries.into_iter().collect(),
            Self::Applied((key, value)) => drop(map.insert(key, value)),
            Self::Deleted((key, _)) => drop(map.remove(&key)),
        }
    }
}

/// Starts watches, and counts their errors.
#[derive(Clone)]
pub(crate) struct Watcher {
    pub(crate) client: Client,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) state: Arc<ControlState>,
}

impl Watcher {
    /// A stream that never ends. Objects for which `decode` gives `None` are left out.
    pub(crate) fn watch<T: Send + 'static>(
        &self,
        collection: Collection,
        decode: impl Fn(Json) -> Option<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Event<T>> {
        let watch = Watch::new(self.clone(), collection, decode);
        stream::unfold(watch, |mut watch| async {
            Some((watch.next().await, watch))
        })
        .boxed()
    }
}

struct Watch<D> {
    watcher: Watcher,
    collection: Collection,
    decode: D,
    position: Position,
    last_sync: LastSync,
    errors: WatchErrors,
    silence_limit: Duration,
    failures: u32,
    last_error: String,
    /// `None` until a list has been sent. Then, whether it was a real list or a stand-in for an
    /// error.
    last_list_was_real: Option<bool>,
}

enum Position {
    Unlisted,
    At(String),
    Watching {
        version: String,
        events: BoxStream<'static, kube::Result<WatchEvent<Json>>>,
        opened: Instant,
        has_delivered: bool,
    },
}

impl<T, D: Fn(Json) -> Option<T>> Watch<D> {
    fn new(watcher: Watcher, collection: Collection, decode: D) -> Self {
        Self {
            last_sync: watcher.state.staleness.track(),
            errors: watcher.state.source_errors.track(),
            watcher,
            collection,
            decode,
            position: Position::Unlisted,
            silence_limit: SILENCE_LIMIT,
            failures: 0,
            last_error: String::new(),
            last_list_was_real: None,
        }
    }

    async fn next(&mut self) -> Event<T> {
        loop {
            match self.step().await {
                Ok(Some(event)) => return event,
                Ok(None) => {}
                // Upgraded CRDs may serve the kind in another version, so only a new list can tell.
                Err(error)
                    if error.code() == Some(404)
                        && self.collection.kind.is_custom()
                        && !matches!(self.position, Position::Unlisted) =>
                {
                    self.fail(&error);
                    self.position = Position::Unlisted;
                    sleep(backoff(self.failures)).await;
                }
                Err(error) => {
                    self.fail(&error);
                    self.track_permission(&error);
                    self.track_unread_policies(&error).await;
                    if self.means_empty_list(&error) {
                        (self.position, self.last_list_was_real) =
                            (Position::Unlisted, Some(false));
                        return Event::Listed(Vec::new());
                    }
                    sleep(backoff(self.failures)).await;
                }
            }
        }
    }

    async fn step(&mut self) -> Result<Option<Event<T>>, CallError> {
        let (client, discovery) = (&self.watcher.client, &self.watcher.discovery);
        match &mut self.position {
            Position::Unlisted => {
                let list = self.collection.list(client, discovery, &self.decode);
                let (objects, version) = list.await?;
                let permission = self.collection.permission();
                self.watcher
                    .state
                    .missing_permissions
                    .lock()
                    .remove(&permission);
                self.set_unread(false);
                (self.position, self.last_list_was_real) = (Position::At(version), Some(true));
                self.last_sync.update();
                Ok(Some(Event::Listed(objects)))
            }
            Position::At(version) => {
                let request = self.collection.watch(version, fastrand::u32(WATCH_SECONDS));
                let request = request.map_err(kube::Error::BuildRequest)?;
                let events = call(client.request_events(request)).await?;
                self.errors.clear();
                self.position = Position::Watching {
                    version: std::mem::take(version),
                    events: events.boxed(),
                    opened: Instant::now(),
                    has_delivered: false,
                };
                Ok(None)
            }
            Position::Watching {
                version,
                events,
                opened,
                has_delivered,
            } => {
                let next = timeout(self.silence_limit, events.next()).await;
                let (object, event): (_, fn(T) -> Event<T>) =
                    match next.map_err(|_| CallError::Timeout)?.transpose()? {
                        Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                            (object, Event::Applied)
                        }
                        Some(WatchEvent::Deleted(object)) => (object, Event::Deleted),
                        Some(WatchEvent::Bookmark(bookmark)) => {
                            *version = bookmark.metadata.resource_version;
                            self.last_sync.update();
                            return Ok(None);
                        }
                        Some(WatchEvent::Error(status)) => {
                            return Err(kube::Error::Api(status).into());
                        }
                        None if *has_delivered || opened.elapsed() >= HEALTHY_AFTER => {
                            self.position = Position::At(std::mem::take(version));
                            self.recover();
                            return Ok(None);
                        }
                        None => return Err(CallError::Other("the watch ended at once".into())),
                    };
                object.metadata("resourceVersion").clone_into(version);
                *has_delivered = true;
                self.recover();
                Ok((self.decode)(object).map(event))
            }
        }
    }

    /// Whether the error means an empty list. An absent CRD has no objects. A 403 means an empty
    /// list only for an optional kind. If permission is lost later, the known objects are kept.
    fn means_empty_list(&self, error: &CallError) -> bool {
        self.collection.kind.is_custom()
            && match (error.code(), self.last_list_was_real) {
                (Some(404), None | Some(true)) => true,
                (Some(403), None) => self.collection.is_optional,
                _ => false,
            }
    }

    /// A policy CRD that is installed later also makes the replica unready, until it may list the
    /// policies.
    fn track_permission(&self, error: &CallError) {
        let lacks_list = self
            .last_list_was_real
            .is_none_or(|is_real| !is_real && self.collection.kind.is_policy());
        let (permission, mut missing) = (
            self.collection.permission(),
            self.watcher.state.missing_permissions.lock(),
        );
        match error.code() {
            _ if !self.collection.is_required => {}
            Some(404) => drop(missing.remove(&permission)),
            Some(403) if lacks_list && missing.insert(permission.clone()) => {
                tracing::error!("not ready: grant this service account the right to {permission}");
            }
            _ => {}
        }
    }

    /// Other errors than a 403 also keep a replica unready until it has listed RoutePolicies. An
    /// outage of the API server must not have that effect on a cluster without the CRD.
    async fn track_unread_policies(&mut self, error: &CallError) {
        let (kind, watcher) = (self.collection.kind, &self.watcher);
        if kind != Kind::RoutePolicy {
            return;
        }
        let is_unread = match (error.code(), self.last_list_was_real) {
            (Some(403 | 404), _) | (_, Some(true)) => false,
            (_, None) => true,
            (_, Some(false)) if watcher.discovery.is_installed(&watcher.client, kind).await => true,
            (_, Some(false)) => return,
        };
        if self.set_unread(is_unread) && is_unread {
            tracing::error!("not ready: cannot list {}: {error}", self.collection);
        }
    }

    /// Returns whether that is a change.
    fn set_unread(&self, is_unread: bool) -> bool {
        let mut unread = self.watcher.state.unread_policies.lock();
        match is_unread {
            true => unread.insert(self.collection.to_string()),
            false => unread.remove(&self.collection.to_string()),
        }
    }

    /// A successful list is not a recovery. With permission to list but not to watch, we would
    /// retry in a tight loop.
    fn recover(&mut self) {
        self.last_sync.update();
        self.failures = 0;
        if !self.last_error.is_empty() {
            self.last_error.clear();
            tracing::info!("watching {} again", self.collection);
        }
    }

    fn fail(&mut self, error: &CallError) {
        self.errors.clear();
        if let Position::Watching { opened, .. } = self.position
            && opened.elapsed() >= HEALTHY_AFTER
        {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        let is_absent = self.collection.kind.is_custom() && error.code() == Some(404);
        if is_absent || (self.collection.is_optional && error.code() == Some(403)) {
            // The API server did respond, so the objects that we serve are as current as they can
            // be.
            self.last_sync.update();
        }
        let has_expired = error.code() == Some(410);
        self.position = match std::mem::replace(&mut self.position, Position::Unlisted) {
            _ if has_expired || self.failures.is_multiple_of(FAILURES_PER_LIST) => {
                Position::Unlisted
            }
            Position::At(version) | Position::Watching { version, .. } => Position::At(version),
            Position::Unlisted => Position::Unlisted,
        };
        if has_expired || is_absent {
            tracing::debug!("listing {} again: {error}", self.collection);
            return;
        }
        // Most sidecars have no use for routes, so the lack of that permission must raise no alert.
        if self.collection.is_optional
            && matches!(self.collection.kind, Kind::HttpRoute | Kind::GrpcRoute)
            && error.code() == Some(403)
            && self.last_list_was_real != Some(true)
        {
            if self.last_list_was_real.is_none() {
                let permission = self.collection.permission();
                tracing::info!("routes are ignored without the right to {permission}");
            }
            return;
        }
        let errors = &self.watcher.state.watch_errors;
        errors.fetch_add(1, Ordering::Relaxed);
        let error = error.to_string();
        let message = format!("cannot watch {}: {error}", self.collection);
        self.errors.set([(Source::ApiServer, message)]);
        if error != self.last_error {
            tracing::warn!("cannot watch {}, retrying: {error}", self.collection);
            self.last_error = error;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fake_api::{FakeApi, status};
    use super::*;

    /// Watches for names, which arrive on the channel.
    async fn start(
        silence_limit: Duration,
    ) -> (FakeApi, tokio::sync::mpsc::Receiver<Event<String>>) {
        let api = FakeApi::start().await;
        let name = |object: Json| Some(object.metadata("name").to_owned());
        let mut watch = Watch::new(api.watcher(), Collection::of(Kind::Service, None), name);
        watch.silence_limit = silence_limit;
        let (sender, events) = tokio::sync::mpsc::channel(8);
        tokio::spawn(async move { while sender.send(watch.next().await).await.is_ok() {} });
        (api, events)
    }

    fn object(name: &str, version: &str) -> Value {
        json!({"metadata": {"name": name, "resourceVersion": version}})
    }

    fn list(name: &str, version: &str) -> Value {
        json!({"metadata": {"resourceVersion": version}, "items": [object(name, "1")]})
    }

    fn listed(names: &[&str]) -> Option<Event<String>> {
        Some(Event::Listed(names.iter().map(|&n| n.into()).collect()))
    }

    #[tokio::test]
    async fn pages_make_one_list_and_the_watch_resumes_where_it_ended() {
        let (mut api, mut events) = start(SILENCE_LIMIT).await;
        let first = json!({"metadata": {"continue": "more"}, "items": [object("a", "1")]});
        api.expect("limit=200").await.respond(200, first);
        api.expect("continue=more")
            .await
            .respond(200, list("b", "5"));
        assert_eq!(events.recv().await, listed(&["a", "b"]));

        let deleted = json!({"type": "DELETED", "object": object("a", "6")});
        api.expect("resourceVersion=5").await.respond(200, deleted);
        assert_eq!(events.recv().await, Some(Event::Deleted("a".into())));

        let bookmark = json!({"type": "BOOKMARK", "object":
            {"apiVersion": "v1", "kind": "Service", "metadata": {"resourceVersion": "9"}}});
        api.expect("resourceVersion=6").await.respond(200, bookmark);
        api.expect("resourceVersion=9").await;
    }

    #[tokio::test]
    async fn forbidden_is_not_an_empty_list() {
        let (mut api, mut events) = start(SILENCE_LIMIT).await;
        let started = Instant::now();
        for _ in 0..3 {
            api.expect("limit=").await.respond(403, status(403));
        }
        api.expect("limit=").await.respond(200, list("a", "1"));
        assert_eq!(events.recv().await, listed(&["a"]));
        assert!(started.elapsed() >= Duration::from_millis(700));
        assert_eq!(api.state.watch_errors.load(Ordering::Relaxed), 3);
    }

    fn watch_names(
        api: &FakeApi,
        collection: Collection,
    ) -> tokio::sync::mpsc::Receiver<Event<String>> {
        let name = |object: Json| Some(object.metadata("name").to_owned());
        let mut events = api.watcher().watch(collection, name);
        let (sender, receiver) = tokio::sync::mpsc::channel(8);
        tokio::spawn(
            async move { while sender.send(events.next().await.unwrap()).await.is_ok() {} },
        );
        receiver
    }

    /// Answers a list with 403, and discovery with whether the kind is installed, until `is_done`.
    async fn forbid(
        api: &mut FakeApi,
        kind: Kind,
        is_installed: bool,
        is_done: impl Fn(&FakeApi) -> bool,
    ) {
        let [version, _, plural] = kind.resource();
        loop {
            let call = api.expect("GET /apis").await;
            let is_last = is_done(api);
            match call.line.trim_start_matches("GET /apis") {
                "" => call.respond(200, json!({"groups": [{"name": kind.group(), "versions": [{"groupVersion": version}]}]})),
                rest if rest[1..] == *version => {
                    call.respond(200, json!({"resources": [{"name": if is_installed { plural } else { "others" }}]}))
                }
                _ => call.respond(403, status(403)),
            }
            if is_last {
                return;
            }
        }
    }

    #[tokio::test]
    async fn a_forbidden_kind_is_empty_only_if_its_crd_is_absent() {
        let policies = Kind::foreign().filter(|kind| kind.is_policy()).take(1);
        for kind in policies.chain([
            Kind::RoutePolicy,
            Kind::BackendTlsPolicy,
            Kind::GrpcRoute,
            Kind::TrafficRoute,
        ]) {
            let mut api = FakeApi::start().await;
            let events = watch_names(&api, Collection::of(kind, None).required());
            forbid(&mut api, kind, true, |api| {
                !api.state.missing_permissions.lock().is_empty()
            })
            .await;
            assert!(
                api.state
                    .missing_permissions
                    .lock()
                    .first()
                    .unwrap()
                    .contains(kind.resource()[2])
            );
            assert!(events.is_empty());

            forbid(&mut api, kind, false, |_| !events.is_empty()).await;
            assert!(api.state.missing_permissions.lock().is_empty());
        }
    }

    #[tokio::test]
    async fn a_policy_crd_that_is_installed_later_needs_permission_too() {
        let (mut api, kind) = (FakeApi::start().await, Kind::BackendTlsPolicy);
        let events = watch_names(&api, Collection::of(kind, None).required());
        forbid(&mut api, kind, false, |_| !events.is_empty()).await;
        forbid(&mut api, kind, true, |api| {
            !api.state.missing_permissions.lock().is_empty()
        })
        .await;
    }

    #[tokio::test]
    async fn an_error_on_the_list_of_policies_counts_only_if_they_may_exist() {
        let mut api = FakeApi::start().await;
        let mut events = watch_names(&api, Collection::of(Kind::RoutePolicy, None).required());
        let state = api.state.clone();
        let is_unread = || !state.unread_policies.lock().is_empty();
        api.expect("limit=").await.respond(500, status(500));
        let next = api.expect("limit=").await;
        assert!(is_unread() && events.is_empty());
        next.respond(404, status(404));
        assert_eq!(events.recv().await, listed(&[]));

        for (plural, is_installed) in [("trafficroutes", false), ("routepolicies", true)] {
            let next = api.expect("limit=").await;
            assert!(!is_unread());
            next.respond(500, status(500));
            let resources = json!({"resources": [{"name": plural}]});
            api.expect("/v1alpha1").await.respond(200, resources);
            if is_installed {
                let next = api.expect("limit=").await;
                assert!(is_unread());
                next.respond(200, list("a", "1"));
            }
        }
        assert_eq!(events.recv().await, listed(&["a"]));
        assert!(!is_unread());
    }

    #[tokio::test]
    async fn a_refused_relist_keeps_the_policies_whatever_discovery_says() {
        let mut api = FakeApi::start().await;
        let mut events = watch_names(&api, Collection::of(Kind::RoutePolicy, None).required());
        api.expect("limit=").await.respond(200, list("a", "1"));
        api.expect("watch=true").await.respond(410, status(410));
        api.expect("limit=").await.respond(403, status(403));
        api.expect("limit=").await.respond(200, list("b", "2"));
        for name in ["a", "b"] {
            assert_eq!(events.recv().await, listed(&[name]));
        }
    }

    #[tokio::test]
    async fn a_forbidden_optional_kind_is_empty() {
        let (mut api, kind) = (FakeApi::start().await, Kind::TrafficRoute);
        let events = watch_names(&api, Collection::of(kind, None).optional());
        forbid(&mut api, kind, true, |_| !events.is_empty()).await;
        assert!(api.state.missing_permissions.lock().is_empty());
    }

    #[tokio::test]
    async fn a_lost_permission_keeps_the_objects_and_a_deleted_crd_does_not() {
        let mut api = FakeApi::start().await;
        let mut events = watch_names(&api, Collection::of(Kind::TrafficRoute, None).required());
        api.expect("limit=").await.respond(200, list("a", "1"));
        assert_eq!(events.recv().await, listed(&["a"]));
        api.expect("watch=true").await.respond(403, status(403));
        api.expect("watch=true").await.respond(404, status(404));
        assert!(events.is_empty() && api.state.missing_permissions.lock().is_empty());
        api.expect("limit=").await.respond(404, status(404));
        assert_eq!(events.recv().await, listed(&[]));
    }

    #[tokio::test]
    async fn an_expired_version_is_listed_again() {
        let (mut api, mut events) = start(SILENCE_LIMIT).await;
        api.expect("limit=").await.respond(200, list("a", "1"));
        let expired = json!({"type": "ERROR", "object": status(410)});
        api.expect("watch=true").await.respond(200, expired);
        api.expect("limit=").await.respond(200, list("b", "2"));
        api.expect("watch=true").await.respond(410, status(410));
        api.expect("limit=").await.respond(200, list("c", "3"));
        for name in ["a", "b", "c"] {
            assert_eq!(events.recv().await, listed(&[name]));
        }
    }

    #[tokio::test]
    async fn a_watch_that_keeps_failing_is_listed_again() {
        let (mut api, _events) = start(SILENCE_LIMIT).await;
        api.expect("limit=").await.respond(200, list("a", "1"));
        for _ in 0..FAILURES_PER_LIST {
            api.expect("watch=true").await.respond(500, status(500));
        }
        api.expect("limit=").await;
    }

    #[tokio::test]
    async fn a_silent_watch_is_replaced() {
        let (mut api, _events) = start(Duration::from_millis(50)).await;
        api.expect("limit=").await.respond(200, list("a", "7"));
        api.expect("resourceVersion=7").await.hang();
        api.expect("resourceVersion=7").await;
    }

    #[tokio::test]
    async fn deeply_nested_managed_fields_do_not_fail_a_list() {
        let (mut api, mut events) = start(SILENCE_LIMIT).await;
        let mut page = list("a", "1");
        let deep = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
        page["items"][0]["metadata"]["managedFields"] = deep;
        api.expect("limit=").await.respond(200, page);
        assert_eq!(events.recv().await, listed(&["a"]));
    }
}
