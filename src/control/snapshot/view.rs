//! The part of a cluster that the account can read, and notices about the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::{Snapshot, stored_status};
use crate::api::gateway::Spec;
use crate::api::{Hidden, Kind, Object, ObjectKey};
use crate::control::{Error, Options, Source};
use crate::model::Name;
use crate::source::cluster::{Cluster, Visible, parse_name};
use crate::source::{Store, Update};
use crate::translate::Report;

/// Each namespace costs a request for each hidden kind.
const MAX_RELATED_NAMESPACES: usize = 16;
const MAX_NAMED_SECRETS: usize = 5;

#[derive(Default)]
pub(crate) struct View {
    /// The namespace to report on, unless it is the whole cluster.
    pub namespace: Option<Name>,
    pub hidden: Hidden,
    pub notices: Vec<String>,
}

impl View {
    pub(super) fn of_files(options: &Options) -> Self {
        Self {
            namespace: options.report_namespace.clone(),
            ..Self::default()
        }
    }

    pub(super) async fn read(
        cluster: &Cluster,
        store: &mut Store,
        options: &Options,
    ) -> Result<Self, Error> {
        let visible = cluster
            .read_visible(options.report_namespace.clone())
            .await?;
        let mut view = Self::default();
        view.keep(visible, store);
        // `check` says itself that it has not seen ingress-nginx's controller.
        (view.hidden.kinds).retain(|kind| !matches!(kind, Kind::Deployment | Kind::DaemonSet));
        let related = store.objects().flat_map(related_namespaces).collect();
        view.read_more(cluster, related, store).await?;
        Ok(view)
    }

    /// Adds what the account may list in these namespaces.
    pub(crate) async fn read_more(
        &mut self,
        cluster: &Cluster,
        namespaces: BTreeSet<Name>,
        store: &mut Store,
    ) -> Result<(), Error> {
        let is_new =
            |name: &Name| self.namespace.as_ref() != Some(name) && parse_name(name).is_ok();
        let namespaces = namespaces
            .into_iter()
            .filter(is_new)
            .take(MAX_RELATED_NAMESPACES);
        let mut visible = Visible {
            objects: Vec::new(),
            hidden: self.hidden.clone(),
            namespace: self.namespace.clone(),
        };
        cluster
            .read_more(namespaces.collect(), &mut visible)
            .await?;
        self.keep(visible, store);
        Ok(())
    }

    fn keep(&mut self, visible: Visible, store: &mut Store) {
        store.apply(Update::Batch(
            visible.objects.into_iter().map(Update::Apply).collect(),
        ));
        (self.hidden, self.namespace) = (visible.hidden, visible.namespace);
    }

    /// Removes the stand-ins from the report, and says what could not be read.
    pub(super) fn describe(
        &self,
        snapshot: &mut Snapshot,
        stand_ins: &BTreeMap<ObjectKey, Object>,
        options: &Options,
    ) {
        let is_stand_in = |object: &Object| stand_ins.get(object.key()) == Some(object);
        snapshot
            .reports
            .retain(|_, report| !is_stand_in(&report.object));
        // The translator has no report on a route without a parent of ours.
        let routes = snapshot.store.objects().filter(|object| {
            matches!(object, Object::Gateway(resource) if matches!(resource.spec, Spec::Route(_)))
                && (object.meta().problems.iter())
                    .any(|one| one.field.starts_with("spec.parentRefs"))
        });
        for report in routes.filter_map(|route| Report::of_problems(route.clone(), None)) {
            snapshot
                .reports
                .entry(report.object.key().clone())
                .or_insert(report);
        }
        snapshot.namespace.clone_from(&self.namespace);
        let notices = &mut snapshot.notices;
        notices.extend(self.about_kinds(options));
        for key in stand_ins.keys().filter(|key| key.kind == Kind::Gateway) {
            notices.push(format!(
                "This account may not read {key}. The routes' stored status says whether it takes them. \
                 Its hostnames, certificates and policies are not known, and its ports are guessed."
            ));
        }
        let secrets = snapshot.store.objects().filter(|object| {
            matches!(object, Object::Secret(secret) if secret.is_hidden) && !is_stand_in(object)
        });
        let secrets = Vec::from_iter(secrets.map(|secret| secret.key().to_string()));
        if !secrets.is_empty() {
            let (named, more) = secrets.split_at(secrets.len().min(MAX_NAMED_SECRETS));
            let more = (!more.is_empty()).then(|| format!(" and {} more", more.len()));
            notices.push(format!(
                "This account may not read {}{}. Their content is not checked or applied.",
                named.join(", "),
                more.unwrap_or_default()
            ));
        }
        notices.extend_from_slice(&self.notices);
    }

    fn about_kinds(&self, options: &Options) -> Vec<String> {
        let mut notices = Vec::new();
        if let Some(namespace) = &self.namespace {
            if !options.watches(namespace) {
                return vec![format!(
                    "The proxy does not watch namespace {namespace}, so it serves nothing there."
                )];
            }
            if self.hidden.kinds.contains(&Kind::Ingress) {
                notices.push(format!(
                    "This account may not list the whole cluster, so only namespace {namespace} is covered. \
                     A route in another namespace may own the same host or path."
                ));
            }
        }
        let is_missing = |kind: &&Kind| match &self.namespace {
            Some(namespace) => self.hidden.contains(**kind, namespace),
            None => {
                (options.namespaces.iter()).any(|one| self.hidden.contains(**kind, one))
                    || options.namespaces.is_empty()
            }
        };
        let kinds = self.hidden.kinds.iter().filter(is_missing);
        let kinds = BTreeSet::from_iter(kinds.map(|kind| kind.name()));
        if !kinds.is_empty() {
            let kinds = Vec::from_iter(kinds).join(", ");
            notices.push(format!(
                "This account may not list these kinds, so they are not checked: {kinds}."
            ));
        }
        if self.hidden.kinds.contains(&Kind::IngressClass) && options.classes.is_empty() {
            notices.push("Every Ingress is assumed to be Gunwale's. To choose a class, give --ingress-class.".to_owned());
        }
        notices
    }

    /// If something could not be read, adds what the proxy has reported.
    pub(super) async fn add_reported(
        &self,
        snapshot: &mut Snapshot,
        source: &Source,
    ) -> Result<(), Error> {
        let is_hidden =
            |object: &Object| matches!(object, Object::Secret(secret) if secret.is_hidden);
        let Source::Cluster(cluster) = source else {
            return Ok(());
        };
        if self.hidden.kinds.is_empty() && !snapshot.store.objects().any(is_hidden) {
            return Ok(());
        }
        let mut events = Vec::new();
        if let Some(namespace) = &self.namespace {
            match cluster.read_events(namespace).await? {
                Some(found) => events = found,
                None => snapshot.notices.push(
                    "This account may not list Events, where the proxy reports the problems of an Ingress.".to_owned(),
                ),
            }
        }
        stored_status::merge(snapshot, &events);
        Ok(())
    }
}

/// The namespaces of a route's parents and backends.
pub(super) fn related_namespaces(object: &Object) -> Vec<Name> {
    let references = match object {
        Object::Gateway(resource) if let Spec::Route(route) = &resource.spec => {
            let backends = route.rules.iter().flat_map(|rule| &rule.backends);
            Vec::from_iter(route.parents.iter().chain(backends.map(|one| &one.target)))
        }
        Object::Gateway(resource) if let Spec::ListenerSet(set) = &resource.spec => {
            vec![&set.parent]
        }
        _ => Vec::new(),
    };
    references
        .into_iter()
        .filter_map(|one| one.namespace.clone())
        .collect()
}
