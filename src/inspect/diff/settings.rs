//! Changes that belong to no rule: certificates, listeners' settings, and objects that depend on
//! something that was not supplied.

use super::change::Kind;
use super::listeners::ListenerPair;
use super::side::Side;
use super::view::View;
use crate::api::{ObjectKey, ServingState};
use crate::control::ASSUMED;
use crate::inspect::certificate_summary;
use crate::model::{HttpOptions, Listener};

pub(super) struct Setting {
    pub kind: Kind,
    pub before: String,
    pub after: String,
}

pub(super) fn certificate(views: &[View<'_>; 2]) -> Option<Setting> {
    let is_used = |view: &View<'_>| view.has_tls() && view.routes().next().is_some();
    let [old, new] = views.each_ref().map(|view| match view.tls.missing_secret {
        Some(secret) => (Some(secret), None),
        None => (None, view.tls.certificate.map(|one| &one.cert)),
    });
    let is_unknown = |secret: Option<&ObjectKey>| secret.is_some_and(|key| *key.name == *ASSUMED);
    if old == new || !views.iter().all(is_used) || is_unknown(old.0) || is_unknown(new.0) {
        return None;
    }
    let [before, after] = views.each_ref().map(|view| {
        let summary = view
            .tls
            .certificate
            .and_then(|one| certificate_summary(one));
        match (view.tls.missing_secret, summary) {
            (Some(secret), _) => format!("the certificate in {secret}, which was not supplied"),
            (None, Some(summary)) => format!("a certificate {summary}"),
            (None, None) => "a self-signed certificate, unless there is a default one".to_owned(),
        }
    });
    let kind = match (old, new) {
        (_, (None, None)) => Kind::NoLongerServed,
        ((None, None), _) => Kind::NewlyServed,
        _ => Kind::OtherChange,
    };
    Some(Setting {
        kind,
        before,
        after,
    })
}

pub(super) fn listener(pair: &ListenerPair<'_>) -> Option<Setting> {
    let [old, new] = [pair.sides[0]?.listener(), pair.sides[1]?.listener()];
    let for_requests = |listener: &Listener| HttpOptions {
        log_line: None,
        ..listener.http_options.clone()
    };
    let trust = |one: &Listener| {
        let (peers, forwarding) = (one.peers.clone(), one.http_options.forwarding.clone());
        (peers.proxy_protocol_from, peers.trusted_proxies, forwarding)
    };
    let (kind, what) = match () {
        _ if old.peers.tls_min_version != new.peers.tls_min_version && trust(old) == trust(new) => {
            (Kind::OtherChange, "TLS versions")
        }
        // Access controls may then see another address for the same client.
        _ if trust(old) != trust(new) => {
            (Kind::Undecided, "proxies in front and forwarded headers")
        }
        _ if old.limits != new.limits => (Kind::OtherChange, "limits and timeouts"),
        _ if for_requests(old) != for_requests(new) => (Kind::OtherChange, "every request"),
        _ => return None,
    };
    Some(Setting {
        kind,
        before: format!("the listener's settings for {what}"),
        after: "other settings".into(),
    })
}

/// An edit shows in no rule if the object needs something that is not in the files.
pub(super) fn incomplete_object(sides: [&Side; 2], key: &ObjectKey) -> Option<Setting> {
    const ALWAYS: [&str; 3] = ["PrimaryAssumed", "GatewayAssumed", "EnforcedBySidecars"];
    const IN_FILES: [&str; 4] = [
        "PolicyNotFound",
        "RefNotPermitted",
        "TargetNotFound",
        "TargetNotServed",
    ];
    let is_from_files = sides[0]
        .objects
        .values()
        .any(|(digest, _)| digest.is_some());
    let mut causes = (sides
        .into_iter()
        .filter(|side| side.objects.contains_key(key)))
    .map(|side| {
        let reports = side.inspector.reports.lock();
        let mut findings = reports.get(key).into_iter().flat_map(|one| &one.findings);
        let found = findings.find(|one| {
            ALWAYS.contains(&one.reason) || (is_from_files && IN_FILES.contains(&one.reason))
        });
        found.map(|one| one.message.clone())
    });
    let cause = causes.try_fold(None, |_, cause| cause.map(Some))??;
    Some(Setting {
        kind: Kind::Undecided,
        before: "not known".into(),
        after: format!("not known, because {cause}"),
    })
}

pub(super) fn is_refused_on_both_sides(sides: [&Side; 2], key: &ObjectKey) -> bool {
    sides.iter().all(|side| {
        let reports = side.inspector.reports.lock();
        (reports.get(key)).is_some_and(|report| report.state() == ServingState::Refused)
    })
}
