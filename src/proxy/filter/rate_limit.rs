//! Counts a request against keyed rate limits.

use std::cmp::Reverse;
use std::net::IpAddr;

use http::HeaderValue;
use http::header::AUTHORIZATION;

use super::auth::credentials;
use super::{Decision, FilterContext};
use crate::model::{ApplyWhen, KeyedRateLimit, Limit, LimitKind, LimitedResponse, RateLimitKey};
use crate::proxy::context::connection::TrafficKind;
use crate::proxy::context::rate_limit::RateLimitHeaders;
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::rate_limit::{Allowance, KeyValue};

pub(super) fn check(
    limits: &[KeyedRateLimit],
    ctx: &mut FilterContext<'_>,
) -> Result<Decision, Failure> {
    let Some((limit, allowance)) = charge(limits, ctx) else {
        return Ok(Decision::Continue);
    };
    match &limit.response {
        Some(_) if allowance.is_admitted => return Ok(Decision::Continue),
        Some(response) => return Ok(respond(response, ctx)),
        None => {}
    }
    if ctx.client.traffic == TrafficKind::Http {
        let reported = &mut ctx.state().rate_limit;
        if (reported.as_ref()).is_none_or(|old| tightness(&allowance) > tightness(&old.allowance)) {
            *reported = Some(RateLimitHeaders::new(limit, allowance));
        }
    }
    (allowance.is_admitted.then_some(Decision::Continue)).ok_or(Failure::RateLimited)
}

fn respond(response: &LimitedResponse, ctx: &mut FilterContext<'_>) -> Decision {
    let (_, reason) = Failure::RateLimited.describe(&ctx.client.listener().http_options);
    ctx.context.outcome.failure = Some(reason);
    let (state, edits) = (ctx.state(), response.edits.iter().cloned());
    (state.response_edits).extend(edits.map(|edit| edit.when(ApplyWhen::Always)));
    state.direct_response_body = response.body.into();
    Decision::Respond(response.status)
}

/// Returns the tightest limit. If one limit refuses the request, no limit is charged, unless another
/// worker takes the last token between the two passes.
fn charge<'l>(
    limits: &'l [KeyedRateLimit],
    ctx: &FilterContext<'_>,
) -> Option<(&'l KeyedRateLimit, Allowance)> {
    let tables = &ctx.resources.rate_limits;
    if let [only] = limits {
        return Some((only, tables.take(only, value(only, ctx))));
    }
    let by_tightness = |(_, allowance): &(_, Allowance)| tightness(allowance);
    let peeked = (limits.iter()).map(|limit| (limit, tables.peek(limit, value(limit, ctx))));
    let tightest = peeked.max_by_key(by_tightness);
    if tightest.is_some_and(|(_, allowance)| !allowance.is_admitted) {
        return tightest;
    }
    let taken = (limits.iter()).map(|limit| (limit, tables.take(limit, value(limit, ctx))));
    taken.max_by_key(by_tightness)
}

/// Among the limits that refuse, the tightest has the longest wait, so that `Retry-After` is enough.
fn tightness(allowance: &Allowance) -> impl Ord + use<> {
    (
        !allowance.is_admitted,
        Reverse(allowance.remaining),
        allowance.reset_seconds(),
    )
}

fn value<'c>(limit: &KeyedRateLimit, ctx: &'c FilterContext<'_>) -> KeyValue<'c> {
    let identity = || {
        let principal = ctx.context.filter_state.as_ref()?.principal.as_ref()?;
        let issuer = principal.claims.get("iss").and_then(|claim| claim.as_str());
        Some(KeyValue::Identity {
            issuer: issuer.unwrap_or_default(),
            name: &principal.name,
        })
    };
    let value = match &limit.key {
        RateLimitKey::ClientAddress => None,
        RateLimitKey::Identity => identity(),
        RateLimitKey::Constant => Some(KeyValue::Route([""; 3])),
        RateLimitKey::Route => ctx.context.route.as_ref().map(|route| {
            // All the rules that delegate to an object share that object's limit.
            let state = ctx.context.filter_state.as_ref();
            let delegation = state.and_then(|state| state.delegation.as_ref());
            let origin = delegation.map_or(&route.rule().origin, |one| &one.origin);
            KeyValue::Route([origin.kind, &origin.namespace, &origin.name])
        }),
        RateLimitKey::Header(name) => credentials::get(name, ctx)
            .map(|value| match name == AUTHORIZATION {
                true => without_scheme(value),
                false => value.as_bytes(),
            })
            .filter(|value| !value.is_empty())
            .map(KeyValue::Header),
    };
    value.unwrap_or_else(|| match ctx.context.address(ctx.client).to_canonical() {
        IpAddr::V4(address) => KeyValue::Ipv4(address.to_bits()),
        // One subscriber usually has a whole /64.
        IpAddr::V6(address) => KeyValue::Ipv6Prefix((address.to_bits() >> 64) as u64),
    })
}

/// The scheme's case and the spaces after it would otherwise give one credential many buckets.
fn without_scheme(value: &HeaderValue) -> &[u8] {
    let parts = (str::from_utf8(value.as_bytes()).ok()).and_then(|text| text.split_once(' '));
    parts.map_or(value.as_bytes(), |(_, rest)| rest.trim().as_bytes())
}

/// All rules of an object share its rate limit, so a backend's redirect among them counts only once.
pub(super) fn has_counted(limit: &Limit, ctx: &FilterContext<'_>) -> bool {
    let own = || Some(&ctx.context.route.as_ref()?.rule().origin);
    let state = ctx.context.filter_state.as_ref();
    state.is_some_and(|state| state.redirects > 0)
        && matches!(limit.kind, LimitKind::Rate { .. })
        && ctx.redirected_by() == own()
}
