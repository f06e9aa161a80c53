//! What the proxy has decided about an object, according to the object's status and Events. The
//! proxy can read what the account that runs `check` may not.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Snapshot;
use super::stand_ins::PARENT_KINDS;
use crate::api::desired::Outcome;
use crate::api::gateway::status::{Condition, Entry, Status};
use crate::api::gateway::{CONTROLLER, Reference, Resource, SERVED, Spec};
use crate::api::{
    ConditionStatus, Finding, Ingress, Kind, Object, ObjectKey, Severity, TrafficRoute,
};
use crate::model::{Action, Name, Rule};
use crate::source::Store;
use crate::source::cluster::ReportedEvent;
use crate::translate::{HOST_NOT_OWNED, UNREADABLE_REFERENCE};

/// With these reasons, a parent gives the route no requests at all.
const NOT_ATTACHED: [&str; 5] = [
    "NoMatchingParent",
    "NotAllowedByListeners",
    "NoMatchingListenerHostname",
    "HostNotGranted",
    "ParentNotServed",
];
const LISTENER_NOT_SERVED: &str = "ListenerNotServed";
/// The cause of these findings may be in a Secret or in another namespace.
const CAUSED_ELSEWHERE: [&str; 14] = [
    HOST_NOT_OWNED,
    UNREADABLE_REFERENCE,
    "HostContested",
    "Conflict",
    "CertificateConflict",
    "CertificateExpired",
    "InvalidCertificate",
    "SecretNotFound",
    "InvalidPolicy",
    "PolicyNotFound",
    "ForeignAccessControl",
    "RefNotPermitted",
    "BackendNotFound",
    LISTENER_NOT_SERVED,
];
/// For a stored reason that is not listed above.
const OTHER_REASON: &str = "ReportedByProxy";

pub(super) enum Attachment {
    /// The parent took the route, or the status is about an older version of the route.
    Assumed,
    Refused,
    OtherController(Name),
    NoStatus,
}

pub(super) fn attachment(route: &Resource, reference: &Reference) -> Attachment {
    let own = &route.meta.key.namespace;
    let is_about = |entry: &&Entry| {
        entry.reference().is_some_and(|parent| {
            *parent.kind == *reference.kind_name()
                && parent.name == reference.name
                && parent.namespace.as_ref().unwrap_or(own)
                    == reference.namespace.as_ref().unwrap_or(own)
                && (&parent.section_name, parent.port) == (&reference.section, reference.port)
        })
    };
    let entries = Status::from_json(&route.status).parents.unwrap_or_default();
    let mut entries = entries.iter().filter(is_about);
    let ours = entries
        .clone()
        .find(|one| *one.controller_name == *CONTROLLER);
    let refuses =
        |one: &Condition| is_problem(one, route.generation) && NOT_ATTACHED.contains(&&*one.reason);
    match (ours, entries.next()) {
        (Some(ours), _) if ours.conditions.iter().any(refuses) => Attachment::Refused,
        (None, Some(other)) => Attachment::OtherController(other.controller_name.clone()),
        // A route that has yet to be applied cannot have a status.
        (None, None) if route.generation.is_some() && route.meta.uid.is_some() => {
            Attachment::NoStatus
        }
        _ => Attachment::Assumed,
    }
}

pub(super) fn parents_of_other_controllers(store: &Store) -> BTreeSet<ObjectKey> {
    let mut found = BTreeSet::new();
    for object in store.objects() {
        if let Object::Gateway(resource) = object
            && let Spec::Route(route) = &resource.spec
        {
            let others = (route.parents.iter())
                .filter(|one| matches!(attachment(resource, one), Attachment::OtherController(_)));
            found.extend(others.filter_map(|one| one.key(object.key(), &PARENT_KINDS)));
        }
    }
    found
}

