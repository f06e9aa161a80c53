//! The admin port. It has a thread of its own, so that neither traffic nor a long translation
//! can make a probe fail.

mod api;
mod envoy;
mod pulse;
mod reserve;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::model::Networks;
use crate::telemetry::Metrics;
use crate::wire::proxy_protocol;
pub(crate) use envoy::{DrainOrder, EnvoyPaths};
use pulse::Pulse;
use reserve::{ReservedListener, is_exhaustion};

const MAX_CONNECTIONS: usize = 256;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
const ERROR_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Starting,
    Ready,
    Leaving,
}

pub(crate) struct Admin {
    stage: watch::Sender<Stage>,
    metrics: Arc<Metrics>,
    pulse: Pulse,
    /// Their health checks may come with a PROXY header or without.
    load_balancers: Networks,
    envoy: Option<EnvoyPaths>,
}

impl Admin {
    pub(crate) fn new(
        metrics: Arc<Metrics>,
        load_balancers: Networks,
        envoy: Option<EnvoyPaths>,
    ) -> Arc<Self> {
        Arc::new(Self {
            stage: watch::Sender::new(Stage::Starting),
            metrics,
            pulse: Pulse::default(),
            load_balancers,
            envoy,
        })
    }

    /// Gives the one before.
    pub(crate) fn set_stage(&self, stage: Stage) -> Stage {
        self.stage.send_replace(stage)
    }

    /// Serves until the process ends.
    pub(crate) fn listen(self: &Arc<Self>, address: SocketAddr) -> io::Result<SocketAddr> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _context = runtime.enter();
            Arc::new(ReservedListener::new(TcpListener::from_std(listener)?))
        };
        let serving = self.clone().serve(listener);
        std::thread::Builder::new()
            .name("admin".into())
            .spawn(move || runtime.block_on(serving))?;
        Ok(address)
    }

    async fn serve(self: Arc<Self>, listener: Arc<ReservedListener>) {
        let admin = self.clone();
        tokio::spawn(async move { admin.pulse.watch(&admin.metrics.workers).await });
        let mut open = VecDeque::<JoinHandle<_>>::new();
        loop {
            let (socket, peer) = match poll_fn(|cx| listener.poll_accept(cx)).await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tokio::time::sleep(ERROR_PAUSE).await;
                    // Connections that outlasted the pause are using up the reserve.
                    open.retain(|task| !task.is_finished());
                    if is_exhaustion(&error)
                        && let Some(oldest) = open.pop_front()
                    {
                        oldest.abort();
                        let _ = oldest.await;
                    }
                    continue;
                }
            };
            let (connection, listener) = (
                self.clone().serve_connection(socket, peer),
                listener.clone(),
            );
            open.retain(|task| !task.is_finished());
            open.push_back(tokio::spawn(async move {
                let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
                listener.refill();
            }));
            // The oldest gives way, so that silent connections cannot keep a probe out.
            if open.len() > MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        mut socket: TcpStream,
        peer: SocketAddr,
    ) -> Option<()> {
        if self.load_balancers.contains(peer.ip()) && proxy_protocol::is_next(&socket).await {
            proxy_protocol::read(&mut socket).await.ok()?;
        }
        let service = service_fn(|request| {
            std::future::ready(Ok::<_, Infallible>(self.answer(&request, peer)))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .keep_alive(false)
            .serve_connection(TokioIo::new(socket), service);
        connection.await.ok()
    }

    fn answer<B>(&self, request: &Request<B>, peer: SocketAddr) -> Response<String> {
        let stage = *self.stage.borrow();
        if let Some(envoy) = &self.envoy
            && let Some(response) = envoy.answer(request, stage, &self.metrics)
        {
            return response;
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return allowing_only("GET, HEAD", "the admin port is read-only\n");
        }
        match request.uri().path() {
            // Workers end one by one as we drain.
            "/healthz" if stage == Stage::Ready && !self.pulse.is_healthy() => {
                text(StatusCode::INTERNAL_SERVER_ERROR, "a worker is stuck\n")
            }
            "/healthz" => text(StatusCode::OK, "ok\n"),
            "/readyz" if stage == Stage::Ready => text(StatusCode::OK, "ready\n"),
            "/readyz" if stage == Stage::Leaving => {
                text(StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
            }
            "/readyz"
                if self
                    .metrics
                    .control
                    .is_held_back
                    .load(std::sync::atomic::Ordering::Relaxed) =>
            {
                text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the controller's ConfigMap cannot be honoured; see the log\n",
                )
            }
            "/readyz" => text(
                StatusCode::SERVICE_UNAVAILABLE,
                "waiting for the first sync\n",
            ),
            "/metrics" => metrics_page(self.metrics.to_prometheus()),
            path if let Some(receipt) = path.strip_prefix("/readyz/knative/") => {
                match self.metrics.control.served().receipts.contains(receipt) {
                    true => text(StatusCode::OK, "served\n"),
                    false => text(StatusCode::SERVICE_UNAVAILABLE, "not served\n"),
                }
            }
            path if path.starts_with("/api/") && !api::is_local(request, peer) => text(
                StatusCode::FORBIDDEN,
                "/api answers only on loopback; try kubectl port-forward\n",
            ),
            "/api/status" => api::status(&self.metrics.control),
            _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n"),
        }
    }
}

fn metrics_page(body: String) -> Response<String> {
    let mut response = Response::new(body);
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
    );
    response
}

fn allowing_only(methods: &'static str, body: &str) -> Response<String> {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, body);
    response
        .headers_mut()
        .insert(ALLOW, HeaderValue::from_static(methods));
    response
}

fn text(status: StatusCode, body: &str) -> Response<String> {
    let mut response = Response::new(body.to_owned());
    *response.status_mut() = status;
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response
}
