//! Plans an Ingress as any other, and then gives each of its rules what the annotations ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;

use super::balancing::{PortName, Upstreams, drop_inherited_access};
use super::builder::Builder;
use super::chain::{FilterChain, IngressRuleInfo};
use super::hosts::{ServerConfig, foreign_setting};
use super::over_budget::HostEffects;
use super::paths::{captures, default_backends};
use super::usage::regex_test;
use super::{GlobalConfig, merge, over_budget, snippet};
use crate::api::{Finding, Ingress, IngressBackend, IngressPath, PathType, PortRef};
use crate::model::{
    Action, Filter, HostPattern, PathMatch, Rule, Selection, SplitPreference, WeightedBackend,
};
use crate::translate::core::catch_all;
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{
    DefaultBackendScope, Extras, FieldPath, HostConfig, HostSetting, MergeOptions, Plan, Rank,
    Route, Visibility,
};
use crate::translate::ingress::matching::ReadPath;
use crate::translate::ingress::planner::{self, ReadOptions};
use crate::translate::ingress::settings::{self};

pub(crate) fn plan(
    ingress: &Ingress,
    global: &GlobalConfig,
    upstreams: &Upstreams,
    context: &Context<'_>,
) -> Plan {
    let (mut settings, mut diagnostics) =
        settings::read(&ingress.meta, &ingress.annotations, context);
    let mut annotations = std::mem::take(&mut settings.annotations);
    if annotations.is_empty() && !settings.is_refused && context.options.routing.compat.is_none() {
        return planner::plan(ingress, settings, diagnostics, &ReadOptions::PLAIN, context);
    }
    let is_over_budget = settings.is_over_budget;
    let ignores_case = context.options.routing.compat.is_some() || !annotations.is_empty();
    let is_regex = regex_test(ingress);
    let read_prefix =
        is_over_budget.then(|| over_budget::prefix_reader(ingress, ignores_case, &is_regex));
    // The literal paths are capped apart from the regexes, because most hosts leave them literal.
    let read_forced =
        is_over_budget.then(|| over_budget::prefix_reader(ingress, true, |path| !is_regex(path)));
    let (mut dropped_settings, mut dropped_effects) = (Vec::new(), HostEffects::default());
    if is_over_budget {
        dropped_effects = HostEffects::read(ingress, &annotations);
        let allows_snippets = context.options.routing.allows_snippets || global.allows_snippets;
        dropped_settings = over_budget::strip(&mut annotations, allows_snippets);
    } else {
        if context.options.routing.allows_snippets || global.allows_snippets {
            snippet::settings::apply(&mut annotations);
        }
        global.apply_defaults(&mut annotations);
        if annotations.is_on("canary") {
            drop_inherited_access(&mut annotations);
        }
    }
    if let Some(compat) = &context.options.routing.compat {
        if let Some(finding) = default_backends::forbidden(ingress, compat) {
            diagnostics.report(finding);
            return Plan::new(&ingress.meta, diagnostics);
        }
        default_backends::drop_redirects(ingress, &mut annotations, &mut diagnostics);
    }
    let mut builder = Builder::new(&ingress.meta.key, &annotations, context.inputs, global);
    builder.declare_groups(ingress);
    // Host settings are read first, because a rule's snippet may use the variables that they set.
    let mut server_config = builder.server_config();
    Arc::make_mut(&mut server_config.settings).extend(dropped_settings);
    if context.options.routing.compat.is_none() {
        Arc::make_mut(&mut server_config.settings)
            .extend(foreign_setting(ingress, &mut diagnostics.findings));
    }
    let mut chain = builder.chain(&settings.forward_options);
    chain.reads_groups = captures::reads_groups(ingress);
    chain.balancing = upstreams.of(ingress);
    chain
        .access
        .client_cert_headers
        .clone_from(&server_config.client_cert_headers);
    builder.is_refused |= settings.is_refused || ingress.is_malformed;
    let has_paths = ingress.rules.iter().any(|rule| !rule.paths.is_empty());
    let only_redirects =
        !has_paths && ingress.default_backend.is_none() && builder.redirects_by_rewrite();
    let read_options = ReadOptions {
        read_path: &|path| {
            let prefix = read_prefix.as_ref().and_then(|read| read(path));
            let prefix = prefix.map(|matcher| ReadPath {
                matcher: Some(matcher),
                finding: None,
            });
            prefix.or_else(|| builder.read_path(path))
        },
        needs_backends: !is_over_budget
            && (!(chain.always_answers() || only_redirects) || annotations.is_on("canary")),
    };
    settings.is_refused = false;
    let mut plan = planner::plan(ingress, settings, diagnostics, &read_options, context);
    if is_over_budget {
        over_budget::drop_repeats(&mut plan);
    }

    let mut planner = Planner {
        canary_checks: match annotations.is_on("canary") {
            true => canary_checks(&server_config.settings, &chain),
            false => Vec::new(),
        },
        previous_filters: context.previous.map_or(&[], first_filters),
        ingress,
        builder,
        chain,
        server_config,
        hosts: BTreeMap::new(),
        read_forced: read_forced.as_ref().map(|read| read as _),
        dropped_effects,
        canary_backends: BTreeMap::new(),
    };
    for (host_key, routes) in std::mem::take(&mut plan.hosts) {
        planner.add_host(host_key.host, &routes, &plan);
    }
    planner.add_default_backend(&mut plan);
    planner.add_port_canaries(upstreams.links(&ingress.meta.key));
    planner.add_other_names(&mut plan, context);
    planner.finish(plan)
}

