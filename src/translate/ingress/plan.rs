//! What one Ingress asks for, before it meets the others on its hosts.

use std::cmp::Ordering;
use std::sync::Arc;

use jiff::Timestamp;

use super::claims::Claim;
use super::matching::Rank;
use crate::api::{Finding, Ingress, IngressPath, IngressRule, Kind, ObjectKey};
use crate::model::{Action, Backend, HostPattern, Origin, PathMatch, Rule, ServicePort};

/// Plans are ordered, and equal, by age alone: oldest first, then by namespace and name.
pub(super) struct Plan {
    pub key: ObjectKey,
    pub created: Timestamp,
    /// Sorted by host.
    pub hosts: Box<[(HostPattern, Box<[Route]>)]>,
    pub default_backend: Option<DefaultBackend>,
    /// Sorted by host.
    pub certificates: Box<[Claim]>,
    /// The Services and Secrets that it names, whether or not they exist.
    pub uses: Box<[ObjectKey]>,
    pub findings: Box<[Finding]>,
}

pub(super) struct Route {
    pub rule: Arc<Rule>,
    pub rank: Rank,
    pub place: Place,
}

pub(super) struct DefaultBackend {
    pub rule: Arc<Rule>,
    pub reach: Reach,
    /// Not if that could give it the requests of a host granted to another namespace.
    pub may_leave_its_hosts: bool,
    pub line: u32,
}

/// How strong a claim a default backend has on hosts other than its own, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// Its Ingress has no rules, so it can only be meant for them.
    Everywhere,
    OwnHostsFirst,
    /// Its Ingress is misread or a canary, and must not displace a working one.
    LastResort,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    rule: u32,
    path: u32,
    pub line: u32,
}

impl Plan {
    pub(super) fn empty(ingress: &Ingress) -> Self {
        Self {
            key: ingress.meta.key.clone(),
            // One without a time has yet to be created.
            created: ingress.meta.created.unwrap_or(Timestamp::MAX),
            hosts: Box::default(),
            default_backend: None,
            certificates: Box::default(),
            uses: Box::default(),
            findings: Box::default(),
        }
    }

    pub(super) fn routes(&self, host: &HostPattern) -> &[Route] {
        let found = self.hosts.binary_search_by(|(other, _)| other.cmp(host));
        found.map_or(&[], |index| &self.hosts[index].1)
    }

    pub(super) fn claims(&self, host: &HostPattern) -> &[Claim] {
        let start = self
            .certificates
            .partition_point(|claim| claim.host < *host);
        let end = self
            .certificates
            .partition_point(|claim| claim.host <= *host);
        &self.certificates[start..end]
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = &ServicePort> {
        self.backends().map(|backend| &backend.service)
    }

    pub(super) fn backends(&self) -> impl Iterator<Item = &Backend> {
        let routes = self.hosts.iter().flat_map(|(_, routes)| routes);
        let default = self.default_backend.iter().map(|default| &default.rule);
        let rules = routes.map(|route| &route.rule).chain(default);
        rules.filter_map(|rule| match &rule.action {
            Action::Forward(backend) => Some(backend),
            Action::Refuse => None,
        })
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &ObjectKey> {
        self.uses.iter().filter(|key| key.kind == Kind::Secret)
    }
}

pub(super) fn refusal(key: &ObjectKey, path: PathMatch) -> Rule {
    Rule {
        path,
        conditions: Vec::new(),
        filters: Vec::new(),
        action: Action::Refuse,
        tuning: None,
        origin: Origin {
            kind: key.kind.name(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        },
    }
}

impl Place {
    pub(super) fn of(rule: &IngressRule, path: &IngressPath) -> Self {
        Self {
            rule: rule.index,
            path: path.index,
            line: path.line,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "spec.rules[{}].http.paths[{}]", self.rule, self.path)
    }
}

impl Ord for Plan {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.created, &self.key).cmp(&(other.created, &other.key))
    }
}

impl PartialOrd for Plan {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Plan {}
