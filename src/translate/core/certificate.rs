//! Parses PEM text, including common pasting mistakes, into a key pair that the proxy accepts.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate};

use crate::api::{Finding, ObjectKey};
use crate::model::{CaBundle, Certificate, HostPattern, normalise_pem, parsable_certificate};

const MAX_CHAIN_LENGTH: usize = 32;

#[derive(Debug)]
pub(crate) struct TlsKeyPair {
    pub certificate: Arc<Certificate>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// The certificate's names, in lower case and sorted.
    names: Box<[Box<str>]>,
    /// If false, the names are common names.
    pub has_alternative_names: bool,
}

/// Displayed after the Secret's name. It never contains the Secret's content.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum KeyPairError {
    #[error("is unreadable ({0})")]
    Unreadable(String),
    #[error("has no PEM certificate in tls.crt")]
    NoCertificate,
    #[error("has a damaged certificate in tls.crt")]
    DamagedCertificate,
    #[error("has more than {MAX_CHAIN_LENGTH} certificates in tls.crt")]
    LongChain,
    #[error("has no PEM private key in tls.key")]
    NoKey,
    #[error("has an encrypted key")]
    EncryptedKey,
    #[error("has a key that is damaged or of an unsupported type")]
    UnsupportedKey,
    #[error("has a key that matches none of its certificates")]
    Mismatch,
    #[error("has a certificate that is not well-formed X.509 version 1 or 3")]
    UnsupportedCertificate,
    #[error("set off a bug in Gunwale")]
    Bug,
}

impl KeyPairError {
    pub(crate) fn fix(&self) -> &'static str {
        match self {
            Self::Unreadable(_) | Self::Bug => "",
            Self::NoCertificate | Self::DamagedCertificate | Self::NoKey => {
                "put the whole PEM file there, base64-encoded once under data"
            }
            Self::LongChain => "keep only the certificate and its intermediates",
            Self::EncryptedKey => "remove the passphrase with `openssl pkey`",
            Self::UnsupportedKey => "use RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519",
            Self::Mismatch => "store the key that the certificate was issued for",
            Self::UnsupportedCertificate => "issue it again, with a subjectAltName",
        }
    }
}

impl TlsKeyPair {
    pub(crate) fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self, KeyPairError> {
        let (certificates, key) = (normalise_pem(certificates), normalise_pem(key));
        // One file often holds both the chain and the key, and may be stored under either name.
        let either = |first, second, label: &str| match str::contains(first, label) {
            true => first,
            false => second,
        };
        let chain = read_chain(either(&certificates, &key, "CERTIFICATE-----"))?;
        let key = read_key(either(&key, &certificates, "PRIVATE KEY-----"))?;

        let provider = aws_lc_rs::default_provider();
        let signer = provider.key_provider.load_private_key(key.clone_key());
        let signer = signer.map_err(|_| KeyPairError::UnsupportedKey)?;
        let parsed = chain.iter().map(|der| X509Certificate::from_der(der).ok());
        let parsed: Option<Vec<_>> = parsed.map(|parsed| Some(parsed?.1)).collect();
        let parsed = parsed.ok_or(KeyPairError::DamagedCertificate)?;
        let public_key = signer.public_key().ok_or(KeyPairError::UnsupportedKey)?;
        let is_leaf =
            |certificate: &X509Certificate<'_>| *certificate.public_key().raw == *public_key;
        // A renewal that kept its key may have been appended to the old certificate.
        let leaves = (0..parsed.len()).filter(|&index| is_leaf(&parsed[index]));
        let leaf = leaves
            .min_by_key(|&index| Reverse(parsed[index].validity().not_after))
            .ok_or(KeyPairError::Mismatch)?;
        CertifiedKey::new(
            vec![parsable_certificate(&chain[leaf]).into()],
            signer.clone(),
        )
        .keys_match()
        .map_err(|_| KeyPairError::UnsupportedCertificate)?;

        let time =
            |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        let order = chain_order(&parsed, leaf);
        let validity = parsed[leaf].validity();
        Ok(Self {
            certificate: Arc::new(Certificate {
                chain: order.iter().map(|index| chain[*index].to_vec()).collect(),
                key: key.secret_der().to_vec(),
                validity: validity.not_before.timestamp()..validity.not_after.timestamp() + 1,
                namespace: None,
                secret: None,
            }),
            not_before: time(validity.not_before),
            not_after: time(validity.not_after),
            names: certificate_names(&parsed[leaf]),
            has_alternative_names: matches!(parsed[leaf].subject_alternative_name(), Ok(Some(_))),
        })
    }

