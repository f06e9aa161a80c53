//! Lists once what the account may list, for `check`, `explain` and `diff`. Nothing is retried.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use kube::api::ListParams;
use kube::core::Request;

use super::client::{CallError, ignoring, within_deadline};
use super::collection::Collection;
use super::json::Json;
use super::rest::read_page;
use super::{Cluster, ReadError};
use crate::api::{Hidden, Kind, Object};
use crate::model::Name;

const MAX_EVENTS: u32 = 1000;

#[derive(Default)]
pub struct Visible {
    pub objects: Vec<Object>,
    pub hidden: Hidden,
    /// The namespace to report on, unless it is the whole cluster.
    pub namespace: Option<Name>,
}

/// An Event that the proxy has created.
pub struct ReportedEvent {
    /// The uid of the Event's object.
    pub uid: String,
    pub reason: String,
    pub message: String,
    pub time: String,
}

impl Cluster {
    /// The namespace of the kube context, or of the pod.
    pub fn context_namespace(&self) -> Name {
        self.client.default_namespace().into()
    }

    /// Lists every object, except objects that are fetched on demand. Other namespaces can affect
    /// `namespace`, so they are listed too if the account may list them.
    pub async fn read_visible(&self, namespace: Option<Name>) -> Result<Visible, ReadError> {
        let mut visible = Visible::default();
        let forbidden = self.add(self.collections(), &mut visible).await?;
        let is_limited = forbidden.iter().any(|one| one.kind == Kind::Ingress);
        let of_context = Some(self.context_namespace());
        let of_context = of_context.filter(|own| is_limited && !self.options.is_outside(own));
        visible.namespace = namespace.or(of_context);
        let Some(namespace) = visible.namespace.clone() else {
            // A report on the whole cluster must not pass without the routes or their policies.
            let is_needed = |one: &&Collection| {
                !one.is_optional
                    && one.kind.is_namespaced()
                    && !(one.namespace.as_ref()).is_some_and(|own| self.options.is_outside(own))
            };
            return match forbidden.iter().find(is_needed) {
                Some(collection) => Err(lacks_right(collection)),
                None => Ok(visible),
            };
        };
        self.read_more([namespace.clone()].into(), &mut visible)
            .await?;
        let is_route = |object: &Object| {
            object.key().namespace == namespace
                && matches!(object, Object::Gateway(_) | Object::TrafficRoute(_))
        };
        if visible.hidden.contains(Kind::Ingress, &namespace)
            && !self.options.is_outside(&namespace)
            && !visible.objects.iter().any(is_route)
        {
            return Err(lacks_right(&Collection::of(
                Kind::Ingress,
                Some(&namespace),
            )));
        }
        Ok(visible)
    }

    /// Lists the hidden kinds in these namespaces, where the account may have more rights.
    pub async fn read_more(
        &self,
        namespaces: BTreeSet<Name>,
        visible: &mut Visible,
    ) -> Result<(), ReadError> {
        // With `namespaces`, each watched namespace has been tried already.
        if !self.options.namespaces.is_empty() {
            return Ok(());
        }
        for namespace in &namespaces {
            let hidden = &visible.hidden;
            let kinds = hidden.kinds.iter().copied();
            let kinds =
                kinds.filter(|&kind| kind.is_namespaced() && hidden.contains(kind, namespace));
            let collections =
                Vec::from_iter(kinds.map(|kind| Collection::of(kind, Some(namespace))));
            self.add(collections, visible).await?;
        }
        Ok(())
    }

    /// Returns the collections that the account may not list.
    pub(super) async fn add(
        &self,
        collections: impl IntoIterator<Item = Collection>,
        visible: &mut Visible,
    ) -> Result<Vec<Collection>, ReadError> {
        let lists = collections.into_iter().map(|mut collection| async move {
            let kind = collection.kind;
            let list = collection
                .list(&self.client, &self.discovery, self.decoder(kind))
                .await;
            match list {
                Ok((objects, _)) => Ok((collection, Some(objects))),
                Err(cause) => match cause.code() {
                    Some(403) => Ok((collection, None)),
                    Some(404) if kind.is_custom() || collection.is_optional => {
                        Ok((collection, Some(Vec::new())))
                    }
                    _ => Err(ReadError {
                        what: collection.to_string(),
                        cause,
                    }),
                },
            }
        });
        let mut forbidden = Vec::new();
        for (collection, objects) in try_join_all(lists).await? {
            let Some(objects) = objects else {
                visible.hidden.kinds.insert(collection.kind);
                forbidden.push(collection);
                continue;
            };
            visible.objects.extend(objects);
            if let (None, Some(namespace)) = (collection.only_key(), collection.namespace) {
                visible.hidden.listed.insert((collection.kind, namespace));
            }
        }
        Ok(forbidden)
    }

    /// The proxy's warnings in a namespace. Returns `None` if the account may not list Events.
    pub async fn read_events(
        &self,
        namespace: &Name,
    ) -> Result<Option<Vec<ReportedEvent>>, ReadError> {
        let path = format!("/api/v1/namespaces/{namespace}/events");
        let params = ListParams::default().fields("source=gunwale,type=Warning");
        let request = Request::new(&path).list(&params.limit(MAX_EVENTS));
        let mut events = Vec::new();
        let page = read_page(&self.client, request, |Json(event)| {
            let text = |pointer| event.pointer(pointer).and_then(|one| one.as_str());
            let text = |pointer| {
                text(pointer)
                    .unwrap_or_default()
                    .replace(char::is_control, " ")
            };
            events.push(ReportedEvent {
                uid: text("/involvedObject/uid"),
                reason: text("/reason"),
                message: text("/message"),
                time: text("/lastTimestamp").max(text("/metadata/creationTimestamp")),
            });
        });
        let listed = ignoring(&[403], within_deadline(page).await);
        let listed = listed.map_err(|cause| ReadError { what: path, cause })?;
        Ok(listed.map(|_| events))
    }
}

fn lacks_right(collection: &Collection) -> ReadError {
    ReadError {
        what: format!("the kind {}", collection.kind.name()),
        cause: CallError::Other(format!(
            "this account lacks the right to {}. Ask for that right, or give -n with a namespace in which you have it",
            collection.permission()
        )),
    }
}