/// Adds the problems that the proxy has reported and that the translator could not find again.
pub(super) fn merge(snapshot: &mut Snapshot, events: &[ReportedEvent]) {
    let mut failing = Vec::new();
    for (key, report) in &mut snapshot.reports {
        let (status, generation) = match &report.object {
            Object::Gateway(resource) => (&resource.status, resource.generation),
            Object::RoutePolicy(policy) => (&policy.status, policy.generation),
            Object::TrafficRoute(route) => {
                add_new(&mut report.findings, of_traffic_route(route));
                continue;
            }
            Object::Ingress(ingress) => {
                add_new(&mut report.findings, of_events(ingress, events));
                continue;
            }
            _ => continue,
        };
        let stored = Status::from_json(status);
        if stored == Status::default() {
            continue;
        }
        // The translator's own status would describe the stand-ins.
        report.outcome = Some(Arc::new(Outcome::from_json(status.clone(), status)));
        let entries = stored.parents.iter().chain(&stored.ancestors).flatten();
        let entries = Vec::from_iter(entries.filter(|one| *one.controller_name == *CONTROLLER));
        let conditions = (entries.iter().flat_map(|one| &one.conditions))
            .chain(stored.listeners.iter().flat_map(|one| &one.conditions))
            .chain(&stored.conditions);
        let problems = conditions.filter(|one| is_problem(one, generation));
        let known = report.findings.len();
        add_new(
            &mut report.findings,
            problems.map(|one| reported(&one.reason, &one.message)),
        );
        let is_accepted = |entry: &&Entry| {
            !(entry.conditions.iter())
                .any(|one| *one.kind == *"Accepted" && is_problem(one, generation))
        };
        let is_refused = !entries.iter().any(is_accepted);
        if stored.parents.is_some() {
            let added = report.findings[known..].iter();
            failing.extend(added.map(|one| (key.clone(), is_refused, one.message.clone())));
        }
    }
    for (key, is_refused, cause) in failing {
        fail_rules(snapshot, &key, is_refused, &cause);
    }
}

/// Fails all rules of a refused route, or else the rules whose Service is named in `cause`.
fn fail_rules(snapshot: &mut Snapshot, route: &ObjectKey, is_refused: bool, cause: &str) {
    let origin = route.origin();
    let rules = snapshot
        .model
        .hosts
        .values_mut()
        .flat_map(|host| &mut host.rules);
    for rule in rules.filter(|rule| rule.origin == origin) {
        let is_named = matches!(&rule.action, Action::Forward(backend)
            if cause.contains(&format!("Service {}/{} ", backend.service.namespace, backend.service.name)));
        if is_refused || is_named {
            *rule = Arc::new(Rule {
                conditions: rule.conditions.clone(),
                action: if route.kind == Kind::HttpRoute {
                    Action::Fail
                } else {
                    Action::Refuse
                },
                ..Rule::refusing(origin.clone(), rule.path.clone())
            });
        }
    }
}

fn is_problem(condition: &Condition, generation: Option<u64>) -> bool {
    let bad_status = match &*condition.kind {
        "Accepted" | "ResolvedRefs" | SERVED => "False",
        "PartiallyInvalid" => "True",
        _ => return false,
    };
    *condition.status == *bad_status
        && generation.is_some()
        && condition.observed_generation == generation
}

fn reported(reason: &str, message: &str) -> Finding {
    let mut known = NOT_ATTACHED.into_iter().chain(CAUSED_ELSEWHERE);
    let reason = known.find(|known| *known == reason).unwrap_or(OTHER_REASON);
    let message = format!(
        "the proxy reports: {}",
        message.replace(char::is_control, " ")
    );
    match reason {
        LISTENER_NOT_SERVED => Finding::warning(reason, message),
        _ => Finding::error(reason, message),
    }
}

fn add_new(findings: &mut Vec<Finding>, reported: impl IntoIterator<Item = Finding>) {
    for new in reported {
        let repeats =
            |old: &Finding| old.severity > Severity::Note && new.message.contains(&old.message);
        if !findings.iter().any(repeats) {
            findings.push(new);
        }
    }
}

fn of_traffic_route(route: &TrafficRoute) -> Vec<Finding> {
    let is_current = route.status.observed_generation == route.generation;
    let conditions = route.status.conditions.iter();
    let failed = conditions.filter(|one| is_current && one.status == ConditionStatus::False);
    let findings =
        failed.filter_map(|one| Some(reported(one.reason.as_ref()?, one.message.as_ref()?)));
    findings.filter(|one| one.reason != OTHER_REASON).collect()
}

/// An Ingress has no conditions. An Event outlives its problem, so it is only a note, unless it says
/// that a host which the Ingress still names belongs to another namespace.
fn of_events(ingress: &Ingress, events: &[ReportedEvent]) -> Vec<Finding> {
    let own = events
        .iter()
        .filter(|event| ingress.meta.uid.as_deref() == Some(&event.uid));
    let latest = CAUSED_ELSEWHERE.into_iter().filter_map(|reason| {
        let event = own
            .clone()
            .filter(|one| one.reason == reason)
            .max_by_key(|one| &one.time)?;
        let message = format!("the proxy reported at {}: {}", event.time, event.message);
        let mut hosts = ingress.rules.iter().filter_map(|rule| rule.host.as_ref());
        let is_lost = reason == HOST_NOT_OWNED
            && hosts.any(|host| event.message.contains(&format!(" {host} belongs to ")));
        Some(match is_lost {
            true => Finding::error(reason, message),
            false => Finding::note(OTHER_REASON, message),
        })
    });
    latest.collect()
}
