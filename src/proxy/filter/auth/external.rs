//! Asks an auth server about a request. Only a 2xx response admits the request.

use std::rc::Rc;

use http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderName, Version};

use crate::model::{ApplyWhen, ExternalAuth, HeaderEdit};
use crate::proxy::context::RequestContext;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::variables::Variables;
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::loops;
use crate::proxy::forward::subrequest;
use crate::proxy::worker::auth_cache::{AuthResponse, Entry};
use crate::proxy::worker::routes::LocalRoute;
use crate::wire::RequestHead;

pub(crate) async fn check(
    call: &ExternalAuth,
    server: &LocalRoute,
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<(), Failure> {
    let response = ask(call, server, Variables::new(client, head, context)).await?;
    let relayed = |name: &HeaderName| -> Vec<_> {
        response
            .headers
            .get_all(name)
            .iter()
            .map(|value| HeaderEdit::Append(name.clone(), value.clone()))
            .collect()
    };
    let filter_state = context.filter_state();
    filter_state.auth_response = Some(response.clone());
    let apply_when = if call.always_sets_cookies {
        ApplyWhen::Always
    } else {
        ApplyWhen::Success
    };
    filter_state.response_edits.extend(
        relayed(&SET_COOKIE)
            .into_iter()
            .map(|edit| (edit, apply_when)),
    );
    match response.status.as_u16() {
        200..=299 => {
            for name in &call.copied {
                relayed(name)
                    .iter()
                    .for_each(|edit| edit.apply(&mut head.headers));
            }
            Ok(())
        }
        401 => {
            filter_state.response_edits.extend(
                relayed(&WWW_AUTHENTICATE)
                    .into_iter()
                    .map(|edit| (edit, ApplyWhen::Always)),
            );
            Err(Failure::Unauthorized)
        }
        403 => Err(Failure::Forbidden("the auth server refused it")),
        _ => Err(Failure::AuthFailed("it answered neither 2xx, 401 nor 403")),
    }
}

async fn ask(
    call: &ExternalAuth,
    server: &LocalRoute,
    variables: Variables<'_>,
) -> Result<Rc<AuthResponse>, Failure> {
    let (client, request) = (variables.client, request(call, variables)?);
    let entry = match &call.cache {
        Some(settings) => Entry::new(
            settings,
            // Two filters of one rule may call the same server.
            [server.serial(), std::ptr::from_ref(call).addr() as u64],
            &variables.bytes(&settings.key)?,
            &request.headers,
        ),
        None => None,
    };
    let cache = &client.worker.auth_responses;
    if let Some(known) = entry.as_ref().and_then(|entry| cache.get(entry)) {
        return Ok(known);
    }
    let answered = subrequest::call(
        server,
        client,
        variables.context.client_info.address,
        &request,
        Vec::new(),
    )
    .await;
    let head = answered.map_err(|failure| {
        Failure::AuthFailed(failure.describe(&client.listener().http_options).1)
    })?;
    let response = AuthResponse {
        status: head.status,
        headers: head.headers,
    };
    entry.inspect(|entry| cache.insert(entry, &response));
    Ok(response.into())
}

fn request(call: &ExternalAuth, variables: Variables<'_>) -> Result<RequestHead, Failure> {
    let mut head = RequestHead {
        method: call.method.clone(),
        host: Some(call.destination.host.clone()),
        target: variables.target(&call.destination.target)?,
        version: Version::HTTP_11,
        headers: variables.head.headers.clone(),
        ..RequestHead::default()
    };
    for (name, value) in &call.headers {
        HeaderEdit::RemoveAlike(name.clone()).apply(&mut head.headers);
        variables
            .header(value)?
            .map(|value| head.headers.try_insert(name, value));
    }
    // The auth server may be behind a rule of this proxy that calls the same auth server.
    loops::detect_loop(&mut head)?;
    Ok(head)
}
