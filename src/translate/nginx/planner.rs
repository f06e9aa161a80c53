//! Plans an Ingress as any other, and then gives each of its rules what the annotations ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;

use super::builder::{Builder, World};
use super::chain::{Chain, Written};
use super::hosts::{HostWide, foreign_setting};
use crate::api::{Finding, Ingress, IngressBackend, IngressPath, PathType, PortRef};
use crate::model::{Action, Filter, HostPattern, PathMatch, Rule};
use crate::translate::annotations::{self, Settings};
use crate::translate::context::{Context, Notes};
use crate::translate::hosts::{Extras, HostSetting, Latent, Plan, Rank, Route, Side, Spot, Wishes};
use crate::translate::ingress::{self, Style};

pub(in crate::translate) fn plan(ingress: &Ingress, context: &Context<'_>) -> Plan {
    let mut notes = Notes::new(&ingress.meta.problems);
    let mut settings =
        annotations::read(&ingress.annotations, &ingress.meta.key, &mut notes, context);
    let mut wanted = std::mem::take(&mut settings.wanted);
    if wanted.is_empty() && !settings.is_refused && context.options.serving.compat.is_none() {
        return ingress::plan(ingress, settings, notes, &Style::PLAIN, context);
    }
    context.global.bequeath(&mut wanted);
    let mut builder = Builder::new(&ingress.meta.key, &wanted, World::from(context));
    // The host's first: a rule's snippet may read the variables that it sets.
    let mut host_wide = builder.host_wide();
    if context.options.serving.compat.is_none() {
        host_wide
            .settings
            .extend(foreign_setting(ingress, &mut notes.findings));
    }
    let mut chain = builder.chain(&settings.tuning);
    chain.access.told.clone_from(&host_wide.told);
    builder.is_refused |= settings.is_refused || ingress.is_malformed;
    let style = Style {
        read_path: &|path| builder.read_path(path),
        needs_backends: !chain.always_answers() || wanted.is_on("canary"),
    };
    let mut plan = ingress::plan(
        ingress,
        Settings {
            is_refused: false,
            ..settings
        },
        notes,
        &style,
        context,
    );

    let mut planner = Planner {
        ingress,
        builder,
        chain,
        host_wide,
        hosts: BTreeMap::new(),
    };
    for (site, routes) in std::mem::take(&mut plan.hosts) {
        planner.add_host(site.host, &routes, &plan);
    }
    planner.settle_default_backend(&mut plan);
    planner.add_other_names(&mut plan, context);
    planner.finish(plan)
}

pub(super) struct Planner<'a> {
    pub ingress: &'a Ingress,
    pub builder: Builder<'a>,
    pub chain: Chain,
    pub host_wide: HostWide,
    pub hosts: BTreeMap<HostPattern, (Vec<Route>, Wishes)>,
}

impl<'a> Planner<'a> {
    fn is_canary(&self) -> bool {
        self.builder.wanted.is_on("canary")
    }

    fn is_compatible(&self) -> bool {
        self.builder.compat().is_some()
    }

    fn refuses_catch_all(&mut self, field: &str) -> bool {
        let refuses = self
            .builder
            .compat()
            .is_some_and(|compat| !compat.has_catch_all);
        let finding = Finding::error(
            "HostNotGranted",
            "is for every host, which --disable-catch-all forbids",
        )
        .fix("name a host");
        refuses
            .then(|| self.builder.notes.say_once(finding.at(field, 0)))
            .is_some()
    }

