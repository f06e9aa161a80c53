//! Asks an auth server about a request. Whatever is not a clear yes keeps the request out.

use std::rc::Rc;

use http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, StatusCode, Version};

use super::auth_cache::Entry;
use super::connection::Client;
use super::facts::Facts;
use super::failure::Failure;
use super::record::Record;
use super::routes::LocalRoute;
use super::{aide, filters};
use crate::model::{AuthCall, HeaderEdit, Occasion};
use crate::wire::RequestHead;

pub(super) struct AuthReply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
}

pub(super) async fn check(
    call: &AuthCall,
    server: &LocalRoute,
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<(), Failure> {
    let reply = ask(call, server, Facts::new(client, head, record)).await?;
    let relayed = |name: &HeaderName| -> Vec<_> {
        reply
            .headers
            .get_all(name)
            .iter()
            .map(|value| HeaderEdit::Append(name.clone(), value.clone()))
            .collect()
    };
    let marks = record.marks();
    marks.auth_reply = Some(reply.clone());
    let occasion = if call.always_sets_cookies {
        Occasion::Always
    } else {
        Occasion::Success
    };
    marks.reply_edits.extend(
        relayed(&SET_COOKIE)
            .into_iter()
            .map(|edit| (edit, occasion)),
    );
    match reply.status.as_u16() {
        200..=299 => {
            for name in &call.copied {
                relayed(name)
                    .iter()
                    .for_each(|edit| edit.apply(&mut head.headers));
            }
            Ok(())
        }
        401 => {
            marks.reply_edits.extend(
                relayed(&WWW_AUTHENTICATE)
                    .into_iter()
                    .map(|edit| (edit, Occasion::Always)),
            );
            Err(Failure::Unauthorized)
        }
        403 => Err(Failure::Forbidden("the auth server refused it")),
        _ => Err(Failure::AuthFailed("it answered neither 2xx, 401 nor 403")),
    }
}

async fn ask(
    call: &AuthCall,
    server: &LocalRoute,
    facts: Facts<'_>,
) -> Result<Rc<AuthReply>, Failure> {
    let (client, request) = (facts.client, request(call, facts)?);
    let entry = match &call.cache {
        Some(settings) => Entry::new(
            settings,
            server.serial(),
            &facts.bytes(&settings.key)?,
            &request.headers,
        ),
        None => None,
    };
    let cache = &client.worker.auth_responses;
    if let Some(known) = entry.as_ref().and_then(|entry| cache.get(entry)) {
        return Ok(known);
    }
    let answered = aide::call(
        server,
        client,
        facts.record.sender.address,
        &request,
        Vec::new(),
    )
    .await;
    let head = answered
        .map_err(|failure| Failure::AuthFailed(failure.describe(&client.listener().manners).1))?;
    let reply = AuthReply {
        status: head.status,
        headers: head.headers,
    };
    entry.inspect(|entry| cache.insert(entry, &reply));
    Ok(reply.into())
}

fn request(call: &AuthCall, facts: Facts<'_>) -> Result<RequestHead, Failure> {
    let mut head = RequestHead {
        method: call.method.clone(),
        host: Some(call.destination.host.clone()),
        target: facts.target(&call.destination.target)?,
        version: Version::HTTP_11,
        headers: facts.head.headers.clone(),
        ..RequestHead::default()
    };
    for (name, value) in &call.headers {
        HeaderEdit::RemoveAlike(name.clone()).apply(&mut head.headers);
        facts
            .header(value)?
            .map(|value| head.headers.try_insert(name, value));
    }
    // The server may be behind a rule of ours that asks it in turn.
    filters::mark_pass(&mut head)?;
    Ok(head)
}
