//! What real clients and backends send, although a strict library would not.

mod early_errors;
mod grpc;
mod headers;
mod targets;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::harness::*;
use crate::properties::frames::frame;

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const END_STREAM_AND_HEADERS: u8 = 5;

type Fields<'a> = &'a [(&'a str, &'a [u8])];

/// A proxy between a client and a backend that both write their own bytes.
struct Pair {
    proxy: Proxy,
    is_client_http2: bool,
    received: mpsc::UnboundedReceiver<Vec<u8>>,
    _backend: Backend,
}

impl Pair {
    /// One for each pair of protocols. The backend responds with 200 and `response_fields`.
    async fn every(response_fields: Fields<'static>) -> Vec<Self> {
        let mut all = Vec::new();
        for (is_client_http2, is_backend_http2) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let (backend, received) = raw_backend(is_backend_http2, response_fields).await;
            let rewritten = route("/old/(.*)")
                .named("old")
                .host("rewrite.test")
                .annotated("nginx.ingress.kubernetes.io/rewrite-target", "/new/$1")
                .to(&backend);
            all.push(Self {
                proxy: Proxy::start(format!("{}{rewritten}", route("/").to(&backend))).await,
                is_client_http2,
                received,
                _backend: backend,
            });
        }
        all
    }

    /// Returns the headers that the backend got and that the client got, or `None` if the request
    /// was refused. The proxy does not compress HTTP/2 headers, so their text can be searched.
    async fn get(&mut self, host: &str, target: &[u8], fields: Fields<'_>) -> Option<[Vec<u8>; 2]> {
        let response = if self.is_client_http2 {
            let pseudo = [(":authority", host.as_bytes()), (":path", target)];
            let block = [&b"\x82\x86"[..], &literals(&pseudo), &literals(fields)].concat();
            let preface = gunwale::wire::http2::PREFACE;
            let request = frame(HEADERS, END_STREAM_AND_HEADERS, 1, &block);
            let mut raw = self
                .proxy
                .raw([preface, &frame(SETTINGS, 0, 0, b""), &request].concat())
                .await;
            loop {
                let header = raw.take(9).await;
                let payload = raw
                    .take(u16::from_be_bytes([header[1], header[2]]).into())
                    .await;
                match header[3] {
                    HEADERS => break payload.starts_with(b"\x88").then_some(payload)?,
                    RST_STREAM => return None,
                    _ => {}
                }
            }
        } else {
            let host = lines(&[("host", host.as_bytes())]);
            let request = [
                b"GET ",
                target,
                b" HTTP/1.1\r\n",
                &host,
                &lines(fields),
                b"\r\n",
            ];
            let head = self.proxy.raw(request.concat()).await.read_headers().await;
            head.starts_with("HTTP/1.1 200")
                .then(|| head.into_bytes())?
        };
        Some([self.received.try_recv().unwrap(), response])
    }
}

async fn raw_backend(
    is_http2: bool,
    fields: Fields<'static>,
) -> (Backend, mpsc::UnboundedReceiver<Vec<u8>>) {
    let (sender, received) = mpsc::unbounded_channel();
    let backend = Backend::accepting(move |mut tcp| {
        let sender = sender.clone();
        async move {
            let _: std::io::Result<()> = async {
                if is_http2 {
                    tcp.read_exact(&mut [0; 24]).await?;
                    tcp.write_all(&frame(SETTINGS, 0, 0, b"")).await?;
                }
                loop {
                    let mut request = Vec::new();
                    let response = if is_http2 {
                        let [_, high, low, kind] = tcp.read_u32().await?.to_be_bytes();
                        let _flags = tcp.read_u8().await?;
                        let stream = tcp.read_u32().await?;
                        request.resize(u16::from_be_bytes([high, low]).into(), 0);
                        tcp.read_exact(&mut request).await?;
                        if kind != HEADERS {
                            continue;
                        }
                        let block = [&b"\x88"[..], &literals(fields)].concat();
                        frame(HEADERS, END_STREAM_AND_HEADERS, stream, &block)
                    } else {
                        while !request.ends_with(b"\r\n\r\n") {
                            request.push(tcp.read_u8().await?);
                        }
                        [
                            &b"HTTP/1.1 200 OK\r\n"[..],
                            &lines(fields),
                            b"content-length: 0\r\n\r\n",
                        ]
                        .concat()
                    };
                    let _ = sender.send(request);
                    tcp.write_all(&response).await?;
                }
            }
            .await;
        }
    })
    .await;
    (if is_http2 { backend.h2c() } else { backend }, received)
}

fn lines(fields: Fields<'_>) -> Vec<u8> {
    let line = |&(name, value): &(&str, &[u8])| [name.as_bytes(), b": ", value, b"\r\n"].concat();
    fields.iter().flat_map(line).collect()
}

/// Encodes short fields in HPACK.
fn literals(fields: Fields<'_>) -> Vec<u8> {
    let literal = |&(name, value): &(&str, &[u8])| {
        [
            &[0, name.len() as u8],
            name.as_bytes(),
            &[value.len() as u8],
            value,
        ]
        .concat()
    };
    fields.iter().flat_map(literal).collect()
}

fn contains(whole: &[u8], part: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(whole, part.as_ref()).is_some()
}
