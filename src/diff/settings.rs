//! Changes that belong to no rule: certificates, listeners' settings, and objects that depend on
//! something that was not supplied.

use std::collections::BTreeSet;

use super::change::Kind;
use super::listeners::ListenerPair;
use super::side::Side;
use super::view::View;
use crate::api::ObjectKey;
use crate::inspect::certificate_summary;
use crate::model::{HttpOptions, Listener};

pub(super) struct Setting {
    pub kind: Kind,
    pub before: String,
    pub after: String,
}

pub(super) fn certificate(views: &[View<'_>; 2]) -> Option<Setting> {
    let certificates = views.each_ref().map(|view| view.tls.certificate);
    let is_used = |view: &View<'_>| view.has_tls() && view.routes().next().is_some();
    let [old, new] = certificates.map(|one| one.map(|one| &one.cert));
    if old == new || !views.iter().all(is_used) {
        return None;
    }
    let [before, after] =
        certificates.map(|one| match one.and_then(|one| certificate_summary(one)) {
            Some(summary) => format!("a certificate {summary}"),
            None => "a self-signed certificate, unless a Secret was not supplied".to_owned(),
        });
    Some(Setting {
        kind: Kind::OtherChange,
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
    let (kind, what) = match () {
        // Access controls may then see another address for the same client.
        _ if old.peers != new.peers
            || old.http_options.forwarding != new.http_options.forwarding =>
        {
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

/// An edit has no visible effect if it only swaps one missing Secret or named port for another, or
/// if the object's primary or Gateway is missing.
pub(super) fn assumption(sides: [&Side; 2], key: &ObjectKey) -> Option<Setting> {
    let assumed = |is_meant: fn(&str, &str) -> bool| {
        sides.map(|side| {
            let reports = side.inspector.reports.lock();
            let findings = reports.get(key).into_iter().flat_map(|one| &one.findings);
            let own = findings.filter(|one| is_meant(one.reason, &one.message));
            BTreeSet::from_iter(own.map(|one| one.message.clone()))
        })
    };
    let setting = |before: &String, after: &String| Setting {
        kind: Kind::Undecided,
        before: before.clone(),
        after: after.clone(),
    };
    let [old, new] = assumed(|reason, _| ["PrimaryAssumed", "GatewayAssumed"].contains(&reason));
    if let Some(one) = old.first().or(new.first()) {
        return Some(setting(one, &"the object is edited".into()));
    }
    let [old, new] = assumed(|reason, _| reason == "SecretAssumed");
    if let Some((old, new)) = old.difference(&new).zip(new.difference(&old)).next() {
        return Some(setting(old, new));
    }
    let [old, new] = assumed(|reason, text| reason == "ServiceAssumed" && text.contains(", with"));
    let service = |message: &str| message.split(", with").next().map(str::to_owned);
    old.difference(&new).find_map(|old| {
        let other = (new.iter()).find(|new| service(new) == service(old));
        other.map(|new| setting(old, new))
    })
}
