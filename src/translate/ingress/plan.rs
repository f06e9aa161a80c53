//! What one Ingress asks for, before it meets the others on its hosts.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::Context;
use super::annotations::{self, Settings};
use super::claims::{self, Claim};
use super::matching::{self, Rank};
use crate::api::{Finding, Ingress, IngressBackend, IngressRule, Kind, ObjectKey, PathType};
use crate::model::{Action, HostPattern, Origin, PathMatch, Rule, ServicePort};

/// Plans are ordered, and equal, by age alone: oldest first, then by namespace and name.
pub(super) struct Plan {
    pub key: ObjectKey,
    created: Timestamp,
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
    pub(super) fn new(ingress: &Ingress, context: &Context<'_>) -> Self {
        let mut findings = ingress.meta.problems.clone();
        let mut planner = Planner {
            ingress,
            context,
            settings: annotations::read(&ingress.annotations, &mut findings),
            hosts: BTreeMap::new(),
            uses: BTreeSet::new(),
            noted: BTreeSet::new(),
            findings,
        };
        ingress.rules.iter().for_each(|rule| planner.add_rule(rule));
        let certificates = claims::read(
            ingress,
            planner.hosts.keys(),
            context,
            &mut planner.findings,
        );
        let secrets = ingress.tls.iter().filter_map(|tls| tls.secret.as_ref());
        planner
            .uses
            .extend(secrets.map(|name| ingress.meta.key.sibling(Kind::Secret, name)));
        let default_backend = planner.default_backend();
        let hosts = planner.hosts.into_iter();
        Self {
            key: ingress.meta.key.clone(),
            // One without a time has yet to be created.
            created: ingress.meta.created.unwrap_or(Timestamp::MAX),
            hosts: hosts.map(|(host, routes)| (host, routes.into())).collect(),
            default_backend,
            certificates,
            uses: planner.uses.into_iter().collect(),
            findings: planner.findings.into(),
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
        let routes = self.hosts.iter().flat_map(|(_, routes)| routes);
        let default = self.default_backend.iter().map(|default| &default.rule);
        let rules = routes.map(|route| &route.rule).chain(default);
        rules.filter_map(|rule| match &rule.action {
            Action::Forward(backend) => Some(&backend.service),
            Action::Refuse => None,
        })
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &ObjectKey> {
        self.uses.iter().filter(|key| key.kind == Kind::Secret)
    }
}

struct Planner<'a> {
    ingress: &'a Ingress,
    context: &'a Context<'a>,
    settings: Settings,
    hosts: BTreeMap<HostPattern, Vec<Route>>,
    uses: BTreeSet<ObjectKey>,
    /// A note about a Service is given once, however many paths lead there.
    noted: BTreeSet<Finding>,
    findings: Vec<Finding>,
}

impl Planner<'_> {
    fn add_rule(&mut self, rule: &IngressRule) {
        let field = format!("spec.rules[{}]", rule.index);
        let host = match rule.host.as_deref().map(matching::host) {
            Some(Ok(host)) => host,
            Some(Err(finding)) => {
                return self.findings.push(finding.at(field + ".host", rule.line));
            }
            None => HostPattern::Any,
        };
        let has_no_backend = rule.paths.is_empty() && self.ingress.default_backend.is_none();
        if has_no_backend && self.ingress.meta.problems.is_empty() {
            let finding = Finding::note("NoPaths", format!("routes nothing on host {host}"));
            let fix = "if the next rule's paths are meant for it, remove the \"-\" before http";
            self.findings.push(finding.at(field, rule.line).fix(fix));
        }
        let mut routes = Vec::new();
        for path in &rule.paths {
            let place = Place {
                rule: rule.index,
                path: path.index,
                line: path.line,
            };
            // nginx can read a Prefix as a regex. Taken literally, a guarded one would match
            // nothing, and its requests would fall to a shorter rule with no guard.
            let path_type = match path.path_type {
                PathType::Prefix if self.settings.is_refused => PathType::ImplementationSpecific,
                path_type => path_type,
            };
            let read = matching::path(&path.path, path_type);
            self.findings.extend(
                read.finding
                    .map(|f| f.at(format!("{place}.path"), path.line)),
            );
            let action = self.action(&path.backend, &format!("{place}.backend"), path.line);
            if let Some((matcher, mut rank)) = read.matcher {
                let action = if rank.is_stand_in {
                    Action::Refuse
                } else {
                    action
                };
                rank.is_stand_in |= self.settings.is_canary;
                let rule = self.rule(matcher, action);
                routes.push(Route { rule, rank, place });
            }
        }
        self.hosts.entry(host).or_default().extend(routes);
    }

    fn default_backend(&mut self) -> Option<DefaultBackend> {
        let Some((backend, line)) = &self.ingress.default_backend else {
            if !self.ingress.has_rules && self.ingress.tls.is_empty() && !self.ingress.is_malformed
            {
                let finding = Finding::error("NoRules", "has neither rules nor a defaultBackend");
                self.findings
                    .push(finding.at("spec", 0).fix("add one of them"));
            }
            return None;
        };
        let action = self.action(backend, "spec.defaultBackend", *line);
        let reach = if self.ingress.is_malformed || self.settings.is_canary {
            Reach::LastResort
        } else if self.ingress.has_rules {
            Reach::OwnHostsFirst
        } else {
            Reach::Everywhere
        };
        Some(DefaultBackend {
            rule: self.rule(PathMatch::Prefix("/".into()), action),
            reach,
            line: *line,
        })
    }

    fn action(&mut self, backend: &IngressBackend, field: &str, line: u32) -> Action {
        let IngressBackend::Service(name, port) = backend else {
            return Action::Refuse;
        };
        let service = self.ingress.meta.key.sibling(Kind::Service, name);
        let resolved = self.context.services.resolve(&service, port);
        self.uses.insert(service);
        match resolved {
            Ok((backend, note)) => {
                let note = note.filter(|note| self.noted.insert(note.clone()));
                self.findings.extend(note.map(|note| note.at(field, line)));
                match self.settings.is_refused || self.ingress.is_malformed {
                    true => Action::Refuse,
                    false => Action::Forward(backend),
                }
            }
            Err(finding) => {
                self.findings.push(finding.at(field, line));
                Action::Refuse
            }
        }
    }

    fn rule(&self, path: PathMatch, action: Action) -> Arc<Rule> {
        let key = &self.ingress.meta.key;
        Arc::new(Rule {
            path,
            conditions: Vec::new(),
            filters: self.settings.filters.clone(),
            action,
            origin: Origin {
                kind: key.kind.name(),
                namespace: key.namespace.clone(),
                name: key.name.clone(),
            },
        })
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
