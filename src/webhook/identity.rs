//! The webhook's own certificate, followed as its Secret is swapped.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

const PERIOD: Duration = Duration::from_secs(1);
/// The maximum size of a Secret.
const MAX_FILE_SIZE: u64 = 1 << 20;

pub(crate) struct ServingCertificate {
    files: [PathBuf; 2],
    config: ArcSwap<ServerConfig>,
    first: Contents,
}

type Contents = Result<[Vec<u8>; 2], String>;

impl ServingCertificate {
    pub(crate) fn load(certificate: PathBuf, key: PathBuf) -> Result<Self, String> {
        let files = [certificate, key];
        let first = read_both(&files);
        Ok(Self {
            config: ArcSwap::from_pointee(configure(&files, &first)?),
            files,
            first,
        })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.load_full().into()
    }

    /// Never returns. If the certificate and key are invalid or half written, the last good pair
    /// stays in use.
    pub(super) async fn follow(&self) {
        let mut seen = self.first.clone();
        loop {
            tokio::time::sleep(PERIOD).await;
            let contents = read_both(&self.files);
            if contents == seen {
                continue;
            }
            match configure(&self.files, &contents) {
                Ok(config) => {
                    self.config.store(config.into());
                    info!("loaded a new certificate");
                }
                Err(error) => warn!("keeping the old certificate: {error}"),
            }
            seen = contents;
        }
    }
}

fn read_both(files: &[PathBuf; 2]) -> Contents {
    let read = |path: &Path| {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_FILE_SIZE).read_to_end(&mut bytes));
        read.map(|_| bytes)
            .map_err(|error| format!("{} cannot be read: {error}", path.display()))
    };
    let [certificate, key] = files;
    Ok([read(certificate)?, read(key)?])
}

fn configure(files: &[PathBuf; 2], contents: &Contents) -> Result<ServerConfig, String> {
    let [certificate, key] = contents.as_ref()?;
    let [certificate_file, key_file] = files.each_ref().map(|path| path.display());
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(certificate)
        .map(Result::ok)
        .collect();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| format!("{certificate_file} has no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| format!("{key_file} has no PEM private key"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    (config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| format!("{certificate_file} and {key_file} are not a pair: {error}"))
}
