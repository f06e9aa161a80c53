use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) const DEADLINE: Duration = Duration::from_secs(10);

/// One HTTP/1.1 connection.
pub(crate) struct Client(http1::SendRequest<Full<Bytes>>);

#[derive(Debug)]
pub(crate) struct FullResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    /// What the backend saw; null if the response is not the backend's.
    pub(crate) seen: Value,
}

pub(crate) struct Certificate {
    host: String,
    pair: rcgen::CertifiedKey<rcgen::KeyPair>,
    root: rcgen::Certificate,
}

pub(crate) async fn get(address: SocketAddr, host: &str, path: &str) -> Result<FullResponse> {
    Client::connect(address).await?.get(host, path).await
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        Self::over(connect(address).await?).await
    }

    pub(crate) async fn over(
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(io)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub(crate) async fn get(&mut self, host: &str, path: &str) -> Result<FullResponse> {
        self.send(Request::get(path).header("host", host), "").await
    }

    pub(crate) async fn send(
        &mut self,
        head: http::request::Builder,
        body: &'static str,
    ) -> Result<FullResponse> {
        let exchange = async {
            self.0.ready().await?;
            let (head, body) = self
                .0
                .send_request(head.body(body.into())?)
                .await?
                .into_parts();
            Ok(FullResponse::new(head, &body.collect().await?.to_bytes()))
        };
        timeout(DEADLINE, exchange).await?
    }
}

impl FullResponse {
    pub(super) fn new(head: http::response::Parts, body: &[u8]) -> Self {
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            text: String::from_utf8_lossy(body).into_owned(),
            seen: serde_json::from_slice(body).unwrap_or_default(),
        }
    }
}

impl Certificate {
    /// Self-signed, so a handshake that trusts it shows that the server holds this very one.
    pub(crate) fn new(host: &str) -> Self {
        let host = host.to_owned();
        let pair = rcgen::generate_simple_self_signed([host.clone()]).unwrap();
        let root = pair.cert.clone();
        Self { host, pair, root }
    }

    /// Returns a function that issues certificates from one new CA.
    pub(crate) fn new_ca() -> impl Fn(&str) -> Self {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        (params.distinguished_name).push(rcgen::DnType::CommonName, "Test CA");
        let key = rcgen::KeyPair::generate().unwrap();
        let root = params.self_signed(&key).unwrap();
        let issuer = rcgen::Issuer::new(params, key);
        move |host| {
            let params = rcgen::CertificateParams::new([host.to_owned()]).unwrap();
            let signing_key = rcgen::KeyPair::generate().unwrap();
            let cert = params.signed_by(&signing_key, &issuer).unwrap();
            Self {
                host: host.to_owned(),
                pair: rcgen::CertifiedKey { cert, signing_key },
                root: root.clone(),
            }
        }
    }

    pub(crate) fn root_pem(&self) -> String {
        self.root.pem()
    }

    pub(crate) fn is_presented_on(&self, stream: &TlsStream<TcpStream>) -> bool {
        stream.get_ref().1.peer_certificates().unwrap()[0] == *self.pair.cert.der()
    }

    pub(super) fn pem(&self) -> String {
        self.pair.cert.pem()
    }

    pub(super) fn key_pem(&self) -> String {
        self.pair.signing_key.serialize_pem()
    }

    pub(crate) async fn connect(
        &self,
        address: SocketAddr,
        alpn: &str,
    ) -> Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.root.der().clone())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config = config.with_no_client_auth();
        config.alpn_protocols = vec![alpn.into()];
        let (name, socket) = (self.host.clone().try_into()?, connect(address).await?);
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
        Ok(timeout(DEADLINE, handshake).await??)
    }

    /// Waits until each of `pods` presents this certificate, or until none does.
    pub(crate) async fn until_served(&self, pods: &[super::Pod], expected: bool) {
        for pod in pods {
            let is_served = async || self.connect(pod.https, "http/1.1").await.is_ok();
            super::until(
                &format!("the certificate of {}", self.host),
                expected,
                is_served,
            )
            .await;
        }
    }
}

pub(super) async fn connect(address: SocketAddr) -> Result<TcpStream> {
    Ok(timeout(DEADLINE, TcpStream::connect(address)).await??)
}
