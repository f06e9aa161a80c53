//! Follows references between objects, and records them as dependencies.

use std::ops::Deref;
use std::sync::Arc;

use super::CONTROLLER;
use super::catalog::{Catalog, grants_in};
use crate::api::gateway::{Namespaces, Reference, Spec, UNSUPPORTED_VALUE};
use crate::api::{Finding, Kind, ObjectKey, Quoted, Severity};
use crate::model::{CaBundle, Certificate, Name};
use crate::translate::GatewayOptions;
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::inputs::{Cache, Inputs};

pub(super) struct Context<'a> {
    pub inputs: Inputs<'a>,
    pub gateway_options: &'a GatewayOptions,

    pub catalog: &'a Catalog,
}

/// Who serves the Gateways of a class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClassOwner {
    Us,
    AnotherInstall,
    AnotherController,
    /// There is no such class.
    Nobody,
}

impl<'a> Deref for Context<'a> {
    type Target = Inputs<'a>;

    fn deref(&self) -> &Inputs<'a> {
        &self.inputs
    }
}

impl<'a> Context<'a> {
    /// Gateway API must be switched on.
    pub(super) fn new(cache: &'a Cache, catalog: &'a Catalog) -> Self {
        let gateway_options = cache.options.routing.gateways.as_ref();
        Self {
            inputs: cache.inputs(),
            gateway_options: gateway_options.expect("Gateway API is switched on"),
            catalog,
        }
    }

    /// Why a malformed Gateway or ListenerSet is not served. A condition shows only this finding, so
    /// it repeats the advice for an access annotation.
    pub(super) fn malformed(&self, key: &ObjectKey, reason: &'static str) -> Finding {
        let mut problems = self
            .catalog
            .get(key)
            .into_iter()
            .flat_map(|one| &one.meta.problems);
        match problems.find(|problem| problem.field.contains(".annotations[")) {
            Some(problem) => as_error(problem.clone(), reason),
            None => Finding::error(reason, MALFORMED),
        }
    }

    pub(super) fn class_owner(&self, class: &Name) -> ClassOwner {
        let is_listed =
            self.gateway_options.classes.is_empty() || self.gateway_options.classes.contains(class);
        match self.catalog.class(class) {
            Some(class) if class.controller.as_deref() != Some(CONTROLLER) => {
                ClassOwner::AnotherController
            }
            None if self.is_cluster() => ClassOwner::Nobody,
            _ if is_listed => ClassOwner::Us,
            _ => ClassOwner::AnotherInstall,
        }
    }
}

pub(super) const MALFORMED: &str = "is not served, since a part of it cannot be read";

pub(super) struct Resolver<'a> {
    pub context: &'a Context<'a>,
    /// These findings do not stop a reference from resolving.
    pub diagnostics: Diagnostics,
    /// A Secret or ConfigMap is being fetched.
    pub is_pending: bool,
}

