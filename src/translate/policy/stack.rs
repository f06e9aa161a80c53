//! The policies that cover a route, and how they are added to its rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::compiled::{CompiledPolicy, Policies, PolicyContent, Setting, missing_policy};
use super::scoped::ScopedPolicy;
use super::timeouts;
use crate::api::route_policy::POLICY_ANNOTATION;
use crate::api::{Annotation, Finding, ObjectKey};
use crate::model::{Action, BodyFilter, Filter, ForwardOptions, Policy, Rule, Shared};
use crate::translate::core::diagnostics::Diagnostics;

/// Every rule of a route gets a filter for each policy, so their number needs a bound.
const MAX_POLICIES: usize = 16;

/// Policies from the least specific to the most specific.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PolicyList {
    all: Vec<Arc<CompiledPolicy>>,
    /// How many of the policies come from a class, a Gateway or a listener.
    inherited: usize,
    /// The route names a policy that does not exist.
    is_incomplete: bool,
    stage: Stage,
}

/// A listener with filters runs the inherited policies before a route is matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Route,
    Listener,
    RouteAfterListener,
}

/// One setting of all the policies of a rule.
#[derive(Debug, Default)]
struct SettingLayers {
    inherited: Vec<Filter>,
    /// These override the route's own filter for the setting.
    of_route: Vec<Shared<Policy>>,
}

/// What a list of policies does to each rule of one route.
#[derive(Debug, Default)]
pub(crate) struct PolicyStack {
    is_refused: bool,
    signs_in: bool,
    /// The policy that a stream cannot pass.
    needs_requests: Option<ObjectKey>,
    checks: Vec<Filter>,
    response_headers: Vec<Filter>,
    settings: BTreeMap<Setting, SettingLayers>,
    /// The options that give way to the route's own options, and the options that override them.
    forward_options: [ForwardOptions; 2],
}

