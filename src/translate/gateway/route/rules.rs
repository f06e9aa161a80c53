//! Translates a route's rules. An invalid rule keeps its matches and returns an error.

use std::sync::Arc;

use super::builder::{Builder, ListenerSettings, RankedRule};
use super::matching::{self};
use super::policies::policy_reference;
use super::{filters, settings};
use crate::api::gateway::{self, Match};
use crate::api::{Finding, Kind, Quoted};
use crate::model::{
    Action, ApplyWhen, ExtAuthz, Filter, Mirror, PathMatch, Rule, Selection, WeightedBackend,
};
use crate::translate::gateway::external_auth::{self, Caller};
use crate::translate::gateway::resolver::unsupported;

const REPLACE_FILTER: &str = "name a RoutePolicy of the group gunwale.dev. If the filter controls access, \
    remove it only after a RoutePolicy does the same";

/// The result of translating a list of filters.
#[derive(Default)]
struct FilterChain {
    filters: Vec<Filter>,
    /// If set, this action replaces the backends.
    action: Option<Action>,
}

impl Builder<'_> {
    /// Finds the errors of a route that no listener has accepted.
    pub(super) fn check(&mut self) {
        if self.built.is_empty() {
            self.rules(ListenerSettings::default());
        }
    }

    pub(super) fn rules(&mut self, listener_settings: ListenerSettings) -> Arc<[RankedRule]> {
        if self.is_over_budget {
            // Its rules depend on the number of its hosts, so they are made last.
            return Arc::default();
        }
        if let Some((_, rules)) = self
            .built
            .iter()
            .find(|(other, _)| *other == listener_settings)
        {
            return rules.clone();
        }
        // Errors are reported only now, when Gunwale is known to serve the route.
        if self.built.is_empty() {
            self.resolver.report_all(self.access_error.take());
            if let Some(error) = self.foreign_of_route() {
                self.refuse(error);
            }
        }
        self.listener_settings = listener_settings.clone();
        let (mut rules, mut errors) = (Vec::new(), Vec::new());
        for (index, rule) in self.route.rules.iter().enumerate() {
            let (ranked, error) = self.rule(index, rule);
            rules.extend(ranked);
            errors.extend(error);
        }
        match errors.first().cloned() {
            Some(error) if errors.len() == self.route.rules.len() => self.refuse(error),
            first => self.problem.dropped = first,
        }
        let rules: Arc<[RankedRule]> = rules.into();
        self.built.push((listener_settings, rules.clone()));
        rules
    }

    /// Returns a rule for each match, and the first error.
    fn rule(&mut self, index: usize, spec: &gateway::Rule) -> (Vec<RankedRule>, Option<Finding>) {
        let (field, everything) = (format!("spec.rules[{index}]"), [Match::default()]);
        let max_regex_size = self.resolver.context.max_regex_size();
        let mut errors = Vec::from_iter(self.foreign_of_rule(spec, &field));
        let policies = self.policies_of_rule(spec, &field, &mut errors);
        let matches = if spec.matches.is_empty() {
            &everything[..]
        } else {
            &spec.matches
        };
        let matchers: Vec<_> = matches
            .iter()
            .filter_map(|one| matching::read(one, max_regex_size, &mut errors))
            .collect();
        let mut rules = Vec::new();
        for matcher in matchers {
            let rule = Rule {
                conditions: matcher.conditions,
                action: self.failure(),
                ..Rule::refusing(self.meta.key.origin(), matcher.path)
            };
            let served = self.complete(rule.clone(), index, spec, &field);
            rules.push((
                matcher.rank,
                served.map_err(|error| errors.push(error)).ok(),
                rule,
            ));
        }
        let locate = |error: Finding| {
            if error.field.is_empty() {
                error.at(&field, spec.line)
            } else {
                error
            }
        };
        let errors: Vec<_> = errors.into_iter().map(locate).collect();
        let misread = spec
            .is_malformed
            .then(|| locate(unsupported("a part of it cannot be read", "")));
        let error = errors.first().cloned().or(misread);
        self.resolver.report_all(errors);
        let is_served = error.is_none()
            && self.problem.refusal.is_none()
            && self.access_controls.is_some()
            && !self.listener_settings.is_refused;
        let ranked = rules.into_iter().map(|(rank, served, failing)| {
            let mut rule = served.filter(|_| is_served).unwrap_or(failing);
            match &policies {
                Some(stack) if self.is_of_streams() => stack.apply_to_stream(&mut rule),
                Some(stack) => stack.apply(&mut rule, self.failure()),
                None => {}
            }
            let rule = rule.into();
            RankedRule { rank, rule }
        });
        (ranked.collect(), error)
    }

    fn complete(
        &mut self,
        mut rule: Rule,
        index: usize,
        spec: &gateway::Rule,
        field: &str,
    ) -> Result<Rule, Finding> {
        let chain = self.chain(&spec.filters, &rule.path, field, spec.line)?;
        if self.listener_settings.passes_identity {
            rule.filters.push(Filter::pass_client_identity());
        }
        let access_controls = (self.access_controls.as_ref())
            .map_or_else(Vec::new, |all| all.for_path(&rule.path).to_vec());
        rule.filters
            .extend(with_cors_first([access_controls, chain.filters].concat()));
        if let Some(settings) = &spec.settings {
            rule.forward_options = settings::forward_options(settings)?;
            if let Some(session) = &settings.session {
                rule.filters
                    .push(settings::affinity(session, self.meta, index)?);
            }
        }
        let mut shares = Vec::new();
        for (number, backend) in spec.backends.iter().enumerate() {
            let field = format!("{field}.backendRefs[{number}]");
            let mut own = self.chain(&backend.filters, &rule.path, &field, backend.target.line)?;
            if self.is_traffic_route(&backend.target) {
                let action = self.resolve_traffic_route(&backend.target, &field);
                own.action = own.action.or(action);
            } else if let Some(resolved) = self.resolve_backend(&backend.target, &field) {
                own.filters
                    .extend(resolved.is_external.then_some(Filter::DetectLoops));
                own.action.get_or_insert(Action::Forward(resolved.backend));
            }
            shares.push(WeightedBackend {
                weight: backend.weight,
                filters: with_cors_first(own.filters),
                action: own.action.unwrap_or(self.failure()),
            });
        }
        // A backend with no weight still serves its existing sessions.
        let has_sessions = matches!(
            rule.filters.last(),
            Some(Filter::Select(Selection::Affinity(_)))
        );
        shares.retain(|share| share.weight > 0 || has_sessions);
        match chain.action {
            Some(action) => rule.action = action,
            None if shares.iter().any(|share| share.weight > 0) => {
                rule = rule.with_backends(shares)
            }
            None => {}
        }
        drop_filters_of_refusals(&mut rule);
        rule.filters.shrink_to_fit();
        Ok(rule)
    }

    fn chain(
        &mut self,
        specs: &[gateway::Filter],
        path: &PathMatch,
        field: &str,
        line: u32,
    ) -> Result<FilterChain, Finding> {
        let mut chain = FilterChain::default();
        for (index, spec) in specs.iter().enumerate() {
            let field = format!("{field}.filters[{index}]");
            self.add(spec, path, &field, &mut chain)
                .map_err(|error| error.at(field, line))?;
        }
        let has = |is_one: fn(&gateway::Filter) -> bool| specs.iter().any(is_one);
        if has(|one| matches!(one, gateway::Filter::Redirect(_)))
            && has(|one| matches!(one, gateway::Filter::Rewrite { .. }))
        {
            let error = Finding::error("IncompatibleFilters", "both redirects and rewrites")
                .fix("remove one");
            return Err(error.at(format!("{field}.filters"), line));
        }
        Ok(chain)
    }

    fn add(
        &mut self,
        spec: &gateway::Filter,
        path: &PathMatch,
        field: &str,
        chain: &mut FilterChain,
    ) -> Result<(), Finding> {
        use gateway::Filter::*;
        let all = &mut chain.filters;
        let max_regex_size = self.resolver.context.max_regex_size();
        let mut shared = |build: &dyn Fn() -> Result<Vec<Filter>, Finding>| {
            let entry = self.shared_filters.entry(field.to_owned());
            entry
                .or_insert_with(|| build().map(Filter::grouped))
                .clone()
        };
        match spec {
            RequestHeaders(changes) => all.extend(shared(&|| filters::request_headers(changes))?),
            ResponseHeaders(changes) => all.extend(shared(&|| {
                let edits = filters::header_edits(changes)?.into_iter();
                Ok(edits
                    .map(|edit| edit.on_response(ApplyWhen::NoFailure))
                    .collect())
            })?),
            Cors(cors) => all.extend(shared(&|| Ok(vec![filters::cors(cors, max_regex_size)?]))?),
            Rewrite {
                hostname,
                path: change,
            } => {
                all.extend(hostname.as_deref().map(filters::set_host).transpose()?);
                all.extend(
                    change
                        .as_ref()
                        .map(|change| filters::path_edit(change, path))
                        .transpose()?
                        .map(crate::model::Rewrite::Path)
                        .map(Filter::Rewrite),
                );
            }
            Redirect(redirect) => {
                let redirect = filters::redirect(redirect, path)?;
                chain
                    .action
                    .get_or_insert(Action::Redirect(redirect.into()));
            }
            // A mirror with no usable backend is left out, and the rule is still served.
            Mirror { target, fraction } => {
                let resolved =
                    self.resolve_backend(target, &format!("{field}.requestMirror.backendRef"));
                if let Some(resolved) = resolved.filter(|_| fraction.0 > 0) {
                    all.extend(resolved.is_external.then_some(Filter::DetectLoops));
                    all.push(Filter::Mirror(Arc::new(self::Mirror {
                        backend: resolved.backend,
                        fraction: *fraction,
                        url: None,
                        host_suffix: None,
                        copies_body: true,
                        adds_forwarded_headers: true,
                    })));
                }
            }
            // `policies_of_rule` has applied it.
            Extension(_) if policy_reference(spec).is_some() && !field.contains(".backendRefs") => {
            }
            Extension(_) if policy_reference(spec).is_some() => {
                let fix = "move the filter to the rule";
                return Err(unsupported("a policy cannot apply to one backend", fix));
            }
            Extension(reference) => {
                let kind = Quoted(reference.kind_name());
                let message = format!("the kind {kind} is not supported as a filter");
                let finding = Finding::error("InvalidKind", message).fix(REPLACE_FILTER);
                self.report_unresolved(finding.at(field, reference.line));
                chain.action = Some(self.failure());
            }
            ExternalAuth(spec) => {
                let caller = Caller {
                    key: &self.meta.key,
                    field: &format!("{field}.externalAuth"),
                    client_certificate: self.listener_settings.client_certificate.as_ref(),
                    tls_policies: &mut self.policies,
                };
                let call = external_auth::translate(spec, caller, &mut self.resolver);
                match call.map_err(|error| self.report_unresolved(error)) {
                    Ok(Some(call)) => all.extend(ExtAuthz::filters(&call.into())),
                    _ => chain.action = Some(self.failure()),
                }
            }
        }
        Ok(())
    }

    /// A gRPC client reads 503 as UNAVAILABLE, which is what it must get.
    pub(super) fn failure(&self) -> Action {
        match self.meta.key.kind {
            Kind::HttpRoute => Action::Fail,
            _ => Action::Refuse,
        }
    }
}