type PrefixReader<'a> = dyn Fn(&IngressPath) -> Option<(PathMatch, Rank)> + 'a;

pub(super) struct Planner<'a> {
    pub ingress: &'a Ingress,
    pub builder: Builder<'a>,
    pub chain: FilterChain,
    pub server_config: ServerConfig,
    pub hosts: BTreeMap<HostPattern, (Vec<Route>, HostConfig)>,
    /// If the Ingress is over its budget, this reads a literal path for a host that uses regexes.
    read_forced: Option<&'a PrefixReader<'a>>,
    dropped_effects: HostEffects,
    pub canary_checks: Vec<Filter>,
    /// A route to each of a canary's backends, as it was planned without annotations.
    pub canary_backends: BTreeMap<PortName, Route>,
    previous_filters: &'a [Filter],
}

impl<'a> Planner<'a> {
    fn is_canary(&self) -> bool {
        self.builder.annotations.is_on("canary")
    }

    fn is_compatible(&self) -> bool {
        self.builder.compat().is_some()
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.read_forced.is_some()
    }

    /// With `--compat`, a canary's `tls` does not count, and the host `*` is never redirected.
    fn has_tls(&self, host: Option<&HostPattern>) -> bool {
        let is_named = host.is_some_and(|host| *host != HostPattern::Any);
        !self.ingress.tls.is_empty() && (!self.is_compatible() || (is_named && !self.is_canary()))
    }

