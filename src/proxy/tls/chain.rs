//! Path validation for a client's certificate. It calls webpki directly, because rustls's verifier
//! has no way to accept X.509 version 1.

use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
    TrustAnchor, UnixTime,
};
use webpki::{CertRevocationList, EndEntityCert, Error, KeyUsage, RevocationOptionsBuilder};

use crate::model::UpgradedCertificate;

#[derive(Debug)]
pub(super) struct ChainVerifier {
    pub(super) roots: Vec<TrustAnchor<'static>>,
    pub(super) revocations: Vec<CertRevocationList<'static>>,
    pub(super) algorithms: &'static [&'static dyn SignatureVerificationAlgorithm],
}

impl ChainVerifier {
    /// Only the leaf may have version 1, because such a certificate cannot say that it is a CA.
    pub(super) fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let Some(upgraded) = UpgradedCertificate::from_v1(leaf) else {
            return self.verify_with(self.algorithms, leaf, issuers, now);
        };
        let adapters =
            Vec::from_iter(
                self.algorithms
                    .iter()
                    .map(|&algorithm| OriginalTbsVerifier {
                        algorithm,
                        tbs: &upgraded.tbs,
                        signed_tbs: upgraded.signed_tbs,
                    }),
            );
        let algorithms = Vec::from_iter(adapters.iter().map(|adapter| adapter as _));
        self.verify_with(&algorithms, &upgraded.der[..].into(), issuers, now)
    }

    fn verify_with(
        &self,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let lists = Vec::from_iter(&self.revocations);
        // If there are CRLs, the defaults require one for every certificate in the chain.
        let revocation = RevocationOptionsBuilder::new(&lists).ok();
        EndEntityCert::try_from(leaf)?
            .verify_for_usage(
                algorithms,
                &self.roots,
                issuers,
                now,
                KeyUsage::client_auth(),
                revocation.map(RevocationOptionsBuilder::build),
                None,
            )
            .map(drop)
    }
}

/// Verifies the signature of an upgraded certificate over the bytes that its issuer signed. So
/// webpki makes all of its usual checks on the certificate.
#[derive(Debug)]
struct OriginalTbsVerifier<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    tbs: &'a [u8],
    signed_tbs: &'a [u8],
}

impl SignatureVerificationAlgorithm for OriginalTbsVerifier<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let message = if message == self.tbs {
            self.signed_tbs
        } else {
            message
        };
        self.algorithm
            .verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
