//! TLS towards clients.

use std::fmt;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider, sign};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::StartError;
use crate::model::TlsVersion;
use crate::table::SharedTable;
use rustls::version::{TLS12, TLS13};

/// One for all workers, so that a session begun on any of them resumes on the others.
pub(super) fn acceptor(
    table: SharedTable,
    min_version: TlsVersion,
) -> Result<TlsAcceptor, StartError> {
    let versions: &[_] = match min_version {
        TlsVersion::V1_2 => &[&TLS13, &TLS12],
        TlsVersion::V1_3 => &[&TLS13],
    };
    let configure = || -> Result<ServerConfig, Box<dyn std::error::Error>> {
        let resolver = FromTable {
            table,
            last_resort: self_signed()?,
        };
        let mut config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_protocol_versions(versions)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(resolver));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        config.ticketer = Ticketer::new()?;
        Ok(config)
    };
    configure()
        .map(|config| Arc::new(config).into())
        .map_err(|error| StartError::Tls(error.to_string()))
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
