//! Whether a client's certificate will do.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};

use crate::model::{ClientPolicy, Demand, Name};
use crate::upstream::is_issued_for_one_of;

#[derive(Debug)]
pub(super) struct ClientCheck {
    strict: Arc<dyn ClientCertVerifier>,
    demand: Demand,
    names: Vec<Name>,
}

impl ClientCheck {
    pub(super) fn new(
        policy: &ClientPolicy,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, VerifierBuilderError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(policy.authorities.iter().map(|der| der[..].into()));
        Ok(Self {
            strict: WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?,
            demand: policy.demand,
            names: policy.names.clone(),
        })
    }

    /// After a handshake: whether the certificate is verified, or an error if it ends the connection.
    pub(super) fn vouches_for(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
    ) -> Result<bool, &'static str> {
        let has_name = self.names.is_empty() || is_issued_for_one_of(leaf, &self.names);
        match self.demand {
            Demand::Nothing => {
                let verified = self
                    .strict
                    .verify_client_cert(leaf, issuers, UnixTime::now());
                Ok(has_name && verified.is_ok())
            }
            _ if has_name => Ok(true),
            _ => Err("its certificate is for another name"),
        }
    }
}

impl ClientCertVerifier for ClientCheck {
    fn client_auth_mandatory(&self) -> bool {
        self.demand == Demand::Valid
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
        match self.demand {
            Demand::Nothing => Ok(ClientCertVerified::assertion()),
            _ => self.strict.verify_client_cert(leaf, issuers, now),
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