impl PolicyList {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty() && !self.is_incomplete
    }

    pub(crate) fn at_stage(stage: Stage) -> Self {
        Self {
            stage,
            ..Self::default()
        }
    }

    /// Adds the policies of a class, a Gateway or a listener.
    pub(crate) fn inherit<'a>(&mut self, more: impl IntoIterator<Item = &'a Arc<CompiledPolicy>>) {
        self.add(more);
        self.inherited = self.all.len();
    }

    /// A policy that is already in the list keeps its place.
    pub(crate) fn add<'a>(&mut self, more: impl IntoIterator<Item = &'a Arc<CompiledPolicy>>) {
        for policy in more {
            if self.all.len() <= MAX_POLICIES && self.all.iter().all(|one| one.key != policy.key) {
                self.all.push(policy.clone());
            }
        }
    }

    /// Adds the policies that target a route, and the policies that its annotation names.
    pub(crate) fn add_of_route(
        &mut self,
        route: &ObjectKey,
        annotations: &[Annotation],
        policies: &Policies,
        diagnostics: &mut Diagnostics,
    ) {
        self.add(policies.on(route, None));
        for annotation in (annotations.iter()).filter(|one| *one.name == *POLICY_ANNOTATION) {
            for name in annotation
                .value
                .split(',')
                .map(str::trim)
                .take(MAX_POLICIES + 1)
            {
                let finding = match policies.named(route, name, &mut diagnostics.uses) {
                    Ok(policy) => {
                        self.add([policy]);
                        continue;
                    }
                    Err(_) if name.is_empty() || name.contains('/') => Finding::error(
                        "InvalidAnnotation",
                        "is not a list of policies' names, so the route is not served",
                    )
                    .fix("name RoutePolicies in the route's own namespace, with commas between"),
                    Err(key) => missing_policy(&key),
                };
                self.is_incomplete = true;
                diagnostics.report(finding.at(annotation.field(), annotation.line));
            }
        }
    }

    /// Also returns why the route's rules are refused, unless that has been reported already.
    /// `is_internal` is set for the rules of the internal listener.
    pub(crate) fn stack(
        &self,
        route: &ObjectKey,
        is_internal: bool,
    ) -> (PolicyStack, Option<Finding>) {
        let signs_in = (self.all.iter()).any(|policy| {
            policy.signs_in && !policy.scope(&route.namespace, is_internal).is_excluded
        });
        let mut stack = PolicyStack {
            signs_in,
            is_refused: self.is_incomplete,
            ..PolicyStack::default()
        };
        let refuse = |message: String, fix: &str| {
            let refused = PolicyStack {
                signs_in,
                is_refused: true,
                ..PolicyStack::default()
            };
            (
                refused,
                Some(Finding::error("InvalidPolicy", message).fix(fix)),
            )
        };
        if self.all.len() > MAX_POLICIES {
            let message =
                format!("more than {MAX_POLICIES} policies cover it, so it is not served");
            return refuse(message, "combine some of them");
        }
        let mut has_identity = false;
        for (index, policy) in self.all.iter().enumerate() {
            let scoped = policy.scope(&route.namespace, is_internal);
            match &policy.content {
                // Its backend must still not get the platform's credentials.
                _ if scoped.is_excluded => stack.checks.extend_from_slice(&policy.otherwise),
                Some(content) => {
                    let is_of_route = index >= self.inherited;
                    stack.add(&policy.key, content, &scoped, is_of_route);
                    let split = scoped.split_checks.as_ref().filter(|_| !is_of_route);
                    match (self.stage, split) {
                        (Stage::Route, _) | (_, None) => stack.checks.extend(scoped.checks.clone()),
                        (Stage::Listener, Some([early, _])) => stack.checks.extend(early.clone()),
                        (Stage::RouteAfterListener, Some(both)) => {
                            stack.checks.extend(both.iter().flatten().cloned());
                        }
                    }
                    if !has_identity_for_rules(&content.checks.filters, &mut has_identity) {
                        let message = format!(
                            "{} tests identities or claims, but neither it nor an earlier policy has authentication, so the route is not served",
                            policy.key
                        );
                        return refuse(message, "add authentication to the policy");
                    }
                }
                None => {
                    let message = format!(
                        "{} cannot be enforced, so what it covers is not served",
                        policy.key
                    );
                    return refuse(message, "see the policy's status");
                }
            }
        }
        // The internal listener has no HTTPS to redirect to.
        if is_internal {
            stack.settings.remove(&Setting::HttpsRedirect);
        }
        (stack, None)
    }
}

/// A rule that denies an identity would otherwise never match.
fn has_identity_for_rules(filters: &[Filter], has_identity: &mut bool) -> bool {
    filters.iter().all(|filter| {
        *has_identity |= matches!(filter, Filter::Identify(_) | Filter::IdentifyPeer);
        *has_identity
            || !matches!(filter, Filter::Authorize(all) if all.rules.iter().any(|rule| rule.tests_identity()))
    })
}

impl PolicyStack {
    fn add(
        &mut self,
        key: &ObjectKey,
        content: &PolicyContent,
        scoped: &ScopedPolicy,
        is_of_route: bool,
    ) {
        // A team's headers must not change the platform's 401 or its redirect to sign in.
        match self.checks.iter().any(Filter::controls_access) {
            true => self.checks.extend(scoped.response_headers.clone()),
            false => self
                .response_headers
                .extend(scoped.response_headers.clone()),
        }
        if content.needs_requests {
            self.needs_requests.get_or_insert(key.clone());
        }
        for (setting, own) in &scoped.settings {
            let layers = self.settings.entry(*setting).or_default();
            match is_of_route {
                true => layers.of_route.push(own.clone()),
                false => layers.inherited = overlay(std::mem::take(&mut layers.inherited), own),
            }
        }
        let options = &mut self.forward_options[usize::from(is_of_route)];
        *options = options.overlay(&content.forward_options);
    }