    pub(super) fn written_path(&self, route: &Route) -> Option<&'a IngressPath> {
        let Spot::Path { rule, path } = route.place.spot else {
            return None;
        };
        let rules = &self.ingress.rules;
        let paths = &rules[rules.binary_search_by_key(&rule, |one| one.index).ok()?].paths;
        Some(&paths[paths.binary_search_by_key(&path, |one| one.index).ok()?])
    }

    fn add_host(&mut self, host: HostPattern, plain: &[Route], plan: &Plan) {
        if host == HostPattern::Any && self.refuses_catch_all("spec.rules") {
            return;
        }
        let mut wishes = Wishes {
            is_canary: self.is_canary(),
            has_tls: !self.ingress.tls.is_empty(),
            proxy_ssl: self.host_wide.proxy_ssl.clone(),
            ..Wishes::default()
        };
        let mut routes = Vec::new();
        for route in plain {
            let Some(path) = self.written_path(route) else {
                continue;
            };
            let written = written(Some(&host), Some(&path.path), Some(&path.backend));
            let route = &self.builder.widen_stand_in(route, &path.path);
            let (rule, mut latent) = if self.is_canary() {
                self.canary(&written, &route.rule)
            } else {
                self.rule(&written, &route.rule)
            };
            latent.written = Some(path.path.clone());
            latent.is_exact = path.path_type == PathType::Exact;
            if self.builder.is_regex(&path.path) {
                wishes.spreads_regexes = self.is_compatible();
            } else if self.is_compatible() {
                latent.as_regex = self.builder.as_regex(&path.path).ok();
            }
            let rank = Rank {
                is_stand_in: route.rank.is_stand_in || self.is_canary(),
                ..route.rank
            };
            let route = Route {
                rule,
                rank,
                place: route.place,
                latent: Some(latent.into()),
            };
            routes.extend(
                self.builder
                    .slash_redirect(&route)
                    .filter(|_| !self.is_canary()),
            );
            routes.push(route);
        }
        if !self.is_canary() {
            wishes.root = self.root(&host, &routes, plan);
            self.add_host_wide(&host, plain, &mut wishes);
        }
        self.hosts.insert(host, (routes, wishes));
    }

    fn rule(&mut self, written: &Written<'_>, plain: &Rule) -> (Arc<Rule>, Latent) {
        let (chain, was_refused) = (&self.chain, self.builder.is_refused);
        let completed = self
            .builder
            .apart(|builder| builder.complete(chain, written, plain.clone()));
        let (mut rule, mut latent) = completed.filter(|_| !was_refused).unwrap_or_else(|| {
            let refusal = Rule {
                filters: self.builder.preamble(written),
                ..Rule::refusing(plain.origin.clone(), plain.path.clone())
            };
            (refusal, Latent::default())
        });
        if let Some((index, redirect)) = latent.if_tls.take_if(|_| !self.ingress.tls.is_empty()) {
            rule.filters.insert(index, redirect);
        }
        rule.filters.shrink_to_fit();
        (rule.into(), latent)
    }

    /// Its rule has only its own balancing. All else is the primary's.
    fn canary(&mut self, written: &Written<'_>, plain: &Rule) -> (Arc<Rule>, Latent) {
        let (builder, mut rule) = (&mut self.builder, plain.clone());
        rule.filters.retain(|filter| *filter == Filter::StopLoops);
        rule.filters
            .extend(builder.balancing(written.path, &written.service));
        let mut canary = builder.canary(written.label(&builder.owner.namespace));
        canary.guards = builder.guards(&self.chain.access, written.host, true);
        canary
            .guards
            .retain(|filter| matches!(filter, Filter::Screen(_) | Filter::Authenticate(_)));
        let settings =
            (self.host_wide.settings.iter()).filter(|setting| setting.name != "app-root");
        let of_host = settings.clone().flat_map(HostSetting::every_filter);
        let is_check =
            |filter: &&Filter| filter.is_guard() || matches!(filter, Filter::CheckClient(_));
        canary.guards.extend(
            of_host
                .filter(is_check)
                .chain(self.chain.guarding_steps())
                .cloned(),
        );
        if builder.is_refused || settings.clone().any(|setting| setting.filters.is_none()) {
            rule.action = Action::Refuse;
        }
        (
            rule.into(),
            Latent {
                canary: Some(canary),
                ..Latent::default()
            },
        )
    }

    /// What answers the paths that no rule of the host has.
    fn root(&mut self, host: &HostPattern, routes: &[Route], plan: &Plan) -> Option<Route> {
        let everything = PathMatch::Prefix("/".into());
        let own = plan
            .default_backend
            .as_ref()
            .filter(|_| self.is_compatible());
        let is_asked_for = self.chain.always_answers() || !self.host_wide.settings.is_empty();
        let is_usual = self.is_compatible() && (own.is_some() || *host != HostPattern::Any);
        if !(is_asked_for || is_usual) || routes.iter().any(|route| route.rule.path == everything) {
            return None;
        }
        let backend = self
            .ingress
            .default_backend
            .as_ref()
            .map(|(backend, _)| backend)
            .filter(|_| own.is_some());
        let plain = own.map_or_else(|| self.builder.last_resort(), |own| Rule::clone(&own.rule));
        let (rule, latent) = self.rule(&written(Some(host), None, backend), &plain);
        Some(Route {
            rule,
            rank: Rank::of(&everything),
            place: Spot::Rules.on(0),
            latent: Some(latent.into()),
        })
    }

    fn settle_default_backend(&mut self, plan: &mut Plan) {
        let Some(mut default) = plan.default_backend.take() else {
            return;
        };
        if self.is_canary() {
            let finding = Finding::error(
                "PrimaryNotFound",
                "a canary's default backend gets no requests",
            )
            .fix("give both Ingresses a rule for /");
            return self
                .builder
                .notes
                .say_once(finding.at("spec.defaultBackend", default.line));
        }
        let has_rules = self.ingress.has_rules;
        // With rules, it is its hosts' root and no more.
        if self.is_compatible() && (has_rules || self.refuses_catch_all("spec.defaultBackend")) {
            return;
        }
        let backend = self
            .ingress
            .default_backend
            .as_ref()
            .map(|(backend, _)| backend);
        let (mut rule, latent) = self.rule(&written(None, None, backend), &default.rule);
        // On another's host it would lack what guards it on its own.
        default.may_leave_its_hosts &= !has_rules || self.host_wide.settings.is_empty();
        if !has_rules {
            // It has no host to give routes to.
            self.host_wide
                .settings
                .iter_mut()
                .for_each(|setting| self.builder.inline_routes(setting));
            rule = crate::translate::hosts::with_settings(
                &rule,
                Some(&latent),
                &Vec::from_iter(&self.host_wide.settings),
            );
        }
        default.rule = rule;
        plan.default_backend = Some(default);
    }

    fn finish(self, mut plan: Plan) -> Plan {
        let Notes {
            mut uses, findings, ..
        } = self.builder.notes;
        uses.extend(plan.uses);
        plan.uses = uses.into_iter().collect();
        plan.findings = plan.findings.into_iter().chain(findings).collect();
        let (hosts, wishes): (Vec<_>, _) = (self.hosts.into_iter())
            .map(|(host, (routes, wishes))| {
                (
                    (Side::Public.site(host.clone()), routes.into()),
                    (host, wishes),
                )
            })
            .unzip();
        Plan {
            hosts: hosts.into(),
            extras: Some(
                Extras {
                    wishes,
                    ..Extras::default()
                }
                .into(),
            ),
            ..plan
        }
    }
}

