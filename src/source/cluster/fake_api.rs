//! An API server that a test answers by hand, for failures that a real one will not produce on
//! demand.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::watch::Watcher;
use crate::telemetry::ControlState;

type Body = BoxBody<Bytes, Infallible>;

pub(crate) struct FakeApi {
    pub(crate) client: kube::Client,
    pub(crate) state: Arc<ControlState>,
    calls: mpsc::Receiver<Call>,
}

pub(crate) struct Call {
    /// The method, a space and the target.
    pub(crate) line: String,
    pub(crate) body: Value,
    responder: oneshot::Sender<Response<Body>>,
}

impl FakeApi {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, calls) = mpsc::channel(64);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let sender = sender.clone();
                let service = hyper::service::service_fn(move |r| forward_call(r, sender.clone()));
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service));
            }
        });
        let mut config = kube::Config::new(url.parse().unwrap());
        config.root_cert = Some(Vec::new());
        Self {
            client: config.try_into().unwrap(),
            state: Arc::default(),
            calls,
        }
    }

    pub(crate) fn watcher(&self) -> Watcher {
        Watcher {
            client: self.client.clone(),
            discovery: Arc::default(),
            state: self.state.clone(),
        }
    }

    /// The next call, whose method and target must contain `text`.
    pub(crate) async fn expect(&mut self, text: &str) -> Call {
        let next = tokio::time::timeout(Duration::from_secs(30), self.calls.recv()).await;
        let call = next.ok().flatten();
        let call = call.unwrap_or_else(|| panic!("no call with {text}"));
        assert!(call.line.contains(text), "{} lacks {text}", call.line);
        call
    }
}

impl Call {
    pub(crate) fn respond(self, code: u16, body: Value) {
        self.send(code, Full::from(format!("{body}\n")).boxed());
    }

    pub(crate) fn hang(self) {
        self.send(
            200,
            StreamBody::new(futures_util::stream::pending()).boxed(),
        );
    }

    fn send(self, code: u16, body: Body) {
        let response = Response::builder().status(code).body(body).unwrap();
        assert!(self.responder.send(response).is_ok(), "the caller has gone");
    }
}

pub(crate) fn status(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "message": "refused", "code": code})
}

async fn forward_call(
    request: Request<Incoming>,
    calls: mpsc::Sender<Call>,
) -> Result<Response<Body>, Box<dyn std::error::Error + Send + Sync>> {
    let line = format!("{} {}", request.method(), request.uri());
    let body = request.into_body().collect().await?.to_bytes();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let (responder, response) = oneshot::channel();
    let call = Call {
        line,
        body,
        responder,
    };
    calls.send(call).await.map_err(|_| "the test has ended")?;
    Ok(response.await?)
}
