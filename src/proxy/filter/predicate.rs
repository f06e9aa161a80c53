//! Evaluates a [`Predicate`]. Backends differ in how they read a request, so an access control
//! evaluates it for every reading.

use std::borrow::Cow;
use std::net::IpAddr;

use http::Method;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::auth::authorize::other_methods;
use super::headers::comma_joined;
use super::{FilterContext, interpretations};
use crate::model::{
    ClaimMatch, HostPort, Name, Predicate, RequestPart, TextMatch, is_same_cgi_name,
    normalise_escapes,
};
use crate::proxy::context::forwarded::client_before_trusted_hops;
use crate::proxy::context::target;
use crate::proxy::error::failure::Failure;

/// Whether a reading is lenient with the other parts, and with the path.
const LENIENCIES: [(bool, bool); 4] = [(false, false), (true, false), (false, true), (true, true)];

/// One way to read a request.
#[derive(Clone, Copy)]
pub(super) struct Reading<'r, 'c> {
    ctx: &'r FilterContext<'c>,
    method: &'r Method,
    path: &'r str,
    /// If true, the path also matches in another case, and without a final slash.
    is_path_lenient: bool,
    /// If true, the other parts also match in the spellings that some backends take for equal.
    is_lenient: bool,
}

/// Responds with 403 unless the predicate holds for every reading.
pub(super) fn require(predicate: &Predicate, ctx: &mut FilterContext<'_>) -> Result<(), Failure> {
    let holds = for_every_reading([predicate], ctx, |reading| reading.holds(predicate))?;
    (holds.then_some(())).ok_or(Failure::Forbidden("no authorization rule allows it"))
}

/// Whether `test` holds for every reading that could matter to the predicates.
pub(super) fn for_every_reading<'p>(
    predicates: impl IntoIterator<Item = &'p Predicate> + Clone,
    ctx: &mut FilterContext<'_>,
    mut test: impl FnMut(Reading<'_, '_>) -> bool,
) -> Result<bool, Failure> {
    let tests_path = predicates.clone().into_iter().any(Predicate::tests_path);
    if tests_path {
        interpretations::fix_path(ctx.head);
        // Backends resolve `..` before or after their other steps, which gives too many readings.
        let path = normalise_escapes(ctx.head.path()).ok_or(Failure::AmbiguousPath)?;
        if interpretations::has_parent_segment(&path) {
            return Err(Failure::AmbiguousPath);
        }
    }
    let ctx = &*ctx;
    let others = match predicates.into_iter().any(Predicate::tests_method) {
        true => other_methods(ctx.head)?,
        false => Vec::new(),
    };
    let leniencies = &LENIENCIES[..if tests_path { 4 } else { 2 }];
    let mut test_path = |path: &str| {
        std::iter::once(&ctx.head.method)
            .chain(&others)
            .all(|method| {
                leniencies.iter().all(|&(is_lenient, is_path_lenient)| {
                    test(Reading {
                        ctx,
                        method,
                        path,
                        is_path_lenient,
                        is_lenient,
                    })
                })
            })
    };
    let sent = ctx.head.path();
    if !test_path(sent) {
        return Ok(false);
    }
    let test_other = |path: &str| {
        // Only a decoded path can match a pattern that has characters outside ASCII.
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        (path == sent || test_path(path)) && (decoded.is_ascii() || test_path(&decoded))
    };
    match tests_path {
        true => interpretations::all(sent, test_other).ok_or(Failure::AmbiguousPath),
        false => Ok(true),
    }
}

impl<'r, 'c> Reading<'r, 'c> {
    pub(super) fn as_sent(ctx: &'r FilterContext<'c>) -> Self {
        Self {
            ctx,
            method: &ctx.head.method,
            path: ctx.head.path(),
            is_path_lenient: false,
            is_lenient: false,
        }
    }

    pub(super) fn holds(self, predicate: &Predicate) -> bool {
        let client = self.ctx.client;
        match predicate {
            Predicate::All(all) => all.iter().all(|one| self.holds(one)),
            Predicate::Any(all) => all.iter().any(|one| self.holds(one)),
            Predicate::Not(inner) => !self.holds(inner),
            Predicate::Present(part) => self.has_spelling(part, |_| true),
            Predicate::Matches(part, text) => self.matches(part, text),
            Predicate::PeerIn(networks) => networks.contains(client.ip),
            Predicate::LastHopIn(networks) => {
                networks.contains(self.last_hop().unwrap_or(client.ip))
            }
            Predicate::UsesTls => client.is_tls(),
            Predicate::CertificateName(pattern) => (client.identity.iter())
                .flat_map(|identity| identity.verified_names())
                .any(|name| pattern.is_match(name)),
            Predicate::Claim(key, path, test) => {
                (self.claim(key, path)).is_some_and(|claim| claim_matches(claim, test))
            }
        }
    }

