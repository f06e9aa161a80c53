//! Rejects an Ingress that `gunwale check` would refuse, or that would get another refused.

use tracing::info;

use super::review::{Admitted, Request};
use crate::api::{Kind, Object};
use crate::control::Admission;

const MAX_SHOWN: usize = 10;

pub(super) fn admit(request: &Request, admission: &Admission) -> Result<Admitted, String> {
    let is_written = matches!(&*request.operation, "CREATE" | "UPDATE")
        && (&*request.kind.group, &*request.kind.kind) == ("networking.k8s.io", "Ingress")
        && request.sub_resource.as_deref().is_none_or(str::is_empty);
    // An Ingress that is being deleted must be able to lose its finalizers.
    if !is_written || !request.object["metadata"]["deletionTimestamp"].is_null() {
        return Ok(Admitted::default());
    }
    let node = serde::Deserialize::deserialize(&request.object)
        .map_err(|error| format!("the Ingress cannot be read: {error}"))?;
    let object = Object::from_cluster(Kind::Ingress, &node);
    let key = object.key().clone();
    let review = admission.review(object);
    let errors = review
        .new_errors
        .iter()
        .take(MAX_SHOWN)
        .map(|(owner, finding)| match *owner == key {
            true => finding.to_string(),
            false => format!("it would cause {owner} to be refused: {finding}"),
        });
    let errors = errors.collect::<Vec<_>>().join("\n");
    if !errors.is_empty() {
        info!(errors, "rejected {key}");
        return Err(errors);
    }
    let warnings = review
        .warnings
        .iter()
        .take(MAX_SHOWN)
        .map(ToString::to_string)
        .collect();
    Ok(Admitted {
        warnings,
        ..Admitted::default()
    })
}
