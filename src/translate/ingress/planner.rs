//! Builds the [`Plan`] of one Ingress.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;

use super::context::Context;
use super::hosts::{
    DefaultBackend, DefaultBackendScope, FieldLocation, FieldPath, HostKey, Plan, Route, Visibility,
};
use super::matching::{self, ReadPath};
use super::settings::Settings;
use super::{claims, rule_claims};
use crate::api::{
    Finding, Ingress, IngressBackend, IngressPath, IngressRule, Kind, ObjectKey, PortRef,
};
use crate::catch_panic::catch_panic;
use crate::model::{Action, ForwardOptions, HostPattern, Name, PathMatch, Rule, WeightedBackend};
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::host_name::read_host;
use crate::translate::core::services::find_by_target;

type Hosts = BTreeMap<HostPattern, Vec<Route>>;

/// The ways in which annotations change how an Ingress is read.
pub(crate) struct ReadOptions<'a> {
    /// `None` for a path that is read as usual.
    pub read_path: &'a dyn Fn(&IngressPath) -> Option<ReadPath>,
    pub needs_backends: bool,
}

impl ReadOptions<'_> {
    pub(crate) const PLAIN: Self = Self {
        read_path: &|_| None,
        needs_backends: true,
    };
}

pub(crate) fn plan(
    ingress: &Ingress,
    settings: Settings,
    diagnostics: Diagnostics,
    read_options: &ReadOptions<'_>,
    context: &Context<'_>,
) -> Plan {
    let mut planner = Planner {
        read_options,
        ingress,
        context,
        forward_options: settings.shared_forward_options(),
        settings,
        hosts: Hosts::new(),
        targets: BTreeMap::new(),
        diagnostics,
    };
    ingress.rules.iter().for_each(|rule| planner.add_rule(rule));
    let diagnostics = &mut planner.diagnostics;
    let read_claims = match context.options.routing.compat {
        Some(_) => rule_claims::read,
        None => claims::read,
    };
    let tls = read_claims(
        ingress,
        planner.hosts.keys(),
        context,
        &mut diagnostics.findings,
    );
    let secrets = ingress.tls.iter().filter_map(|tls| tls.secret.as_ref());
    (diagnostics.uses).extend(secrets.map(|name| ingress.meta.key.sibling(Kind::Secret, name)));
    Plan {
        default_backend: planner.default_backend(),
        hosts: host_keys(planner.hosts),
        certificates: tls.certificates,
        tls_hosts: tls.listed_hosts,
        ..Plan::new(&ingress.meta, planner.diagnostics)
    }
}

/// Used after planning has panicked. The rules keep their matches, as far as the matches can be
/// read.
pub(crate) fn refuse(ingress: &Ingress, context: &Context<'_>) -> Plan {
    let key = &ingress.meta.key;
    let mut hosts = Hosts::new();
    for rule in &ingress.rules {
        let Ok(host) = granted_host(key, rule, context) else {
            continue;
        };
        let routes = rule.paths.iter().filter_map(|path| {
            let (size, location) = (context.max_regex_size(), location_of(rule, path));
            let read = || matching::path(&path.path, path.path_type, size).matcher;
            let matcher = catch_panic("matching", key, read);
            let (matcher, rank) = matcher.unwrap_or_else(|| matching::placeholder(&path.path))?;
            let rule = Rule::refusing(key.origin(), matcher);
            Some(Route::ranked(rank, rule, location))
        });
        hosts.entry(host).or_default().extend(routes);
    }
    Plan {
        hosts: host_keys(hosts),
        ..Plan::refusing(&ingress.meta, None)
    }
}

fn granted_host(
    ingress: &ObjectKey,
    rule: &IngressRule,
    context: &Context<'_>,
) -> Result<HostPattern, Finding> {
    let host = rule
        .host
        .as_deref()
        .map_or(Ok(HostPattern::Any), read_host)?;
    context.check_grant(ingress, &host).map(|()| host)
}

fn host_keys(hosts: Hosts) -> Box<[(HostKey, Box<[Route]>)]> {
    let hosts = hosts.into_iter();
    hosts
        .map(|(host, routes)| (Visibility::Public.host_key(host), routes.into()))
        .collect()
}

fn location_of(rule: &IngressRule, path: &IngressPath) -> FieldLocation {
    FieldPath::Path {
        rule: rule.index,
        path: path.index,
    }
    .on(path.line)
}

struct Planner<'a> {
    ingress: &'a Ingress,
    context: &'a Context<'a>,
    read_options: &'a ReadOptions<'a>,
    settings: Settings,
    forward_options: Option<Arc<ForwardOptions>>,
    hosts: Hosts,
    /// The Service ports that have been resolved, each with its first error.
    targets: BTreeMap<(Name, PortRef), (Option<WeightedBackend>, Option<Finding>)>,
    diagnostics: Diagnostics,
}

