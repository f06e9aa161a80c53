//! The fields that we add to requests and replies.

use std::cell::RefCell;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{DATE, SERVER};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::connection::Client;
use crate::wire::RequestHead;

pub(super) static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

const MAX_REQUEST_ID: usize = 128;

/// A worker's source of request ids and dates.
pub(super) struct Stamps {
    random: RefCell<[fastrand::Rng; 2]>,
    date: RefCell<(u64, HeaderValue)>,
}

impl Stamps {
    pub(super) fn new() -> Self {
        // `fastrand` seeds itself from the clock, which replicas share.
        let seeded = || {
            fastrand::Rng::with_seed(std::hash::BuildHasher::hash_one(
                &std::hash::RandomState::new(),
                (),
            ))
        };
        Self {
            random: RefCell::new([seeded(), seeded()]),
            date: RefCell::new((u64::MAX, HeaderValue::from_static(""))),
        }
    }

    /// Unique, not secret.
    pub(super) fn new_request_id(&self) -> HeaderValue {
        let halves = self
            .random
            .borrow_mut()
            .each_mut()
            .map(|random| random.u64(..).to_ne_bytes());
        let mut id = [0; 32];
        for (digits, byte) in id.chunks_exact_mut(2).zip(halves.as_flattened()) {
            digits.copy_from_slice(
                &[byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]),
            );
        }
        let mut id = HeaderValue::from_maybe_shared(Bytes::from_owner(id))
            .expect("hexadecimal digits are ASCII");
        // Keeps a value that never repeats from pushing useful ones out of HPACK's table.
        id.set_sensitive(true);
        id
    }

    pub(super) fn stamp_reply(&self, headers: &mut HeaderMap) {
        let (mut has_date, mut has_server) = (false, false);
        for name in headers.keys() {
            has_date |= name == DATE;
            has_server |= name == SERVER;
        }
        if !has_date {
            headers.insert(DATE, self.date());
        }
        if !has_server {
            headers.insert(SERVER, const { HeaderValue::from_static("gunwale") });
        }
    }

    fn date(&self) -> HeaderValue {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (second, date) = &mut *self.date.borrow_mut();
        if *second != now.as_secs() {
            *second = now.as_secs();
            *date = httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + now)
                .try_into()
                .expect("a date is ASCII");
        }
        date.clone()
    }
}

/// Replaces whatever the client claims about who it is, and sees that the request has one good id.
pub(super) fn stamp_request(head: &mut RequestHead, client: &Client) {
    let headers = &mut head.headers;
    let has_id = headers.keys().any(may_be_ours) && {
        remove_claims(headers);
        let mut ids = headers.get_all(&X_REQUEST_ID).iter();
        ids.next().is_some_and(is_well_formed_id) && ids.next().is_none()
    };
    if !has_id {
        headers.insert(&X_REQUEST_ID, client.worker.stamps.new_request_id());
    }
    let scheme = match client.is_tls() {
        true => const { HeaderValue::from_static("https") },
        false => const { HeaderValue::from_static("http") },
    };
    headers.insert(&X_FORWARDED_FOR, client.address.clone());
    headers.insert(&X_FORWARDED_PROTO, scheme);
    if let Some(host) = &head.host {
        headers.insert(&X_FORWARDED_HOST, host.clone());
    }
}

pub(super) fn remove_claims(headers: &mut HeaderMap) {
    let claims: Vec<_> = headers
        .keys()
        .filter(|name| is_claim(name))
        .cloned()
        .collect();
    for name in claims {
        headers.remove(name);
    }
}

fn may_be_ours(name: &HeaderName) -> bool {
    name.as_str().starts_with(['x', 'f'])
}

/// CGI and its heirs read `_` as `-`, so those spellings count too.
fn is_claim(name: &HeaderName) -> bool {
    let starts_with = |prefix: &str| {
        let spelled = name
            .as_str()
            .bytes()
            .map(|byte| if byte == b'_' { b'-' } else { byte });
        spelled.take(prefix.len()).eq(prefix.bytes())
    };
    let is = |whole: &str| name.as_str().len() == whole.len() && starts_with(whole);
    starts_with("x-forwarded-")
        || is("forwarded")
        || is("x-real-ip")
        || (is("x-request-id") && name != X_REQUEST_ID)
}

fn is_well_formed_id(id: &HeaderValue) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:;=+/@|~".contains(byte);
    (1..=MAX_REQUEST_ID).contains(&id.len()) && id.as_bytes().iter().all(is_allowed)
}
