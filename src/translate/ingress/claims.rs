//! The certificates that one Ingress's `tls` entries ask for.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use super::hosts::{CertificateClaim, FieldLocation, FieldPath};
use crate::api::{Finding, Ingress, IngressTls, Kind, ObjectKey};
use crate::model::HostPattern;
use crate::translate::core::certificate::{TlsKeyPair, names_covering};
use crate::translate::core::host_name::read_host;
use crate::translate::core::index::Index;

/// Entries without hosts could otherwise make a claim for each pair of a Secret and a host. The first
/// claim is used, and the second gets a finding that names the host.
const MAX_CLAIMS_OF_NAME: usize = 2;

/// Both lists are sorted by host.
pub(super) struct TlsClaims {
    pub certificates: Box<[CertificateClaim]>,
    pub listed_hosts: Box<[(HostPattern, FieldLocation)]>,
}

/// An entry that lists no hosts applies to the `rule_hosts` that its certificate covers.
pub(super) fn read<'a>(
    ingress: &Ingress,
    rule_hosts: impl Iterator<Item = &'a HostPattern> + Clone,
    context: &Context<'_>,
    findings: &mut Vec<Finding>,
) -> TlsClaims {
    let named = rule_hosts.filter(|host| **host != HostPattern::Any);
    let has_named = named.clone().next().is_some();
    let by_covering_name = LazyCell::new(|| index_by_covering_name(named.clone()));
    // Without these two indexes, the cost would be the number of entries times the number of rules.
    let mut unclaimed = named.clone();
    let mut expanded = BTreeSet::new();
    let mut claims_of_name = BTreeMap::<_, usize>::new();

    let (mut claims, mut listed_hosts) = (Vec::new(), BTreeMap::new());
    for tls in &ingress.tls {
        let location = FieldPath::TlsEntry(tls.index).on(tls.line);
        let mut report = |finding: Finding| findings.push(location.locate(finding));
        let Some(name) = &tls.secret else {
            let message = "has no secretName, so a wildcard or the default certificate is used";
            report(Finding::note("NoSecret", message));
            continue;
        };
        if tls.hosts.is_empty() && !expanded.insert(name) {
            continue;
        }
        let secret = ingress.meta.key.sibling(Kind::Secret, name);
        let found = context.secrets.look_up(&secret, context.now);
        found.findings.into_iter().for_each(&mut report);

        let mut is_surplus = false;
        let mut hosts = match &found.pair {
            _ if !tls.hosts.is_empty() => listed(tls, &secret, found.pair.as_deref(), &mut report),
            Some(pair) => (pair.names())
                .filter(|name| by_covering_name.get(&(*name).to_owned()).next().is_some())
                .filter(|&name| {
                    let key = (name.to_owned(), pair.is_valid_at(context.now));
                    let count = claims_of_name.entry(key).or_default();
                    *count += 1;
                    is_surplus |= *count > MAX_CLAIMS_OF_NAME;
                    *count <= MAX_CLAIMS_OF_NAME
                })
                .flat_map(|name| by_covering_name.get(&name.to_owned()))
                .map(|&host| host.clone())
                .collect(),
            // One such claim is enough for a host to keep the certificate that it has.
            None if found.is_pending => unclaimed.by_ref().cloned().collect(),
            None => BTreeSet::new(),
        };
        if is_surplus {
            let message = format!("{secret} is not used for hosts that earlier entries cover");
            let fix = "keep one certificate for each host";
            report(Finding::warning("CertificateConflict", message).fix(fix));
        } else if tls.hosts.is_empty() && hosts.is_empty() && (found.pair.is_some() || !has_named) {
            let message = format!("lists no hosts, and {secret} is for no rule's host");
            let fix = "list its hosts, or name the Secret in --default-certificate";
            report(Finding::warning("UnusedCertificate", message).fix(fix));
        }
        hosts.retain(|host| {
            context
                .check_grant(&ingress.meta.key, host)
                .map_err(&mut report)
                .is_ok()
        });
        let claim = |host: &HostPattern, replaces_wildcard| CertificateClaim {
            host: host.clone(),
            pair: found.pair.clone(),
            replaces_wildcard,
            location,
        };
        let has_certificate = found.pair.is_some() || found.is_pending;
        for host in &hosts {
            claims.extend(has_certificate.then(|| claim(host, None)));
            if tls.hosts.is_empty() || listed_hosts.contains_key(host) {
                continue;
            }
            listed_hosts.insert(host.clone(), location);
            if has_certificate && matches!(host, HostPattern::Wildcard(_)) {
                let covered = by_covering_name.get(&host.to_string());
                let covered = covered.filter(|own| **own != host);
                claims.extend(covered.map(|own| claim(own, Some(host.clone()))));
            }
        }
    }
    claims.sort_by(|a, b| a.host.cmp(&b.host));
    TlsClaims {
        certificates: claims.into(),
        listed_hosts: listed_hosts.into_iter().collect(),
    }
}

fn listed(
    tls: &IngressTls,
    secret: &ObjectKey,
    pair: Option<&TlsKeyPair>,
    mut report: impl FnMut(Finding),
) -> BTreeSet<HostPattern> {
    let mut hosts = BTreeSet::new();
    for host in &tls.hosts {
        match read_host(host) {
            Ok(host) => drop(hosts.insert(host)),
            Err(finding) => report(finding.at_most_warning()),
        }
    }
    let mismatches = hosts.iter().filter_map(|host| pair?.mismatch(secret, host));
    mismatches.for_each(report);
    hosts
}

fn index_by_covering_name<'a>(
    hosts: impl Iterator<Item = &'a HostPattern>,
) -> Index<String, &'a HostPattern> {
    let mut index = Index::default();
    for host in hosts {
        names_covering(host).for_each(|name| index.insert(name, host));
    }
    index
}
