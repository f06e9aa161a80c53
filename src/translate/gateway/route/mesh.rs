//! Attaches a route to a Service, as in Gateway API's mesh model (GEP-1294).

use std::sync::Arc;

use super::budget;
use super::builder::{Builder, ListenerSettings, RankedRule};
use crate::api::gateway::{Filter, GROUP, Reference, Route};
use crate::api::route_policy::POLICY_ANNOTATION;
use crate::api::{Annotation, Finding, Kind, ObjectKey};
use crate::translate::annotations::is_about_access;
use crate::translate::core::services::tcp_ports;
use crate::translate::gateway::resolver::{Context, unsupported};

/// A route's rules for the calls to some ports of a Service. A backend in these rules names only a
/// port, because the sidecar decides how to reach it.
pub(crate) struct ServiceClaim {
    pub service: ObjectKey,
    pub ports: Vec<u16>,
    pub rules: Arc<[RankedRule]>,
}

/// Returns the Service that a parent reference names, if the route's kind can have such a parent.
pub(crate) fn parent_service(route: &ObjectKey, reference: &Reference) -> Option<ObjectKey> {
    let is_http = matches!(route.kind, Kind::HttpRoute | Kind::GrpcRoute);
    reference.key(route, &[Kind::Service]).filter(|_| is_http)
}

/// A parent's group defaults to Gateway API's, which has no Services.
pub(super) fn missing_group(reference: &Reference) -> Option<Finding> {
    let kind = reference.kind.as_ref().err()?;
    (kind.strip_prefix("Service.") == Some(GROUP)).then(|| {
        let message = "is not in the group of Services, so the route does not attach";
        Finding::warning("NoMatchingParent", message).fix("add group: \"\"")
    })
}

/// A route that is not accepted may still have a claim, whose rules refuse calls.
pub(super) fn attach(
    service: &ObjectKey,
    reference: &Reference,
    builder: &mut Builder<'_>,
) -> (Option<ServiceClaim>, Result<(), Finding>) {
    builder.resolver.diagnostics.uses.insert(service.clone());
    let error = access_control(builder.route);
    let mut rules = builder.rules(ListenerSettings {
        is_mesh: true,
        is_refused: error.is_some(),
        ..ListenerSettings::default()
    });
    if builder.is_over_budget {
        rules = budget::refusals(&builder.meta.key, builder.route, 1);
    }
    match ports(service, reference, builder.resolver.context) {
        Ok(ports) => {
            let claim = ServiceClaim {
                service: service.clone(),
                ports,
                rules,
            };
            (Some(claim), error.map_or(Ok(()), Err))
        }
        Err(finding) => (None, Err(finding)),
    }
}

fn ports(
    key: &ObjectKey,
    reference: &Reference,
    context: &Context<'_>,
) -> Result<Vec<u16>, Finding> {
    let no_match = |cause: &str, fix: &str| {
        Err(Finding::error("NoMatchingParent", format!("{key} {cause}")).fix(fix))
    };
    let service = match context.services.get(key) {
        Some(service) if service.external_name.is_some() => {
            let cause = "is of type ExternalName, which sidecars do not call";
            return no_match(cause, "name a Service that has pods");
        }
        Some(service) => service,
        None if context.services.may_be_unread(key) => return Ok(Vec::new()),
        None => return no_match("does not exist", "create it, or correct the name"),
    };
    let matching = tcp_ports(service).filter(|port| {
        reference.port.is_none_or(|number| number == port.number)
            && (reference.section.is_none() || reference.section == port.name)
    });
    match Vec::from_iter(matching.map(|port| port.number)) {
        ports if ports.is_empty() => no_match("has no such TCP port", "check port and sectionName"),
        ports => Ok(ports),
    }
}

/// The route runs in the caller's own pod, so the caller could get past any check in it.
fn access_control(route: &Route) -> Option<Finding> {
    let is_check = |annotation: &Annotation| {
        *annotation.name == *POLICY_ANNOTATION || annotation.ours().is_some_and(is_about_access)
    };
    let mut filters = route.rules.iter().flat_map(|rule| {
        let of_backends = rule.backends.iter().flat_map(|backend| &backend.filters);
        rule.filters.iter().chain(of_backends)
    });
    let has_checks = route.annotations.iter().any(is_check)
        || filters.any(|filter| matches!(filter, Filter::Extension(_) | Filter::ExternalAuth(_)));
    has_checks.then(|| {
        unsupported(
            "a caller's sidecar does not enforce access control or an ExtensionRef, so the route's calls are refused",
            "put a RoutePolicy on the Service instead",
        )
    })
}
