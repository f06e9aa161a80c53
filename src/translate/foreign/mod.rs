//! Other controllers' access control. Gunwale cannot enforce it, so it refuses what that covers.
//! Policies that attach to Gateway API objects are in `gateway/foreign.rs`.

mod objects;
mod stance;

use std::collections::BTreeSet;

pub(super) use objects::ForeignObjects;
pub use stance::UNREADABLE_REFERENCE;
pub(super) use stance::{Stance, advice};

use super::services::Services;
use crate::api::foreign::{Demand, ForeignKind, demand, is_foreign_annotation, references};
use crate::api::{Annotation, Finding, Kind, ObjectKey, Protection, Severity};

/// Judges annotations, and remembers the objects that the answers depend on.
pub(super) struct Examiner<'a> {
    pub services: &'a Services,
    pub stance: Stance,
    pub uses: &'a mut BTreeSet<ObjectKey>,
}

impl Examiner<'_> {
    /// The findings for a route's own annotations.
    pub(super) fn route(&mut self, key: &ObjectKey, annotations: &[Annotation]) -> Vec<Finding> {
        let mut all = Vec::new();
        for annotation in annotations {
            let findings = self.annotation(key, annotation).into_iter();
            all.extend(findings.map(|finding| finding.at(annotation.field(), annotation.line)));
        }
        all
    }

    /// The same for an object that a route leads to or attaches to. The caller gives them a place.
    pub(super) fn other(&mut self, key: &ObjectKey, annotations: &[Annotation]) -> Vec<Finding> {
        let mut all = Vec::new();
        for annotation in annotations {
            let (mut findings, name) = (self.annotation(key, annotation), annotation.own_name());
            // ingress-nginx's, on a Service.
            if annotation.ours().is_none()
                && !is_foreign_annotation(&annotation.name)
                && !Protection::is_switched_off(name, &annotation.value)
            {
                findings.extend(
                    Protection::of_name(name).map(|protection| self.stance.on("", protection)),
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

    pub(super) fn service(mut self, key: &ObjectKey) -> Vec<Finding> {
        let Some(service) = self.services.get(key) else {
            return Vec::new();
        };
        self.stance = self.stance.or_said_by(&service.annotations);
        self.other(key, &service.foreign_annotations)
    }

    fn annotation(&mut self, owner: &ObjectKey, annotation: &Annotation) -> Vec<Finding> {
        match demand(&annotation.name, &annotation.value) {
            None => Vec::new(),
            Some(Demand::Protection(protection)) => vec![self.stance.on("", protection)],
            Some(Demand::Objects(kind)) => self.named_objects(kind, &annotation.value, owner),
        }
    }

    fn named_objects(&mut self, kind: ForeignKind, value: &str, owner: &ObjectKey) -> Vec<Finding> {
        let (objects, mut findings) = (&self.services.foreign, Vec::new());
        let (mut queue, mut seen) = (references(kind, value, &owner.namespace), BTreeSet::new());
        while let Some(reference) = queue.pop() {
            // A chain may lead back to itself.
            if !seen.insert(reference.written.clone()) {
                continue;
            }
            self.uses.extend(reference.lookup_keys.iter().cloned());
            let mut keys = reference.lookup_keys.iter();
            let Some(key) = keys.find(|key| objects.under(key).next().is_some()) else {
                findings.push(
                    self.stance
                        .on_unreadable(Kind::Foreign(kind).name(), &reference.written),
                );
                continue;
            };
            for object in objects.under(key) {
                queue.extend_from_slice(&object.chain);
                findings.push(self.stance.on_object(object, "").unwrap_or_else(|| {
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

pub(super) fn is_refusal(finding: &Finding) -> bool {
    finding.severity == Severity::Error
}
