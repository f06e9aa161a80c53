//! What would be served, worked out once.

mod backend_health;
mod skipped;
pub(super) mod stand_ins;
mod stored_status;
pub(super) mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Error, Options, Source, install, own_ingresses, tenants};
use crate::api::{Kind, Object, ObjectKey, Workload};
use crate::model::{Change, HostPattern, Listener, Model, Name, Rule, TableName};
use crate::source::files::Files;
use crate::source::{Store, Update};
use crate::translate::{Mode, Report, Translator};
pub use skipped::Skipped;
use stand_ins::StandIns;
use view::{View, related_namespaces};

pub struct Snapshot {
    pub model: Model,
    /// Reports for each of our Ingresses and routes, and for other objects that have findings.
    pub reports: BTreeMap<ObjectKey, Report>,
    /// New settings for the listeners that a process starts with, oldest first.
    pub updated_listeners: Vec<Listener>,
    /// A digest of the content of each object that is from a file.
    pub digests: BTreeMap<ObjectKey, u64>,
    /// Sentences about what could not be read.
    pub notices: Vec<String>,
    /// The namespace to report on, unless it is every namespace.
    namespace: Option<Name>,
    store: Store,
    translator: Translator,
}

/// The current objects, except for objects that are fetched on demand.
pub struct LoadedObjects {
    source: Source,
    store: Store,
    own_namespace: Option<Name>,
    view: View,
}

impl LoadedObjects {
    pub async fn take(options: &Options) -> Result<Self, Error> {
        let (mut source, mut store) = (Source::open(options).await?, Store::default());
        let mut view = match &mut source {
            Source::Cluster(cluster) => View::read(cluster, &mut store, options).await?,
            Source::Files(files) => {
                store.apply(files.take_update());
                View::of_files(options)
            }
        };
        if options.routing.has_host_owners() {
            match tenants::read_host_record(&source, &store, options).await? {
                Some(owners) => store.apply(owners),
                // Another notice says that other namespaces may own a host.
                None if view.hidden.kinds.contains(&Kind::Ingress) => {}
                None => view.notices.push(
                    "This account may not read the record of host owners, so each host is assumed to belong to its oldest claimant.".to_owned(),
                ),
            }
        }
        let own_namespace = install::read_policies(&source, &mut store, &mut view, options).await?;
        Ok(Self {
            source,
            store,
            own_namespace,
            view,
        })
    }

    pub(super) fn of_files(mut files: Files, options: &Options) -> Self {
        let mut store = Store::default();
        store.apply(files.take_update());
        Self {
            source: Source::Files(files.into()),
            store,
            own_namespace: options.routing.own_namespace.clone(),
            view: View::default(),
        }
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.store.objects()
    }

    pub(super) fn insert(&mut self, object: Object) {
        self.store.apply(Update::Apply(object));
    }

    fn add_stand_ins(
        &self,
        stores: &mut [Store],
        options: &Options,
    ) -> BTreeMap<ObjectKey, Object> {
        let (hidden, namespace) = (&self.view.hidden, self.view.namespace.as_ref());
        match self.source {
            Source::Cluster(_) => StandIns::add(stores, hidden, namespace, options),
            Source::Files(_) => BTreeMap::new(),
        }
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
        let mut stores = [std::mem::take(&mut loaded.store)];
        let stand_ins = loaded.add_stand_ins(&mut stores, options);
        let [store] = stores;
        let mut snapshot = Self::translate(&loaded, store, &stand_ins, options).await?;
        loaded.view.describe(&mut snapshot, &stand_ins, options);
        loaded
            .view
            .add_reported(&mut snapshot, &loaded.source)
            .await?;
        backend_health::add_findings(&mut snapshot, &loaded.source).await;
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
        mut loaded: LoadedObjects,
        files: &Files,
        options: &Options,
    ) -> Result<[Self; 2], Error> {
        if let Source::Cluster(cluster) = &loaded.source {
            let mut namespaces = BTreeSet::new();
            for object in files.objects() {
                namespaces.extend(related_namespaces(&object));
                namespaces.insert(object.key().namespace.clone());
            }
            loaded
                .view
                .read_more(cluster, namespaces, &mut loaded.store)
                .await?;
        }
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
        let mut stores = [std::mem::take(&mut loaded.store), store];
        let stand_ins = loaded.add_stand_ins(&mut stores, options);
        fetched.extend(stand_ins.clone());
        let [before, after] = stores;
        let mut before = Self::translate(&loaded, before, &stand_ins, options).await?;
        let mut after = Self::translate(&loaded, after, &fetched, options).await?;
        for snapshot in [&mut before, &mut after] {
            loaded.view.describe(snapshot, &stand_ins, options);
        }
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
        translating.routing.hidden = loaded.view.hidden.clone();
        let mut snapshot = Self {
            notices: Vec::new(),
            namespace: None,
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

    fn covers(&self, key: &ObjectKey) -> bool {
        (self.namespace.as_ref()).is_none_or(|namespace| *namespace == key.namespace)
    }

    /// Drops the reports of other namespaces than the one that was asked for.
    pub fn keep_covered(&mut self) {
        let Some(namespace) = &self.namespace else {
            return;
        };
        let others = self
            .reports
            .extract_if(.., |key, _| key.namespace != *namespace);
        // In a cluster, other namespaces are expected.
        let count = others
            .filter(|(_, report)| report.object.meta().location.is_some())
            .count();
        if count > 0 {
            self.notices.push(format!(
                "Objects outside namespace {namespace} are not listed: {count}."
            ));
        }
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
}
