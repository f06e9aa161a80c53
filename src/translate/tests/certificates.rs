use serde_json::{Value, json};

use super::{Harness, named, object, pem_pair};
use crate::api::{Kind, Object, ObjectKey};
use crate::model::{HostPattern, TableName};
use crate::translate::core::certificate::TlsKeyPair;
use crate::translate::{AddressFilter, Mode, Options};

fn ingress(name: &str, secret: &str) -> Object {
    let spec =
        json!({"ingressClassName": "ours", "tls": [{"hosts": ["a.test"], "secretName": secret}]});
    named(Kind::Ingress, name, spec)
}

fn secret(name: &str, pair: &Value) -> Object {
    object(
        Kind::Secret,
        json!({"metadata": {"name": name}, "stringData": pair}),
    )
}

fn secret_key(name: &str) -> ObjectKey {
    ObjectKey::new(Kind::Secret, "default", name)
}

impl Harness {
    fn serves_on(&self, host: HostPattern, pair: &Value) -> bool {
        let pem = |name| pair[name].as_str().unwrap().as_bytes();
        let pair = TlsKeyPair::from_pem(pem("tls.crt"), pem("tls.key")).unwrap();
        self.model.certificates.get(&(TableName::public(), host)) == Some(&pair.certificate)
    }

    fn serves(&self, pair: &Value) -> bool {
        self.serves_on(HostPattern::Exact("a.test".into()), pair)
    }

    fn reasons(&self) -> Vec<(&str, &str)> {
        let reports = self.reports.iter();
        reports
            .flat_map(|(key, report)| report.findings.iter().map(|f| (&*key.name, f.reason)))
            .collect()
    }
}

#[test]
fn the_last_good_key_pair_survives_an_invalid_update_but_not_deletion() {
    let (mut harness, good) = (Harness::new(Mode::Files), pem_pair("a.test", 2040));
    harness.apply([ingress("web", "tls"), secret("tls", &good)]);
    let mut mismatched = pem_pair("a.test", 2040);
    mismatched["tls.key"] = good["tls.key"].clone();

    harness.apply([secret("tls", &mismatched)]);
    assert!(harness.serves(&good));
    assert_eq!(harness.reasons(), [("web", "StaleCertificate")]);
    assert_eq!(harness.translator.stale_certificates(), 1);

    harness.edit(vec![(secret_key("tls"), None)]);
    harness.apply([secret("tls", &mismatched)]);
    assert!(harness.model.certificates.is_empty());
    assert_eq!(harness.reasons(), [("web", "InvalidCertificate")]);
    assert_eq!(harness.translator.stale_certificates(), 0);
}

#[test]
fn the_oldest_ingress_certificate_wins_until_it_expires() {
    let (first, second) = (pem_pair("a.test", 2031), pem_pair("a.test", 2032));
    let mut harness = Harness::new(Mode::Files);
    harness.apply([
        ingress("a", "1"),
        ingress("b", "2"),
        secret("1", &first),
        secret("2", &second),
    ]);
    assert!(harness.serves(&first));
    assert_eq!(harness.reasons(), [("b", "CertificateConflict")]);

    harness.now = harness.translator.next_wake().unwrap();
    assert_eq!(harness.now.to_string(), "2031-01-01T00:00:01Z");
    harness.apply([]);
    assert!(harness.serves(&second));

    harness.now = harness.translator.next_wake().unwrap();
    harness.apply([]);
    assert!(
        harness.serves(&first),
        "an expired certificate is better than none"
    );
    assert!(harness.reasons().contains(&("b", "CertificateExpired")));
    assert_eq!(harness.translator.next_wake(), None);
}

#[test]
fn a_host_keeps_its_certificate_while_the_next_is_fetched() {
    let (old, new) = (pem_pair("a.test", 2040), pem_pair("a.test", 2040));
    let mut harness = Harness::with(Options {
        mode: Mode::Cluster(AddressFilter::default()),
        classes: vec!["ours".into()],
        ..Options::default()
    });
    harness.apply([ingress("web", "old")]);
    harness.apply([secret("old", &old)]);

    harness.apply([ingress("web", "new")]);
    assert_eq!(harness.wanted, [secret_key("new")].into());
    assert!(harness.serves(&old) && harness.reasons().is_empty());

    harness.apply([secret("new", &new)]);
    assert!(harness.serves(&new) && harness.translator.awaited_secrets() == 0);
}

#[test]
fn a_tls_entry_without_hosts_applies_to_the_rule_hosts_that_it_covers() {
    let (mut harness, pair) = (Harness::new(Mode::Files), pem_pair("a.test", 2040));
    let spec = json!({"tls": [{"secretName": "tls"}], "rules": [{"host": "a.test"}, {"host": "b.test"}, {}]});
    let ingress = named(Kind::Ingress, "web", spec);
    harness.apply([ingress, secret("tls", &pair)]);
    assert!(harness.serves(&pair));
    assert_eq!(harness.model.certificates.len(), 1);
}

#[test]
fn repeated_tls_entries_without_hosts_claim_each_host_once() {
    let (first, second) = (pem_pair("*.a.test", 2040), pem_pair("*.a.test", 2040));
    let mut harness = Harness::new(Mode::Files);
    let tls = ["1", "2", "2", "2"].map(|name| json!({"secretName": name}));
    let spec = json!({"tls": tls, "rules": [{"host": "x.a.test"}, {"host": "a.test"}]});
    let ingress = named(Kind::Ingress, "web", spec);
    harness.apply([ingress, secret("1", &first), secret("2", &second)]);
    assert!(harness.serves_on(HostPattern::Exact("x.a.test".into()), &first));
    assert_eq!(harness.model.certificates.len(), 1);
    let conflicts = harness.reasons().into_iter();
    assert_eq!(
        conflicts
            .filter(|(_, reason)| *reason == "CertificateConflict")
            .count(),
        1
    );
}

#[test]
fn the_default_certificate_is_reported_until_it_exists() {
    let mut harness = Harness::with(Options {
        default_certificate: Some(secret_key("default")),
        ..Options::default()
    });
    harness.apply([]);
    assert_eq!(harness.reasons(), [("default", "SecretNotFound")]);

    let pair = pem_pair("a.test", 2040);
    harness.apply([secret("default", &pair)]);
    assert!(harness.serves_on(HostPattern::Any, &pair) && harness.reasons().is_empty());
}

#[test]
fn the_certificate_that_expires_last_is_the_leaf_if_two_share_a_key() {
    let key = rcgen::KeyPair::generate().unwrap();
    let [old, renewed] = [2020, 2040].map(|year| {
        let mut params = rcgen::CertificateParams::new(["a.test".to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        params.self_signed(&key).unwrap()
    });
    let pair = TlsKeyPair::from_pem(
        (old.pem() + &renewed.pem()).as_bytes(),
        key.serialize_pem().as_bytes(),
    );
    assert_eq!(pair.unwrap().certificate.chain[0], **renewed.der());
}
