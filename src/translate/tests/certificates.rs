use serde_json::{Value, json};

use super::{World, object, pem_pair};
use crate::api::{Kind, Object, ObjectKey};
use crate::model::{HostPattern, TableName};
use crate::translate::core::certificate::Pair;
use crate::translate::{AddressFilter, Mode, Options};

fn ingress(name: &str, secret: &str) -> Object {
    let spec =
        json!({"ingressClassName": "ours", "tls": [{"hosts": ["a.test"], "secretName": secret}]});
    object(
        Kind::Ingress,
        json!({"metadata": {"name": name}, "spec": spec}),
    )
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

impl World {
    fn serves_on(&self, host: HostPattern, pair: &Value) -> bool {
        let pem = |name| pair[name].as_str().unwrap().as_bytes();
        let pair = Pair::from_pem(pem("tls.crt"), pem("tls.key")).unwrap();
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
fn the_last_good_pair_outlasts_a_bad_update_but_not_deletion() {
    let (mut world, good) = (World::new(Mode::Files), pem_pair("a.test", 2040));
    world.apply([ingress("web", "tls"), secret("tls", &good)]);
    let mut mismatched = pem_pair("a.test", 2040);
    mismatched["tls.key"] = good["tls.key"].clone();

    world.apply([secret("tls", &mismatched)]);
    assert!(world.serves(&good));
    assert_eq!(world.reasons(), [("web", "StaleCertificate")]);
    assert_eq!(world.translator.stale_certificates(), 1);

    world.edit(vec![(secret_key("tls"), None)]);
    world.apply([secret("tls", &mismatched)]);
    assert!(world.model.certificates.is_empty());
    assert_eq!(world.reasons(), [("web", "InvalidCertificate")]);
    assert_eq!(world.translator.stale_certificates(), 0);
}

#[test]
fn the_oldest_claim_wins_until_it_expires() {
    let (first, second) = (pem_pair("a.test", 2031), pem_pair("a.test", 2032));
    let mut world = World::new(Mode::Files);
    world.apply([
        ingress("a", "1"),
        ingress("b", "2"),
        secret("1", &first),
        secret("2", &second),
    ]);
    assert!(world.serves(&first));
    assert_eq!(world.reasons(), [("b", "CertificateConflict")]);

    world.now = world.translator.next_wake().unwrap();
    assert_eq!(world.now.to_string(), "2031-01-01T00:00:01Z");
    world.apply([]);
    assert!(world.serves(&second));

    world.now = world.translator.next_wake().unwrap();
    world.apply([]);
    assert!(
        world.serves(&first),
        "an expired certificate is better than none"
    );
    assert!(world.reasons().contains(&("b", "CertificateExpired")));
    assert_eq!(world.translator.next_wake(), None);
}

#[test]
fn a_host_keeps_its_certificate_while_the_next_is_fetched() {
    let (old, new) = (pem_pair("a.test", 2040), pem_pair("a.test", 2040));
    let mut world = World::with(Options {
        serving: Default::default(),
        mode: Mode::Cluster(AddressFilter::default()),
        classes: vec!["ours".into()],
        default_certificate: None,
    });
    world.apply([ingress("web", "old")]);
    world.apply([secret("old", &old)]);

    world.apply([ingress("web", "new")]);
    assert_eq!(world.wanted, [secret_key("new")].into());
    assert!(world.serves(&old) && world.reasons().is_empty());

    world.apply([secret("new", &new)]);
    assert!(world.serves(&new) && world.translator.awaited_secrets() == 0);
}

#[test]
fn an_entry_without_hosts_serves_the_rules_that_it_is_issued_for() {
    let (mut world, pair) = (World::new(Mode::Files), pem_pair("a.test", 2040));
    let spec = json!({"tls": [{"secretName": "tls"}], "rules": [{"host": "a.test"}, {"host": "b.test"}, {}]});
    let ingress = object(
        Kind::Ingress,
        json!({"metadata": {"name": "web"}, "spec": spec}),
    );
    world.apply([ingress, secret("tls", &pair)]);
    assert!(world.serves(&pair));
    assert_eq!(world.model.certificates.len(), 1);
}

#[test]
fn repeated_entries_without_hosts_claim_each_host_once() {
    let (first, second) = (pem_pair("*.a.test", 2040), pem_pair("*.a.test", 2040));
    let mut world = World::new(Mode::Files);
    let tls = ["1", "2", "2", "2"].map(|name| json!({"secretName": name}));
    let spec = json!({"tls": tls, "rules": [{"host": "x.a.test"}, {"host": "a.test"}]});
    let ingress = object(
        Kind::Ingress,
        json!({"metadata": {"name": "web"}, "spec": spec}),
    );
    world.apply([ingress, secret("1", &first), secret("2", &second)]);
    assert!(world.serves_on(HostPattern::Exact("x.a.test".into()), &first));
    assert_eq!(world.model.certificates.len(), 1);
    let conflicts = world.reasons().into_iter();
    assert_eq!(
        conflicts
            .filter(|(_, reason)| *reason == "CertificateConflict")
            .count(),
        1
    );
}

#[test]
fn the_default_certificate_is_reported_until_it_exists() {
    let mut world = World::with(Options {
        serving: Default::default(),
        mode: Mode::Files,
        classes: Vec::new(),
        default_certificate: Some(secret_key("default")),
    });
    world.apply([]);
    assert_eq!(world.reasons(), [("default", "SecretNotFound")]);

    let pair = pem_pair("a.test", 2040);
    world.apply([secret("default", &pair)]);
    assert!(world.serves_on(HostPattern::Any, &pair) && world.reasons().is_empty());
}

#[test]
fn of_two_certificates_for_one_key_the_later_is_the_leaf() {
    let key = rcgen::KeyPair::generate().unwrap();
    let [old, renewed] = [2020, 2040].map(|year| {
        let mut params = rcgen::CertificateParams::new(["a.test".to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        params.self_signed(&key).unwrap()
    });
    let pair = Pair::from_pem(
        (old.pem() + &renewed.pem()).as_bytes(),
        key.serialize_pem().as_bytes(),
    );
    assert_eq!(pair.unwrap().certificate.chain[0], **renewed.der());
}
