//! An HTTP client for our own calls, such as to a trace collector. Traffic never passes here.

use std::error::Error;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::client::WantsClientCert;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

pub(crate) struct HttpClient(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

pub(crate) struct HttpResponse {
    pub(crate) status: StatusCode,
    /// The response's headers and trailers.
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl HttpClient {
    pub(crate) fn new(tls: ClientConfig, speaks_http2: bool) -> Self {
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        let connector = match speaks_http2 {
            true => connector.enable_http2().build(),
            false => connector.enable_http1().build(),
        };
        let mut client = Client::builder(TokioExecutor::new());
        Self(
            client
                .http2_only(speaks_http2)
                .pool_timer(TokioTimer::new())
                .build(connector),
        )
    }

    /// An HTTP/1.1 client for `url` that trusts the system's CAs.
    pub(crate) fn of(url: &Uri) -> Self {
        Self::new(trusting(system_roots(url)).with_no_client_auth(), false)
    }

    /// There is no timeout, so the caller must set its own.
    pub(crate) async fn call(
        &self,
        request: Request<Bytes>,
        max_size: usize,
    ) -> Result<HttpResponse, String> {
        let response = self.0.request(request.map(Full::new)).await;
        let (head, body) = response.map_err(|error| root_cause(&error))?.into_parts();
        let body = Limited::new(body, max_size).collect().await;
        let body = body.map_err(|error| root_cause(&*error))?;
        let mut headers = head.headers;
        headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(HttpResponse {
            status: head.status,
            headers,
            body: body.to_bytes(),
        })
    }
}

pub(crate) fn trusting(roots: RootCertStore) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider has suites for them")
        .with_root_certificates(roots)
}

/// Loading the system's CAs is slow, so they are loaded only for an HTTPS URL.
pub(crate) fn system_roots(url: &Uri) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    if url.scheme() == Some(&http::uri::Scheme::HTTPS) {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    roots
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