    fn matches(self, part: &RequestPart, text: &TextMatch) -> bool {
        let pattern = text
            .in_any_case
            .as_ref()
            .filter(|_| self.is_lenient_with(part));
        self.has_spelling(part, |value| {
            pattern.unwrap_or(&text.pattern).is_match(value)
        })
    }

    fn is_lenient_with(self, part: &RequestPart) -> bool {
        match part {
            RequestPart::Path | RequestPart::Target => self.is_path_lenient,
            _ => self.is_lenient,
        }
    }

    /// Lossy decoding keeps an invalid byte from taking a request past a rule that denies it.
    fn has_spelling(self, part: &RequestPart, test: impl Fn(&str) -> bool) -> bool {
        let (head, is_lenient) = (&*self.ctx.head, self.is_lenient_with(part));
        let test_bytes = |bytes: &[u8]| test(&String::from_utf8_lossy(bytes));
        let query = &head.target[head.path().len()..];
        // Express reads `/admin/` as `/admin`.
        let trimmed = self.path.strip_suffix('/').filter(|_| is_lenient);
        let mut paths = std::iter::once(self.path).chain(trimmed);
        match part {
            RequestPart::Method => test(self.method.as_str()),
            RequestPart::Scheme => test_bytes(self.ctx.context.client_info.scheme().as_bytes()),
            RequestPart::Host => {
                (head.host.as_ref()).is_some_and(|host| test_bytes(host.as_bytes()))
                    || (is_lenient
                        && [HostPort::AsSent, HostPort::Ignored]
                            .into_iter()
                            .any(|port| {
                                target::host_name(head, port).is_ok_and(|name| test(&name))
                            }))
            }
            RequestPart::Path => paths.any(test),
            RequestPart::Target => paths.any(|path| {
                let target = match query {
                    "" => Cow::from(path),
                    _ => format!("{path}{query}").into(),
                };
                test(&target) || (is_lenient && test(path))
            }),
            RequestPart::Header(name) => {
                let mut alike =
                    (head.headers.iter()).filter(|(own, _)| is_same_cgi_name(own, name));
                (comma_joined(&head.headers, name)).is_some_and(|all| test_bytes(&all))
                    || (is_lenient && alike.any(|(_, value)| test_bytes(value.as_bytes())))
            }
            RequestPart::Parameter(name) => {
                let query = query.get(1..).unwrap_or_default();
                let mut pairs =
                    (query.split('&')).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
                let mut decoded = form_urlencoded::parse(query.as_bytes());
                (pairs.find(|(key, _)| *key == &**name)).is_some_and(|(_, value)| test(value))
                    || (is_lenient && decoded.any(|(key, value)| key == **name && test(&value)))
            }
        }
    }

    fn last_hop(self) -> Option<IpAddr> {
        let options = &self.ctx.client.listener().http_options;
        client_before_trusted_hops(&self.ctx.head.headers, options)
    }

    fn claim(self, key: &str, path: &[Name]) -> Option<&'r Value> {
        let tokens = &self.ctx.context.filter_state.as_ref()?.verified_tokens;
        let (_, principal) = tokens.iter().rfind(|(own, _)| **own == *key)?;
        let (first, rest) = path.split_first()?;
        (rest.iter()).try_fold(principal.claims.get(&**first)?, |claim, name| {
            claim.get(&**name)
        })
    }
}

fn claim_matches(claim: &Value, test: &ClaimMatch) -> bool {
    match (test, claim) {
        (ClaimMatch::Text(pattern), Value::String(text)) => pattern.is_match(text),
        (ClaimMatch::Flag(wanted), Value::Bool(flag)) => wanted == flag,
        (ClaimMatch::Present, _) => true,
        (ClaimMatch::Item(test), Value::Array(items)) => {
            items.iter().any(|item| claim_matches(item, test))
        }
        _ => false,
    }
}
