//! Reads the Events in which the proxy reports failed requests.

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::ListParams;

use super::Cluster;
use super::client::{CallError, within_deadline};
use crate::model::Name;

/// Marks an Event that is about requests, and not about the configuration.
pub(crate) const FAILURE_LABEL: &str = "gunwale.dev/failed-requests";
const PAGE_SIZE: u32 = 500;

impl Cluster {
    /// Events only add to a report, so an error leaves them out with a warning.
    pub(crate) async fn read_failure_events(&self, only: Option<&Name>) -> Vec<Event> {
        let client = || self.client.clone();
        let apis = match only.map_or(&self.options.namespaces[..], std::slice::from_ref) {
            [] => vec![Api::all(client())],
            some => Vec::from_iter(some.iter().map(|one| Api::namespaced(client(), one))),
        };
        let lists = join_all(apis.iter().map(|api| within_deadline(list(api)))).await;
        let warn = |error: &CallError| {
            tracing::warn!("failed requests are not seen, because Events cannot be read: {error}");
        };
        let lists = lists.into_iter().map(|list| list.inspect_err(warn));
        lists.flat_map(Result::unwrap_or_default).collect()
    }
}

async fn list(api: &Api<Event>) -> Result<Vec<Event>, CallError> {
    let mut params = ListParams::default().labels(FAILURE_LABEL).limit(PAGE_SIZE);
    let mut events = Vec::new();
    loop {
        let page = api.list(&params).await?;
        events.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(events);
        }
    }
}