    pub(crate) fn is_valid_at(&self, now: Timestamp) -> bool {
        let [start, end] = self.validity_bounds();
        (start..end).contains(&now)
    }

    /// Returns the times at which the certificate becomes valid and expires.
    pub(crate) fn validity_bounds(&self) -> [Timestamp; 2] {
        let end = self.not_after.checked_add(SignedDuration::from_secs(1));
        [self.not_before, end.unwrap_or(Timestamp::MAX)]
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }

    pub(crate) fn mismatch(&self, secret: &ObjectKey, host: &HostPattern) -> Option<Finding> {
        (!self.covers(host)).then(|| {
            let message = format!("{secret} is not issued for {host}, so clients will object");
            Finding::note("CertificateNameMismatch", message)
        })
    }

    pub(crate) fn covers(&self, host: &HostPattern) -> bool {
        let has = |name: String| self.names.binary_search(&name.into()).is_ok();
        names_covering(host).any(has)
    }
}

/// Returns `None` if the PEM has no usable CA certificate. Unusable certificates are skipped, as in
/// system bundles.
pub fn read_ca_bundle(pem: &[u8]) -> Option<CaBundle> {
    let pem = normalise_pem(pem);
    let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten();
    let usable = certificates.filter(|der| rustls::RootCertStore::empty().add(der.clone()).is_ok());
    let usable: CaBundle = usable.map(|der| der.to_vec()).collect();
    (!usable.is_empty()).then_some(usable)
}

/// Returns `None` unless the PEM has CRLs and all of them are usable.
pub(crate) fn read_revocations(pem: &[u8]) -> Option<Vec<Vec<u8>>> {
    let pem = normalise_pem(pem);
    let lists = CertificateRevocationListDer::pem_slice_iter(pem.as_bytes());
    let usable = |der: &CertificateRevocationListDer<'_>| {
        webpki::BorrowedCertRevocationList::from_der(der).is_ok()
    };
    let lists: Vec<_> = lists
        .map(|der| Some(der.ok().filter(usable)?.to_vec()))
        .collect::<Option<_>>()?;
    (!lists.is_empty()).then_some(lists)
}

/// Returns the certificate names that would match a host.
pub(crate) fn names_covering(host: &HostPattern) -> impl Iterator<Item = String> + use<> {
    let own = host.to_string();
    let wildcard = own.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    std::iter::once(own).chain(wildcard)
}

fn read_chain(pem: &str) -> Result<Vec<CertificateDer<'static>>, KeyPairError> {
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).take(MAX_CHAIN_LENGTH + 1);
    match chain.collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => Err(KeyPairError::NoCertificate),
        Ok(chain) if chain.len() > MAX_CHAIN_LENGTH => Err(KeyPairError::LongChain),
        Ok(chain) => Ok(chain),
        Err(_) => Err(KeyPairError::DamagedCertificate),
    }
}

fn read_key(pem: &str) -> Result<PrivateKeyDer<'static>, KeyPairError> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| {
        if pem.contains("BEGIN ENCRYPTED") || pem.contains("4,ENCRYPTED") {
            KeyPairError::EncryptedKey
        } else if pem.contains("PRIVATE KEY-----") {
            KeyPairError::UnsupportedKey
        } else {
            KeyPairError::NoKey
        }
    })
}

