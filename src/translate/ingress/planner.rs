//! Works out the [`Plan`] of one Ingress.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::annotations::{self, Settings};
use super::plan::{DefaultBackend, Place, Plan, Reach, Route, refusal};
use super::{Context, claims, matching};
use crate::api::{
    Finding, Ingress, IngressBackend, IngressRule, Kind, ObjectKey, PathType, Severity,
};
use crate::contain::contain;
use crate::model::{Action, Backend, Filter, HostPattern, PathMatch, Rule, Tuning};

impl Plan {
    pub(super) fn new(ingress: &Ingress, previous: Option<&Self>, context: &Context<'_>) -> Self {
        let mut findings = ingress.meta.problems.clone();
        let settings = annotations::read(&ingress.annotations, &mut findings);
        let mut planner = Planner {
            ingress,
            previous,
            context,
            tuning: (settings.tuning != Tuning::default()).then(|| settings.tuning.clone().into()),
            settings,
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
            hosts: hosts.map(|(host, routes)| (host, routes.into())).collect(),
            default_backend,
            certificates,
            uses: planner.uses.into_iter().collect(),
            findings: planner.findings.into(),
            ..Self::empty(ingress)
        }
    }

    /// For when planning has panicked. Its rules keep their matches, as far as those can be read.
    pub(super) fn refusing(ingress: &Ingress, context: &Context<'_>) -> Self {
        let key = &ingress.meta.key;
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for rule in &ingress.rules {
            let host = rule
                .host
                .as_deref()
                .map_or(Ok(HostPattern::Any), matching::host);
            let Some(host) = host
                .ok()
                .filter(|host| context.check_grant(ingress, host).is_ok())
            else {
                continue;
            };
            let routes = rule.paths.iter().filter_map(|path| {
                let size = context.options.serving.max_regex_size;
                let read = || matching::path(&path.path, path.path_type, size).matcher;
                let matcher = contain("matching", key, read);
                let (matcher, rank) = matcher.unwrap_or_else(|| matching::stand_in(&path.path))?;
                Some(Route {
                    rule: refusal(key, matcher).into(),
                    rank,
                    place: Place::of(rule, path),
                })
            });
            hosts.entry(host).or_default().extend(routes);
        }
        Self {
            hosts: hosts
                .into_iter()
                .map(|(host, routes)| (host, routes.into()))
                .collect(),
            findings: [Finding::bug()].into(),
            ..Self::empty(ingress)
        }
    }
}

struct Planner<'a> {
    ingress: &'a Ingress,
    previous: Option<&'a Plan>,
    context: &'a Context<'a>,
    settings: Settings,
    tuning: Option<Arc<Tuning>>,
    hosts: BTreeMap<HostPattern, Vec<Route>>,
    uses: BTreeSet<ObjectKey>,
    /// A note or warning about a Service is given once, however many paths lead there.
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
        if let Err(finding) = self.context.check_grant(self.ingress, &host) {
            return self.findings.push(finding.at(field + ".host", rule.line));
        }
        let has_no_backend = rule.paths.is_empty() && self.ingress.default_backend.is_none();
        if has_no_backend && self.ingress.meta.problems.is_empty() {
            let finding = Finding::note("NoPaths", format!("routes nothing on host {host}"));
            let fix = "if the next rule's paths are meant for it, remove the \"-\" before http";
            self.findings.push(finding.at(field, rule.line).fix(fix));
        }
        let mut routes = Vec::new();
        for path in &rule.paths {
            let place = Place::of(rule, path);
            // nginx can read a Prefix as a regex. Taken literally, a guarded one would match
            // nothing, and its requests would fall to a shorter rule with no guard.
            let path_type = match path.path_type {
                PathType::Prefix if self.settings.is_refused => PathType::ImplementationSpecific,
                path_type => path_type,
            };
            let max_regex_size = self.context.options.serving.max_regex_size;
            let read = matching::path(&path.path, path_type, max_regex_size);
            self.findings.extend(
                read.finding
                    .map(|f| f.at(format!("{place}.path"), path.line)),
            );
            let target = self.target(&path.backend, &format!("{place}.backend"), path.line);
            if let Some((matcher, mut rank)) = read.matcher {
                let target = target.filter(|_| !rank.is_stand_in);
                rank.is_stand_in |= self.settings.is_canary;
                let rule = self.rule(matcher, target);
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
        let granted = self.context.check_grant(self.ingress, &HostPattern::Any);
        if let (Err(finding), false) = (&granted, self.ingress.has_rules) {
            self.findings
                .push(finding.clone().at("spec.defaultBackend", *line));
            return None;
        }
        let target = self.target(backend, "spec.defaultBackend", *line);
        let reach = if self.ingress.is_malformed || self.settings.is_canary {
            Reach::LastResort
        } else if self.ingress.has_rules {
            Reach::OwnHostsFirst
        } else {
            Reach::Everywhere
        };
        Some(DefaultBackend {
            rule: self.rule(PathMatch::Prefix("/".into()), target),
            reach,
            may_leave_its_hosts: granted.is_ok(),
            line: *line,
        })
    }

    fn target(&mut self, backend: &IngressBackend, field: &str, line: u32) -> Option<Target> {
        let IngressBackend::Service(name, port) = backend else {
            return None;
        };
        let service = self.ingress.meta.key.sibling(Kind::Service, name);
        let Context {
            services,
            secrets,
            now,
            ..
        } = self.context;
        let resolved = services.resolve(&service, port, secrets, *now);
        self.uses.insert(service);
        self.uses.extend(resolved.secrets);
        for finding in resolved.findings {
            if finding.severity == Severity::Error || self.noted.insert(finding.clone()) {
                self.findings.push(finding.at(field, line));
            }
        }
        // While a newly named Secret is fetched, the backend is reached as it was before.
        let backend = resolved.backend.or_else(|| {
            let port = resolved.awaited?;
            let mut previous = self.previous?.backends();
            previous.find(|backend| backend.service == port).cloned()
        })?;
        (!self.settings.is_refused && !self.ingress.is_malformed).then_some(Target {
            backend,
            is_external: resolved.is_external,
        })
    }

    fn rule(&self, path: PathMatch, target: Option<Target>) -> Arc<Rule> {
        let mut rule = refusal(&self.ingress.meta.key, path);
        rule.filters.clone_from(&self.settings.filters);
        if let Some(target) = target {
            rule.filters
                .extend(target.is_external.then_some(Filter::StopLoops));
            rule.action = Action::Forward(target.backend);
            rule.tuning.clone_from(&self.tuning);
        }
        Arc::new(rule)
    }
}

struct Target {
    backend: Backend,
    is_external: bool,
}
