//! Finds the requirement that a request must meet, and verifies its JSON Web Tokens.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::model::{
    ApplyWhen, HeaderEdit, Shared, TokenExemption, TokenLocation, TokenProvider, TokenRequirement,
    TokenRules, bare_audience,
};
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::headers::comma_joined;
use crate::proxy::filter::predicate::for_every_reading;
use crate::proxy::filter::{Decision, FilterContext, FilterStatus, Wait};
use crate::proxy::identity::{Token, TokenError, VerifyError, unix_time};
use crate::proxy::principal::{Principal, claim};
use crate::proxy::worker::token_cache::VerifiedToken;
use crate::wire::{RequestHead, cookies};

/// Each token may cost a signature check.
const MAX_TOKENS: usize = 8;

enum Rejection {
    Missing,
    Unverified(VerifyError),
}

pub(crate) fn start<'filter: 'ctx, 'ctx>(
    rules: &'filter TokenRules,
    ctx: &'ctx mut FilterContext<'_>,
) -> Result<FilterStatus<'filter, 'ctx>, Failure> {
    // If any reading of the request needs a token, the request needs it.
    let mut needed = None;
    let predicates = rules.iter().map(|(predicate, _)| predicate);
    let is_one_requirement = for_every_reading(predicates, ctx, |reading| {
        match rules.iter().find(|(predicate, _)| reading.holds(predicate)) {
            Some((_, Some(requirement))) => *needed.get_or_insert(requirement) == requirement,
            _ => true,
        }
    })?;
    if !is_one_requirement {
        return Err(Failure::AmbiguousPath);
    }
    let Some(requirement) = needed else {
        return Ok(FilterStatus::Done(Decision::Continue));
    };
    let decision = Box::pin(async move {
        match meet(requirement, ctx).await {
            Ok(()) => Ok(Decision::Continue),
            Err(rejection) => Err(reject(rejection, ctx)),
        }
    });
    Ok(FilterStatus::Wait(Wait {
        decision,
        on_timeout: Failure::AuthTimeout,
    }))
}

async fn meet(needed: &TokenRequirement, ctx: &mut FilterContext<'_>) -> Result<(), Rejection> {
    match needed {
        TokenRequirement::Provider(provider) => check_provider(provider, ctx).await,
        TokenRequirement::All(all) => {
            for one in all {
                Box::pin(meet(one, ctx)).await?;
            }
            Ok(())
        }
        TokenRequirement::Any(all, exemption) => {
            let mut worst = Rejection::Missing;
            for one in all {
                match Box::pin(meet(one, ctx)).await {
                    Ok(()) => return Ok(()),
                    Err(Rejection::Missing) => {}
                    // The provider that the token names knows best what is wrong with it.
                    Err(Rejection::Unverified(VerifyError::Invalid(TokenError::Issuer)))
                        if !matches!(worst, Rejection::Missing) => {}
                    Err(other) => worst = other,
                }
            }
            match (exemption, worst) {
                (TokenExemption::MissingOrInvalidToken, _)
                | (TokenExemption::MissingToken, Rejection::Missing) => Ok(()),
                (_, worst) => Err(worst),
            }
        }
    }
}

/// Every token must be valid, because the backend could read any of them.
async fn check_provider(
    provider: &Shared<TokenProvider>,
    ctx: &mut FilterContext<'_>,
) -> Result<(), Rejection> {
    let mut found = Vec::new();
    for location in &provider.locations {
        found.extend(
            tokens_in(location, ctx.head)
                .into_iter()
                .map(|text| (location, text)),
        );
    }
    if found.len() > MAX_TOKENS {
        return Err(Rejection::Unverified(VerifyError::Invalid(
            TokenError::Malformed,
        )));
    }
    let mut first = None;
    for (_, text) in &found {
        let principal = verify(provider, text, ctx).await;
        first.get_or_insert(principal.map_err(Rejection::Unverified)?);
    }
    let principal = first.ok_or(Rejection::Missing)?;
    for (location, _) in found.iter().filter(|_| !provider.forwards_token) {
        remove(location, ctx);
    }
    for (name, value) in &principal.headers {
        // A map is full only with tens of thousands of fields.
        drop(ctx.head.headers.try_append(name, value.clone()));
    }
    let state = ctx.state();
    if !principal.name.is_empty() {
        state.user.get_or_insert_with(|| principal.name.clone());
    }
    (state.verified_tokens).extend(provider.claims_key.clone().map(|key| (key, principal)));
    Ok(())
}

fn tokens_in(location: &TokenLocation, head: &RequestHead) -> Vec<String> {
    match location {
        TokenLocation::Header(name, prefix) => {
            let token = comma_joined(&head.headers, name).and_then(|value| {
                let value = String::from_utf8_lossy(&value);
                Some(value.split_once(&**prefix)?.1.trim_start().to_owned())
            });
            Vec::from_iter(token)
        }
        TokenLocation::Parameter(name) => form_urlencoded::parse(query(head).as_bytes())
            .filter(|(key, _)| *key == **name)
            .map(|(_, value)| value.into_owned())
            .collect(),
        TokenLocation::Cookie(name) => cookies(&head.headers)
            .filter(|(key, value)| *key == name.as_bytes() && !value.is_empty())
            .map(|(_, value)| String::from_utf8_lossy(value).trim_matches('"').to_owned())
            .collect(),
    }
}

