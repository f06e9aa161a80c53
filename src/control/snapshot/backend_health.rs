//! Adds to a snapshot what is known of its backends, from EndpointSlices and from the proxy's
//! Events. The translator reports none of this, because endpoints change too often to be findings.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;

use super::Snapshot;
use crate::api::{Finding, Kind, Object, ObjectKey, Severity};
use crate::control::Source;
use crate::model::{Action, Filter, Rule, ServicePort};
use crate::source::cluster::MAX_EVENT_RENEWAL;
use crate::telemetry::FailureKind;

/// A replica renews the Event of a lasting problem. An older Event has lost its replica.
const MAX_EVENT_AGE: SignedDuration =
    SignedDuration::from_secs(MAX_EVENT_RENEWAL.as_secs() as i64 + 300);

struct ReportedFailure {
    is_current: bool,
    message: String,
}

type ReportedFailures = BTreeMap<(ObjectKey, FailureKind), ReportedFailure>;

/// The endpoints of a Service, whatever their ports.
#[derive(Clone, Copy, Default)]
struct EndpointCounts {
    ready: usize,
    not_ready: usize,
}

/// Files get only notes, because they describe a configuration and not the state of a cluster.
pub(super) async fn add_findings(snapshot: &mut Snapshot, source: &Source) {
    let Source::Cluster(cluster) = source else {
        return add_missing_endpoints(snapshot, None);
    };
    let events = cluster
        .read_failure_events(snapshot.namespace.as_ref())
        .await;
    let failures = events.iter().filter_map(|one| failure_of(one, snapshot));
    let failures: ReportedFailures = failures.collect();
    add_missing_endpoints(snapshot, Some(&failures));
    for ((owner, kind), failure) in failures {
        let severity = match kind {
            // The EndpointSlices are more recent.
            FailureKind::NoEndpoints => continue,
            // The route works: it has delivered the application's own response.
            FailureKind::ServerErrors => Severity::Note,
            _ if failure.is_current => Severity::Warning,
            _ => Severity::Note,
        };
        if let Some(report) = snapshot.reports.get_mut(&owner) {
            let finding = Finding::note(kind.reason(), failure.message);
            report.findings.push(Finding {
                severity,
                ..finding
            });
        }
    }
}

/// Anyone who may create Events in a namespace can write these, so an Event counts only for an
/// object of its own namespace, and its message stays one line of text.
fn failure_of(
    event: &Event,
    snapshot: &Snapshot,
) -> Option<((ObjectKey, FailureKind), ReportedFailure)> {
    let (involved, reason) = (&event.involved_object, event.reason.as_deref()?);
    let kind = (FailureKind::ALL.into_iter()).find(|kind| kind.reason() == reason)?;
    let (api_version, object_kind) = (involved.api_version.as_deref()?, involved.kind.as_deref()?);
    let object_kind =
        (Kind::ALL.into_iter()).find(|kind| kind.resource()[..2] == [api_version, object_kind])?;
    let namespace = event.metadata.namespace.as_deref()?;
    let key = ObjectKey::new(object_kind, namespace, involved.name.as_deref()?);
    let uid = snapshot.object(&key)?.meta().uid.as_deref();
    let age = Timestamp::now().duration_since(event.last_timestamp.as_ref()?.0);
    let failure = ReportedFailure {
        is_current: event.type_.as_deref() == Some("Warning") && age < MAX_EVENT_AGE,
        message: event.message.as_ref()?.replace(char::is_control, " "),
    };
    (uid == involved.uid.as_deref()).then_some(((key, kind), failure))
}

/// `failures` is `None` for files.
fn add_missing_endpoints(snapshot: &mut Snapshot, failures: Option<&ReportedFailures>) {
    let mut empty_ports = BTreeMap::<_, bool>::new();
    for (.., rule) in snapshot.rules() {
        for port in rule.backends().into_iter().map(|backend| &backend.service) {
            let endpoints = snapshot.model.endpoints.get(port);
            if endpoints.is_some_and(|endpoints| endpoints.members.is_empty())
                && let Some(owner) = ObjectKey::of(&rule.origin)
            {
                *empty_ports.entry((owner, port.clone())).or_default() |= needs(rule, port);
            }
        }
    }
    if empty_ports.is_empty() {
        return;
    }
    let counts = count_endpoints(snapshot);
    for ((owner, port), is_needed) in empty_ports {
        let service = ObjectKey::new(Kind::Service, port.namespace, port.name);
        if snapshot.object(&service).is_none() {
            continue;
        }
        let counts = counts.get(&service).copied().unwrap_or_default();
        let mut finding = no_endpoints(&service, port.port, counts);
        // A Service without pods may have been scaled to zero on purpose.
        let is_broken = failures.is_some_and(|failures| {
            let reported = failures.get(&(owner.clone(), FailureKind::NoEndpoints));
            counts.ready + counts.not_ready > 0 || reported.is_some_and(|one| one.is_current)
        });
        if is_needed && is_broken {
            finding.severity = Severity::Warning;
        }
        if let Some(report) = snapshot.reports.get_mut(&owner) {
            report.findings.push(finding);
        }
    }
}

fn no_endpoints(service: &ObjectKey, port: u16, counts: EndpointCounts) -> Finding {
    let (cause, fix) = match (counts.ready, counts.not_ready) {
        (0, 0) => (
            String::new(),
            "it needs an EndpointSlice with a ready address and a port of the same name",
        ),
        (0, count) => (
            format!(" ({count} not ready)"),
            "check whether its pods crash or fail their readiness probe",
        ),
        (count, _) => (
            format!(" ({count} ready, but not usable for this port)"),
            "check that the Service's targetPort names a port of its pods, and that its \
             EndpointSlice has a port with the name of the Service's port",
        ),
    };
    let message =
        format!("{service} has no ready endpoint for port {port}{cause}, so requests get 503");
    Finding::note(FailureKind::NoEndpoints.reason(), message).fix(fix)
}

/// Whether requests fail without the port. They do not fail without a mirror or an error page.
fn needs(rule: &Rule, port: &ServicePort) -> bool {
    let mut auth_servers = rule.access_controls().flat_map(Filter::subrequest_backends);
    forwards_to(&rule.action, port) || auth_servers.any(|server| server.service == *port)
}

fn forwards_to(action: &Action, port: &ServicePort) -> bool {
    match action {
        Action::Forward(backend) => backend.service == *port,
        Action::Split(shares) => {
            (shares.iter()).any(|share| share.weight > 0 && forwards_to(&share.action, port))
        }
        _ => false,
    }
}

fn count_endpoints(snapshot: &Snapshot) -> BTreeMap<ObjectKey, EndpointCounts> {
    let mut all = BTreeMap::<_, EndpointCounts>::new();
    for key in snapshot.objects() {
        if let Some(Object::EndpointSlice(slice)) = snapshot.object(key)
            && let Some(service) = &slice.service
        {
            let counts = all.entry(key.sibling(Kind::Service, service)).or_default();
            let ready = slice.endpoints.iter().filter(|one| one.is_ready).count();
            counts.ready += ready;
            counts.not_ready += slice.endpoints.len() - ready;
        }
    }
    all
}
