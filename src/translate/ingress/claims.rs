//! The certificates that one Ingress's `tls` entries ask for.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Context, matching};
use crate::api::{Finding, Ingress, IngressTls, Kind, ObjectKey, Severity};
use crate::model::HostPattern;
use crate::translate::certificate::{Pair, names_covering};
use crate::translate::index::Index;

pub(super) struct Claim {
    pub host: HostPattern,
    /// `None` while the Secret is being fetched.
    pub pair: Option<Arc<Pair>>,
    pub index: u32,
    pub line: u32,
}

/// Sorted by host. An entry that lists no hosts is for those of `rule_hosts` that it covers.
pub(super) fn read<'a>(
    ingress: &Ingress,
    rule_hosts: impl Iterator<Item = &'a HostPattern> + Clone,
    context: &Context<'_>,
    findings: &mut Vec<Finding>,
) -> Box<[Claim]> {
    let named = rule_hosts.filter(|host| **host != HostPattern::Any);
    let has_named = named.clone().next().is_some();
    let by_covering_name = LazyCell::new(|| index_by_covering_name(named.clone()));
    // Without these two, many entries and many rules would cost their product.
    let mut unclaimed = named.clone();
    let mut expanded = BTreeSet::new();

    let mut claims = Vec::new();
    for tls in &ingress.tls {
        let field = format!("spec.tls[{}]", tls.index);
        let mut report = |finding: Finding| findings.push(finding.at(&field, tls.line));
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

        let mut hosts = match &found.pair {
            _ if !tls.hosts.is_empty() => listed(tls, &secret, found.pair.as_deref(), &mut report),
            Some(pair) => (pair.names())
                .flat_map(|name| by_covering_name.get(&name.to_owned()))
                .map(|&host| host.clone())
                .collect(),
            // One such claim is enough for a host to keep the certificate that it has.
            None if found.is_pending => unclaimed.by_ref().cloned().collect(),
            None => BTreeSet::new(),
        };
        if tls.hosts.is_empty() && hosts.is_empty() && (found.pair.is_some() || !has_named) {
            let message = format!("lists no hosts, and {secret} is for no rule's host");
            let fix = "list its hosts, or name the Secret in --default-certificate";
            report(Finding::warning("UnusedCertificate", message).fix(fix));
        }
        hosts.retain(|host| {
            context
                .check_grant(ingress, host)
                .map_err(&mut report)
                .is_ok()
        });
        if found.pair.is_some() || found.is_pending {
            claims.extend(hosts.into_iter().map(|host| Claim {
                host,
                pair: found.pair.clone(),
                index: tls.index,
                line: tls.line,
            }));
        }
    }
    claims.sort_by(|a, b| a.host.cmp(&b.host));
    claims.into()
}

fn listed(
    tls: &IngressTls,
    secret: &ObjectKey,
    pair: Option<&Pair>,
    mut report: impl FnMut(Finding),
) -> BTreeSet<HostPattern> {
    let mut hosts = BTreeSet::new();
    for host in &tls.hosts {
        match matching::host(host) {
            Ok(host) => drop(hosts.insert(host)),
            Err(finding) => report(Finding {
                severity: Severity::Warning,
                ..finding
            }),
        }
    }
    for host in &hosts {
        if pair.is_some_and(|pair| !pair.covers(host)) {
            let message = format!("{secret} is not issued for {host}, so clients will object");
            report(Finding::note("CertificateNameMismatch", message));
        }
    }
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
