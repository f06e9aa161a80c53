//! The API server's URLs, and single requests whose responses are read as untyped JSON.

use std::pin::pin;

use futures_util::AsyncBufReadExt;
use kube::Client;
use kube::api::GetParams;
use kube::core::{ListMeta, Request};

use super::client::{CallError, call};
use super::json::Json;
use super::page::Page;
use crate::api::Kind;

/// Builds the requests for one kind in one namespace.
pub(crate) fn requests(kind: Kind, namespace: &str) -> Request {
    Request::new(path_in(kind.resource()[0], kind, Some(namespace)))
}

pub(crate) fn path_in(version: &str, kind: Kind, namespace: Option<&str>) -> String {
    let [.., plural] = kind.resource();
    let root = if version.contains('/') { "apis" } else { "api" };
    match namespace {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

pub(crate) type BuiltRequest = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Unlike [`Client::request`], never logs a body that does not decode: it may be a Secret.
pub(crate) async fn send(client: &Client, request: BuiltRequest) -> Result<Json, CallError> {
    let text = call(client.request_text(request.map_err(kube::Error::BuildRequest)?)).await?;
    serde_json::from_str(&text).map_err(malformed)
}

pub(crate) async fn get(
    client: &Client,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Json, CallError> {
    let request = requests(kind, namespace).get(name, &GetParams::default());
    send(client, request).await
}

pub(crate) async fn read_page(
    client: &Client,
    request: BuiltRequest,
    mut take: impl FnMut(Json),
) -> Result<ListMeta, CallError> {
    let request = request.map_err(kube::Error::BuildRequest)?;
    let mut body = pin!(client.request_stream(request).await?);
    let mut page = Page::default();
    loop {
        let chunk = body.fill_buf().await.map_err(|error| {
            CallError::Other(format!("the API server's response was cut short: {error}"))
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
    CallError::Other(format!("the API server's response is {fault}"))
}
