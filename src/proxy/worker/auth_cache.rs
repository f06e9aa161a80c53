//! A worker's cache of auth servers' responses. It obeys the same response headers as nginx's
//! cache.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{Context, SHA256};
use foldhash::HashMap;
use http::header::{CACHE_CONTROL, EXPIRES, HOST, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::time::Instant;

use crate::model::AuthCache;
use crate::wire::forwarded_for::from_the_right;

static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static X_ACCEL_EXPIRES: HeaderName = HeaderName::from_static("x-accel-expires");
/// Clients choose the keys, so the cache needs a bound.
const MAX_BYTES: usize = 8 << 20;
const ENTRY_OVERHEAD: usize = 512;
const FIELD_OVERHEAD: usize = 128;
const MAX_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

type Digest = Vec<u8>;

pub(crate) struct AuthResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
}

#[derive(Default)]
pub(crate) struct AuthResponses(RefCell<Contents>);

#[derive(Default)]
struct Contents {
    /// The names in the `Vary` header of each key's latest response.
    vary: HashMap<Digest, Vec<HeaderName>>,
    /// Responses, by the key and the request's values for the `Vary` headers.
    responses: HashMap<Digest, (Instant, Rc<AuthResponse>)>,
    bytes: usize,
}

/// One auth call's place in the cache.
pub(crate) struct Entry<'a> {
    settings: &'a AuthCache,
    key: Digest,
    request: &'a HeaderMap,
}

impl<'a> Entry<'a> {
    /// Returns `None` for an empty key, because all clients without the key's variables would share
    /// it.
    pub(crate) fn new(
        settings: &'a AuthCache,
        filter_id: [u64; 2],
        key: &[u8],
        request: &'a HeaderMap,
    ) -> Option<Self> {
        (!key.is_empty()).then(|| Self {
            settings,
            key: digest([filter_id.map(u64::to_be_bytes).as_flattened(), key]),
            request,
        })
    }

    fn variant(&self, vary: &[HeaderName]) -> Digest {
        let fields = vary.iter().flat_map(|name| {
            let values = self.request.get_all(name).iter();
            values.flat_map(|value| [name.as_ref(), value.as_bytes()])
        });
        let names = vary.iter().map(AsRef::as_ref);
        digest(
            [&self.key[..]]
                .into_iter()
                .chain(names)
                .chain([&[][..]])
                .chain(fields),
        )
    }
}

impl AuthResponses {
    pub(crate) fn get(&self, entry: &Entry<'_>) -> Option<Rc<AuthResponse>> {
        let contents = self.0.borrow();
        let variant = entry.variant(contents.vary.get(&entry.key)?);
        let (expiry, response) = contents.responses.get(&variant)?;
        (*expiry > Instant::now()).then(|| response.clone())
    }

    /// Does nothing if the response may not be cached. A full cache is emptied, which only causes
    /// extra subrequests.
    pub(crate) fn insert(&self, entry: &Entry<'_>, response: &AuthResponse) {
        let lifetime = lifetime(entry.settings, response, SystemTime::now());
        let Some((lifetime, vary)) = lifetime.zip(vary(&response.headers)) else {
            return;
        };
        let mut contents = self.0.borrow_mut();
        if contents.bytes > MAX_BYTES {
            *contents = Contents::default();
        }
        // The values are copied. Otherwise each value would keep its whole read buffer alive.
        let fields = response.headers.iter().filter_map(|(name, value)| {
            Some((
                name.clone(),
                HeaderValue::from_bytes(value.as_bytes()).ok()?,
            ))
        });
        let copy = AuthResponse {
            status: response.status,
            headers: fields.collect(),
        };
        let sizes = copy
            .headers
            .values()
            .map(|value| value.len() + FIELD_OVERHEAD);
        contents.bytes += ENTRY_OVERHEAD + sizes.sum::<usize>() + vary.len() * FIELD_OVERHEAD;
        let expiry = Instant::now() + lifetime.min(MAX_LIFETIME);
        contents
            .responses
            .insert(entry.variant(&vary), (expiry, copy.into()));
        contents.vary.insert(entry.key.clone(), vary);
    }
}

/// Each part is preceded by its length, so that no two lists have the same bytes.
fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&part.len().to_be_bytes());
        context.update(part);
    }
    context.finish().as_ref().to_vec()
}

/// Returns `None` for `*`, and for anything else that is not a list of header names.
fn vary(headers: &HeaderMap) -> Option<Vec<HeaderName>> {
    from_the_right(headers, &VARY)
        .map(|name| HeaderName::from_bytes(name).ok().filter(|_| name != b"*"))
        // The subrequest has its own `Host`, and carries the client's host in `X-Forwarded-Host`.
        .map(|name| {
            name.map(|name| {
                if name == HOST {
                    X_FORWARDED_HOST.clone()
                } else {
                    name
                }
            })
        })
        .collect()
}