/// Orders a chain: the leaf, then each certificate's issuer, then the rest in their original order.
fn chain_order(certificates: &[X509Certificate<'_>], leaf: usize) -> Vec<usize> {
    let mut rest: Vec<_> = (0..certificates.len()).filter(|i| *i != leaf).collect();
    let (mut order, mut last) = (vec![leaf], leaf);
    let issued = |issuer: usize, subject: usize| {
        certificates[issuer].subject().as_raw() == certificates[subject].issuer().as_raw()
    };
    while let Some(next) = rest.iter().position(|candidate| issued(*candidate, last)) {
        last = rest.remove(next);
        order.push(last);
    }
    order.extend(rest);
    order
}

pub fn certificate_names(certificate: &X509Certificate<'_>) -> Box<[Box<str>]> {
    let lower = |name: &str| name.to_ascii_lowercase().into();
    let mut names: Box<[Box<str>]> = match certificate.subject_alternative_name() {
        Ok(Some(extension)) => (extension.value.general_names.iter())
            .filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(lower(name)),
                _ => None,
            })
            .collect(),
        _ => (certificate.subject().iter_common_name())
            .filter_map(|name| name.as_str().ok().map(lower))
            .collect(),
    };
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, Issuer, KeyPair};

    use super::*;

    /// The PEM of a leaf for `*.example.com`, of its issuer and of its key.
    fn issued() -> (String, String, String) {
        let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "issuer");
        let ca_pem = ca.self_signed(&ca_key).unwrap().pem();
        let leaf = CertificateParams::new(["*.example.com".to_owned()]).unwrap();
        let leaf = leaf.signed_by(&key, &Issuer::new(ca, ca_key)).unwrap();
        (leaf.pem(), ca_pem, key.serialize_pem())
    }

    fn read(certificates: &str, key: &str) -> Result<Arc<Certificate>, KeyPairError> {
        TlsKeyPair::from_pem(certificates.as_bytes(), key.as_bytes()).map(|pair| pair.certificate)
    }

    #[test]
    fn badly_formatted_pem_gives_the_same_key_pair() {
        let (leaf, ca, key) = issued();
        let chain = format!("{leaf}{ca}");
        let clean = read(&chain, &key).unwrap();
        assert_eq!(clean.chain.len(), 2);
        let parameters =
            "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
        for (certificates, key) in [
            (format!("{ca}{leaf}"), key.clone()),
            (format!("\u{feff}{chain}"), format!("\u{feff}{key}")),
            (chain.replace('\n', "\r\n"), key.replace('\n', "\r\n")),
            (chain.replace('\n', "\n    "), format!("{parameters}{key}")),
            (format!("Bag Attributes\n{}{ca}", leaf.trim()), key.clone()),
            (format!("{key}{chain}"), String::new()),
            (String::new(), format!("{chain}{key}")),
        ] {
            assert_eq!(
                read(&certificates, &key).as_ref(),
                Ok(&clean),
                "{certificates}"
            );
        }
    }

    #[test]
    fn each_invalid_key_pair_gets_its_own_error() {
        let (leaf, _, key) = issued();
        let encrypted = key.replace("PRIVATE", "ENCRYPTED PRIVATE");
        assert_eq!(read("", &key), Err(KeyPairError::NoCertificate));
        assert_eq!(read(&leaf, ""), Err(KeyPairError::NoKey));
        assert_eq!(
            read(&leaf[..200], &key),
            Err(KeyPairError::DamagedCertificate)
        );
        assert_eq!(read(&leaf, &key[..100]), Err(KeyPairError::UnsupportedKey));
        assert_eq!(read(&leaf, &encrypted), Err(KeyPairError::EncryptedKey));
        assert_eq!(read(&leaf, &issued().2), Err(KeyPairError::Mismatch));
        assert_eq!(read(&leaf.repeat(33), &key), Err(KeyPairError::LongChain));
    }

    #[test]
    fn a_wildcard_covers_one_label() {
        let (leaf, _, key) = issued();
        let pair = TlsKeyPair::from_pem(leaf.as_bytes(), key.as_bytes()).unwrap();
        assert!(pair.covers(&HostPattern::Exact("a.example.com".into())));
        assert!(pair.covers(&HostPattern::Wildcard("example.com".into())));
        assert!(!pair.covers(&HostPattern::Exact("a.b.example.com".into())));
        assert!(!pair.covers(&HostPattern::Exact("example.com".into())));
    }
}
