//! The requests that list and watch one kind of object.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::core::Request;

use super::client::{CallError, within_deadline};
use super::json::Json;
use super::rest::{Built, path_in, read_page};
use crate::api::Kind;

/// The API server builds each page in memory, and must send it within one call's deadline.
const PAGE_SIZE: u32 = 200;

pub(super) struct Collection {
    /// One for each version that it may be served in, newest first.
    paths: Vec<String>,
    /// The one that was last listed.
    current: AtomicUsize,
    fields: Option<String>,
    labels: Option<String>,
    metadata_only: bool,
    /// We can serve without it.
    pub(super) is_optional: bool,
    /// Its CRD may be absent.
    pub(super) is_custom: bool,
}

impl Collection {
    /// A namespace of `None` is every namespace.
    pub(super) fn of(kind: Kind, namespace: Option<&str>) -> Self {
        let path = |version| path_in(version, kind, namespace);
        Self {
            paths: kind.api_versions().map(path).collect(),
            current: AtomicUsize::new(0),
            fields: None,
            labels: None,
            metadata_only: kind == Kind::Namespace,
            is_optional: kind.is_custom(),
            is_custom: kind.is_custom(),
        }
    }

    pub(super) fn slices_of(namespace: &str, service: &str) -> Self {
        Self {
            labels: Some(format!("kubernetes.io/service-name={service}")),
            ..Self::of(Kind::EndpointSlice, Some(namespace))
        }
    }

    pub(super) fn fields(mut self, selector: String) -> Self {
        self.fields = Some(selector);
        self
    }

    pub(super) fn labelled(mut self, selector: &str) -> Self {
        self.labels = Some(selector.to_owned());
        self
    }

    /// RBAC accepts this as a request for that one name.
    pub(super) fn named(self, name: &str) -> Self {
        self.fields(format!("metadata.name={name}"))
    }

    pub(super) fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }

    pub(super) fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// Every object, each decoded as it arrives, and the version to watch from.
    pub(super) async fn list<T>(
        &self,
        client: &Client,
        decode: impl Fn(Json) -> Option<T>,
    ) -> Result<(Vec<T>, String), CallError> {
        self.current.store(0, Relaxed);
        loop {
            match self.list_current(client, &decode).await {
                Err(error)
                    if error.code() == Some(404)
                        && self.current.load(Relaxed) + 1 < self.paths.len() =>
                {
                    self.current.fetch_add(1, Relaxed)
                }
                listed => return listed,
            };
        }
    }

    fn path(&self) -> &str {
        &self.paths[self.current.load(Relaxed)]
    }

    async fn list_current<T>(
        &self,
        client: &Client,
        decode: impl Fn(Json) -> Option<T>,
    ) -> Result<(Vec<T>, String), CallError> {
        let mut params = ListParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            limit: Some(PAGE_SIZE),
            ..Default::default()
        };
        let mut objects = Vec::new();
        loop {
            let builder = Request::new(self.path());
            let request = match self.metadata_only {
                true => builder.list_metadata(&params),
                false => builder.list(&params),
            };
            let page = read_page(client, request, |item| objects.extend(decode(item)));
            let metadata = within_deadline(page).await?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok((objects, metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    /// The server ends the watch after `seconds`.
    pub(super) fn watch(&self, version: &str, seconds: u32) -> Built {
        let params = WatchParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            timeout: Some(seconds),
            bookmarks: true,
            ..Default::default()
        };
        let builder = Request::new(self.path());
        match self.metadata_only {
            true => builder.watch_metadata(&params, version),
            false => builder.watch(&params, version),
        }
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path())
    }
}