/// The result of resolving CA references.
pub(super) struct ResolvedCas {
    /// `None` if no reference is valid.
    pub cas: Option<CaBundle>,
    pub errors: Vec<Finding>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            diagnostics: Diagnostics::default(),
            is_pending: false,
        }
    }

    pub(super) fn report(&mut self, finding: Finding) {
        self.diagnostics.report(finding);
    }

    pub(super) fn report_all(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.diagnostics.findings.extend(findings);
    }

    /// `wrong_kind` is the reason to give for a kind that is not one of `kinds`.
    pub(super) fn target(
        &mut self,
        from: &ObjectKey,
        reference: &Reference,
        kinds: &[Kind],
        wrong_kind: &'static str,
    ) -> Result<ObjectKey, Finding> {
        let Some(key) = reference.key(from, kinds) else {
            let names: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
            let fix = format!("name a {}", names.join(" or a "));
            return Err(unsupported_kind(wrong_kind, reference).fix(fix));
        };
        if key.namespace != from.namespace && !self.is_granted(from, &key) {
            let fix = format!(
                "add a ReferenceGrant to its namespace, from the kind {} in {}",
                from.kind.name(),
                from.namespace.escape_debug()
            );
            let message = format!("{key} is in another namespace");
            return Err(Finding::error("RefNotPermitted", message).fix(fix));
        }
        self.diagnostics.uses.insert(key.clone());
        Ok(key)
    }

    pub(super) fn is_granted(&mut self, from: &ObjectKey, to: &ObjectKey) -> bool {
        let grants = grants_in(&to.namespace);
        let found = self.context.catalog.applying_to(&grants);
        self.diagnostics.uses.insert(grants);
        let hidden = &self.context.options.routing.hidden;
        if hidden.contains(Kind::ReferenceGrant, &to.namespace) {
            let message = format!(
                "this account may not list the ReferenceGrants for {to}, and one is assumed to exist"
            );
            self.diagnostics
                .report_once(Finding::note("GrantAssumed", message));
            return true;
        }
        found.iter().any(
            |grant| matches!(&grant.spec, Spec::ReferenceGrant(grant) if grant.allows(from, to)),
        )
    }

    /// Returns `None` while the Secret is being fetched, or if it is only assumed to exist.
    pub(super) fn certificate(
        &mut self,
        from: &ObjectKey,
        reference: &Reference,
        field: &str,
        invalid: &'static str,
    ) -> Result<Option<Arc<Certificate>>, Finding> {
        let locate = |finding: Finding| finding.at(field, reference.line);
        let key = self
            .target(from, reference, &[Kind::Secret], invalid)
            .map_err(locate)?;
        let found = self.context.secrets.look_up(&key, self.context.now);
        self.is_pending |= found.is_pending;
        for finding in found.findings.into_iter().map(locate) {
            if found.pair.is_none() && finding.severity != Severity::Note {
                return Err(as_error(finding, invalid));
            }
            self.report(finding);
        }
        Ok(found.pair.map(|pair| pair.certificate.clone()))
    }

    /// A CA that is being fetched, or is only assumed to exist, counts as valid and trusts nobody.
    pub(super) fn resolve_cas(
        &mut self,
        from: &ObjectKey,
        references: &[Reference],
        field: &str,
        wrong_kind: &'static str,
    ) -> ResolvedCas {
        let (mut valid, mut errors) = (Vec::<CaBundle>::new(), Vec::new());
        for (index, reference) in references.iter().enumerate() {
            let locate = |finding: Finding| finding.at(format!("{field}[{index}]"), reference.line);
            let key = self.target(
                from,
                reference,
                &[Kind::ConfigMap, Kind::Secret],
                wrong_kind,
            );
            match key.map(|key| self.context.secrets.cas(&key)) {
                Ok(Ok(cas)) => valid.push(cas),
                Err(finding) => errors.push(locate(finding)),
                Ok(Err(Some(finding))) if finding.severity != Severity::Note => {
                    errors.push(locate(as_error(finding, "InvalidCACertificateRef")));
                }
                Ok(Err(assumption)) => {
                    self.is_pending |= assumption.is_none();
                    self.diagnostics.findings.extend(assumption.map(locate));
                    valid.push(CaBundle::default());
                }
            }
        }
        let cas = match valid.len() {
            0 | 1 => valid.pop(),
            _ => Some(valid.concat().into()),
        };
        ResolvedCas { cas, errors }
    }

    /// Whether an object in `namespace` may attach to `owner`.
    pub(super) fn allows_namespace(
        &mut self,
        allowed: &Namespaces,
        owner: &ObjectKey,
        namespace: &Name,
    ) -> bool {
        let requirements = match allowed {
            Namespaces::None => return false,
            Namespaces::All => return true,
            Namespaces::Same => return *namespace == owner.namespace,
            Namespaces::Selected(requirements) => requirements,
        };
        let key = ObjectKey::new(Kind::Namespace, "", namespace.clone());
        let found = self.context.catalog.namespace(namespace);
        self.diagnostics.uses.insert(key.clone());
        let hidden = &self.context.options.routing.hidden;
        if found.is_none() && hidden.kinds.contains(&Kind::Namespace) {
            let message = format!(
                "this account may not read {key}, which is assumed to have the labels that {owner} asks for"
            );
            self.diagnostics
                .report_once(Finding::note("NamespaceAssumed", message));
            return true;
        }
        if found.is_none() && self.context.assumes_missing_objects() {
            let message = format!(
                "{key} was not supplied and is assumed to have the labels that {owner} asks for"
            );
            self.report(
                Finding::note("NamespaceAssumed", message).fix("add it to have it checked"),
            );
            return true;
        }
        let label = |key: &str| match key {
            "kubernetes.io/metadata.name" => Some(namespace),
            _ => found?.label(key),
        };
        // In a cluster, a missing Namespace has not arrived yet. It must not be treated as having
        // no labels.
        (found.is_some() || !self.context.is_cluster())
            && requirements
                .iter()
                .all(|requirement| requirement.matches(label))
    }
}

pub(super) fn as_error(finding: Finding, reason: &'static str) -> Finding {
    Finding {
        severity: Severity::Error,
        reason,
        ..finding
    }
}

pub(super) fn unsupported(message: impl Into<String>, fix: &str) -> Finding {
    Finding::error(UNSUPPORTED_VALUE, message).fix(fix)
}

/// `problem` is a phrase that follows the quoted value.
pub(super) fn invalid_value(value: &str, problem: &str, fix: &str) -> Finding {
    unsupported(format!("{} {problem}", Quoted(value)), fix)
}

pub(super) fn unsupported_kind(reason: &'static str, reference: &Reference) -> Finding {
    let kind = Quoted(reference.kind_name());
    Finding::error(reason, format!("the kind {kind} is not supported here"))
}

pub(super) fn unknown_options() -> Finding {
    Finding::warning("UnknownOptions", "has no effect").fix("remove it")
}
