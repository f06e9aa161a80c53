//! Each kind and encoding of private key that a TLS Secret may hold.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use x509_parser::der_parser::parse_der;

use crate::harness::*;

const PKCS8: &str = "PRIVATE KEY";
const PKCS1: &str = "RSA PRIVATE KEY";
const SEC1: &str = "EC PRIVATE KEY";

#[tokio::test]
async fn every_kind_of_key_signs_a_handshake() {
    let cases = [
        ("rsa-pkcs8", &rcgen::PKCS_RSA_SHA256, PKCS8),
        ("rsa-pkcs1", &rcgen::PKCS_RSA_SHA256, PKCS1),
        ("p256-pkcs8", &rcgen::PKCS_ECDSA_P256_SHA256, PKCS8),
        ("p256-sec1", &rcgen::PKCS_ECDSA_P256_SHA256, SEC1),
        ("p384-sec1", &rcgen::PKCS_ECDSA_P384_SHA384, SEC1),
        ("p521-sec1", &rcgen::PKCS_ECDSA_P521_SHA512, SEC1),
        ("ed25519", &rcgen::PKCS_ED25519, PKCS8),
    ];
    let (mut manifests, mut certificates) = (String::new(), Vec::new());
    for (name, algorithm, label) in cases {
        let (host, key) = (
            format!("{name}.test"),
            KeyPair::generate_for(algorithm).unwrap(),
        );
        let parameters = CertificateParams::new([host.clone()]).unwrap();
        let certificate = parameters.self_signed(&key).unwrap();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "stringData": {"tls.crt": certificate.pem(), "tls.key": pem(&key, label)},
        });
        let ingress = route("/").named(name).host(&host).tls(name);
        manifests += &format!("{ingress}---\n{secret}\n");
        certificates.push((host, certificate));
    }

    let proxy = Proxy::start(manifests).await;
    for (host, certificate) in certificates {
        for version in rustls::ALL_VERSIONS {
            let stream = connect_tls(proxy.https, &host, &tls_client_of(&[version], &[])).await;
            let presented = &stream.get_ref().1.peer_certificates().unwrap()[0];
            assert!(presented == certificate.der(), "{host}, {version:?}");
        }
    }
}

/// PKCS#8 wraps the older encodings: they are the third field of its sequence (RFC 5208 §5).
fn pem(key: &KeyPair, label: &str) -> String {
    let (_, wrapper) = parse_der(key.serialized_der()).unwrap();
    let der = match label {
        PKCS8 => key.serialized_der(),
        _ => wrapper.as_sequence().unwrap()[2].as_slice().unwrap(),
    };
    assert!(matches!(
        (label, PrivateKeyDer::try_from(der).unwrap()),
        (PKCS8, PrivateKeyDer::Pkcs8(_))
            | (PKCS1, PrivateKeyDer::Pkcs1(_))
            | (SEC1, PrivateKeyDer::Sec1(_))
    ));
    let text = BASE64_STANDARD.encode(der);
    format!("-----BEGIN {label}-----\n{text}\n-----END {label}-----\n")
}