impl Builder<'_> {
    /// The controller's default backend, or else 404.
    pub(super) fn last_resort(&mut self) -> Rule {
        let service = self
            .compat()
            .and_then(|compat| compat.default_backend.clone());
        let not_found = Action::Respond(
            StatusCode::NOT_FOUND,
            "404: no rule matches this host and path\n".into(),
        );
        Rule {
            action: service
                .and_then(|service| self.first_port(service))
                .map_or(not_found, Action::Forward),
            ..Rule::refusing(self.owner.origin(), PathMatch::Prefix("/".into()))
        }
    }
}

fn written<'w>(
    host: Option<&'w HostPattern>,
    path: Option<&'w str>,
    backend: Option<&IngressBackend>,
) -> Written<'w> {
    let (service, port) = match backend {
        Some(IngressBackend::Service(service, PortRef::Number(number))) => {
            (service.clone(), number.to_string().into())
        }
        Some(IngressBackend::Service(service, PortRef::Name(name))) => {
            (service.clone(), name.clone())
        }
        Some(IngressBackend::Service(service, PortRef::Unspecified)) => {
            (service.clone(), "".into())
        }
        _ => Default::default(),
    };
    Written {
        host,
        path: path.unwrap_or("/"),
        is_default: path.is_none(),
        service,
        port,
    }
}
