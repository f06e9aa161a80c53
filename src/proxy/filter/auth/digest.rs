//! Digest authentication (RFC 7616) with MD5, the only algorithm that `htdigest` supports.
//!
//! A nonce is made from the time and the client's address. Every replica accepts the nonce, but
//! only from that address. Each replica accepts a digest response only once.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

use const_hex::encode as hex;
use md5::{Digest, Md5};

use super::basic::{PasswordResult, quoted};
use crate::model::{BasicAuth, Name, PasswordHash, normalise_path};
use crate::proxy::context::RequestContext;
use crate::proxy::context::credentials::credentials;
use crate::proxy::worker::password_hasher::constant_time_eq;
use crate::wire::RequestHead;

const NONCE_SECONDS: u64 = 60;

/// The entries take about 4 MiB. Past this count, the oldest entries are evicted.
const MAX_CACHED: usize = 100_000;

/// The responses that this process has accepted, each with the time of its nonce.
static ACCEPTED: Mutex<BTreeSet<(i64, [u8; 16])>> = Mutex::new(BTreeSet::new());

/// A response that was made with the user's password.
struct ValidResponse<'a> {
    user: &'a Name,
    nonce: &'a str,
    response: [u8; 16],
}

pub(crate) fn check(
    passwords: &BasicAuth,
    client: IpAddr,
    head: &RequestHead,
    context: &RequestContext,
) -> PasswordResult {
    let now = jiff::Timestamp::now().as_second();
    let stale = match verify(passwords, head, context) {
        Some(valid) if is_fresh(&valid, client, now) => return Ok(valid.user.clone()),
        Some(_) => ", stale=true",
        None => "",
    };
    Err(format!(
        r#"Digest realm={}, qop="auth", algorithm=MD5, nonce="{}"{stale}"#,
        quoted(&passwords.realm),
        nonce(now, client)
    ))
}

fn nonce(time: i64, client: IpAddr) -> String {
    format!("{time}-{}", hex(Md5::digest(client.to_string())))
}

/// Also remembers the response, so that a replay fails.
fn is_fresh(valid: &ValidResponse<'_>, client: IpAddr, now: i64) -> bool {
    let issued = valid
        .nonce
        .split('-')
        .next()
        .and_then(|time| time.parse().ok());
    let Some(issued) = issued
        .filter(|&time| now.abs_diff(time) <= NONCE_SECONDS && valid.nonce == nonce(time, client))
    else {
        return false;
    };
    let mut accepted = ACCEPTED.lock().unwrap_or_else(PoisonError::into_inner);
    while accepted.first().is_some_and(|&(time, _)| {
        accepted.len() >= MAX_CACHED || now.abs_diff(time) > NONCE_SECONDS
    }) {
        accepted.pop_first();
    }
    accepted.insert((issued, valid.response))
}

fn verify<'a>(
    passwords: &'a BasicAuth,
    head: &'a RequestHead,
    context: &RequestContext,
) -> Option<ValidResponse<'a>> {
    let all = parameters(credentials(head, "digest")?);
    let get = |name: &str| {
        all.iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| *value)
    };
    let (user, PasswordHash::Digest(secret)) = passwords.by_user.get_key_value(get("username")?)?
    else {
        return None;
    };
    let (uri, nonce) = (get("uri")?, get("nonce")?);
    let (path, query) = uri.split_at(uri.find('?').unwrap_or(uri.len()));
    let original = context
        .filter_state
        .as_ref()
        .and_then(|filter_state| filter_state.target.as_ref())
        .unwrap_or(&head.target);
    let sum = |parts: &[&str]| Md5::digest(parts.join(":"));
    let target = hex(sum(&[head.method.as_str(), uri]));
    let response = sum(&[secret, nonce, get("nc")?, get("cnonce")?, "auth", &target]);
    let is_valid = constant_time_eq(hex(response), get("response")?)
        && format!("{}{query}", normalise_path(path)?) == *original;
    is_valid.then_some(ValidResponse {
        user,
        nonce,
        response: response.into(),
    })
}

fn parameters(mut rest: &str) -> Vec<(&str, &str)> {
    let mut all = Vec::new();
    while let Some((name, after)) = rest.split_once('=') {
        let (after, end) = after
            .trim_start()
            .strip_prefix('"')
            .map_or((after, ','), |inside| (inside, '"'));
        let value;
        (value, rest) = after.split_once(end).unwrap_or((after, ""));
        all.push((name.trim_matches([' ', ',']), value.trim()));
    }
    all
}
