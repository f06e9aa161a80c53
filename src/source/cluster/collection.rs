//! The requests that list and watch one kind of object.

use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::AsyncBufReadExt;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ListParams, WatchParams};
use kube::core::{ListMeta, Request};
use kube::{Client, Resource};

use super::client::{CallError, call, within_deadline};
use super::json::Json;
use super::page::Page;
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
    pub(super) fn all<K: Resource<DynamicType = ()>>() -> Self {
        Self::at(vec![K::url_path(&(), None)])
    }

    /// `None` is every namespace.
    pub(super) fn within<K>(namespace: Option<&str>) -> Self
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Self::at(vec![K::url_path(&(), namespace)])
    }

    pub(super) fn of(kind: Kind, namespace: Option<&str>) -> Self {
        Self {
            is_optional: kind.is_custom(),
            is_custom: kind.is_custom(),
            metadata_only: kind == Kind::Namespace,
            ..Self::at(
                kind.api_versions()
                    .map(|version| path_in(version, kind, namespace))
                    .collect(),
            )
        }
    }

    fn at(paths: Vec<String>) -> Self {
        Self {
            paths,
            current: AtomicUsize::new(0),
            fields: None,
            labels: None,
            metadata_only: false,
            is_optional: false,
            is_custom: false,
        }
    }

    pub(super) fn fields(mut self, selector: String) -> Self {
        self.fields = Some(selector);
        self
    }

    /// RBAC accepts this as a request for that one name.
    pub(super) fn named(self, name: &str) -> Self {
        self.fields(format!("metadata.name={name}"))
    }

    pub(super) fn labels(mut self, selector: String) -> Self {
        self.labels = Some(selector);
        self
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

pub(super) fn path_of(kind: Kind, namespace: Option<&str>) -> String {
    path_in(kind.resource()[0], kind, namespace)
}

pub(super) fn path_in(version: &str, kind: Kind, namespace: Option<&str>) -> String {
    let [.., plural] = kind.resource();
    let root = if version.contains('/') { "apis" } else { "api" };
    match namespace {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

pub(super) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Unlike [`Client::request`], never logs a body that does not decode: it may be a Secret.
pub(super) async fn read<T: serde::de::DeserializeOwned>(
    client: &Client,
    request: Built,
) -> Result<T, CallError> {
    let text = call(client.request_text(request.map_err(kube::Error::BuildRequest)?)).await?;
    serde_json::from_str(&text).map_err(malformed)
}

async fn read_page(
    client: &Client,
    request: Built,
    mut take: impl FnMut(Json),
) -> Result<ListMeta, CallError> {
    let request = request.map_err(kube::Error::BuildRequest)?;
    let mut body = pin!(client.request_stream(request).await?);
    let mut page = Page::default();
    loop {
        let chunk = body.fill_buf().await.map_err(|error| {
            CallError::Other(format!("the API server's reply broke off: {error}"))
        })?;
        let length = chunk.len();
        if length == 0 {
            return page.finish().map_err(malformed);
        }
        page.feed(chunk, &mut take).map_err(malformed)?;
        body.consume_unpin(length);
    }
}

/// The parser's own message may quote the text.
fn malformed(error: serde_json::Error) -> CallError {
    let fault = match error.is_eof() {
        true => "cut short",
        false => "malformed",
    };
    CallError::Other(format!("the API server's reply is {fault}"))
}