    fn default_backend(&self) -> Option<&'a IngressBackend> {
        Some(&self.ingress.default_backend.as_ref()?.0)
    }

    pub(super) fn written_path(&self, route: &Route) -> Option<&'a IngressPath> {
        let FieldPath::Path { rule, path } = route.location.path else {
            return None;
        };
        let rules = &self.ingress.rules;
        let paths = &rules[rules.binary_search_by_key(&rule, |one| one.index).ok()?].paths;
        Some(&paths[paths.binary_search_by_key(&path, |one| one.index).ok()?])
    }

    fn add_host(&mut self, host: HostPattern, plain: &[Route], plan: &Plan) {
        let mut host_config = HostConfig {
            is_canary: self.is_canary(),
            forces_regexes: self.is_compatible()
                && self.dropped_effects.regex_hosts.contains(&host),
            has_tls: self.has_tls(Some(&host)),
            lists_aliases: !self.is_canary() && self.builder.annotations.has("server-alias"),
            matches_again: self.chain.matches_again()
                || self.server_config.matches_again
                || self.builder.global.matches_again,
            proxy_ssl: self.server_config.proxy_ssl.clone(),
            ..HostConfig::default()
        };
        let mut routes = Vec::new();
        for route in plain {
            let Some(path) = self.written_path(route) else {
                continue;
            };
            let mut written = written(Some(&host), Some(&path.path), Some(&path.backend));
            written.is_exact = path.path_type == PathType::Exact;
            host_config.forces_regexes |= !self.is_canary()
                && (self.builder).rewrites_only_below(&path.path, written.is_exact);
            let route = &self.builder.widen_placeholder(route, &path.path);
            let (rule, mut merge_options) = if self.is_canary() {
                (self.canary_backends.entry(written.port_name())).or_insert_with(|| route.clone());
                self.canary(&written, &route.rule)
            } else {
                self.rule(&written, &route.rule)
            };
            merge_options.written = Some(path.path.clone());
            merge_options.is_exact = written.is_exact;
            if self.builder.is_regex(&path.path) {
                host_config.forces_regexes = self.is_compatible();
            } else if self.is_compatible() {
                merge_options.may_repeat = self.read_forced.is_some();
                merge_options.as_regex = match self.read_forced {
                    Some(read) => read(path),
                    None => self.builder.as_regex(&path.path).ok(),
                };
            }
            let rank = Rank {
                is_placeholder: route.rank.is_placeholder || self.is_canary(),
                ..route.rank
            };
            let route = Route::ranked(rank, rule, route.location).merging(merge_options);
            if !self.is_canary() {
                routes.extend(self.builder.slash_redirect(&route));
            }
            routes.push(route);
        }
        if !self.is_canary() {
            host_config.root = self.root(&host, &routes, plan);
            host_config.root_forces_regexes =
                self.is_compatible() && host != HostPattern::Any && self.builder.is_regex("/");
            self.add_server_config(&host, plain, &mut host_config);
        }
        self.hosts.insert(host, (routes, host_config));
    }

    fn rule(&mut self, written: &IngressRuleInfo<'_>, plain: &Rule) -> (Rule, MergeOptions) {
        let (chain, was_refused) = (&self.chain, self.builder.is_refused);
        let completed = self
            .builder
            .isolated(|builder| builder.complete(chain, written, plain.clone()));
        let (mut rule, mut merge_options) =
            completed.filter(|_| !was_refused).unwrap_or_else(|| {
                let refusal = Rule {
                    filters: [
                        self.builder.label_filters(written),
                        self.builder.global.rule_filters(),
                    ]
                    .concat(),
                    ..Rule::refusing(plain.origin.clone(), plain.path.clone())
                };
                (refusal, MergeOptions::default())
            });
        if let Some((index, redirect)) = &merge_options.if_tls
            && self.has_tls(written.host)
        {
            rule.filters.insert(*index, redirect.clone());
            merge_options.has_tls_filter = true;
        }
        // The table keeps a rule that has not changed. If each edit brought new copies of the lists,
        // the table would hold a copy for each edit.
        for filter in &mut rule.filters {
            if let Some(previous) = self.previous_filters.iter().find(|old| *old == filter) {
                *filter = previous.clone();
            }
        }
        rule.filters.shrink_to_fit();
        (rule, merge_options)
    }

    /// Returns the route for paths that match no rule of the host.
    fn root(&mut self, host: &HostPattern, routes: &[Route], plan: &Plan) -> Option<Route> {
        let everything = PathMatch::Prefix("/".into());
        // nginx gives an Ingress's annotations and default backend only to a host with a name.
        let is_usual = self.is_compatible() && *host != HostPattern::Any;
        let own = plan.default_backend.as_ref().filter(|_| is_usual);
        let only_redirects = routes.is_empty() && self.builder.redirects_by_rewrite();
        let always_answers =
            self.chain.always_answers() || self.dropped_effects.always_answers || only_redirects;
        let is_asked_for =
            (always_answers && !self.is_compatible()) || !self.server_config.settings.is_empty();
        if !(is_asked_for || is_usual) || routes.iter().any(|route| route.rule.path == everything) {
            return None;
        }
        let backend = own.and(self.default_backend());
        let plain = own.map_or_else(|| self.builder.default_rule(), |own| Rule::clone(&own.rule));
        let written = IngressRuleInfo {
            is_rewritten: is_usual || only_redirects,
            ..written(Some(host), None, backend)
        };
        let (rule, merge_options) = self.rule(&written, &plain);
        Some(Route::new(rule, FieldPath::Rules.on(0)).merging(merge_options))
    }

    fn add_default_backend(&mut self, plan: &mut Plan) {
        let Some(mut default) = plan.default_backend.take() else {
            return;
        };
        if self.is_canary() && self.is_compatible() {
            let written = written(None, None, self.default_backend());
            let route = Route::new(
                Rule::clone(&default.rule),
                FieldPath::DefaultBackend.on(default.line),
            );
            self.canary_backends
                .entry(written.port_name())
                .or_insert(route);
            // This reports the findings, which `add_port_canaries` does only if there is a primary.
            self.builder.balancing(&self.chain.balancing, &written);
            return;
        }
        if self.is_canary() {
            let message = "a canary's default backend gets no requests";
            let finding =
                Finding::error("PrimaryNotFound", message).fix("give both Ingresses a rule for /");
            return self
                .builder
                .diagnostics
                .report_once(default.locate(finding));
        }
        let has_rules = self.ingress.has_rules;
        // If the Ingress has rules, its default backend serves only its own hosts.
        if self.is_compatible() && has_rules {
            return;
        }
        let written = written(None, None, self.default_backend());
        let (rule, merge_options) = self.rule(&written, &default.rule);
        default.rule = rule.into();
        // On another Ingress's host, the backend would lack this Ingress's host-wide access
        // controls.
        default.may_serve_other_hosts &= !has_rules || self.server_config.settings.is_empty();
        if !has_rules {
            // The Ingress has no host to add routes to.
            for setting in Arc::make_mut(&mut self.server_config.settings) {
                self.builder.inline_routes(setting);
            }
            let settings = Vec::from_iter(self.server_config.settings.iter());
            let matches_again = self.chain.matches_again() || self.server_config.matches_again;
            let settings = merge::server_steps::arrange(&settings, matches_again);
            let settings = Vec::from_iter(settings.iter().map(AsRef::as_ref));
            default.rule = merge::with_settings(&default.rule, Some(&merge_options), &settings);
        }
        if self.is_compatible() && default.scope == DefaultBackendScope::Everywhere {
            let (_, host_config) = self.hosts.entry(HostPattern::Any).or_default();
            host_config.takes_root = true;
        }
        plan.default_backend = Some(default);
    }

    fn finish(self, mut plan: Plan) -> Plan {
        // A canary can take a share of the default backend only if it joins that merge.
        let joins_fallback = self.is_canary()
            && self.is_compatible()
            && (self.default_backend().is_some() || self.hosts.contains_key(&HostPattern::Any));
        let mut own = self.builder.diagnostics;
        own.uses.extend(plan.uses);
        plan.uses = own.uses.into_iter().collect();
        plan.findings = plan.findings.into_iter().chain(own.findings).collect();
        let (mut hosts, mut extras) = (Vec::new(), Extras::default());
        for (host, (routes, host_config)) in self.hosts {
            hosts.push((Visibility::Public.host_key(host.clone()), routes.into()));
            extras.host_config.insert(host, host_config);
        }
        extras.merge_host = Some(merge::rules);
        extras.edit_fallback = joins_fallback.then_some(merge::add_canary_to_fallback);
        (plan.hosts, plan.extras) = (hosts.into(), Some(extras.into()));
        plan
    }
}

