//! X.509 version 1 certificates, which `openssl x509 -req` makes unless it is given extensions.
//! webpki parses only version 3, which differs by a version field and optional extensions.

const SEQUENCE: u8 = 0x30;
const INTEGER: u8 = 0x02;
const VERSION_3: &[u8] = &[0xa0, 3, INTEGER, 1, 2];

/// A version 1 certificate, encoded again as version 3 without extensions.
pub struct UpgradedCertificate<'a> {
    pub der: Vec<u8>,
    /// The `tbsCertificate` in `der`. The signature does not match it.
    pub tbs: Vec<u8>,
    /// The `tbsCertificate` that the issuer signed.
    pub signed_tbs: &'a [u8],
}

impl<'a> UpgradedCertificate<'a> {
    /// Returns `None` unless the certificate has version 1.
    pub fn from_v1(der: &'a [u8]) -> Option<Self> {
        let (certificate, []) = split_sequence(der)? else {
            return None;
        };
        // Version 1 has no version field, and starts with the serial number.
        let (fields @ [INTEGER, ..], signature) = split_sequence(certificate)? else {
            return None;
        };
        let tbs = sequence(&[VERSION_3, fields])?;
        Some(Self {
            der: sequence(&[&tbs, signature])?,
            tbs,
            signed_tbs: &certificate[..certificate.len() - signature.len()],
        })
    }
}

/// Returns the content of a DER sequence, and the bytes after it. Like webpki, this takes only the
/// shortest form of a length, up to 65,535.
fn split_sequence(der: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match *der {
        [SEQUENCE, length @ 0..=0x7f, ref rest @ ..] => ([0, length], rest),
        [SEQUENCE, 0x81, length @ 0x80..=0xff, ref rest @ ..] => ([0, length], rest),
        [SEQUENCE, 0x82, high @ 1..=0xff, low, ref rest @ ..] => ([high, low], rest),
        _ => return None,
    };
    rest.split_at_checked(u16::from_be_bytes(length).into())
}

fn sequence(parts: &[&[u8]]) -> Option<Vec<u8>> {
    let content = parts.concat();
    let header: &[u8] = match u16::try_from(content.len()).ok()?.to_be_bytes() {
        [0, length @ 0..=0x7f] => &[SEQUENCE, length],
        [0, length] => &[SEQUENCE, 0x81, length],
        [high, low] => &[SEQUENCE, 0x82, high, low],
    };
    Some([header, &content].concat())
}

/// The certificate in a form that webpki can parse. Its signature may no longer match.
pub fn parsable_certificate(der: &[u8]) -> Vec<u8> {
    UpgradedCertificate::from_v1(der).map_or_else(|| der.to_vec(), |upgraded| upgraded.der)
}
