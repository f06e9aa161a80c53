//! Asks an auth server about a request. Whatever is not a clear yes keeps the request out.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use http::header::{CACHE_CONTROL, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version};
use tokio::time::Instant;

use super::connection::Client;
use super::facts::Facts;
use super::failure::Failure;
use super::record::Record;
use super::routes::LocalRoute;
use super::{aide, filters};
use crate::model::{AuthCache, AuthCall, HeaderEdit, Occasion};
use crate::wire::{RequestHead, hops};

/// For each worker. Keys are the clients' to choose.
const MAX_CACHED_BYTES: usize = 8 << 20;
const ENTRY_OVERHEAD: usize = 512;

pub(super) struct AuthReply {
    status: StatusCode,
    pub(super) headers: HeaderMap,
}

/// A route's serial number, and the sum of a key.
type Key = (u64, Vec<u8>);

#[derive(Default)]
pub(super) struct Verdicts(RefCell<Cached>);

#[derive(Default)]
struct Cached {
    replies: HashMap<Key, (Instant, Rc<AuthReply>)>,
    bytes: usize,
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
    let verdicts = &facts.client.worker.verdicts;
    let key = call
        .cache
        .as_ref()
        .map(|cache| facts.bytes(&cache.key))
        .transpose()?;
    // Every client that lacks what the key is made of would share an empty one.
    let key = key
        .filter(|key| !key.is_empty())
        .map(|key| (server.serial(), digest(&SHA256, &key).as_ref().to_vec()));
    if let Some(known) = key.as_ref().and_then(|key| verdicts.get(key)) {
        return Ok(known);
    }
    let answered = aide::call(server, facts.client, &request(call, facts)?, Vec::new()).await;
    let head = answered.map_err(|failure| {
        Failure::AuthFailed(failure.describe(&facts.client.listener().manners).1)
    })?;
    let reply = Rc::new(AuthReply {
        status: head.status,
        headers: head.headers,
    });
    if let Some((key, lifetime)) = key.zip(
        call.cache
            .as_ref()
            .and_then(|cache| lifetime(cache, &reply)),
    ) {
        verdicts.insert(key, lifetime, &reply);
    }
    Ok(reply)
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

fn lifetime(cache: &AuthCache, reply: &AuthReply) -> Option<Duration> {
    let forbids = |member: &[u8]| {
        ["no-store", "no-cache", "private"]
            .iter()
            .any(|word| member.eq_ignore_ascii_case(word.as_bytes()))
    };
    if reply.headers.contains_key(SET_COOKIE)
        || hops::from_the_right(&reply.headers, &CACHE_CONTROL).any(forbids)
    {
        return None;
    }
    let found = cache
        .lifetimes
        .iter()
        .find(|(status, _)| status.is_none_or(|status| status == reply.status));
    found.map(|&(_, lifetime)| lifetime)
}

impl Verdicts {
    fn get(&self, key: &Key) -> Option<Rc<AuthReply>> {
        let cached = self.0.borrow();
        let (expiry, reply) = cached.replies.get(key)?;
        (*expiry > Instant::now()).then(|| reply.clone())
    }

    /// A full cache starts again, which costs only more calls.
    fn insert(&self, key: Key, lifetime: Duration, reply: &AuthReply) {
        let mut cached = self.0.borrow_mut();
        if cached.bytes > MAX_CACHED_BYTES {
            *cached = Cached::default();
        }
        // Copied, or each would keep the whole buffer that it was read into.
        let fields = reply.headers.iter().filter_map(|(name, value)| {
            Some((
                name.clone(),
                HeaderValue::from_bytes(value.as_bytes()).ok()?,
            ))
        });
        let reply = AuthReply {
            status: reply.status,
            headers: fields.collect(),
        };
        cached.bytes += ENTRY_OVERHEAD
            + reply
                .headers
                .values()
                .map(|value| value.len() + ENTRY_OVERHEAD / 4)
                .sum::<usize>();
        cached
            .replies
            .insert(key, (Instant::now() + lifetime, reply.into()));
    }
}
