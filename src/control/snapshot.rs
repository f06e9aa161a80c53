//! What would be served, worked out once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Error, Options, Source, install, own_ingresses, tenants};
use crate::api::{Finding, Kind, Object, ObjectKey, Workload};
use crate::model::{Change, HostPattern, Listener, Model, Name, Rule, TableName};
use crate::source::files::Files;
use crate::source::{Store, Update};
use crate::translate::{Mode, Report, Translator};

pub struct Snapshot {
    pub model: Model,
    /// Reports for each of our Ingresses and routes, and for other objects that have findings.
    pub reports: BTreeMap<ObjectKey, Report>,
    /// New settings for the listeners that a process starts with, oldest first.
    pub updated_listeners: Vec<Listener>,
    /// A digest of the content of each object that is from a file.
    pub digests: BTreeMap<ObjectKey, u64>,
    store: Store,
    translator: Translator,
}

/// The current objects, except for objects that are fetched on demand.
pub struct LoadedObjects {
    source: Source,
    store: Store,
    own_namespace: Option<Name>,
}

impl LoadedObjects {
    pub async fn take(options: &Options) -> Result<Self, Error> {
        let (mut source, mut store) = (Source::open(options).await?, Store::default());
        store.apply(match &mut source {
            Source::Cluster(cluster) => cluster.read().await?,
            Source::Files(files) => files.take_update(),
        });
        if options.routing.has_host_owners() {
            store.apply(tenants::read_host_record(&source, &store, options).await?);
        }
        let own_namespace = install::read_policies(&source, &mut store, options).await?;
        Ok(Self {
            source,
            store,
            own_namespace,
        })
    }

    pub(super) fn of_files(mut files: Files, options: &Options) -> Self {
        let mut store = Store::default();
        store.apply(files.take_update());
        Self {
            source: Source::Files(files),
            store,
            own_namespace: options.routing.own_namespace.clone(),
        }
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.store.objects()
    }

    pub(super) fn insert(&mut self, object: Object) {
        self.store.apply(Update::Apply(object));
    }

