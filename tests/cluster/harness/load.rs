//! Clients that keep sending while a test changes the cluster. None repeats a request that failed.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use h2::client::ResponseFuture;
use http::{Method, Request};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::client::{Client, DEADLINE, FullResponse, connect, get};

/// Between a client's requests, to leave the cluster some of a small machine.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Load {
    host: &'static str,
    path: &'static str,
    clients: JoinSet<BTreeSet<String>>,
    is_stopped: Arc<AtomicBool>,
}

/// One client's view of the load.
struct Run {
    host: &'static str,
    path: &'static str,
    backends: BTreeSet<String>,
    is_stopped: Arc<AtomicBool>,
}

impl Load {
    pub(crate) fn new(host: &'static str) -> Self {
        Self {
            host,
            path: "/",
            clients: JoinSet::new(),
            is_stopped: Arc::default(),
        }
    }

    pub(crate) fn at(self, path: &'static str) -> Self {
        Self { path, ..self }
    }

    /// Adds a client whose HTTP/1.1 connection must last.
    pub(crate) fn on_one_connection(&mut self, address: SocketAddr, method: Method) {
        let body = if method == Method::POST { "order" } else { "" };
        let mut run = self.run();
        self.clients.spawn(async move {
            let mut client = Client::connect(address).await.unwrap();
            while run.is_running().await {
                let request = Request::builder()
                    .method(&method)
                    .uri(run.path)
                    .header("host", run.host);
                run.record(&client.send(request, body).await.expect("one connection"));
            }
            run.backends
        });
    }

    /// Adds a client that keeps each HTTP/1.1 connection until a response says to close it.
    pub(crate) fn add_keep_alive_client(&mut self, address: SocketAddr) {
        let mut run = self.run();
        self.clients.spawn(async move {
            let mut client = Client::connect(address).await.unwrap();
            while run.is_running().await {
                let response = client.get(run.host, run.path).await.expect("keep-alive");
                run.record(&response);
                if (response.headers.get("connection")).is_some_and(|value| value == "close") {
                    client = Client::connect(address).await.unwrap();
                }
            }
            run.backends
        });
    }

    pub(crate) fn on_new_connections(&mut self, address: SocketAddr) {
        let mut run = self.run();
        self.clients.spawn(async move {
            while run.is_running().await {
                run.record(
                    &get(address, run.host, run.path)
                        .await
                        .expect("a new connection"),
                );
            }
            run.backends
        });
    }

    /// Adds a client that keeps each HTTP/2 connection until a graceful GOAWAY.
    pub(crate) fn over_http2(&mut self, address: SocketAddr) {
        let mut run = self.run();
        self.clients.spawn(async move {
            while run.is_running().await {
                run.use_http2_connection(address).await;
            }
            run.backends
        });
    }

    /// The backend pods that answered. Fails if any request did.
    pub(crate) async fn stop(self) -> BTreeSet<String> {
        self.is_stopped.store(true, Ordering::Relaxed);
        let clients = self.clients.join_all().await;
        let were_answered = clients.iter().all(|backends| !backends.is_empty());
        assert!(were_answered, "a client sent nothing");
        clients.into_iter().flatten().collect()
    }

    fn run(&self) -> Run {
        Run {
            host: self.host,
            path: self.path,
            backends: BTreeSet::new(),
            is_stopped: self.is_stopped.clone(),
        }
    }
}

impl Run {
    async fn is_running(&self) -> bool {
        sleep(PAUSE).await;
        !self.is_stopped.load(Ordering::Relaxed)
    }

    fn record(&mut self, response: &FullResponse) {
        assert_eq!(response.status, 200, "{response:?}");
        self.backends.insert(response.seen["pod"].to_string());
    }

    async fn use_http2_connection(&mut self, address: SocketAddr) {
        let socket = connect(address).await.unwrap();
        let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
        let connection = tokio::spawn(connection);
        let uri = format!("http://{}{}", self.host, self.path);
        let mut exchange = async || {
            std::future::poll_fn(|cx| client.poll_ready(cx)).await?;
            let request = Request::get(&uri).body(()).unwrap();
            let (pending, _) = client.send_request(request, true)?;
            timeout(DEADLINE, read_response(pending)).await.unwrap()
        };
        // Even a draining replica must send one response on a new connection.
        self.record(&exchange().await.expect("a new HTTP/2 connection"));
        while self.is_running().await {
            match exchange().await {
                Ok(response) => self.record(&response),
                // RFC 9113, section 8.7: this request was not processed.
                Err(error) if is_graceful_goaway(&error) => break,
                Err(error) => panic!("HTTP/2: {error:?}"),
            }
        }
        connection.abort();
    }
}

async fn read_response(pending: ResponseFuture) -> Result<FullResponse, h2::Error> {
    let (head, mut body) = pending.await?.into_parts();
    let mut bytes = Vec::new();
    while let Some(data) = body.data().await {
        let data = data.expect("the rest of an HTTP/2 response");
        body.flow_control().release_capacity(data.len())?;
        bytes.extend(data);
    }
    Ok(FullResponse::new(head, &bytes))
}

fn is_graceful_goaway(error: &h2::Error) -> bool {
    error.is_go_away() && error.is_remote() && error.reason() == Some(h2::Reason::NO_ERROR)
}