    /// Whether every check of `other` is among the checks of this stack.
    pub(crate) fn has_checks_of(&self, other: &Self) -> bool {
        let mut checks = other.checks.iter().filter(|check| check.controls_access());
        !other.is_refused && checks.all(|check| self.checks.contains(check))
    }

    /// Why a TCP or UDP stream cannot be served under these policies.
    pub(crate) fn stream_error(&self) -> Option<Finding> {
        let message = format!(
            "{} checks HTTP requests, which a stream does not have, so the stream is not served",
            self.needs_requests.as_ref()?
        );
        let fix =
            "let Gunwale end TLS and route by HTTP, or have the policy exclude this namespace";
        Some(Finding::error("UnsupportedPolicy", message).fix(fix))
    }

    pub(crate) fn apply_to_stream(&self, rule: &mut Rule) {
        if self.is_refused || self.needs_requests.is_some() {
            return refuse(rule, Action::Refuse);
        }
        if rule.action != Action::Refuse {
            rule.filters.splice(..0, self.checks.iter().cloned());
        }
    }

    /// The policies' checks come before every filter of the route that could reach a backend.
    /// `refusal` is the action for a rule that cannot be served.
    pub(crate) fn apply(&self, rule: &mut Rule, refusal: Action) {
        if self.is_refused {
            refuse(rule, refusal);
        }
        // A rule without a backend may still have an error page, a mirror, an auth server or a
        // redirect, and each of them could pass the request or its credentials on.
        if matches!(rule.action, Action::Refuse | Action::Fail) && rule.filters.is_empty() {
            return rule
                .filters
                .extend(self.signs_in.then_some(Filter::ReserveOidc));
        }
        let mut own = std::mem::take(&mut rule.filters);
        let mut settings = Vec::new();
        for (&setting, layers) in &self.settings {
            let is_it = |filter: &Filter| setting_of(filter) == Some(setting);
            let mut base = layers.inherited.clone();
            if setting == Setting::Cors && own.iter().any(is_it) {
                base.clear();
            }
            if !layers.of_route.is_empty() {
                base.extend(own.extract_if(.., |filter| is_it(filter)));
            }
            settings.extend(layers.of_route.iter().fold(base, overlay));
        }
        // A preflight has no credentials and reaches no backend, so it is answered first.
        let cors = Vec::from_iter(own.extract_if(.., |filter| matches!(filter, Filter::Cors(_))));
        // A policy's auth server must not get a certificate header that the client has forged.
        let identity = own.extract_if(.., |filter| *filter == Filter::pass_client_identity());
        let identity = Vec::from_iter(identity);
        let before = self.response_headers.iter().chain(&settings).chain(&cors);
        let before = before.chain(&identity);
        rule.filters = before.chain(&self.checks).cloned().chain(own).collect();

        let [inherited, of_route] = &self.forward_options;
        if [inherited, of_route] != [&ForwardOptions::default(); 2] {
            let own = rule.forward_options.take().unwrap_or_default();
            let options = inherited.overlay(&own).overlay(of_route);
            rule.forward_options = timeouts::for_rule(options);
        }
    }
}

/// `own` replaces `outer`, except for the requests that it excludes.
fn overlay(outer: Vec<Filter>, own: &Shared<Policy>) -> Vec<Filter> {
    if outer.is_empty() || own.exclusions.is_empty() {
        return Vec::from_iter((!own.filters.is_empty()).then(|| Filter::Policy(own.clone())));
    }
    vec![Filter::Policy(Shared::from(Policy {
        otherwise: outer,
        ..Policy::clone(own)
    }))]
}

fn refuse(rule: &mut Rule, refusal: Action) {
    (rule.filters, rule.action) = (Vec::new(), refusal);
}

/// The setting that a route's own filter stands for.
fn setting_of(filter: &Filter) -> Option<Setting> {
    match filter {
        Filter::Cors(_) => Some(Setting::Cors),
        Filter::Body(BodyFilter::LimitRequest(_)) => Some(Setting::MaxBodySize),
        _ => None,
    }
}
