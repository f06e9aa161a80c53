//! The `rbac` filter, as one predicate. Each function that returns `None` has refused a field.

use std::net::IpAddr;

use ipnet::IpNet;

use super::matchers::{self, Scope, every};
use crate::model::{ClaimMatch, Filter, Networks, Predicate, RequestPart};
use crate::translate::sidecar::envoy::proto::Field;

const JWT_METADATA: &str = "envoy.filters.http.jwt_authn";
const PERMISSIONS: [&str; 9] = [
    "any",
    "and_rules",
    "or_rules",
    "not_rule",
    "header",
    "url_path",
    "destination_port",
    "metadata",
    "sourced_metadata",
];
const PRINCIPALS: [&str; 12] = [
    "any",
    "and_ids",
    "or_ids",
    "not_id",
    "header",
    "url_path",
    "authenticated",
    "source_ip",
    "direct_remote_ip",
    "remote_ip",
    "metadata",
    "sourced_metadata",
];

pub(super) fn filters(config: &Field<'_>, scope: &Scope) -> Vec<Filter> {
    config.skip_with_warning(&[
        "shadow_rules",
        "shadow_matcher",
        "rules_stat_prefix",
        "shadow_rules_stat_prefix",
        "track_per_rule_stats",
    ]);
    let Some(rules) = config.given("rules") else {
        return Vec::new();
    };
    let action = rules.get("action").choice(&["ALLOW", "DENY", "LOG"]);
    if action == Some("LOG") {
        rules.mark_read();
        rules.warn("has no effect, because its action is LOG");
        return Vec::new();
    }
    let policies = rules.get("policies").map_entries();
    let policies = Vec::from_iter(policies.iter().map(|(_, field)| policy(field, scope)));
    let matched = Option::from_iter(policies).map(Predicate::Any);
    vec![match (matched, action) {
        (None, _) => Filter::Deny,
        (Some(matched), Some("DENY")) => Filter::Require(matched.negated().into()),
        (Some(matched), _) => Filter::Require(matched.into()),
    }]
}

fn policy(field: &Field<'_>, scope: &Scope) -> Option<Predicate> {
    let permissions = list(&field.get("permissions"), &PERMISSIONS, scope);
    let principals = list(&field.get("principals"), &PRINCIPALS, scope);
    Some(Predicate::All(vec![
        Predicate::Any(permissions?),
        Predicate::Any(principals?),
    ]))
}

fn list(field: &Field<'_>, kinds: &[&'static str], scope: &Scope) -> Option<Vec<Predicate>> {
    match field.items().is_empty() {
        true => field.refused("needs at least one item"),
        false => every(field, |item| rule(item, kinds, scope)),
    }
}

/// A `Permission` or a `Principal`, as `kinds` says.
fn rule(field: &Field<'_>, kinds: &[&'static str], scope: &Scope) -> Option<Predicate> {
    let (kind, value) = field.required_one_of(kinds)?;
    Some(match kind {
        "any" => value.choice(&["true"]).map(|_| Predicate::ALWAYS)?,
        "and_rules" => Predicate::All(list(&value.get("rules"), kinds, scope)?),
        "or_rules" => Predicate::Any(list(&value.get("rules"), kinds, scope)?),
        "and_ids" => Predicate::All(list(&value.get("ids"), kinds, scope)?),
        "or_ids" => Predicate::Any(list(&value.get("ids"), kinds, scope)?),
        "not_rule" | "not_id" => rule(&value, kinds, scope)?.negated(),
        "header" => matchers::header(&value, scope)?,
        "url_path" => {
            let pattern = matchers::string(&value.required("path"))?;
            matchers::matches(&value, RequestPart::Path, pattern)?
        }
        "authenticated" => match value.given("principal_name") {
            Some(name) => Predicate::CertificateName(matchers::string(&name)?),
            None => Predicate::UsesTls,
        },
        "destination_port" | "direct_remote_ip" if scope.has_proxy_protocol => {
            return value.refused("is not supported on a listener with the PROXY protocol");
        }
        "destination_port" if scope.port == 0 => {
            return value.refused("is not supported on a listener whose port is 0");
        }
        "destination_port" if value.port()? == scope.port => Predicate::ALWAYS,
        "destination_port" => Predicate::NEVER,
        "remote_ip" if scope.has_trusted_hops => Predicate::LastHopIn(networks(&value)?),
        "remote_ip" if !scope.uses_remote_address => {
            value
                .warn("trusts the client's X-Forwarded-For, because use_remote_address is not set");
            Predicate::LastHopIn(networks(&value)?)
        }
        "remote_ip" | "source_ip" | "direct_remote_ip" => Predicate::PeerIn(networks(&value)?),
        "sourced_metadata" => {
            value.only_defaults(&[("metadata_source", "DYNAMIC")]);
            claim(&value.required("metadata_matcher"))?
        }
        _ => claim(&value)?,
    })
}

/// `CidrRange`.
fn networks(field: &Field<'_>) -> Option<Networks> {
    let length = field.get("prefix_len");
    let address = (field.required("address_prefix")).parse("an IP address", |text| {
        // A client's address is always compared in its IPv4 form.
        text.parse()
            .ok()
            .filter(|ip: &IpAddr| ip.to_canonical() == *ip)
    })?;
    let longest = IpNet::from(address).prefix_len();
    let length = length.number(0..=longest.into()).unwrap_or(0);
    Some(IpNet::new(address, length as u8).into_iter().collect())
}

/// `MetadataMatcher`. Only `jwt_authn` writes metadata.
fn claim(field: &Field<'_>) -> Option<Predicate> {
    let is_inverted = field.get("invert").is_true();
    let source = field.required("filter").choice(&[JWT_METADATA]);
    let test = claim_match(&field.required("value"));
    let path = every(&field.get("path"), |segment| segment.required("key").name())?;
    let [key, claims @ ..] = &path[..] else {
        return field.get("path").refused("is missing");
    };
    if claims.is_empty() {
        return (field.get("path"))
            .refused("needs the payload_in_metadata of a provider, and a claim");
    }
    let predicate = Predicate::Claim(key.clone(), claims.to_vec(), source.and(test)?);
    Some(if is_inverted {
        predicate.negated()
    } else {
        predicate
    })
}

/// `ValueMatcher`.
fn claim_match(field: &Field<'_>) -> Option<ClaimMatch> {
    let kinds = ["string_match", "bool_match", "present_match", "list_match"];
    Some(match field.required_one_of(&kinds)? {
        ("string_match", matcher) => ClaimMatch::Text(matchers::string(&matcher)?),
        ("bool_match", flag) => ClaimMatch::Flag(flag.flag()?),
        ("present_match", flag) => flag.choice(&["true"]).map(|_| ClaimMatch::Present)?,
        (_, list) => ClaimMatch::Item(claim_match(&list.required("one_of"))?.into()),
    })
}
