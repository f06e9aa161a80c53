//! A route's annotations for address lists, limits and authentication.

use super::resolver::{Resolver, as_error, unsupported};
use crate::api::gateway::{Route, UNSUPPORTED_VALUE};
use crate::api::{Annotation, Finding, Kind, ObjectKey, Severity};
use crate::model::Filter;
use crate::translate::core::services::settings::is_about_tls;
use crate::translate::policy::annotations::{Annotations, access_filters, is_about_access};

/// Returns the filters, or `None` if the route must not be served, and the first error.
pub(super) fn access_controls(
    key: &ObjectKey,
    route: &Route,
    resolver: &mut Resolver<'_>,
) -> (Option<Vec<Filter>>, Option<Finding>) {
    if route.annotations.is_empty() {
        return (Some(Vec::new()), None);
    }
    let (mut findings, own) = (Vec::new(), resolver.context);
    let (annotations, _) = Annotations::read(&route.annotations, key.kind, &mut findings);
    for annotation in &route.annotations {
        if annotation.ours().is_some_and(|name| !is_about_access(name))
            && *annotation.name != *Annotation::HANDLED_ELSEWHERE
        {
            if is_about_tls(annotation.unprefixed_name()) {
                let finding = Finding::error(
                    "MisplacedAnnotation",
                    "is supported only on a Service, so the route is not served",
                );
                findings.push(
                    finding
                        .fix("move it to the Service")
                        .at(annotation.field(), annotation.line),
                );
                continue;
            }
            let finding = Finding::warning(
                "UnknownAnnotation",
                "is unknown on this kind of route, and has no effect",
            );
            findings.push(
                finding
                    .fix("this kind of route takes only the annotations for IP lists, limits and authentication")
                    .at(annotation.field(), annotation.line),
            );
        }
    }
    let access_controls = access_filters(key, &annotations, own.inputs);
    resolver
        .diagnostics
        .uses
        .extend(access_controls.diagnostics.uses);
    findings.extend(access_controls.diagnostics.findings);
    let authenticates = access_controls
        .filters
        .iter()
        .flatten()
        .any(|filter| matches!(filter, Filter::Authenticate(_)));
    if authenticates && !matches!(key.kind, Kind::HttpRoute | Kind::GrpcRoute) {
        findings.push(
            unsupported("only requests can be authenticated", "use address lists")
                .at("metadata.annotations", 0),
        );
    }
    let fault = findings
        .iter()
        .position(|finding| finding.severity == Severity::Error)
        .map(|index| as_error(findings.remove(index), UNSUPPORTED_VALUE));
    resolver.diagnostics.findings.extend(findings);
    (access_controls.filters, fault)
}
