use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::{connect_tls, soon, tls_client};

pub(crate) type Body = BoxBody<Bytes, std::io::Error>;

pub(crate) fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed()
}

/// A body of unknown length, which ends when its feeder is dropped.
pub(crate) fn streaming() -> (BodySender, Body) {
    let (sender, mut frames) = mpsc::channel(1);
    let frames = futures_util::stream::poll_fn(move |cx| frames.poll_recv(cx));
    (BodySender(sender), StreamBody::new(frames).boxed())
}

pub(crate) struct BodySender(mpsc::Sender<std::io::Result<Frame<Bytes>>>);

impl BodySender {
    /// Returns whether the peer is still reading.
    pub(crate) async fn data(&self, data: impl Into<Bytes>) -> bool {
        self.0.send(Ok(Frame::data(data.into()))).await.is_ok()
    }

    pub(crate) async fn trailer(self, name: &'static str, value: &str) {
        let trailers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        self.0.send(Ok(Frame::trailers(trailers))).await.unwrap();
    }

    pub(crate) async fn fail(self) {
        self.0
            .send(Err(std::io::Error::other("cut")))
            .await
            .unwrap();
    }
}

/// One connection, spoken by hyper.
pub(crate) enum Client {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    pub(crate) async fn http1(address: SocketAddr) -> Self {
        Self::over(connect(address).await, false).await
    }

    pub(crate) async fn h2c(address: SocketAddr) -> Self {
        Self::over(connect(address).await, true).await
    }

    pub(crate) async fn tls(address: SocketAddr, protocol: &str) -> Self {
        let stream = connect_tls(address, "app.test", &tls_client(&[protocol])).await;
        assert_eq!(
            stream.get_ref().1.alpn_protocol(),
            Some(protocol.as_bytes())
        );
        Self::over(stream, protocol == "h2").await
    }

    pub(crate) async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        is_http2: bool,
    ) -> Self {
        if is_http2 {
            let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                .max_header_list_size(1 << 20)
                .handshake(TokioIo::new(stream))
                .await
                .unwrap();
            tokio::spawn(connection);
            Self::Http2(sender)
        } else {
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
            tokio::spawn(connection);
            Self::Http1(sender)
        }
    }

    /// Another handle on the same HTTP/2 connection.
    pub(crate) fn share(&self) -> Self {
        let Self::Http2(sender) = self else {
            panic!("HTTP/1.1 takes one request at a time")
        };
        Self::Http2(sender.clone())
    }

    pub(crate) fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }

    pub(crate) async fn get(&mut self, target: &str) -> FullResponse {
        self.fetch(Request::get(target).body(body("")).unwrap())
            .await
    }

    pub(crate) async fn post(&mut self, target: &str, content: impl Into<Bytes>) -> FullResponse {
        self.fetch(Request::post(target).body(body(content)).unwrap())
            .await
    }

    pub(crate) async fn fetch(&mut self, request: Request<Body>) -> FullResponse {
        FullResponse::read(self.send(request).await.unwrap())
            .await
            .unwrap()
    }

    /// Sends to `app.test`, unless the request names a host. Returns when the response headers arrive.
    pub(crate) async fn send(
        &mut self,
        mut request: Request<Body>,
    ) -> hyper::Result<Response<Incoming>> {
        soon("a response", async {
            match self {
                Self::Http1(sender) => {
                    request
                        .headers_mut()
                        .entry("host")
                        .or_insert("app.test".parse().unwrap());
                    sender.ready().await?;
                    sender.send_request(request).await
                }
                Self::Http2(sender) => {
                    if request.uri().authority().is_none() {
                        *request.uri_mut() =
                            format!("http://app.test{}", request.uri()).parse().unwrap();
                    }
                    *request.version_mut() = Version::HTTP_2;
                    sender.send_request(request).await
                }
            }
        })
        .await
    }
}

pub(super) async fn connect(address: SocketAddr) -> TcpStream {
    let tcp = TcpStream::connect(address).await.unwrap();
    tcp.set_nodelay(true).unwrap();
    tcp
}

#[derive(Debug)]
pub(crate) struct FullResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trailers: HeaderMap,
}

impl FullResponse {
    pub(crate) async fn read(response: Response<Incoming>) -> hyper::Result<Self> {
        let (head, body) = response.into_parts();
        let body = soon("a body", body.collect()).await?;
        let trailers = body.trailers().cloned().unwrap_or_default();
        Ok(Self {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.to_bytes(),
            trailers,
        })
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub(crate) fn header(&self, name: &str) -> &str {
        let value = self
            .headers
            .get(name)
            .unwrap_or_else(|| panic!("no {name} in {self:?}"));
        value.to_str().unwrap()
    }

    /// The values that an echoing backend got for a request header.
    pub(crate) fn saw(&self, name: &str) -> Vec<&str> {
        self.headers
            .get_all(format!("saw-{name}"))
            .iter()
            .map(|value| value.to_str().unwrap())
            .collect()
    }
}
