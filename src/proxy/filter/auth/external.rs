//! Asks an auth server about a request. Only a 2xx response admits the request.

use std::rc::Rc;
use std::sync::Arc;

use http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Version};

use crate::model::{ApplyWhen, ExternalAuth, HeaderEdit, Template};
use crate::proxy::context::variables::{Variables, joined};
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::{CallLimits, FilterContext, headers, loops};
use crate::proxy::worker::auth_cache::{AuthResponse, Entry};
use crate::table::Route;
use crate::wire::RequestHead;

pub(crate) async fn check(
    call: &ExternalAuth,
    server: &Arc<Route>,
    ctx: &mut FilterContext<'_>,
) -> Result<Rc<AuthResponse>, Failure> {
    let response = call_server(call, server, ctx).await;
    let response = response.inspect_err(|_| note_failure(server, ctx))?;
    ctx.state().auth_response = Some(response.clone());
    let mut relay_to_client = |name: HeaderName, apply_when| {
        let values = response.headers.get_all(&name).iter();
        let edits = values.map(|value| HeaderEdit::Append(name.clone(), value.clone().into()));
        (ctx.state().response_edits).extend(edits.map(|edit| edit.when(apply_when)));
    };
    match call.always_sets_cookies {
        true => relay_to_client(SET_COOKIE, ApplyWhen::Always),
        false => relay_to_client(SET_COOKIE, ApplyWhen::Success),
    }
    match response.status.as_u16() {
        200..=299 => Ok(response),
        401 => {
            relay_to_client(WWW_AUTHENTICATE, ApplyWhen::Always);
            Err(Failure::Unauthorized)
        }
        403 => Err(Failure::Forbidden("the auth server refused it")),
        _ => {
            note_failure(server, ctx);
            Err(Failure::AuthFailed("it answered neither 2xx, 401 nor 403"))
        }
    }
}

fn note_failure(server: &Route, ctx: &mut FilterContext<'_>) {
    ctx.state().failed_auth_server = server.service.clone();
}

pub(super) fn copy_headers(call: &ExternalAuth, response: &AuthResponse, head: &mut RequestHead) {
    for name in &call.copied {
        if call.joins_copied {
            let line = joined(&response.headers, name).filter(|line| !line.is_empty());
            let value = line.and_then(|line| HeaderValue::from_bytes(&line).ok());
            value.map(|value| head.headers.try_append(name, value));
        } else {
            for value in response.headers.get_all(name) {
                drop(head.headers.try_append(name, value.clone()));
            }
        }
    }
}

async fn call_server(
    call: &ExternalAuth,
    server: &Arc<Route>,
    ctx: &FilterContext<'_>,
) -> Result<Rc<AuthResponse>, Failure> {
    let variables = ctx.variables();
    let (client, request) = (variables.client, request(call, variables)?);
    let entry = match &call.cache {
        Some(settings) => Entry::new(
            settings,
            // Two filters of one rule may call the same server.
            [server.slot.serial, std::ptr::from_ref(call).addr() as u64],
            &cache_key(&settings.key, variables)?,
            &request.headers,
        ),
        None => None,
    };
    let cache = &ctx.resources.auth_responses;
    if let Some(known) = entry.as_ref().and_then(|entry| cache.get(entry)) {
        return Ok(known);
    }
    let address = ctx.context.client_info.address;
    let limits = CallLimits::default();
    let result = (ctx.subrequests).call(server, address, &request, Vec::new(), limits);
    let head = result
        .await
        .map(|response| response.head)
        .map_err(|failure| {
            Failure::AuthFailed(failure.describe(&client.listener().http_options).1)
        })?;
    // The call has the client's `Content-Type`. For gRPC's type, a proxy in front of the auth server
    // reports its own failure with HTTP 200.
    if head.status.is_success()
        && head
            .headers
            .get("grpc-status")
            .is_some_and(|status| status != "0")
    {
        return Err(Failure::AuthFailed("it answered with a gRPC error"));
    }
    // In nginx the redirect's target decides, so this status is no decision.
    if client.listener().http_options.obeys_accel_headers
        && head.status.is_success()
        && head.headers.contains_key("x-accel-redirect")
    {
        return Err(Failure::AuthFailed("it answered with X-Accel-Redirect"));
    }
    let response = AuthResponse {
        status: head.status,
        headers: head.headers,
    };
    entry.inspect(|entry| cache.insert(entry, &response));
    Ok(response.into())
}

/// As in nginx, a decision for a rule's own path is not used for the paths below it.
fn cache_key(key: &Template, variables: Variables<'_>) -> Result<Vec<u8>, Failure> {
    let mut key = variables.bytes(key)?;
    if let Some(route) = variables.context.route.as_ref().filter(|_| !key.is_empty()) {
        key.push((variables.head.path() == route.rule().path.text()).into());
    }
    Ok(key)
}

fn request(call: &ExternalAuth, variables: Variables<'_>) -> Result<RequestHead, Failure> {
    let mut head = RequestHead {
        method: call.method.clone(),
        host: Some(call.destination.host.clone()),
        target: variables.target(&call.destination.target)?,
        version: Version::HTTP_11,
        headers: variables.head.headers.clone(),
        name_case: variables.head.name_case.clone(),
        ..RequestHead::default()
    };
    if !call.adds_forwarded_headers {
        headers::remove_added_by_listener(&mut head.headers, variables);
    }
    for (name, value) in &call.headers {
        headers::remove_every_spelling(name, &mut head.headers);
        variables
            .header(value)?
            .map(|value| head.headers.try_insert(name, value));
    }
    // The auth server may be behind a rule of this proxy that calls the same auth server.
    loops::detect_loop(&mut head)?;
    Ok(head)
}
