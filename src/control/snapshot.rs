//! What would be served, worked out once.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Error, Options, Source, install, own_ingresses, tenants};
use crate::api::{Kind, Object, ObjectKey, Workload};
use crate::model::{Change, HostPattern, Listener, Model, Name, Rule, TableName};
use crate::source::{Store, Update};
use crate::translate::{Mode, Report, Translator};

pub struct Snapshot {
    pub model: Model,
    /// Reports for each of our Ingresses and routes, and for other objects that have findings.
    pub reports: BTreeMap<ObjectKey, Report>,
    /// New settings for the listeners that a process starts with, oldest first.
    pub updated_listeners: Vec<Listener>,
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

    pub async fn of(loaded: LoadedObjects, options: &Options) -> Result<Self, Error> {
        let LoadedObjects {
            source,
            store,
            own_namespace,
        } = loaded;
        let mut translating = options.for_translator(Mode::PartialFiles);
        translating.routing.own_namespace = own_namespace;
        let mut snapshot = Self {
            model: Model::default(),
            reports: BTreeMap::new(),
            updated_listeners: Vec::new(),
            store,
            translator: Translator::new(translating),
        };
        let mut wanted = snapshot.apply(Update::Synced);
        // A fetched ConfigMap may refer to further objects.
        while let (Source::Cluster(cluster), false) = (&source, wanted.is_empty()) {
            wanted = snapshot.apply(cluster.read_secrets(wanted).await?);
        }
        super::backend_health::add_findings(&mut snapshot, &source).await;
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

    pub(super) fn object(&self, key: &ObjectKey) -> Option<&Object> {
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
}
