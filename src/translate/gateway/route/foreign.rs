//! Other controllers' access control on a route, its rules, its backends and its listeners.

use super::builder::Builder;
use crate::api::foreign::Target;
use crate::api::gateway::Rule;
use crate::api::{Finding, Kind, ObjectKey};
use crate::model::Name;
use crate::translate::core::foreign::{ForeignControlFinder, ForeignPolicyMode};
use crate::translate::gateway::catalog::class_key;

/// Each method records its findings, and returns the first that refuses.
impl Builder<'_> {
    pub(super) fn foreign_of_route(&mut self) -> Option<Finding> {
        let (key, route, foreign_mode) = (&self.meta.key, self.route, self.foreign_mode());
        let mut findings = self.finder(foreign_mode).route(key, &route.annotations);
        findings.extend(self.policies_on(key, foreign_mode, &<[Name]>::is_empty));
        self.record(findings)
    }

    pub(super) fn foreign_of_rule(&mut self, rule: &Rule, field: &str) -> Option<Finding> {
        let name = rule.name.as_ref()?;
        let names_rule = |sections: &[Name]| sections.contains(name);
        let findings = self.policies_on(&self.meta.key, self.foreign_mode(), &names_rule);
        self.record(findings.into_iter().map(|one| one.at(field, rule.line)))
    }

    pub(super) fn foreign_of_service(
        &mut self,
        key: &ObjectKey,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Option<Finding> {
        let service = self.resolver.context.services.get(key);
        let foreign_mode = self
            .foreign_mode()
            .or_annotated(service.map_or(&[], |service| &service.annotations));
        let mut findings = self.finder(foreign_mode).service(key);
        findings.extend(self.policies_on(key, foreign_mode, &|_| true));
        self.record(findings.into_iter().map(locate))
    }

    /// `listener` belongs to `parent`, which is `gateway` or one of its ListenerSets. `None` means
    /// any of the parent's listeners.
    pub(super) fn foreign_of_listener(
        &mut self,
        parent: &ObjectKey,
        gateway: &ObjectKey,
        listener: Option<&Name>,
        locate: &dyn Fn(Finding) -> Finding,
    ) -> Option<Finding> {
        let catalog = self.resolver.context.catalog;
        let annotations = |key| {
            catalog
                .get(key)
                .map_or(&[][..], |found| found.foreign_annotations())
        };
        let of_gateway = self.foreign_mode().or_annotated(annotations(gateway));
        let of_parent = of_gateway.or_annotated(annotations(parent));
        let has_listener = |sections: &[Name]| {
            sections.is_empty() || listener.is_none_or(|name| sections.contains(name))
        };
        let mut findings = self.finder(of_parent).other(parent, annotations(parent));
        findings.extend(self.policies_on(parent, of_parent, &has_listener));
        if parent != gateway {
            findings.extend(self.finder(of_gateway).other(gateway, annotations(gateway)));
            findings.extend(self.policies_on(gateway, of_gateway, &<[Name]>::is_empty));
        }
        if let Some(class) = catalog.get(gateway).and_then(|found| found.class()) {
            findings.extend(self.policies_on(&class_key(class), of_gateway, &|_| true));
        }
        self.record(findings.into_iter().map(locate))
    }

    fn foreign_mode(&self) -> ForeignPolicyMode {
        ForeignPolicyMode::Refuse.or_annotated(&self.route.annotations)
    }

    fn finder(&mut self, foreign_mode: ForeignPolicyMode) -> ForeignControlFinder<'_> {
        let uses = &mut self.resolver.diagnostics.uses;
        ForeignControlFinder::new(self.resolver.context.services, foreign_mode, uses)
    }

    fn record(&mut self, findings: impl IntoIterator<Item = Finding>) -> Option<Finding> {
        let findings = Vec::from_iter(findings);
        let refusal = findings.iter().find(|one| one.is_error()).cloned();
        self.resolver.report_all(findings);
        refusal
    }

    /// `is_meant` is given the sections that a policy names.
    fn policies_on(
        &mut self,
        key: &ObjectKey,
        foreign_mode: ForeignPolicyMode,
        is_meant: &dyn Fn(&[Name]) -> bool,
    ) -> Vec<Finding> {
        let (objects, mut findings) = (&self.resolver.context.services.foreign, Vec::new());
        if objects.is_empty() {
            return findings;
        }
        let selectors = [
            key.sibling(key.kind, &"".into()),
            ObjectKey::new(key.kind, "", ""),
        ];
        for lookup_key in selectors.iter().chain([key]) {
            for policy in objects.under(lookup_key) {
                let mut targets = (policy.targets.iter())
                    .filter(|target| target.key == *lookup_key && is_meant(&target.sections));
                if targets.any(|target| self.is_selected(key, target, &policy.meta.key)) {
                    findings.extend(foreign_mode.on_object(policy, &format!(", on {key},")));
                }
            }
        }
        findings
    }

    /// A policy needs a ReferenceGrant for another namespace, or any tenant could stop others'
    /// routes.
    fn is_selected(&mut self, key: &ObjectKey, target: &Target, policy: &ObjectKey) -> bool {
        let labels =
            (self.resolver.context.catalog.get(key)).map_or(&[][..], |found| &found.labels);
        let label = |name: &str| Some(&labels.iter().find(|(own, _)| **own == *name)?.1);
        target.labels.iter().all(|one| one.matches(label))
            && (key.kind == Kind::GatewayClass
                || key.namespace == policy.namespace
                || self.resolver.is_granted(policy, key))
            && self
                .resolver
                .allows_namespace(&target.namespaces, policy, &key.namespace)
    }
}
