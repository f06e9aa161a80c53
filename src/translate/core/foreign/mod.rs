//! Other controllers' access control. Gunwale cannot enforce it, so it refuses what that covers.
//! Policies that attach to Gateway API objects are in `gateway/route/foreign.rs`.

mod groups;
mod mode;

use std::collections::BTreeSet;

pub(crate) use groups::{GroupAccessControl, Groups};
pub use mode::UNREADABLE_REFERENCE;
pub(crate) use mode::{ForeignPolicyMode, advice};

use super::services::Services;
use crate::api::foreign::{
    Foreign, ForeignKind, Requirement, is_foreign_annotation, references, requirement_of,
};
use crate::api::{Annotation, Finding, IngressClass, Kind, ObjectKey, Protection, is_blank};

/// Finds other controllers' access control in annotations, and records the objects that it reads.
pub(crate) struct ForeignControlFinder<'a> {
    pub services: &'a Services,
    pub foreign_mode: ForeignPolicyMode,
    pub uses: &'a mut BTreeSet<ObjectKey>,
}

impl<'a> ForeignControlFinder<'a> {
    pub(crate) fn new(
        services: &'a Services,
        foreign_mode: ForeignPolicyMode,
        uses: &'a mut BTreeSet<ObjectKey>,
    ) -> Self {
        Self {
            services,
            foreign_mode,
            uses,
        }
    }

    /// The findings for a route's own annotations.
    pub(crate) fn route(&mut self, key: &ObjectKey, annotations: &[Annotation]) -> Vec<Finding> {
        let mut all = Vec::new();
        for annotation in annotations {
            let findings = self.annotation(key, annotation).into_iter();
            all.extend(findings.map(|finding| finding.at(annotation.field(), annotation.line)));
        }
        all
    }

    /// The findings for an object that a route leads to or attaches to. The caller sets their
    /// location.
    pub(crate) fn other(&mut self, key: &ObjectKey, annotations: &[Annotation]) -> Vec<Finding> {
        let mut all = Vec::new();
        for annotation in annotations {
            let (mut findings, name) = (
                self.annotation(key, annotation),
                annotation.unprefixed_name(),
            );
            // This is an ingress-nginx annotation on a Service.
            if annotation.ours().is_none()
                && !is_foreign_annotation(&annotation.name)
                && !Protection::is_disabled(name, &annotation.value)
            {
                findings.extend(
                    Protection::of_name(name)
                        .map(|protection| self.foreign_mode.on("", protection)),
                );
            }
            all.extend(findings.into_iter().map(|finding| Finding {
                message: format!(
                    "{key}: annotation {}: {}",
                    annotation.name.escape_debug(),
                    finding.message
                ),
                ..finding
            }));
        }
        all
    }

    /// An IngressClass supports no access control, so its routes would be served without the
    /// protection that it asks for.
    pub(crate) fn class(&mut self, class: &IngressClass) -> Vec<Finding> {
        let (key, annotations) = (&class.meta.key, &class.access_annotations);
        let foreign_mode = self.foreign_mode.or_annotated(annotations);
        let mut finder = ForeignControlFinder::new(self.services, foreign_mode, self.uses);
        let mut findings = finder.other(key, annotations);
        let ours = annotations.iter().filter(|one| {
            *one.name != *Annotation::HANDLED_ELSEWHERE
                && (one.ours()).is_some_and(|name| !Protection::is_disabled(name, &one.value))
        });
        findings.extend(ours.map(|annotation| {
            let message = format!(
                "{key}: annotation {} restricts access only on a route, so the class's routes are not served",
                annotation.name.escape_debug()
            );
            Finding::error("UnsupportedGuard", message).fix("move it to each route of the class")
        }));
        findings
    }

    pub(crate) fn service(mut self, key: &ObjectKey) -> Vec<Finding> {
        let Some(service) = self.services.get(key) else {
            return Vec::new();
        };
        self.foreign_mode = self.foreign_mode.or_annotated(&service.annotations);
        self.other(key, &service.foreign_annotations)
    }

    fn annotation(&mut self, owner: &ObjectKey, annotation: &Annotation) -> Vec<Finding> {
        match requirement_of(&annotation.name, &annotation.value) {
            None => Vec::new(),
            Some(Requirement::Protection(protection)) => vec![self.foreign_mode.on("", protection)],
            Some(Requirement::Objects(kind)) => self.named_objects(kind, &annotation.value, owner),
        }
    }

    fn named_objects(&mut self, kind: ForeignKind, value: &str, owner: &ObjectKey) -> Vec<Finding> {
        let (objects, mut findings) = (&self.services.foreign, Vec::new());
        let (mut queue, mut seen) = (references(kind, value, &owner.namespace), BTreeSet::new());
        if is_blank(value) {
            let message = format!("is empty, so it names no {}", Kind::Foreign(kind).name());
            let fix =
                "if a template's variable is unset, set it, because it may name access control";
            findings.push(Finding::warning("InvalidAnnotation", message).fix(fix));
        }
        while let Some(reference) = queue.pop() {
            // A chain may lead back to itself.
            if !seen.insert((reference.written.clone(), reference.namespace.clone())) {
                continue;
            }
            self.uses.extend(reference.lookup_keys.iter().cloned());
            let mut keys = reference.lookup_keys.iter();
            let Some(key) = keys.find(|key| objects.under(key).next().is_some()) else {
                let is_hidden = |key: &ObjectKey| self.services.hidden.kinds.contains(&key.kind);
                if !reference.is_optional() && reference.lookup_keys.iter().any(is_hidden) {
                    let message = format!(
                        "this account may not read the {} that is named here, which is assumed not to control access",
                        Kind::Foreign(kind).name()
                    );
                    findings.push(Finding::note("ForeignObjectAssumed", message));
                } else if !reference.is_optional() {
                    findings.push(
                        self.foreign_mode
                            .on_unreadable(Kind::Foreign(kind).name(), &reference.written),
                    );
                }
                continue;
            };
            // Any tenant can make an object with the same Traefik id, and must not stop the route
            // by it.
            let meant = reference.namespace.as_ref().unwrap_or(&owner.namespace);
            let is_meant = |object: &Foreign| object.meta.key.namespace == *meant;
            let selected = objects.under(key).find(|object| is_meant(object));
            for object in objects.under(key) {
                if let Some(selected) = selected.filter(|_| !is_meant(object)) {
                    findings.extend(self.foreign_mode.on_duplicate_id(object, selected));
                    continue;
                }
                queue.extend_from_slice(&object.chain);
                findings.push(self.foreign_mode.on_object(object, "").unwrap_or_else(|| {
                    let message = format!(
                        "{} is another controller's, and has no effect",
                        object.title
                    );
                    Finding::note("UnsupportedAnnotation", message)
                }));
            }
        }
        findings
    }
}