    pub fn require_objects(&self) -> Result<(), Error> {
        match &self.source {
            Source::Files(files) => Ok(files.require_objects()?),
            Source::Cluster(_) => Ok(()),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.store.keys()
    }

    pub fn may_contain(&self, key: &ObjectKey) -> bool {
        matches!(self.source, Source::Cluster(_)) || self.store.get(key).is_some()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Arc<Workload>> {
        self.store.objects().filter_map(|object| match object {
            Object::Workload(workload) => Some(workload),
            _ => None,
        })
    }
}

impl Snapshot {
    pub async fn take(options: Options) -> Result<Self, Error> {
        Self::of(LoadedObjects::take(&options).await?, &options).await
    }

    pub async fn of(mut loaded: LoadedObjects, options: &Options) -> Result<Self, Error> {
        let store = std::mem::take(&mut loaded.store);
        let mut snapshot = Self::translate(&loaded, store, &BTreeMap::new(), options).await?;
        if let Source::Files(files) = &loaded.source {
            snapshot.digests = files.digests().collect();
        }
        Ok(snapshot)
    }

    /// Like [`Self::of`], but the objects can be translated again.
    pub async fn of_copy(loaded: &LoadedObjects, options: &Options) -> Result<Self, Error> {
        Self::translate(loaded, loaded.store.clone(), &BTreeMap::new(), options).await
    }

    /// What is served now, and what would be served after `kubectl apply` of the files.
    pub(super) async fn with_applied(
        loaded: LoadedObjects,
        files: &Files,
        options: &Options,
    ) -> Result<[Self; 2], Error> {
        let (mut store, mut fetched) = (loaded.store.clone(), BTreeMap::new());
        for mut object in files.objects() {
            if let Some(stored) = store.get(object.key()) {
                object.keep_server_fields_of(stored);
            }
            match object.key().kind {
                Kind::Secret | Kind::ConfigMap => {
                    drop(fetched.insert(object.key().clone(), object))
                }
                _ => store.apply(Update::Apply(object)),
            }
        }
        let before =
            Self::translate(&loaded, loaded.store.clone(), &BTreeMap::new(), options).await?;
        let mut after = Self::translate(&loaded, store, &fetched, options).await?;
        after.digests = files.digests().collect();
        Ok([before, after])
    }

    /// The objects in `replaced` are used in place of the cluster's Secrets and ConfigMaps.
    async fn translate(
        loaded: &LoadedObjects,
        store: Store,
        replaced: &BTreeMap<ObjectKey, Object>,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut translating = options.for_translator(Mode::PartialFiles);
        translating.routing.own_namespace = loaded.own_namespace.clone();
        let mut snapshot = Self {
            model: Model::default(),
            reports: BTreeMap::new(),
            updated_listeners: Vec::new(),
            digests: BTreeMap::new(),
            store,
            translator: Translator::new(translating),
        };
        let mut wanted = snapshot.apply(Update::Synced);
        // A fetched ConfigMap may refer to further objects.
        while let (Source::Cluster(cluster), false) = (&loaded.source, wanted.is_empty()) {
            let given = wanted.iter().filter_map(|key| replaced.get(key).cloned());
            let mut updates = Vec::from_iter(given.map(Update::Apply));
            wanted.retain(|key| !replaced.contains_key(key));
            updates.push(cluster.read_secrets(wanted).await?);
            wanted = snapshot.apply(Update::Batch(updates));
        }
        snapshot.note_missing_endpoints();
        tenants::note_shared_hosts(&mut snapshot, &options.routing);
        tenants::note_fallback_limits(&mut snapshot);
        if options.routing.compat.is_some() {
            own_ingresses::note_changes(&mut snapshot);
        }
        Ok(snapshot)
    }

    /// Every active rule with its table and its host. The fallback rule has no host.
    pub fn rules(&self) -> impl Iterator<Item = (&TableName, Option<&HostPattern>, &Rule)> {
        let hosts = self.model.hosts.iter();
        let rules = hosts.flat_map(|((table, pattern), host)| {
            let rules = host.rules.iter();
            rules.map(move |rule| (table, Some(pattern), &**rule))
        });
        let fallbacks = self.model.fallbacks.iter();
        rules.chain(fallbacks.map(|(table, rule)| (table, None, rule)))
    }

    pub fn translator(&self) -> &Translator {
        &self.translator
    }

    /// Every object that was read, including objects of other classes.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectKey> {
        self.store.keys()
    }

    pub fn object(&self, key: &ObjectKey) -> Option<&Object> {
        self.store.get(key)
    }

    pub fn ingresses_of_other_classes(&self) -> impl Iterator<Item = &Object> {
        let is_other =
            |key: &ObjectKey| key.kind == Kind::Ingress && !self.reports.contains_key(key);
        self.store.objects().filter(move |one| is_other(one.key()))
    }

    /// Returns the Secrets to fetch next.
    fn apply(&mut self, update: Update) -> Vec<ObjectKey> {
        self.store.apply(update);
        self.translator
            .set_recorded_owners(self.store.take_owners());
        let edits = self.store.take_edits();
        let translation = super::system::translate(&mut self.translator, edits, Timestamp::now());
        for change in &translation.changes {
            if let Change::UpdateListener(listener) = change {
                self.updated_listeners.push(Listener::clone(listener));
            }
        }
        self.model.apply(translation.changes);
        for (key, report) in translation.reports {
            match report {
                Some(report) => self.reports.insert(key, report),
                None => self.reports.remove(&key),
            };
        }
        let secrets = translation.secrets.into_iter();
        Vec::from_iter(secrets.filter_map(|(key, is_wanted)| is_wanted.then_some(key)))
    }

    /// The translator does not report missing endpoints, because endpoints change too often to be
    /// findings.
    fn note_missing_endpoints(&mut self) {
        let backends = (self.rules()).flat_map(|(.., rule)| {
            rule.backends()
                .into_iter()
                .map(|backend| (&rule.origin, backend))
        });
        let notes = backends.filter_map(|(origin, backend)| {
            let port = &backend.service;
            let service = ObjectKey::new(Kind::Service, port.namespace.clone(), port.name.clone());
            self.store.get(&service)?;
            let is_empty = self.model.endpoints.get(port)?.members.is_empty();
            is_empty.then_some((ObjectKey::of(origin)?, service, port.port))
        });
        for (owner, service, port) in notes.collect::<BTreeSet<_>>() {
            let message =
                format!("{service} has no ready endpoint for port {port}, so requests get 503");
            let fix = "it needs an EndpointSlice with a ready address and a port of the same name";
            if let Some(report) = self.reports.get_mut(&owner) {
                report
                    .findings
                    .push(Finding::note("NoEndpoints", message).fix(fix));
            }
        }
    }
}