fn query(head: &RequestHead) -> &str {
    head.target.get(head.path().len() + 1..).unwrap_or_default()
}

fn remove(location: &TokenLocation, ctx: &mut FilterContext<'_>) {
    match location {
        TokenLocation::Header(name, _) => drop(ctx.head.headers.remove(name)),
        TokenLocation::Parameter(name) => {
            let is_other =
                |pair: &&str| form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| key != **name);
            let kept = Vec::from_iter(query(ctx.head).split('&').filter(is_other)).join("&");
            let mark = if kept.is_empty() { "" } else { "?" };
            let original = (ctx.head).replace_target(format!("{}{mark}{kept}", ctx.head.path()));
            ctx.state().target.get_or_insert(original);
        }
        TokenLocation::Cookie(_) => {}
    }
}

async fn verify(
    provider: &Shared<TokenProvider>,
    text: &str,
    ctx: &FilterContext<'_>,
) -> Result<Rc<Principal>, VerifyError> {
    let cache = &ctx.resources.tokens;
    if let Some(known) = cache.get(provider, text.as_bytes(), |token| token.principal.clone()) {
        return Ok(known);
    }
    // The claims come first, because they are cheap to check and cannot cause a fetch.
    let token = Token::parse(text).map_err(VerifyError::Invalid)?;
    let end = check_claims(&token, provider).map_err(VerifyError::Invalid)?;
    let token = token.without_claims();
    let lease = (ctx.resources.signatures.verify(&token, &provider.keys)).await?;
    let claims = Token::parse(text).map_err(VerifyError::Invalid)?.claims;
    let subject = claims.get("sub").and_then(Value::as_str);
    let subject = subject.filter(|name| !name.contains(char::is_control));
    let named = Principal::named(subject.unwrap_or_default().into());
    let principal = Rc::new(Principal {
        headers: backend_headers(provider, text, &claims),
        claims,
        ..named
    });
    let verified = VerifiedToken {
        principal: principal.clone(),
        is_forwarded: provider.forwards_token,
        end,
        lease,
    };
    cache.insert(provider, text.as_bytes(), verified);
    Ok(principal)
}

/// Returns the first second at which the token is no longer accepted.
fn check_claims(token: &Token<'_>, provider: &TokenProvider) -> Result<u64, TokenError> {
    if provider.issuer.is_some() && token.issuer() != provider.issuer.as_deref() {
        return Err(TokenError::Issuer);
    }
    let end = match token.time("exp")? {
        Some(expiry) => expiry.saturating_add(provider.leeway_seconds + 1),
        None if provider.requires_expiry => return Err(TokenError::NoExpiry),
        None => u64::MAX,
    };
    let now = unix_time();
    if now >= end {
        return Err(TokenError::Expired);
    }
    if token.time("nbf")? > Some(now + provider.leeway_seconds) {
        return Err(TokenError::NotYetValid);
    }
    let named = match token.claims.get("aud") {
        Some(Value::Array(all)) => all,
        other => other.map_or(&[][..], std::slice::from_ref),
    };
    let mut named = named.iter().filter_map(Value::as_str).map(bare_audience);
    let is_for_us = provider.audiences.is_empty()
        || named.any(|name| provider.audiences.iter().any(|own| **own == *name));
    is_for_us.then_some(end).ok_or(TokenError::Audience)
}

/// A list or an object is written as JSON in base64. A claim that no header can hold is left out.
fn backend_headers(
    provider: &TokenProvider,
    token: &str,
    claims: &Map<String, Value>,
) -> Vec<(HeaderName, HeaderValue)> {
    let payload = provider.payload_header.iter().map(|name| {
        let mut payload = token.split('.').nth(1).unwrap_or_default().to_owned();
        while provider.pads_payload && !payload.len().is_multiple_of(4) {
            payload.push('=');
        }
        (name, payload)
    });
    let of_claims = provider.claim_headers.iter().filter_map(|(name, header)| {
        let text = match claim(claims, name)? {
            Value::Null => return None,
            // A backend trims a header, and would take " admin" for "admin".
            Value::String(text) if text.is_empty() || text.trim() != text => return None,
            Value::String(text) => text.clone(),
            scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
            other => BASE64_STANDARD.encode(other.to_string()),
        };
        Some((header, text))
    });
    (payload.chain(of_claims))
        .filter_map(|(name, text)| Some((name.clone(), text.try_into().ok()?)))
        .collect()
}

fn reject(rejection: Rejection, ctx: &mut FilterContext<'_>) -> Failure {
    const INVALID: &str = r#"Bearer error="invalid_token""#;
    let (challenge, failure) = match rejection {
        Rejection::Missing => ("Bearer", Failure::Unauthenticated("it has no token")),
        Rejection::Unverified(VerifyError::Invalid(error)) => match error {
            TokenError::Audience => (INVALID, Failure::Forbidden(error.cause())),
            _ => (INVALID, Failure::Unauthenticated(error.cause())),
        },
        Rejection::Unverified(VerifyError::NoKeys) => return super::jwt::NO_KEYS,
        Rejection::Unverified(VerifyError::Busy) => return super::jwt::BUSY,
    };
    let edit = HeaderEdit::Set(WWW_AUTHENTICATE, HeaderValue::from_static(challenge).into());
    ctx.state()
        .response_edits
        .push(edit.when(ApplyWhen::Always));
    failure
}
