//! Matches a request again after a filter has rewritten its target. The next route gets the request
//! as the client sent it, apart from the target, and runs all of its own checks.

use std::rc::Rc;

use super::{left_policies, routing};
use crate::model::Filter;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::{RequestContext, target};
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::routes::LocalRoute;
use crate::table::Table;
use crate::wire::RequestHead;

const MAX_REMATCHES: u8 = 10;

/// A route's filters may remove credentials that the next route needs, or set headers that it
/// trusts. The policies of a rule that the request has left may have hidden credentials already.
#[cold]
pub(super) fn save_headers(head: &RequestHead, context: &mut RequestContext) {
    let state = context.filter_state();
    let rematch = state.rematch.get_or_insert_default();
    rematch.headers.clone_from(&head.headers);
    rematch.credentials.clone_from(&state.credentials);
    rematch.bearer_token = state.bearer_token;
}

#[cold]
pub(super) fn find(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
    on_lookup: impl FnOnce(&Table, &RequestHead, Option<&str>),
) -> Result<Rc<LocalRoute>, Failure> {
    left_policies::note(context);
    let state = context.filter_state();
    if let Some(original) = state.host.take() {
        head.host = Some(original);
    }
    state.leave_route();
    let rematch = state.rematch.get_or_insert_default();
    head.headers = std::mem::take(&mut rematch.headers);
    state.credentials = std::mem::take(&mut rematch.credentials);
    state.bearer_token = rematch.bearer_token;
    if rematch.count == MAX_REMATCHES {
        return Err(Failure::TooManyRewrites);
    }
    rematch.count += 1;
    let (namespaces, host) = (rematch.namespaces.clone(), state.aliased_host.clone());

    let listener = client.listener();
    target::normalise(head, &listener.http_options)?;
    let mut table = listener.table.borrow_mut();
    let table = table.load();
    on_lookup(table, head, host.as_deref());
    let route = routing::find(client, table, head, &context.client_info, host.as_deref())?;
    // A rule's checks may test the original target or a variable, and another tenant must not
    // choose them. Both outlast a further rewrite, so every earlier rewrite counts.
    let is_foreign = (namespaces.iter()).any(|own| *own != route.rule().origin.namespace);
    if is_foreign && (route.rule().own_and_delegated_filters()).any(Filter::can_deny) {
        return Err(Failure::Forbidden(
            "it was rewritten to a protected rule of another namespace",
        ));
    }
    Ok(route)
}
