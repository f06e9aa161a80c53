//! Compares what two outcomes ask of a client before they serve it.

use http::HeaderName;

use super::outcome::Share;
use super::solver::edges;
use crate::model::{
    ApiKeys, BasicAuth, CertificatePart, ClientAuthMode, ClientPolicy, ExtAuthz, ExternalAuth,
    Filter, IpAccessList, JwtIssuer, KeyedRateLimit, Limit, LimitKind, Networks, Oidc, Test,
    Variable,
};

/// A client must pass at least one of these checks.
pub(super) struct Requirement<'a>(Vec<Check<'a>>);

#[derive(Clone, Copy)]
enum Check<'a> {
    Password(&'a BasicAuth),
    ApiKey(&'a ApiKeys),
    Token(&'a JwtIssuer),
    SignIn(&'a Oidc),
    Certificate(&'a ClientPolicy),
    Address(&'a IpAccessList),
    AuthUrl(&'a ExternalAuth),
    AuthServer(&'a ExtAuthz),
    Limit(&'a Limit),
    KeyedLimit(&'a KeyedRateLimit),
    /// The backend trusts this header, so the client cannot set it.
    OwnHeader(&'a HeaderName),
    /// Only an equal filter is known to be as strict.
    Other(&'a Filter),
}

/// The requirements of `old` that a client could fail and still be served by `new`.
pub(super) fn lifted<'a>(old: &Share<'a>, new: &Share<'a>) -> Vec<Requirement<'a>> {
    let (mut old, new) = (requirements(old), requirements(new));
    old.retain(|old| !new.iter().any(|new| new.implies(old)));
    old
}

pub(super) fn count_requirements(share: &Share<'_>) -> usize {
    requirements(share).len()
}

fn requirements<'a>(share: &Share<'a>) -> Vec<Requirement<'a>> {
    let only = |check| Requirement(vec![check]);
    let handshake = (share.client_policy).filter(|policy| policy.mode == ClientAuthMode::Valid);
    let mut all = Vec::from_iter(handshake.map(|policy| only(Check::Certificate(policy))));
    for &filter in &share.filters {
        match filter {
            Filter::Authenticate(auth) => {
                let copied = auth.call.iter().flat_map(|call| &call.copied);
                all.extend(copied.map(Check::OwnHeader).map(only));
                let password = auth.passwords.as_deref().map(Check::Password);
                let checks = (password.into_iter()).chain(auth.call.as_ref().map(Check::AuthUrl));
                match &auth.satisfy_any {
                    Some(list) => {
                        all.push(Requirement(checks.chain([Check::Address(list)]).collect()));
                    }
                    None => all.extend(checks.map(only)),
                }
            }
            Filter::Identify(methods) => {
                let tokens = methods.jwt.iter().flatten().map(Check::Token);
                let checks = tokens
                    .chain(methods.oidc.as_deref().map(Check::SignIn))
                    .chain(methods.api_keys.as_ref().map(Check::ApiKey))
                    .chain(methods.passwords.as_deref().map(Check::Password))
                    .chain((methods.client_certificates.as_deref()).map(Check::Certificate));
                all.push(Requirement(checks.collect()));
                all.extend(methods.trusted_headers().map(Check::OwnHeader).map(only));
            }
            Filter::VerifyClientCertificate(policy) => all.push(only(Check::Certificate(policy))),
            Filter::ExtAuthz(call) => {
                all.push(only(Check::AuthServer(call)));
                all.extend(call.trusted_headers.iter().map(Check::OwnHeader).map(only));
            }
            Filter::RateLimit(limit) => all.push(only(Check::Limit(limit))),
            Filter::KeyedRateLimits(limits) => {
                all.extend(limits.iter().map(Check::KeyedLimit).map(only));
            }
            _ if filter.can_deny() => all.push(only(Check::Other(filter))),
            _ => {}
        }
    }
    all
}

impl Requirement<'_> {
    fn implies(&self, other: &Self) -> bool {
        (self.0.iter()).all(|own| other.0.iter().any(|theirs| own.implies(*theirs)))
    }

    /// Whether the requirement depends on a condition that could not be analysed.
    pub(super) fn is_conditional(&self) -> bool {
        matches!(self.0[..], [Check::Other(filter @ (Filter::When(_) | Filter::Policy(_) | Filter::Authorize(_)))]
            if tests_verification(filter).is_none())
    }
}

impl Check<'_> {
    /// Whether every client that passes this check also passes `other`.
    fn implies(self, other: Self) -> bool {
        match (self, other) {
            (Self::Password(own), Self::Password(other)) => {
                (own.by_user.iter()).all(|(user, hash)| other.by_user.get(user) == Some(hash))
            }
            (Self::ApiKey(own), Self::ApiKey(other)) => (own.identities.iter())
                .all(|(key, identity)| other.identities.get(key) == Some(identity)),
            (Self::Token(own), Self::Token(other)) => {
                (&own.issuer, &own.keys) == (&other.issuer, &other.keys)
                    && is_subset(&own.audiences, &other.audiences)
            }
            (Self::SignIn(own), Self::SignIn(other)) => {
                (&own.provider, &own.client_id) == (&other.provider, &other.client_id)
            }
            (Self::Certificate(own), Self::Certificate(other)) => {
                let has_names = !own.names.is_empty() && is_subset(&own.names, &other.names);
                is_subset(&own.cas, &other.cas)
                    && (other.names.is_empty() || has_names)
                    && is_subset(&other.revocations, &own.revocations)
                    && own.max_intermediates.unwrap_or(u8::MAX)
                        <= other.max_intermediates.unwrap_or(u8::MAX)
            }
            (Self::Address(own), Self::Address(other)) => {
                let lists = own.0.iter().chain(&other.0).map(|(networks, _)| networks);
                let allows = |list: &IpAccessList, address| list.decision(address) == Some(true);
                (lists.flat_map(Networks::as_slice).flat_map(edges))
                    .all(|address| !allows(own, address) || allows(other, address))
            }
            (Self::OwnHeader(own), Self::OwnHeader(other)) => own == other,
            (Self::AuthUrl(own), Self::AuthUrl(other)) => {
                (&own.destination, &own.method) == (&other.destination, &other.method)
                    && is_subset(&other.headers, &own.headers)
                    && (own.cache.is_none() || own.cache == other.cache)
            }
            (Self::AuthServer(own), Self::AuthServer(other)) => {
                (&own.backend, &own.protocol) == (&other.backend, &other.protocol)
                    && (!own.options.fails_open || other.options.fails_open)
            }
            (Self::Limit(own), Self::Limit(other)) => {
                let networks = own.exempt.as_slice().iter().chain(other.exempt.as_slice());
                (networks.flat_map(edges))
                    .all(|one| !own.exempt.contains(one) || other.exempt.contains(one))
                    && is_no_higher(own.kind, other.kind)
            }
            (Self::KeyedLimit(own), Self::KeyedLimit(other)) => {
                own.key == other.key
                    && (own.is_global || !other.is_global)
                    && own.bucket.interval >= other.bucket.interval
                    && own.bucket.size <= other.bucket.size
            }
            (Self::Other(own), Self::Other(other)) => {
                own == other || (requires_certificate(own) && tests_verification(other).is_some())
            }
            _ => false,
        }
    }
}

fn tests_verification(filter: &Filter) -> Option<&Test> {
    let result = Variable::Certificate(CertificatePart::VerifyResult);
    match filter {
        Filter::When(branch) if branch.subject == result.into() => Some(&branch.test),
        _ => None,
    }
}

fn requires_certificate(filter: &Filter) -> bool {
    tests_verification(filter) == Some(&Test::is("SUCCESS"))
}

fn is_no_higher(own: LimitKind, other: LimitKind) -> bool {
    match (own, other) {
        (LimitKind::InFlight(own), LimitKind::InFlight(other)) => own <= other,
        (
            LimitKind::Rate { interval, burst },
            LimitKind::Rate {
                interval: other_interval,
                burst: other_burst,
            },
        ) => interval >= other_interval && burst <= other_burst,
        _ => false,
    }
}

fn is_subset<T: PartialEq>(part: &[T], whole: &[T]) -> bool {
    part == whole || part.iter().all(|one| whole.contains(one))
}