/// A browser's preflight has no credentials, so it is answered before any access control.
fn with_cors_first(mut filters: Vec<Filter>) -> Vec<Filter> {
    if filters.iter().any(Filter::controls_access) {
        filters.sort_by_key(|filter| !matches!(filter, Filter::Cors(_)));
    }
    filters
}

/// A request that gets a refusal must not be mirrored, counted or sent to an auth server.
fn drop_filters_of_refusals(rule: &mut Rule) {
    let is_refusal = |action: &Action| matches!(action, Action::Fail | Action::Refuse);
    let Action::Split(shares) = &mut rule.action else {
        if is_refusal(&rule.action) {
            rule.filters.clear();
        }
        return;
    };
    let (mut refused, mut served): (Vec<_>, Vec<_>) =
        (Arc::make_mut(shares).iter_mut()).partition(|share| is_refusal(&share.action));
    if refused.is_empty() {
        return;
    }
    // These filters do nothing to a request. They say whose refusal it is.
    let is_kept = |filter: &Filter| matches!(filter, Filter::Delegate(_) | Filter::ReserveOidc);
    (refused.iter_mut()).for_each(|share| share.filters.retain(is_kept));
    if served.is_empty() {
        return rule.filters.clear();
    }
    // Mirrors wait until a backend is picked. Later filters move too, to keep their order, but a
    // session must be read before the pick.
    let is_mirror = |filter: &Filter| matches!(filter, Filter::Mirror(_));
    if let Some(first) = rule.filters.iter().position(is_mirror) {
        let moves = |filter: &mut Filter| !matches!(filter, Filter::Select(Selection::Affinity(_)));
        let moved: Vec<_> = rule.filters.extract_if(first.., moves).collect();
        for share in &mut served {
            share.filters.splice(..0, moved.iter().cloned());
        }
    }
}