impl Builder<'_> {
    /// The controller's default backend, or else 404.
    pub(super) fn default_rule(&mut self) -> Rule {
        let service = self
            .compat()
            .and_then(|compat| compat.default_backend.clone());
        let not_found = Action::Respond(
            StatusCode::NOT_FOUND,
            "404: no rule matches this host and path\n".into(),
        );
        let Some(backend) = service.and_then(|service| self.first_port(service)) else {
            return catch_all(self.owner.origin(), not_found);
        };
        // nginx also returns 404 while the Service has no endpoints.
        let shares = [(0, not_found), (1, Action::Forward(backend))];
        let shares = shares.map(|(weight, action)| WeightedBackend {
            weight,
            filters: Vec::new(),
            action,
        });
        Rule {
            filters: vec![Filter::Select(Selection::Backend(
                SplitPreference::SkipEmpty,
            ))],
            ..catch_all(self.owner.origin(), Action::Split(shares.into()))
        }
    }
}

/// The checks of a canary's snippets and host settings, which its primary must have too.
fn canary_checks(settings: &[HostSetting], chain: &FilterChain) -> Vec<Filter> {
    let settings = settings.iter().filter(|setting| setting.name != "app-root");
    let all = (settings.flat_map(HostSetting::every_filter)).chain(chain.access_control_steps());
    let mut checks = Filter::ungrouped(all);
    checks.retain(|filter| {
        filter.controls_access() || matches!(filter, Filter::VerifyClientCertificate(_))
    });
    Filter::grouped(checks.into_iter().cloned().collect())
}

fn first_filters(plan: &Plan) -> &[Filter] {
    let mut routes = plan.hosts.iter().flat_map(|(_, routes)| routes);
    let first = routes.find(|route| !route.rank.is_placeholder);
    first.map_or(&[], |route| &route.rule.filters)
}

fn written<'w>(
    host: Option<&'w HostPattern>,
    path: Option<&'w str>,
    backend: Option<&IngressBackend>,
) -> IngressRuleInfo<'w> {
    let (service, port) = match backend {
        Some(IngressBackend::Service(service, port)) => (service.clone(), port),
        Some(IngressBackend::TrafficRoute(name)) => (name.clone(), &PortRef::Unspecified),
        _ => (Default::default(), &PortRef::Unspecified),
    };
    IngressRuleInfo {
        host,
        path: path.unwrap_or("/"),
        is_default: path.is_none(),
        is_rewritten: path.is_some(),
        is_exact: false,
        service,
        port: port.text(),
    }
}
