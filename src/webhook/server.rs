//! HTTP/1.1 over TLS for the API server, with a bound on everything that a peer controls.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::{ALLOW, CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SetOnce};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{Injector, ServingCertificate, review, validator};
use crate::control::Admission;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// The API server takes objects of up to 3 MiB, and a review of an update holds two.
const MAX_BODY_BYTES: usize = 7 << 20;
const MAX_BYTES_OF_ALL_BODIES: usize = 32 << 20;
/// The limit for a handshake, for reading a body, and for requests in flight at shutdown.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than Go's 90 s, so that the API server closes first and never posts to a dead socket.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const ERROR_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    identity: ServingCertificate,
    injector: Injector,
    admission: Option<Arc<Admission>>,
    body_bytes: Semaphore,
    is_draining: AtomicBool,
    closed: SetOnce<()>,
}

type HttpError = (StatusCode, String);

impl Server {
    pub(crate) fn new(
        identity: ServingCertificate,
        injector: Injector,
        admission: Option<Arc<Admission>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            identity,
            injector,
            admission,
            body_bytes: Semaphore::new(MAX_BYTES_OF_ALL_BODIES),
            is_draining: AtomicBool::new(false),
            closed: SetOnce::new(),
        })
    }

    /// From now on `/readyz` fails, and each response closes its connection.
    pub(crate) fn announce_shutdown(&self) {
        self.is_draining.store(true, Relaxed);
    }

    /// Accepts until `stop`, then lets the requests in flight finish.
    pub(crate) async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) {
        let mut open = VecDeque::new();
        tokio::select! {
            () = self.accept(listener, &mut open) => {}
            () = self.identity.follow() => {}
            () = stop => {}
        }
        let _ = self.closed.set(());
        let finished = async {
            for connection in open {
                let _ = connection.await;
            }
        };
        if timeout(STEP_TIMEOUT, finished).await.is_err() {
            warn!("closing the connections that are still open after {STEP_TIMEOUT:?}");
        }
    }

    async fn accept(self: &Arc<Self>, listener: TcpListener, open: &mut VecDeque<JoinHandle<()>>) {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                sleep(ERROR_PAUSE).await;
                continue;
            };
            open.retain(|task| !task.is_finished());
            open.push_back(tokio::spawn(self.clone().serve_connection(socket)));
            // The oldest connection is closed, so that idle connections cannot block the API
            // server.
            if open.len() > MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        let stream = match timeout(STEP_TIMEOUT, self.identity.acceptor().accept(socket)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return debug!(%error, "a TLS handshake failed"),
            Err(_) => return,
        };
        let service = service_fn(async |request| Ok::<_, Infallible>(self.respond(request).await));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        tokio::select! {
            _ = &mut connection => return,
            _ = self.closed.wait() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<String> {
        let text = |status, text: &str| (status, "text/plain; charset=utf-8", format!("{text}\n"));
        let is_waiting = self
            .admission
            .as_ref()
            .is_some_and(|admission| !admission.is_ready());
        let (status, content_type, body) = match request.uri().path() {
            "/validate" if self.admission.is_none() => {
                text(StatusCode::NOT_FOUND, "start the webhook with --validate")
            }
            "/validate" | "/readyz" if is_waiting => text(
                StatusCode::SERVICE_UNAVAILABLE,
                "waiting for the first sync",
            ),
            "/inject" | "/validate" if request.method() == Method::POST => {
                match self.review(request).await {
                    Ok(review) => (StatusCode::OK, "application/json", review),
                    Err((status, cause)) => text(status, &cause),
                }
            }
            "/inject" | "/validate" => {
                text(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview")
            }
            "/readyz" if self.is_draining.load(Relaxed) => {
                text(StatusCode::SERVICE_UNAVAILABLE, "shutting down")
            }
            "/healthz" | "/readyz" => text(StatusCode::OK, "ok"),
            _ => text(
                StatusCode::NOT_FOUND,
                "try /inject, /validate, /healthz or /readyz",
            ),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if status == StatusCode::METHOD_NOT_ALLOWED {
            headers.insert(ALLOW, HeaderValue::from_static("POST"));
        }
        if self.is_draining.load(Relaxed) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn review(&self, request: Request<Incoming>) -> Result<String, HttpError> {
        let admission = self
            .admission
            .as_deref()
            .filter(|_| request.uri().path() == "/validate");
        let body = timeout(STEP_TIMEOUT, self.read(request.into_body())).await;
        let body = body.map_err(|_| {
            (
                StatusCode::REQUEST_TIMEOUT,
                "timed out reading the body".into(),
            )
        })??;
        let review = review::handle(&body, |request| match admission {
            Some(admission) => validator::admit(request, admission),
            None => self.injector.admit(request),
        });
        let review = review.map_err(|cause| (StatusCode::BAD_REQUEST, cause))?;
        Ok(review.to_string())
    }

    async fn read(&self, mut body: Incoming) -> Result<Vec<u8>, HttpError> {
        let busy = |_| {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "too many bodies at once".into(),
            )
        };
        let (mut bytes, mut share) = (
            Vec::new(),
            self.body_bytes.try_acquire_many(0).map_err(busy)?,
        );
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64) > MAX_BODY_BYTES as u64 {
                let cause = format!("the body is over {MAX_BODY_BYTES} bytes");
                return Err((StatusCode::PAYLOAD_TOO_LARGE, cause));
            }
            let Some(frame) = body.frame().await else {
                return Ok(bytes);
            };
            let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
            let data = frame.into_data().unwrap_or_default();
            share.merge(
                self.body_bytes
                    .try_acquire_many(data.len() as u32)
                    .map_err(busy)?,
            );
            bytes.extend_from_slice(&data);
        }
    }
}
