//! X.509 version 1, against `x509-parser`: the upgrade must change only the version.

use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

use super::model::{UpgradedCertificate, parsable_certificate};

const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 3;
const ED25519: &[u8] = b"\x30\x05\x06\x03\x2b\x65\x70";
const VERSION_3: &[u8] = b"\xa0\x03\x02\x01\x02";

/// Nothing here verifies a signature, so the keys and signatures are filler. With some of these
/// key sizes, the version field makes a length need one more byte.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let name = |text: &[u8]| {
        let common_name = der(SEQUENCE, &[b"\x06\x03\x55\x04\x03", &der(0x0c, &[text])]);
        der(SEQUENCE, &[&der(0x31, &[&common_name])])
    };
    let validity = der(SEQUENCE, &[b"\x17\x0d200101000000Z\x17\x0d400101000000Z"]);
    let certificate = |key_size| {
        let key = der(BIT_STRING, &[&vec![0; key_size]]);
        let key = der(SEQUENCE, &[ED25519, &key]);
        let (serial, issuer, subject) = (b"\x02\x01\x07", name(b"ca"), name(b"ann"));
        let fields = [serial, ED25519, &issuer, &validity, &subject, &key];
        let signature = der(BIT_STRING, &[&[0], &[9; 8]]);
        let whole = der(SEQUENCE, &[&der(SEQUENCE, &fields), ED25519, &signature]);
        // Without this, the comparison could pass by never being made.
        assert_eq!(parse(&whole).unwrap().version, X509Version::V1);
        whole
    };
    [1, 20, 40, 145, 168, 300].map(certificate).into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let Some(upgraded) = UpgradedCertificate::from_v1(input) else {
        assert_eq!(parsable_certificate(input), input);
        return false;
    };
    assert_eq!(parsable_certificate(input), upgraded.der);
    assert!(UpgradedCertificate::from_v1(&upgraded.der).is_none());

    // webpki must read no byte that the issuer has not signed, except the version.
    let fields = content(upgraded.signed_tbs);
    let signature = content(input).strip_prefix(upgraded.signed_tbs).unwrap();
    assert_eq!(
        input,
        der(SEQUENCE, &[&der(SEQUENCE, &[fields]), signature])
    );
    assert_eq!(upgraded.tbs, der(SEQUENCE, &[VERSION_3, fields]));
    assert_eq!(upgraded.der, der(SEQUENCE, &[&upgraded.tbs, signature]));

    if let Some(old) = parse(input) {
        let new = parse(&upgraded.der).unwrap();
        assert_eq!(
            [old.version, new.version],
            [X509Version::V1, X509Version::V3]
        );
        assert_eq!(old.raw_serial(), new.raw_serial());
        assert_eq!(old.issuer.as_raw(), new.issuer.as_raw());
        assert_eq!(old.subject.as_raw(), new.subject.as_raw());
        assert_eq!(old.validity, new.validity);
        assert_eq!(old.subject_pki.raw, new.subject_pki.raw);
        assert_eq!(old.extensions(), new.extensions());
        assert_eq!(old.signature_algorithm, new.signature_algorithm);
        assert_eq!(old.signature_value, new.signature_value);
    }
    true
}

fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    Some(X509Certificate::from_der(der).ok()?.1)
}

/// Skips a tag and a length.
fn content(der: &[u8]) -> &[u8] {
    &der[2 + usize::from(der[1].saturating_sub(0x80))..]
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let mut length = Vec::from(content.len().to_be_bytes());
    while length.len() > 1 && length[0] == 0 {
        length.remove(0);
    }
    if content.len() >= 0x80 {
        length.insert(0, 0x80 | length.len() as u8);
    }
    [vec![tag], length, content].concat()
}
