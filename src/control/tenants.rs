//! Host ownership for a snapshot: reads the record, and reports hosts that several namespaces
//! claim.

use std::collections::{BTreeMap, BTreeSet};

use super::{Error, Options, Snapshot, Source};
use crate::api::{Finding, Kind, Object, ObjectKey};
use crate::model::{HostPattern, PathMatch, TableName};
use crate::source::cluster::{NamespacedName, host_record_in};
use crate::source::{Store, Update};
use crate::translate::RoutingOptions;

/// Returns `None` if the account may not read the record.
pub(super) async fn read_host_record(
    source: &Source,
    store: &Store,
    options: &Options,
) -> Result<Option<Update>, Error> {
    let name = (options.host_record.clone()).or_else(|| find_host_record(store.objects(), options));
    Ok(match (source, name) {
        (Source::Cluster(cluster), name) => cluster.read_host_record(name.as_ref()).await?,
        (Source::Files(_), Some(name)) => Some(host_record_in(&name, store.objects())),
        (Source::Files(_), None) => Some(Update::Owners(Vec::new())),
    })
}

/// An IngressClass names the record, because a tenant can forge a ConfigMap but not an IngressClass.
fn find_host_record<'a>(
    objects: impl Iterator<Item = &'a Object>,
    options: &Options,
) -> Option<NamespacedName> {
    let is_selected =
        |key: &ObjectKey| options.classes.is_empty() || options.classes.contains(&key.name);
    let names = objects.filter_map(|object| match object {
        Object::IngressClass(class) if is_selected(object.key()) => class.host_record.as_ref(),
        _ => None,
    });
    let names: BTreeSet<_> = names.collect();
    if names.len() > 1 {
        tracing::warn!(
            "several installs keep a record of host owners, so none of them is used; choose one \
             with --ingress-class or --host-record"
        );
        return None;
    }
    names.first()?.parse().ok()
}

/// Sharing is often intended, so a running proxy does not report it. But sharing is also how a host
/// is taken over.
pub(super) fn note_shared_hosts(snapshot: &mut Snapshot, routing: &RoutingOptions) {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for (host, key) in snapshot.translator().host_users() {
        let site = (TableName::public(), host.clone());
        users.entry(site).or_default().insert(key.clone());
    }
    for (site, host) in &snapshot.model.hosts {
        let keys = (host.rules.iter()).filter_map(|rule| ObjectKey::of(&rule.origin));
        let of_gateways = keys.filter(|key| key.kind.is_of_gateway_api());
        users.entry(site.clone()).or_default().extend(of_gateways);
    }
    for ((_, host), keys) in users {
        let namespaces: BTreeSet<_> = keys.iter().map(|key| &key.namespace).collect();
        for key in &keys {
            let Some(other) = namespaces.iter().find(|other| ***other != key.namespace) else {
                continue;
            };
            let mut message = format!("host {host} is shared with namespace {other}");
            if namespaces.len() > 2 {
                message += &format!(" and {} more", namespaces.len() - 2);
            }
            let fix = if key.kind.is_of_gateway_api() {
                "if that is not intended, give it to one namespace with --grant-host"
            } else if routing.has_host_owners() {
                "if that is not intended, change gunwale.dev/share-host-with or --grant-host"
            } else {
                "each of these namespaces can take the others' requests; to prevent that, use --host-ownership namespace or --grant-host"
            };
            if let Some(report) = snapshot.reports.get_mut(key) {
                report
                    .findings
                    .push(Finding::note("SharedHost", message).fix(fix));
            }
        }
    }
}

/// A running proxy leaves this out, because the finding would change with every host.
pub(super) fn note_fallback_limits(snapshot: &mut Snapshot) {
    let (public, root) = (TableName::public(), PathMatch::Prefix("/".into()));
    let fallback = snapshot.model.fallbacks.get(&public);
    let key = fallback.and_then(|rule| ObjectKey::of(&rule.origin));
    let Some(key) = key.filter(|key| key.kind == Kind::Ingress) else {
        return;
    };
    let closed = snapshot.model.hosts.iter().filter(|(_, host)| {
        (host.fallback_namespaces.as_ref()).is_some_and(|allowed| !allowed.contains(&key.namespace))
            && host.rules.iter().all(|rule| rule.path != root)
    });
    let hosts: Vec<&HostPattern> = closed.map(|((_, host), _)| host).collect();
    let (Some(first), Some(report)) = (hosts.first(), snapshot.reports.get_mut(&key)) else {
        return;
    };
    let mut message = format!("gets no unmatched requests for other namespaces' hosts: {first}");
    if hosts.len() > 1 {
        message += &format!(" and {} more", hosts.len() - 1);
    }
    let fix = format!(
        "if it should, each owner can add {} to gunwale.dev/share-host-with",
        key.namespace
    );
    let finding = Finding::note("ForeignHosts", message).fix(fix);
    report.findings.push(finding.at("spec.defaultBackend", 0));
}
