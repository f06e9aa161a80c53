//! Session affinity. The token holds all of a session's state.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::SET_COOKIE;

use super::pinning::KeyToken;
use crate::model::{Affinity, AffinitySource, HeaderEdit, IssueWhen, Value};
use crate::upstream::{Endpoint, InFlight, Pool};
use crate::wire::cookies;

pub(crate) struct Session {
    pub(crate) affinity: Arc<Affinity>,
    /// The token is `None` if the client sent no valid token.
    token: Option<Token>,
    key_token: Option<Box<KeyToken>>,
}

/// Whether a request was sent over TLS.
#[derive(Clone, Copy)]
pub(crate) struct ClientTls {
    pub(crate) to_first_proxy: bool,
    pub(crate) to_this_proxy: bool,
}

/// Times are in seconds of Unix time.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Token {
    endpoint: u64,
    issued: u64,
    last_used: u64,
}

impl Session {
    pub(crate) fn read(affinity: &Arc<Affinity>, headers: &HeaderMap) -> Self {
        let now = now();
        let is_within = |since: u64, limit: Option<Duration>| {
            limit.is_none_or(|limit| now.saturating_sub(since) <= limit.as_secs())
        };
        let good = |text: &[u8]| {
            Token::parse(text).filter(|token| {
                is_within(token.issued, affinity.lifetime)
                    && is_within(token.last_used, affinity.idle_timeout)
            })
        };
        let token = match &affinity.source {
            AffinitySource::Header(name) => {
                headers.get(name).and_then(|value| good(value.as_bytes()))
            }
            AffinitySource::Cookie { name, .. } => cookies(headers)
                .filter(|(key, _)| *key == name.as_bytes())
                .find_map(|(_, value)| good(value)),
        };
        let key_token = match &affinity.source {
            AffinitySource::Cookie { name, .. } if affinity.key_tokens.is_some() => {
                cookies(headers)
                    .filter(|(key, value)| *key == name.as_bytes() && Token::parse(value).is_none())
                    .last()
                    .and_then(|(_, value)| KeyToken::parse(value))
            }
            _ => None,
        };
        Self {
            affinity: affinity.clone(),
            token,
            key_token: key_token.map(Box::new),
        }
    }

    /// Whether the session began with this backend of a split.
    pub(crate) fn belongs_to(&self, pool: &Pool) -> bool {
        let key_token = (self.key_token.as_ref()).zip(self.affinity.key_tokens.as_ref());
        match key_token.filter(|_| self.token.is_none()) {
            Some((token, tokens)) => token.is_for(tokens, pool),
            None => self.own_endpoint_in(pool).is_some(),
        }
    }

    pub(crate) fn endpoint_in(&self, pool: &Pool) -> Option<InFlight> {
        self.own_endpoint_in(pool).or_else(|| {
            let tokens = self.affinity.key_tokens.as_ref()?;
            (self.key_token.as_ref()?).endpoint_in(tokens, self.affinity.failover, pool)
        })
    }

    fn own_endpoint_in(&self, pool: &Pool) -> Option<InFlight> {
        let wanted = self.token?.endpoint;
        pool.find(self.affinity.failover, |endpoint| {
            self.endpoint_token(endpoint) == wanted
        })
    }

    /// Returns the edit that issues a new token, or `None` if the client's token needs no update.
    pub(crate) fn renewal(&self, endpoint: &Endpoint, tls: ClientTls) -> Option<HeaderEdit> {
        let selected = (self.key_token.as_ref()).and_then(|token| token.selected.get());
        if self.affinity.issue_when == IssueWhen::Never || selected == Some(endpoint.address) {
            return None;
        }
        let (endpoint, now) = (self.endpoint_token(endpoint), now());
        let issued = match self.token.filter(|token| token.endpoint == endpoint) {
            Some(token) if self.affinity.idle_timeout.is_none() || token.last_used == now => {
                return None;
            }
            Some(token) => token.issued,
            None => now,
        };
        let token = format!("{endpoint:x}.{issued:x}.{now:x}");
        Some(match &self.affinity.source {
            AffinitySource::Header(name) => {
                HeaderEdit::Set(name.clone(), Value::Literal(token.try_into().ok()?))
            }
            AffinitySource::Cookie {
                name,
                attributes,
                expires_after,
                follows_forwarded_scheme,
            } => {
                let is_secure = match follows_forwarded_scheme {
                    true => tls.to_first_proxy,
                    false => tls.to_this_proxy,
                };
                let secure = if is_secure && !attributes.contains("; Secure") {
                    "; Secure"
                } else {
                    ""
                };
                let expiry = expires_after.map(|time| {
                    format!(
                        "; Expires={}",
                        httpdate::fmt_http_date(SystemTime::now() + time)
                    )
                });
                let cookie = format!(
                    "{name}={token}{}{attributes}{secure}",
                    expiry.unwrap_or_default()
                );
                HeaderEdit::Append(SET_COOKIE, Value::Literal(cookie.try_into().ok()?))
            }
        })
    }

    /// The result must not change between releases, because clients keep it in their tokens.
    fn endpoint_token(&self, endpoint: &Endpoint) -> u64 {
        let salt = self.affinity.salt;
        let product = u128::from(endpoint.fingerprint() ^ salt as u64) * (salt >> 64 | 1);
        (product >> 64) as u64 ^ product as u64
    }
}

impl Token {
    fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(text).ok()?.split('.');
        let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
        let token = Self {
            endpoint: number()?,
            issued: number()?,
            last_used: number()?,
        };
        parts.next().is_none().then_some(token)
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
