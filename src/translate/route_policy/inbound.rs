//! Puts the policies of a sidecar's own Services in front of its inbound rules.

use std::sync::Arc;

use super::{RoutePolicies, service_target};
use crate::api::{Kind, ObjectKey, RoutePolicy};
use crate::model::{
    Action, Authorization, AuthorizationRule, Change, Filter, Policy, RateLimitKey, Rule,
    TargetMatch,
};
use crate::translate::core::inputs::Inputs;
use crate::translate::policy::compiled::{CompiledPolicy, PolicyContent};
use crate::translate::policy::stack::PolicyList;
use crate::translate::{InboundRule, OwnServices};

impl OwnServices {
    fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.named.iter().chain(self.selecting.iter().flatten())
    }

    pub(super) fn contains(&self, service: &ObjectKey) -> bool {
        self.keys().any(|key| key == service)
    }

    /// A sidecar ignores all other policies, and so fetches none of their Secrets and keys.
    pub(in crate::translate) fn are_targeted_by(&self, policy: &RoutePolicy) -> bool {
        let mut targets = policy.spec.target_refs.iter();
        targets.any(|target| self.contains(&target.key(&policy.meta.key)))
    }
}

impl RoutePolicies {
    /// Returns an own Service that does not exist and has no policy. Its name may be misspelt, or
    /// the file with its policies may be missing, and neither must leave the app unprotected.
    pub(in crate::translate) fn unknown_service<'a>(
        &self,
        inputs: Inputs<'a>,
    ) -> Option<&'a ObjectKey> {
        let own = inputs.options.routing.own_services.as_ref()?;
        own.keys().find(|key| {
            inputs.services.get(key).is_none() && self.by_target.get(key).next().is_none()
        })
    }

    pub(in crate::translate) fn inbound_changes(
        &self,
        own: &OwnServices,
        inputs: Inputs<'_>,
    ) -> Vec<Change> {
        // A cluster's list of policies is complete, and a running pod may outlive its Service.
        let is_complete = own.selecting.is_some()
            && (inputs.is_cluster() || self.unknown_service(inputs).is_none());
        let change = |inbound: &InboundRule| {
            let rule = is_complete.then(|| self.protect(inbound, own, inputs));
            let refusing =
                || Rule::refusing(inbound.rule.origin.clone(), inbound.rule.path.clone());
            let rule = rule.flatten().unwrap_or_else(refusing);
            Change::Fallback(inbound.table.clone(), Some(rule))
        };
        own.rules.iter().map(change).collect()
    }

    /// Returns `None` if the rule must be refused.
    fn protect(
        &self,
        inbound: &InboundRule,
        own: &OwnServices,
        inputs: Inputs<'_>,
    ) -> Option<Rule> {
        let mut covering = Vec::new();
        for (key, entry) in &self.entries {
            let spec = &entry.policy.spec;
            for target in &spec.target_refs {
                let (service, section) = (target.key(key), target.section_name.as_ref());
                if !own.contains(&service) {
                    continue;
                }
                let port = service_target::covered_port(spec, &service, section, inputs).ok()?;
                if inbound.has_port(port) {
                    let policy = for_sidecar(self.compiled.get(key)?, inbound.is_stream);
                    covering.push((section.is_some(), Arc::new(policy)));
                }
            }
        }
        // A policy on one port is more specific than a policy on the whole Service.
        covering.sort_by_key(|(has_section, _)| *has_section);
        let mut list = PolicyList::default();
        list.add(covering.iter().map(|(_, policy)| policy));
        let unnamed = ObjectKey::new(Kind::Service, own.namespace.clone(), "");
        let (stack, _) = list.stack(own.named.first().unwrap_or(&unnamed), false);
        let mut rule = inbound.rule.clone();
        match inbound.is_stream {
            true => stack.apply_to_stream(&mut rule),
            false => stack.apply(&mut rule, Action::Refuse),
        }
        Some(rule)
    }
}

/// Without `authentication`, a policy identifies a caller by its certificate.
fn for_sidecar(policy: &CompiledPolicy, is_stream: bool) -> CompiledPolicy {
    let adapt = |content: &PolicyContent| {
        let mut filters = content.checks.filters.clone();
        if !filters.iter().any(|one| matches!(one, Filter::Identify(_))) {
            filters.insert(0, Filter::IdentifyPeer);
        }
        if is_stream {
            filters.iter_mut().for_each(adapt_to_stream);
        }
        PolicyContent {
            needs_requests: !filters.iter().all(works_on_stream),
            checks: Policy {
                filters,
                ..Policy::clone(&content.checks)
            }
            .into(),
            ..content.clone()
        }
    };
    CompiledPolicy {
        key: policy.key.clone(),
        exclusions: policy.exclusions.clone(),
        route_exclusions: policy.route_exclusions.clone(),
        content: policy.content.as_ref().map(adapt),
        otherwise: policy.otherwise.clone(),
        signs_in: policy.signs_in,
        scoped: Default::default(),
    }
}

/// A connection could carry any request. So a rule that allows only some requests allows no
/// connection, and a rule that denies some requests denies the whole connection.
fn adapt_to_stream(filter: &mut Filter) {
    let Filter::Authorize(all) = filter else {
        return;
    };
    let rules = all.rules.iter().filter_map(|rule| {
        let widened = AuthorizationRule {
            target: TargetMatch::default(),
            methods: Vec::new(),
            ..rule.clone()
        };
        (!rule.allows || widened == *rule).then_some(widened)
    });
    let rules = rules.collect();
    *all = Authorization { rules }.into();
}

fn works_on_stream(filter: &Filter) -> bool {
    match filter {
        Filter::IdentifyPeer | Filter::IpAccess(_) | Filter::Authorize(_) => true,
        Filter::KeyedRateLimits(all) => {
            (all.iter()).all(|limit| !matches!(limit.key, RateLimitKey::Header(_)))
        }
        _ => false,
    }
}
