use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};

use super::{Body, Identity, Raw, soon};

/// Stands in for a pod. Dropping it cuts every connection, as a killed process does.
pub(crate) struct Backend {
    pub(crate) address: SocketAddr,
    pub(super) app_protocol: Option<&'static str>,
    connections: Arc<AtomicUsize>,
    accepting: JoinHandle<()>,
}

/// Streams the request's body and trailers back, and describes the request in the response's headers.
pub(crate) async fn echo(request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let mut response = Response::builder()
        .header("echo-method", head.method.as_str())
        .header("echo-uri", head.uri.to_string())
        .header("echo-version", format!("{:?}", head.version));
    for (name, value) in &head.headers {
        response = response.header(format!("saw-{name}"), value);
        if name == "trailer" {
            response = response.header(name, value);
        }
    }
    response
        .body(body.map_err(std::io::Error::other).boxed())
        .unwrap()
}

impl Backend {
    pub(crate) async fn echo() -> Self {
        Self::new(echo).await
    }

    /// Answers every request with this text.
    pub(crate) async fn with_text(text: &'static str) -> Self {
        Self::new(move |_| async move { Response::new(super::body(text)) }).await
    }

    /// An echo for each way of reaching a backend: HTTP/1.1, h2c, and either over TLS.
    pub(crate) async fn every_echo() -> [Self; 4] {
        [
            Self::echo().await,
            Self::echo().await.h2c(),
            Self::tls(&["http/1.1"], echo).await,
            Self::tls(&["h2", "http/1.1"], echo).await,
        ]
    }

    pub(crate) async fn new<F>(
        handler: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::accepting(move |tcp| serve(tcp, handler.clone())).await
    }

    pub(crate) async fn tls<F>(
        protocols: &[&str],
        handler: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        Self::behind(
            Identity::new("backend.test").acceptor(protocols, None),
            handler,
        )
        .await
    }

    /// An echo that may demand a client certificate.
    pub(crate) async fn presenting(identity: &Identity, client_ca: Option<&Identity>) -> Self {
        Self::behind(identity.acceptor(&["h2", "http/1.1"], client_ca), echo).await
    }

    pub(crate) async fn behind<F>(
        acceptor: tokio_rustls::TlsAcceptor,
        handler: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let mut backend = Self::accepting(move |tcp| {
            let (handshake, handler) = (acceptor.accept(tcp), handler.clone());
            async move {
                if let Ok(stream) = handshake.await {
                    serve(stream, handler).await;
                }
            }
        })
        .await;
        backend.app_protocol = Some("https");
        backend
    }

    /// One whose every byte the test writes itself.
    pub(crate) async fn scripted() -> (Self, Calls) {
        let (sender, calls) = mpsc::unbounded_channel();
        (
            Self::accepting(move |tcp| {
                let _ = sender.send(tcp);
                async {}
            })
            .await,
            Calls(calls),
        )
    }

    pub(crate) async fn accepting<F>(
        on_connection: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        let accepting = tokio::spawn(async move {
            let mut serving = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                tcp.set_nodelay(true).unwrap();
                count.fetch_add(1, SeqCst);
                serving.spawn(on_connection(tcp));
            }
        });
        Self {
            address,
            app_protocol: None,
            connections,
            accepting,
        }
    }

    pub(crate) fn h2c(mut self) -> Self {
        self.app_protocol = Some("kubernetes.io/h2c");
        self
    }

    pub(crate) fn https(mut self) -> Self {
        self.app_protocol = Some("https");
        self
    }

    /// How many it has ever accepted.
    pub(crate) fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

pub(crate) struct Calls(mpsc::UnboundedReceiver<TcpStream>);

impl Calls {
    pub(crate) async fn next_socket(&mut self) -> TcpStream {
        soon("a connection to the backend", self.0.recv())
            .await
            .unwrap()
    }

    /// The next connection, and the head of its first request.
    pub(crate) async fn next(&mut self) -> (Raw, String) {
        let mut raw = Raw::new(self.next_socket().await);
        let head = raw.read_headers().await;
        (raw, head)
    }
}

async fn serve<F>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
) where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let service = service_fn(move |request| {
        let response = handler(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http2().max_header_list_size(1 << 20);
    let _ = builder
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await;
}
