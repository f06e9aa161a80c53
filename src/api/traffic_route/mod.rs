//! Our own resource. Its CRD is generated from these types, and their comments are its descriptions.

#[cfg(test)]
mod crd;
mod spec;
mod status;

pub use spec::{Percentage, Rollout, Source, Spec, Target, is_dns_label};
pub use status::{Abort, Progress, Stage, Status, Traffic, Wait};

use super::meta::METADATA_FIELDS;
use super::{Annotation, Field, Meta};
use crate::model::Name;

const RETRY_ANNOTATION: &str = "gunwale.dev/retry-rollout";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrafficRoute {
    pub meta: Meta,
    pub generation: Option<u64>,
    pub annotations: Box<[Annotation]>,
    /// A new value clears every abort.
    pub retry: Option<Name>,
    /// The parts of the spec that could be read.
    pub spec: Spec,
    /// The causes are among the object's problems.
    pub is_malformed: bool,
    pub status: Status,
}

impl TrafficRoute {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        root.allow_only(&["apiVersion", "kind", "metadata", "spec", "status"]);
        let metadata = root.get("metadata");
        metadata.allow_only(&METADATA_FIELDS);
        let annotations = Annotation::decode_for_routes(&metadata.get("annotations"));
        let (mut retry, annotations): (Vec<_>, Vec<_>) =
            (annotations.into_iter()).partition(|annotation| *annotation.name == *RETRY_ANNOTATION);
        let spec = Spec::decode(&root.get("spec").required());
        Self {
            generation: metadata.get("generation").parse("a whole number"),
            annotations: annotations.into(),
            retry: retry
                .pop()
                .map(|retry| retry.value)
                .filter(|value| !value.is_empty()),
            spec,
            is_malformed: root.problem_count() > 0,
            status: root.get("status").ignoring_errors(Status::decode),
            meta: meta.finish(root),
        }
    }
}
