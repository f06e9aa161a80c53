//! TLS towards clients.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use rustls::crypto::aws_lc_rs::{Ticketer, default_provider, sign};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::StartError;
use crate::model::{ClientPolicy, Listener, TlsVersion};
use crate::table::SharedTable;

type Policy = Option<Arc<ClientPolicy>>;

/// One for all workers, so that a session begun on any of them resumes on the others.
pub(super) struct Terminator {
    resolver: Arc<FromTable>,
    min_version: TlsVersion,
    alpn: Vec<Vec<u8>>,
    /// Made anew for each policy, since resuming a session skips the checks.
    current: Mutex<(Policy, Option<TlsAcceptor>)>,
}

impl Terminator {
    pub(super) fn new(table: SharedTable, listener: &Listener) -> Result<Self, StartError> {
        let failed = |error: Box<dyn std::error::Error>| StartError::Tls(error.to_string());
        let last_resort = self_signed().map_err(failed)?;
        let mut terminator = Self {
            resolver: Arc::new(FromTable { table, last_resort }),
            min_version: listener.peers.tls_min_version,
            alpn: listener
                .manners
                .alpn
                .iter()
                .map(|name| name.as_bytes().to_vec())
                .collect(),
            current: Mutex::default(),
        };
        terminator.current = Mutex::new((None, Some(terminator.configure(None).map_err(failed)?)));
        Ok(terminator)
    }

    /// `None` if the policy trusts nobody.
    pub(super) fn acceptor(&self, policy: &Policy) -> Option<TlsAcceptor> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.0.as_ref().map(Arc::as_ptr) != policy.as_ref().map(Arc::as_ptr) {
            *current = (policy.clone(), self.configure(policy.as_deref()).ok());
        }
        current.1.clone()
    }

    fn configure(
        &self,
        policy: Option<&ClientPolicy>,
    ) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
        let versions: &[_] = match self.min_version {
            TlsVersion::V1_2 => &[&TLS13, &TLS12],
            TlsVersion::V1_3 => &[&TLS13],
        };
        let provider = Arc::new(default_provider());
        let verifier = match policy {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(policy) => {
                let mut roots = RootCertStore::empty();
                roots
                    .add_parsable_certificates(policy.authorities.iter().map(|der| der[..].into()));
                let builder =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                if policy.is_required {
                    builder
                } else {
                    builder.allow_unauthenticated()
                }
                .build()?
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(self.resolver.clone());
        config.alpn_protocols.clone_from(&self.alpn);
        config.ticketer = Ticketer::new()?;
        Ok(Arc::new(config).into())
    }
}

fn self_signed() -> Result<Arc<CertifiedKey>, Box<dyn std::error::Error>> {
    let key = rcgen::KeyPair::generate()?;
    let mut params = rcgen::CertificateParams::new(["gunwale.invalid".to_owned()])?;
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "Gunwale default certificate");
    let chain = vec![params.self_signed(&key)?.der().clone()];
    let key = sign::any_supported_type(&PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

struct FromTable {
    table: SharedTable,
    last_resort: Arc<CertifiedKey>,
}

impl ResolvesServerCert for FromTable {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        // rustls has put the name in lower case.
        let name = hello
            .server_name()
            .unwrap_or_default()
            .trim_end_matches('.');
        Some(
            self.table
                .load()
                .certificate(name)
                .unwrap_or(&self.last_resort)
                .clone(),
        )
    }
}

impl fmt::Debug for FromTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FromTable")
    }
}
