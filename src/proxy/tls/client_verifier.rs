//! Verifies a client's certificate.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};

use crate::model::{ClientAuthMode, ClientPolicy, Name};
use crate::upstream::is_issued_for_one_of;

#[derive(Debug)]
pub(crate) struct ClientVerifier {
    strict: Arc<dyn ClientCertVerifier>,
    mode: ClientAuthMode,
    names: Vec<Name>,
    max_intermediates: usize,
}

impl ClientVerifier {
    pub(crate) fn new(
        policy: &ClientPolicy,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, VerifierBuilderError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(policy.cas.iter().map(|der| der[..].into()));
        Ok(Self {
            strict: WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
                .with_crls(policy.revocations.iter().map(|der| der.clone().into()))
                .build()?,
            max_intermediates: policy.max_intermediates.map_or(usize::MAX, usize::from),
            mode: policy.mode,
            names: policy.names.clone(),
        })
    }

    /// Call this after the handshake. Returns whether the certificate is verified, or an error if
    /// the connection must close.
    pub(crate) fn verifies_client(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
    ) -> Result<bool, &'static str> {
        match self.mode {
            ClientAuthMode::Nothing => Ok(self.verifies(leaf, issuers)),
            _ if self.has_name(leaf) => Ok(true),
            _ => Err("its certificate is for another name"),
        }
    }

    pub(crate) fn verifies(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
    ) -> bool {
        self.has_name(leaf) && self.verify_chain(leaf, issuers, UnixTime::now()).is_ok()
    }

    fn has_name(&self, leaf: &CertificateDer<'_>) -> bool {
        self.names.is_empty() || is_issued_for_one_of(leaf, &self.names)
    }

    fn verify_chain(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.strict.verify_client_cert(
            leaf,
            &issuers[..issuers.len().min(self.max_intermediates)],
            now,
        )
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.mode == ClientAuthMode::Valid
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.strict.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match self.mode {
            ClientAuthMode::Nothing => Ok(ClientCertVerified::assertion()),
            _ => self.verify_chain(leaf, issuers, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
