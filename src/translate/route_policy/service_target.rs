//! What a policy on a Service may contain, and which of a sidecar's ports it covers. The ingress
//! controller, `check` and the sidecars share these checks, so that a status agrees with what a
//! sidecar does.

use crate::api::route_policy::{Scope, Spec};
use crate::api::{Finding, ObjectKey, PortRef, Quoted};
use crate::model::{Name, RateLimitKey};
use crate::translate::InboundRule;
use crate::translate::core::inputs::Inputs;
use crate::translate::core::services::find_port;
use crate::translate::policy::compiled::TargetState;

/// A sidecar needs the Service itself only to find the port of a section.
pub(in crate::translate) fn state_of(service: &ObjectKey, inputs: Inputs<'_>) -> TargetState {
    match &inputs.options.routing.own_services {
        Some(own) if own.contains(service) => TargetState::Served,
        Some(_) => TargetState::NotServed,
        None if inputs.services.get(service).is_some() || inputs.assumes_missing_objects() => {
            TargetState::Served
        }
        None => TargetState::Missing,
    }
}

/// Returns the pod's port that the policy is limited to, if any. After an error, the sidecars
/// refuse every port.
pub(super) fn covered_port(
    spec: &Spec,
    service: &ObjectKey,
    section: Option<&Name>,
    inputs: Inputs<'_>,
) -> Result<Option<u16>, Finding> {
    let refuse = |reason, (cause, fix): (String, &str)| {
        let message = format!("{cause}, so the sidecars of {service} refuse every call");
        Finding::error(reason, message).fix(fix)
    };
    if let Some((cause, fix)) = unsupported(spec, inputs) {
        return Err(refuse("Invalid", (cause.to_owned(), fix)));
    }
    let port = section.map(|name| target_port(service, name, inputs));
    (port.transpose().map(Option::flatten)).map_err(|error| refuse("Invalid", error))
}

/// The worst thing that there is to say about a target that this process serves.
pub(super) fn finding(
    spec: &Spec,
    service: &ObjectKey,
    section: Option<&Name>,
    inputs: Inputs<'_>,
) -> Finding {
    let port = match covered_port(spec, service, section, inputs) {
        Ok(port) => port,
        Err(error) => return error,
    };
    if let Some(own) = &inputs.options.routing.own_services {
        let mut covered = own.rules.iter().filter(|rule| rule.has_port(port));
        if covered.clone().next().is_none() {
            let message = "names a port that this sidecar does not serve, and covers nothing here";
            return Finding::warning("PortNotServed", message).fix("check --inbound");
        }
        if needs_requests(spec) && covered.any(|rule| rule.is_stream) {
            let message = "checks HTTP requests, so every connection to a /tcp port is refused";
            let fix = "limit the policy to an HTTP port with sectionName";
            return Finding::warning("UnsupportedPolicy", message).fix(fix);
        }
    }
    let mut scopes = spec.rate_limits.iter().flat_map(|limit| &limit.scope);
    if scopes.any(|scope| scope.value == Scope::Global) {
        let message = "sidecars have no rate limit store, so each sidecar enforces a limit alone";
        return Finding::warning("NoRateLimitStore", message).fix("write scope: Replica");
    }
    let message = format!(
        "only the sidecars that run with --service {} or --pod-labels enforce the policy on {service}",
        service.name.escape_debug()
    );
    Finding::note("EnforcedBySidecars", message)
}

fn unsupported(spec: &Spec, inputs: Inputs<'_>) -> Option<(&'static str, &'static str)> {
    let methods = spec.authentication.as_ref();
    let mut rules = spec.authorization.iter().flat_map(|all| &all.rules);
    let own = inputs.options.routing.own_services.as_ref();
    let on_route = "move it to a policy on the route that leads to the Service";
    Some(if spec.external_auth.is_some() {
        ("a sidecar cannot enforce externalAuth", on_route)
    } else if methods.is_some_and(|methods| methods.oidc.is_some()) {
        ("a sidecar cannot enforce authentication.oidc", on_route)
    } else if methods.is_some_and(|methods| methods.client_certificate.is_some()) {
        (
            "a sidecar cannot enforce authentication.clientCertificate",
            "remove it; the certificate that --client-ca verifies is the identity",
        )
    } else if spec.exclude.iter().any(|one| !one.hosts.is_empty()) {
        (
            "any caller could send a host that is in exclude",
            "exclude paths instead",
        )
    } else if methods.is_some() {
        return None;
    } else if rules.clone().any(|rule| !rule.claims.is_empty()) {
        (
            "a rule tests claims, but a certificate has none",
            "add authentication to this policy",
        )
    } else if own.is_some_and(|own| !own.verifies_clients)
        && rules.any(|rule| !rule.identities.is_empty())
    {
        (
            "a rule tests identities, but callers present no certificate",
            "start the sidecar with --client-ca, or add authentication to this policy",
        )
    } else {
        return None;
    })
}

/// Whether no connection can pass the policy.
fn needs_requests(spec: &Spec) -> bool {
    let mut keys = spec.rate_limits.iter().flat_map(|limit| &limit.key);
    spec.authentication.is_some() || keys.any(|key| matches!(key, RateLimitKey::Header(_)))
}

/// Returns `None` if the Service is only assumed to exist. The error is a cause and its fix.
fn target_port(
    key: &ObjectKey,
    name: &Name,
    inputs: Inputs<'_>,
) -> Result<Option<u16>, (String, &'static str)> {
    let quoted = Quoted(name);
    let service = match inputs.services.get(key) {
        Some(service) => service,
        None if inputs.services.may_be_unread(key) => return Ok(None),
        None => {
            let cause = format!("the port {quoted} is unknown without the Service");
            return Err((cause, "add the Service, or remove sectionName"));
        }
    };
    match find_port(service, &PortRef::Name(name.clone())).map(|port| &port.target) {
        Some(PortRef::Number(number)) => Ok(Some(*number)),
        Some(_) => Err((
            format!("the targetPort of the port {quoted} is a name"),
            "write the targetPort as a number",
        )),
        None => Err((
            format!("no TCP port is named {quoted}"),
            "correct sectionName",
        )),
    }
}

impl InboundRule {
    /// `None` stands for every port.
    pub(super) fn has_port(&self, port: Option<u16>) -> bool {
        port.is_none_or(|port| self.ports.is_empty() || self.ports.contains(&port))
    }
}
