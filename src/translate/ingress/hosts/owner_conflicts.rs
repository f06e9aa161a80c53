//! The findings for both sides when an object claims another namespace's host.

use super::merge::Conflicts;
use super::plan::{FieldPath, Plan, Visibility};
use crate::api::Finding;
use crate::model::HostPattern;

pub const HOST_NOT_OWNED: &str = "HostNotOwned";
/// Other tenants must not be able to make the owner's report as long as they like.
const MAX_REPORTED_TO_OWNER: usize = 5;

/// `owner` is the oldest object of the namespace that owns the host.
pub(super) fn findings(host: &HostPattern, owner: &Plan, excluded: &[&Plan]) -> Conflicts {
    let mut conflicts = Conflicts::new();
    let mut reported = 0;
    for plan in excluded {
        let (theirs, ours) = (&owner.key.namespace, &plan.key.namespace);
        if only_loses_wildcard_certificate(plan, host) {
            let message = format!(
                "host {host} belongs to namespace {theirs}, so this certificate is used only for this Ingress's own hosts"
            );
            let finding = locate(Finding::note(HOST_NOT_OWNED, message), plan, host);
            conflicts.push((plan.key.clone(), finding));
            continue;
        }
        let message = format!(
            "host {host} belongs to namespace {theirs}, so this object's rules and certificates for the host are left out"
        );
        let fix = format!(
            "ask the owner to add {ours} to the annotation gunwale.dev/share-host-with on {}, or ask the operator for --grant-host '{host}={theirs},{host}={ours}'",
            owner.key
        );
        let finding = locate(Finding::error(HOST_NOT_OWNED, message).fix(fix), plan, host);
        conflicts.push((plan.key.clone(), finding.with_conflict(host, None)));

        reported += 1;
        if reported <= MAX_REPORTED_TO_OWNER {
            let message = format!(
                "{} also claims host {host}, and is left out because namespace {theirs} owns the host",
                plan.key
            );
            let fix = format!(
                "to allow it, add {ours} to the annotation gunwale.dev/share-host-with; otherwise have that claim removed"
            );
            let finding = Finding::warning("HostContested", message).fix(fix);
            conflicts.push((owner.key.clone(), locate(finding, owner, host)));
        }
    }
    conflicts
}

/// The finding for an object that claims another namespace's internal name, such as
/// `shop.NAMESPACE`.
pub(super) fn foreign_internal_name(host: &HostPattern, owner: &Plan) -> Finding {
    let message = format!("host {host} is an internal name of {}", owner.key);
    let finding = Finding::error(HOST_NOT_OWNED, message).fix("use a name under this namespace");
    finding.with_conflict(host, None)
}

/// Many namespaces have a copy of one wildcard certificate, each for its own hosts.
fn only_loses_wildcard_certificate(plan: &Plan, host: &HostPattern) -> bool {
    let hosts = || plan.hosts.iter().map(|(host_key, _)| &host_key.host);
    let is_covered = |own: &HostPattern| {
        matches!(own, HostPattern::Exact(_)) && own.with_wildcards().nth(1).as_ref() == Some(host)
    };
    matches!(host, HostPattern::Wildcard(_))
        && hosts().all(|own| own != host)
        && hosts().any(is_covered)
}

/// Points the finding at the field with which `plan` claims the host.
fn locate(finding: Finding, plan: &Plan, host: &HostPattern) -> Finding {
    let [public, internal] = [Visibility::Public, Visibility::Internal]
        .map(|visibility| visibility.host_key(host.clone()));
    let route = (plan.routes(&public).first())
        .or(plan.routes(&internal).first())
        .or_else(|| plan.host_config(&public)?.root.as_ref());
    let location = route.map(|route| route.location).or(plan.tls_entry(host));
    match (location, &plan.default_backend) {
        (Some(location), _) => location.locate(finding),
        (None, Some(default)) => default.locate(finding),
        (None, None) => FieldPath::Rules.on(0).locate(finding),
    }
}