impl Planner<'_> {
    fn add_rule(&mut self, rule: &IngressRule) {
        let field = format!("spec.rules[{}]", rule.index);
        let host = match granted_host(&self.ingress.meta.key, rule, self.context) {
            Ok(host) => host,
            Err(error) => {
                return self
                    .diagnostics
                    .report(error.at(field + ".host", rule.line));
            }
        };
        let has_no_backend = rule.paths.is_empty() && self.ingress.default_backend.is_none();
        if has_no_backend
            && self.read_options.needs_backends
            && self.ingress.meta.problems.is_empty()
        {
            let finding = Finding::note("NoPaths", format!("routes nothing on host {host}"));
            let fix = "if the next rule's paths are meant for it, remove the \"-\" before http";
            self.diagnostics
                .report(finding.at(field, rule.line).fix(fix));
        }
        let mut routes = Vec::new();
        for path in &rule.paths {
            let location = location_of(rule, path);
            let max_regex_size = self.context.max_regex_size();
            let read = (self.read_options.read_path)(path)
                .unwrap_or_else(|| matching::path(&path.path, path.path_type, max_regex_size));
            self.diagnostics.findings.extend(
                read.finding
                    .map(|f| f.at(format!("{location}.path"), path.line)),
            );
            let target = self.target(&path.backend, &format!("{location}.backend"), path.line);
            if let Some((matcher, rank)) = read.matcher {
                let target = target.filter(|_| !rank.is_placeholder);
                routes.push(Route::ranked(rank, self.rule(matcher, target), location));
            }
        }
        self.hosts.entry(host).or_default().extend(routes);
    }

    fn default_backend(&mut self) -> Option<DefaultBackend> {
        let Some((backend, line)) = &self.ingress.default_backend else {
            if !self.ingress.has_rules && self.ingress.tls.is_empty() && !self.ingress.is_malformed
            {
                let finding = Finding::error("NoRules", "has neither rules nor a defaultBackend");
                self.diagnostics
                    .report(finding.at("spec", 0).fix("add one of them"));
            }
            return None;
        };
        let granted = self
            .context
            .check_grant(&self.ingress.meta.key, &HostPattern::Any);
        if let (Err(finding), false) = (&granted, self.ingress.has_rules) {
            self.diagnostics
                .report(finding.clone().at("spec.defaultBackend", *line));
            return None;
        }
        let target = self.target(backend, "spec.defaultBackend", *line);
        let scope = if self.ingress.is_malformed {
            DefaultBackendScope::LastResort
        } else if self.ingress.has_rules {
            DefaultBackendScope::OwnHostsFirst
        } else {
            DefaultBackendScope::Everywhere
        };
        Some(DefaultBackend {
            rule: self.rule(PathMatch::Prefix("/".into()), target).into(),
            scope,
            may_serve_other_hosts: granted.is_ok(),
            line: *line,
        })
    }

    fn target(
        &mut self,
        backend: &IngressBackend,
        field: &str,
        line: u32,
    ) -> Option<WeightedBackend> {
        let (name, port) = match backend {
            _ if !self.read_options.needs_backends => return None,
            IngressBackend::Service(name, port) => (name, port),
            IngressBackend::TrafficRoute(name) => return self.traffic_route(name, field, line),
            IngressBackend::Unusable => return None,
        };
        let key = (name.clone(), port.clone());
        if let Some((target, error)) = self.targets.get(&key) {
            let error = error.clone().map(|error| error.at(field, line));
            self.diagnostics.findings.extend(error);
            return target.clone();
        }
        let service = self.ingress.meta.key.sibling(Kind::Service, name);
        let as_in_nginx = (self.context.services.get(&service))
            .filter(|_| self.context.options.routing.compat.is_some());
        let by_target = as_in_nginx.and_then(|service| find_by_target(service, port));
        // nginx dials port 0 for a port name that an ExternalName does not list.
        let is_unreachable = as_in_nginx.is_some_and(|service| service.external_name.is_some())
            && matches!((by_target, port), (None, PortRef::Name(_)));
        let port = &by_target.map_or_else(|| port.clone(), PortRef::Number);
        let known = self.diagnostics.findings.len();
        let target = (self.diagnostics)
            .resolve_backend(service, port, field, line, self.context)
            .or_else(|| is_unreachable.then(bad_gateway))
            .filter(|_| !self.ingress.is_malformed);
        let error = self.diagnostics.findings[known..]
            .iter()
            .find(|one| one.is_error());
        self.targets.insert(key, (target.clone(), error.cloned()));
        target
    }

    fn traffic_route(&mut self, name: &Name, field: &str, line: u32) -> Option<WeightedBackend> {
        let key = self.ingress.meta.key.sibling(Kind::TrafficRoute, name);
        let (action, finding) = match self.context.resolve_traffic_route(&key) {
            Ok(found) => (Some(found.action), found.finding),
            Err(error) => (None, Some(error)),
        };
        self.diagnostics.uses.insert(key);
        (self.diagnostics.findings).extend(finding.map(|finding| finding.at(field, line)));
        Some(WeightedBackend {
            action: action.filter(|_| !self.ingress.is_malformed)?,
            ..WeightedBackend::REFUSED
        })
    }

    fn rule(&self, path: PathMatch, target: Option<WeightedBackend>) -> Rule {
        let rule = Rule {
            filters: self.settings.filters.clone(),
            forward_options: self.forward_options.clone().filter(|_| target.is_some()),
            ..Rule::refusing(self.ingress.meta.key.origin(), path)
        };
        rule.with_backends(Vec::from_iter(target))
    }
}

fn bad_gateway() -> WeightedBackend {
    WeightedBackend {
        weight: 0,
        filters: Vec::new(),
        action: Action::Respond(StatusCode::BAD_GATEWAY, "".into()),
    }
}