/// The first of `X-Accel-Expires`, `Cache-Control`, `Expires` and the rule's own setting decides.
fn lifetime(settings: &AuthCache, response: &AuthResponse, now: SystemTime) -> Option<Duration> {
    let headers = &response.headers;
    if headers.contains_key(SET_COOKIE) {
        return None;
    }
    let expires = || {
        let text = headers.get(EXPIRES)?.to_str().unwrap_or_default();
        // RFC 9111 §5.3: an invalid date is in the past.
        let time = httpdate::parse_http_date(text).unwrap_or(now);
        Some(time.duration_since(now).unwrap_or_default())
    };
    let configured = || {
        let mut all = settings.lifetimes.iter();
        let found = all.find(|(status, _)| status.is_none_or(|status| status == response.status));
        found.map(|&(_, lifetime)| lifetime)
    };
    accel_expires(headers, now)
        .or_else(|| cache_control(headers))
        .or_else(expires)
        .or_else(configured)
        .filter(|lifetime| !lifetime.is_zero())
}

/// The value is seconds from now, or `@` and a Unix time. nginx ignores any other value.
fn accel_expires(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    match headers.get(&X_ACCEL_EXPIRES)?.as_bytes() {
        [b'@', time @ ..] => {
            Some(seconds(time)?.saturating_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?))
        }
        other => seconds(other),
    }
}

/// Returns zero if the header forbids caching or has an invalid age.
fn cache_control(headers: &HeaderMap) -> Option<Duration> {
    let values = |name: &'static str| {
        let lines = headers.get_all(CACHE_CONTROL).iter();
        let directives =
            lines.flat_map(|line| line.as_bytes().split(|byte| b",; \t".contains(byte)));
        directives.filter_map(move |directive| {
            let (start, rest) = directive.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name.as_bytes()).then_some(rest)
        })
    };
    let age = |name| {
        let read = |rest: &[u8]| seconds(rest.strip_prefix(b"=")?);
        values(name)
            .map(|rest| read(rest).unwrap_or_default())
            .min()
    };
    let is_forbidden = ["no-store", "no-cache", "private"]
        .into_iter()
        .any(|name| values(name).next().is_some());
    match is_forbidden {
        true => Some(Duration::ZERO),
        false => age("s-maxage").or_else(|| age("max-age")),
    }
}

fn seconds(digits: &[u8]) -> Option<Duration> {
    str::from_utf8(digits)
        .ok()?
        .parse()
        .ok()
        .map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_response_headers_outrank_the_configured_lifetime() {
        let settings = AuthCache {
            key: Default::default(),
            lifetimes: vec![(Some(StatusCode::OK), Duration::from_secs(300))].into(),
        };
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        let in_a_minute = "expires: Thu, 01 Jan 1970 00:17:40 GMT";
        for (status, lines, expected) in [
            (200, &[][..], Some(300)),
            (403, &[], None),
            (403, &["cache-control: max-age=9"], Some(9)),
            (200, &["cache-control: public"], Some(300)),
            (200, &["cache-control: public, Max-Age=900"], Some(900)),
            (200, &["cache-control: max-age=0"], None),
            (200, &["cache-control: max-age=-1"], None),
            (200, &["cache-control: max-age=9, s-maxage=5"], Some(5)),
            (
                200,
                &["cache-control: max-age=9", "cache-control: no-store"],
                None,
            ),
            (200, &["cache-control: private=\"x-user\", max-age=9"], None),
            (200, &[in_a_minute], Some(60)),
            (200, &[in_a_minute, "cache-control: max-age=9"], Some(9)),
            (200, &["expires: Thu, 01 Jan 1970 00:00:01 GMT"], None),
            (200, &["expires: 0"], None),
            (
                200,
                &["x-accel-expires: 0", "cache-control: max-age=9"],
                None,
            ),
            (
                200,
                &["x-accel-expires: 7", "cache-control: no-cache"],
                Some(7),
            ),
            (200, &["x-accel-expires: @1020"], Some(20)),
            (200, &["x-accel-expires: @999"], None),
            (200, &["x-accel-expires: 7", "set-cookie: a=b"], None),
        ] {
            let fields = lines.iter().map(|line| line.split_once(": ").unwrap());
            let response = AuthResponse {
                status: StatusCode::from_u16(status).unwrap(),
                headers: fields
                    .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                    .collect(),
            };
            let lifetime = lifetime(&settings, &response, now);
            assert_eq!(lifetime, expected.map(Duration::from_secs), "{lines:?}");
        }
    }
}
