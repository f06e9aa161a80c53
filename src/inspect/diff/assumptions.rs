//! What the files refer to and do not contain. Two missing Secrets compile to the same filter, and
//! two missing named ports to the same backend, so only their names tell them apart.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::outcome::Outcome;
use crate::api::gateway::Spec;
use crate::api::{Kind, Object, ObjectKey};
use crate::model::{Filter, HostPattern, Name, Policy, Rule};
use crate::translate::Report;

#[derive(Default)]
pub(super) struct Assumptions {
    by_object: HashMap<ObjectKey, Vec<Assumed>>,
    /// The missing Secret that has a host's certificate, by the name of a Gateway's table. An
    /// Ingress's certificate has no table name.
    certificates: HashMap<(Option<String>, HostPattern), ObjectKey>,
}

#[derive(PartialEq)]
struct Assumed {
    subject: Subject,
    message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    AccessSecret,
    OtherSecret,
    NamedPort,
}

impl Assumptions {
    pub(super) fn add(&mut self, report: &Report) {
        let key = report.object.key();
        for finding in &report.findings {
            let subject = match finding.reason {
                "SecretAssumed" if is_for_certificate(&finding.field) => {
                    self.add_certificates(&report.object, &finding.field);
                    continue;
                }
                "SecretAssumed" if finding.field.contains("auth") => Subject::AccessSecret,
                "SecretAssumed" => Subject::OtherSecret,
                "ServiceAssumed" if finding.message.contains(", with") => Subject::NamedPort,
                _ => continue,
            };
            let message = finding.message.clone();
            (self.by_object.entry(key.clone()).or_default()).push(Assumed { subject, message });
        }
    }

    fn add_certificates(&mut self, object: &Object, field: &str) {
        let key = object.key();
        let pattern = |host: &Name| match host.strip_prefix("*.") {
            Some(suffix) => HostPattern::Wildcard(suffix.to_lowercase().into()),
            None => HostPattern::Exact(host.to_lowercase().into()),
        };
        match object {
            Object::Ingress(ingress) => {
                for entry in &ingress.tls {
                    let is_meant = field.starts_with(&format!("spec.tls[{}]", entry.index));
                    let Some(secret) = entry.secret.as_ref().filter(|_| is_meant) else {
                        continue;
                    };
                    let of_rules = ingress.rules.iter().filter_map(|rule| rule.host.as_ref());
                    let hosts =
                        (entry.hosts.iter()).chain(of_rules.filter(|_| entry.hosts.is_empty()));
                    for host in hosts {
                        let secret = key.sibling(Kind::Secret, secret);
                        self.certificates.insert((None, pattern(host)), secret);
                    }
                }
            }
            Object::Gateway(resource) if let Spec::Gateway(gateway) = &resource.spec => {
                for (index, listener) in gateway.listeners.iter().enumerate() {
                    let is_meant = field.starts_with(&format!("spec.listeners[{index}]"));
                    if let Some(first) = listener.certificates.first().filter(|_| is_meant) {
                        let namespace = first.namespace.as_ref().unwrap_or(&key.namespace);
                        let table = format!("{}/{}:{}", key.namespace, key.name, listener.port);
                        let host = listener.hostname.as_ref().map_or(HostPattern::Any, pattern);
                        let secret =
                            ObjectKey::new(Kind::Secret, namespace.clone(), first.name.clone());
                        self.certificates.insert((Some(table), host), secret);
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn certificate(&self, gateway: Option<&str>, host: &str) -> Option<&ObjectKey> {
        // An Ingress's wildcard covers one label.
        let depth = if gateway.is_some() { usize::MAX } else { 2 };
        let mut patterns = HostPattern::Exact(host.into()).with_wildcards().take(depth);
        patterns.find_map(|one| self.certificates.get(&(gateway.map(str::to_owned), one)))
    }

    /// Whether the same rule has the same assumptions on both sides.
    pub(super) fn agree_on(&self, other: &Self, rule: &Rule) -> bool {
        let policies = rule
            .own_and_delegated_filters()
            .filter_map(|filter| match filter {
                Filter::Policy(policy) => policy_key(policy),
                _ => None,
            });
        (self.by_object.is_empty() && other.by_object.is_empty())
            || (ObjectKey::of(&rule.origin).into_iter().chain(policies))
                .all(|key| self.by_object.get(&key) == other.by_object.get(&key))
    }

    /// The messages of the objects that the request has met, as often and in the order as they
    /// were written.
    pub(super) fn behind(&self, outcome: &Outcome<'_>, subject: Subject) -> Vec<&str> {
        let origins = outcome.routes.iter().map(|route| &route.rule.origin);
        let policies = outcome.policies.iter().filter_map(|one| policy_key(one));
        let keys = BTreeSet::from_iter(origins.filter_map(ObjectKey::of).chain(policies));
        let all = keys
            .iter()
            .filter_map(|key| self.by_object.get(key))
            .flatten();
        Vec::from_iter(
            all.filter(|one| one.subject == subject)
                .map(|one| &*one.message),
        )
    }
}

fn is_for_certificate(field: &str) -> bool {
    field.starts_with("spec.tls[") || field.contains("certificateRefs")
}

pub(super) fn policy_key(policy: &Policy) -> Option<ObjectKey> {
    let (namespace, name) = policy.name.rsplit(' ').next()?.split_once('/')?;
    Some(ObjectKey::new(Kind::RoutePolicy, namespace, name))
}
