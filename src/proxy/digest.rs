//! Digest authentication (RFC 7616), by MD5, which is all that `htdigest` makes.
//!
//! A nonce is only the time, so that every replica takes it. One who overhears a request can repeat
//! it, to the same URL, until that is stale.

use md5::{Digest, Md5};

use super::identity::hex;
use super::passwords::{Checked, credentials, is_same, quoted};
use super::record::Record;
use crate::model::{Name, PasswordHash, Passwords, normalise_path};
use crate::wire::RequestHead;

const NONCE_SECONDS: u64 = 60;

pub(super) fn check(passwords: &Passwords, head: &RequestHead, record: &Record) -> Checked {
    let now = jiff::Timestamp::now().as_second();
    let stale = match prove(passwords, head, record) {
        Some((user, issued)) if now.abs_diff(issued) <= NONCE_SECONDS => return Ok(user.clone()),
        Some(_) => ", stale=true",
        None => "",
    };
    Err(format!(
        r#"Digest realm={}, qop="auth", algorithm=MD5, nonce="{now}"{stale}"#,
        quoted(&passwords.realm)
    ))
}

/// The user whose password the request proves, and the time of its nonce.
fn prove<'p>(
    passwords: &'p Passwords,
    head: &RequestHead,
    record: &Record,
) -> Option<(&'p Name, i64)> {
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
    let asked = record
        .marks
        .as_ref()
        .and_then(|marks| marks.target.as_ref())
        .unwrap_or(&head.target);
    let sum = |parts: &[&str]| hex(&Md5::digest(parts.join(":")));
    let expected = sum(&[
        secret,
        nonce,
        get("nc")?,
        get("cnonce")?,
        "auth",
        &sum(&[head.method.as_str(), uri]),
    ]);
    let is_proved = is_same(expected, get("response")?)
        && format!("{}{query}", normalise_path(path)?) == *asked;
    is_proved.then_some((user, nonce.parse().ok()?))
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
