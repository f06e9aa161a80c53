//! The names at which a TrafficRoute is served.

use std::collections::BTreeSet;

use crate::api::desired::Placeholder;
use crate::api::traffic_route::{Spec, is_dns_label};
use crate::api::{Finding, Kind, ObjectKey, Quoted, Severity, TrafficRoute};
use crate::model::{HostPattern, Name};
use crate::translate::Mode;
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::host_name::read_host;
use crate::translate::core::services::Signal;
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{CONFLICT, FieldPath, HOST_NOT_OWNED, Visibility};
use crate::translate::sidecar::outbound;

pub(crate) const NO_DOMAIN: &str = "NoDomain";

/// Returns `None` if the route has no public host. Each named target's host under the domain is
/// validated too.
pub(super) fn domain(
    route: &ObjectKey,
    spec: &Spec,
    context: &Context<'_>,
) -> Result<Option<Name>, Finding> {
    let routing = &context.options.routing;
    let text = match (&spec.domain, &routing.route_domain) {
        _ if !routing.role.is_edge() || spec.public == Some(false) => return Ok(None),
        (Some(domain), _) => domain.to_string(),
        (None, Some(suffix)) => format!("{}.{}.{suffix}", route.name, route.namespace),
        (None, None) => return Ok(None),
    };
    let check = |text: &str| {
        let host = read_host(text)?;
        let invalid = |cause, fix| {
            Finding::error("InvalidHost", format!("{} {cause}", Quoted(text))).fix(fix)
        };
        match &host {
            _ if routing.cluster_domain.namespace_of(&host).is_some() => Err(invalid(
                "is an internal name, which the public ports never serve",
                "leave it out",
            )),
            HostPattern::Exact(name) => context.check_grant(route, &host).map(|()| name.clone()),
            _ => Err(invalid("is a wildcard", "name one host")),
        }
    };
    let domain =
        check(&text).map_err(|finding| FieldPath::Domain.on(spec.domain_line).locate(finding))?;
    for (index, target) in (0..).zip(&spec.traffic) {
        if let Some(name) = &target.name {
            let location = FieldPath::Target(index).on(target.line);
            check(&format!("{name}.{domain}")).map_err(|finding| location.locate(finding))?;
        }
    }
    Ok(Some(domain))
}

/// An edit must not swap a host that is being served for a host that an older object or another
/// namespace has.
pub(super) fn conflict(
    route: &TrafficRoute,
    old: &Spec,
    new: &Spec,
    subscriptions: &mut BTreeSet<Signal>,
    context: &Context<'_>,
) -> Option<Finding> {
    let [old, new_domain] =
        [old, new].map(|spec| domain(&route.meta.key, spec, context).ok().flatten());
    let host =
        HostPattern::Exact(new_domain.filter(|domain| old.is_some_and(|old| old != *domain))?);
    subscriptions.insert(Signal::Claims(host.clone()));
    let hosts = context.hosts;
    let (reason, message) = match hosts.owners.foreign_owner(&host, &route.meta.key.namespace) {
        Some(owner) => (HOST_NOT_OWNED, format!("belongs to namespace {owner}")),
        None => {
            let owner =
                hosts.older_owner(&Visibility::Public.host_key(host.clone()), &route.meta)?;
            (CONFLICT, format!("is taken by the older {owner}"))
        }
    };
    let finding = Finding::error(reason, format!("host {host} {message}")).fix("choose another");
    Some(FieldPath::Domain.on(new.domain_line).locate(finding))
}

#[derive(Default)]
pub(super) struct InternalNames {
    /// The internal names, longest first.
    pub names: Vec<Name>,
    /// Set if the placeholder Service must be created or corrected.
    pub placeholder: Option<Placeholder>,
}

pub(super) fn internal(
    route: &TrafficRoute,
    diagnostics: &mut Diagnostics,
    context: &Context<'_>,
) -> InternalNames {
    let routing = &context.options.routing;
    if !routing.has_internal && routing.role.is_edge() {
        return InternalNames::default();
    }
    let key = route.meta.key.sibling(Kind::Service, &route.meta.key.name);
    let service = context.services.get(&key);
    diagnostics.uses.insert(key.clone());
    let mut refuse = |cause: &str, fix: &str| {
        let message = format!("{cause}, so the route has no internal name");
        let finding = Finding::warning("NoInternalName", message).fix(fix);
        diagnostics.report(finding.at("metadata.name", 0));
        InternalNames::default()
    };
    if !is_dns_label(&key.name) || !key.name.starts_with(char::is_alphabetic) {
        let fix = "use up to 63 letters, digits and \"-\", with a letter first";
        return refuse("is no name for a Service", fix);
    }
    if service.is_some_and(|service| service.route_owner.is_none()) {
        let cause = format!("is also that of {key}, which is left alone");
        return refuse(&cause, "rename one of them");
    }
    let placeholder = routing.internal_service.as_ref().and_then(|listener| {
        let external_name = routing.cluster_domain.full_name(listener);
        // A placeholder left by an earlier route with this name is about to be garbage-collected.
        let is_settled = service.is_some_and(|service| {
            service.route_owner != route.meta.uid
                || service.external_name.as_ref() == Some(&external_name)
        });
        let replaces = service.and_then(|service| service.meta.resource_version.clone());
        (!is_settled).then_some(Placeholder {
            external_name,
            replaces,
        })
    });
    InternalNames {
        names: outbound::names(&key, routing),
        placeholder,
    }
}

pub(super) fn no_domain_finding(spec: &Spec, context: &Context<'_>) -> Finding {
    if spec.public == Some(false) {
        let message = "is false and no route has this one as its backend, so it is served nowhere";
        let fix = "name it as the backend of an Ingress, an HTTPRoute or a GRPCRoute";
        return Finding::note(NO_DOMAIN, message)
            .fix(fix)
            .at("spec.public", 0);
    }
    let message = "is missing and there is no internal listener, so the route is served nowhere";
    let finding = Finding::warning(NO_DOMAIN, message).fix(
        "set a domain, make it another route's backend, or start Gunwale with --route-domain or --internal",
    );
    let severity = match context.options.mode {
        // The install that these files are for may have either.
        Mode::PartialFiles => Severity::Note,
        Mode::Cluster(_) | Mode::Files => Severity::Warning,
    };
    FieldPath::Domain
        .on(0)
        .locate(finding.with_severity(severity))
}
