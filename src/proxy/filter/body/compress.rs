//! Decides which responses are compressed, and updates their headers.

use std::cmp::Reverse;
use std::sync::Arc;

use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, USER_AGENT, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Version};

use super::encoder::Encoder;
use crate::model::{Coding, Compression, Pattern};
use crate::proxy::filter::FilterContext;
use crate::proxy::worker::quota::Quota;
use crate::wire::{
    CodingPreference, RequestHead, ResponseHead, accepts_coding, coding_preference, forwarded_for,
};

fn name(coding: Coding) -> &'static str {
    match coding {
        Coding::Gzip => "gzip",
        Coding::Brotli => "br",
        Coding::Zstd => "zstd",
    }
}

fn members<'h>(
    headers: &'h HeaderMap,
    field: &HeaderName,
) -> impl Iterator<Item = &'h str> + use<'h> {
    forwarded_for::from_the_right(headers, field).filter_map(|member| str::from_utf8(member).ok())
}

pub(super) fn register(settings: &Arc<Compression>, ctx: &mut FilterContext<'_>) {
    (ctx.state().compressible).get_or_insert_with(|| settings.clone());
    if settings.options.is_negotiated {
        return negotiate(settings, ctx);
    }
    let both = [Some(settings), settings.options.fallback.as_ref()];
    let accepted = both.map(|one| one.filter(|one| is_accepted(one, ctx.head)));
    if accepted.iter().any(Option::is_some)
        && let chosen = &mut ctx.state().body_filters().compressions
        && chosen.is_empty()
    {
        chosen.extend(accepted.into_iter().flatten().cloned());
    }
}

fn negotiate(settings: &Arc<Compression>, ctx: &mut FilterContext<'_>) {
    if preference(settings, ctx.head).is_none() {
        return;
    }
    let mut chosen = std::mem::take(&mut ctx.state().body_filters().compressions);
    chosen.push(settings.clone());
    chosen.sort_by_key(|one| Reverse(preference(one, ctx.head)));
    ctx.state().body_filters().compressions = chosen;
}

fn preference(settings: &Compression, request: &RequestHead) -> Option<CodingPreference> {
    coding_preference(
        &request.headers,
        name(settings.coding),
        settings.options.wins_ties,
    )
}

fn is_accepted(settings: &Compression, request: &RequestHead) -> bool {
    let is_skipped = |agents: &Pattern| {
        let agent = request.headers.get(USER_AGENT);
        agent.is_some_and(|agent| agents.is_match(&String::from_utf8_lossy(agent.as_bytes())))
    };
    accepts_coding(&request.headers, name(settings.coding))
        && !(settings.options.skips_http_10 && request.version == Version::HTTP_10)
        && !settings
            .options
            .skipped_agents
            .as_ref()
            .is_some_and(is_skipped)
}

fn is_suitable(settings: &Compression, response: &ResponseHead) -> bool {
    let kind = response
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    let kind = kind.unwrap_or_default().trim().to_ascii_lowercase();
    let status = response.status.as_u16();
    let is_status_suitable = match &settings.options.skipped_statuses {
        Some(skipped) => !matches!(status, ..200 | 204 | 206) && !skipped.contains(&status),
        None => matches!(status, 200 | 403 | 404),
    };
    is_status_suitable
        && response
            .content_length
            .is_none_or(|length| length >= settings.min_length)
        && !response.headers.contains_key(CONTENT_ENCODING)
        && (settings.options.ignores_no_transform
            || !members(&response.headers, &CACHE_CONTROL)
                .any(|member| member.eq_ignore_ascii_case("no-transform")))
        && !kind.starts_with("application/grpc")
        && ((kind.is_empty() && settings.options.includes_untyped)
            || (settings.types.iter()).any(|known| **known == *kind || &**known == "*"))
}

/// A response that is not compressed for this client needs `Vary` too. Otherwise a cache would give
/// it to every client.
pub(crate) fn add_vary_if_suitable(settings: &Compression, response: &mut ResponseHead) {
    let mut both = [settings]
        .into_iter()
        .chain(settings.options.fallback.as_deref());
    if !both.any(|one| is_suitable(one, response)) {
        return;
    }
    let headers = &mut response.headers;
    if !settings.options.prepends_vary {
        return add_vary(headers);
    }
    let others = Vec::from_iter(headers.get_all(VARY).iter().cloned());
    headers.insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    for value in others {
        headers.append(VARY, value);
    }
}

fn add_vary(headers: &mut HeaderMap) {
    let covers = |member: &str| member == "*" || member.eq_ignore_ascii_case("accept-encoding");
    if !members(headers, &VARY).any(covers) {
        headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
}

/// If the response is to be compressed, updates its headers and returns an encoder.
pub(super) fn start(
    accepted: &[Arc<Compression>],
    quota: &Quota,
    response: &mut ResponseHead,
) -> Option<Box<Encoder>> {
    let settings = accepted.iter().find(|one| is_suitable(one, response))?;
    let held = match response.has_body {
        true => Some(quota.take(1)?),
        false if settings.options.describes_head && response.content_length != Some(0) => None,
        false => return None,
    };
    // A strong ETag identifies exact bytes, so compression makes the ETag weak.
    let strong = response
        .headers
        .get(ETAG)
        .filter(|tag| !tag.as_bytes().starts_with(b"W/"));
    let weak = strong.map(|tag| {
        let is_quoted = tag.as_bytes().starts_with(b"\"");
        HeaderValue::try_from([b"W/", tag.as_bytes()].concat())
            .ok()
            .filter(|_| is_quoted)
    });
    let (headers, coding) = (&mut response.headers, name(settings.coding));
    headers.remove(ACCEPT_RANGES);
    // Each of these is a digest of the bytes before compression.
    for name in ["content-digest", "repr-digest", "digest", "content-md5"] {
        headers.remove(name);
    }
    headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding));
    add_vary(headers);
    match weak {
        Some(Some(tag)) => drop(headers.insert(ETAG, tag)),
        // A tag without quotes has no weak form.
        Some(None) => drop(headers.remove(ETAG)),
        None => {}
    }
    response.content_length = None;
    Some(Encoder::new(settings, held?))
}
