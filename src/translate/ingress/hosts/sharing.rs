//! The annotation with which a host's owner lets other namespaces use the host.

use super::plan::Plan;
use crate::api::traffic_route::is_dns_label;
use crate::api::{Finding, Object, Quoted};
use crate::model::Name;

pub(crate) const SHARE_HOST_WITH: &str = "share-host-with";

/// Adds to `plan` the namespaces that its object names, and a finding if some name is not valid.
pub(crate) fn read_shared_namespaces(object: &Object, plan: &mut Plan) {
    let annotations = match object {
        Object::Ingress(ingress) => &ingress.annotations,
        Object::TrafficRoute(route) => &route.annotations,
        Object::KnativeIngress(ingress) => &ingress.annotations,
        _ => return,
    };
    let found = (annotations.iter()).find(|one| one.ours() == Some(SHARE_HOST_WITH));
    let Some(annotation) = found else {
        return;
    };
    let names = annotation.value.split(',').map(str::trim);
    let (valid, invalid): (Vec<_>, Vec<_>) = names
        .filter(|name| !name.is_empty())
        .partition(|name| is_dns_label(name));
    plan.shared_with = valid.into_iter().map(Name::from).collect();
    if let Some(name) = invalid.first() {
        let message = format!("{} is not a namespace's name, and is ignored", Quoted(name));
        let finding = Finding::warning("InvalidAnnotation", message)
            .fix("list each namespace by its name, with commas between the names")
            .at(annotation.field(), annotation.line);
        let findings = std::mem::take(&mut plan.findings);
        plan.findings = findings.into_iter().chain([finding]).collect();
    }
}
