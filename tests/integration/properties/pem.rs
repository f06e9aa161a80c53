//! A TLS Secret: `tls.crt`, then a `|` and `tls.key`, unless one text serves for both.

use base64::prelude::{BASE64_STANDARD, Engine};
use gunwale::model::Model;
use rcgen::{CertificateParams, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::sign::CertifiedKey;
use serde_json::json;

use super::manifests::translate;

/// What precedes the 32 bytes of an Ed25519 key in PKCS#8.
const ED25519: &[u8] = b"\x30\x2e\x02\x01\0\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    // Ed25519 signs without randomness, so these are the same in every run.
    let [(leaf, key), (other, _)] = [1, 2].map(|byte| {
        let key = KeyPair::try_from([ED25519, &[byte; 32]].concat()).unwrap();
        let params = CertificateParams::new(["app.test".to_owned()]).unwrap();
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    });
    [
        format!("{leaf}|{key}"),
        format!("\u{feff}{}{leaf}Bag Attributes\n{key}", other.trim_end()),
        format!("{key}|{leaf}").replace('\n', "\r\n  "),
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let model = model_of(&text);
    assert_eq!(model_of(&text.replace('\n', " \r\n\t")), model);
    for pair in model.certificates.values() {
        let chain = pair.chain.iter().cloned().map(Into::into).collect();
        let key = pair.key.clone().try_into().unwrap();
        CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).unwrap();
    }
    !model.certificates.is_empty()
}

fn model_of(text: &str) -> Model {
    let (chain, key) = text.split_once('|').unwrap_or((text, text));
    let [chain, key] = [chain, key].map(|pem| BASE64_STANDARD.encode(pem));
    let objects = json!([
        {"kind": "Secret", "metadata": {"name": "a"}, "data": {"tls.crt": chain, "tls.key": key}},
        {"kind": "Ingress", "metadata": {"name": "a"}, "spec": {
            "tls": [{"hosts": ["app.test"], "secretName": "a"}],
            "rules": [{"host": "app.test"}],
        }},
    ]);
    translate(&objects.to_string()).unwrap().model
}
