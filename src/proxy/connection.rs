//! A client's connection, up to the point where its protocol is known.

use std::rc::Rc;

use bytes::BytesMut;
use http::HeaderValue;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::accept::Arrival;
use super::worker::{LocalListener, Worker};
use super::{http1, http2};
use crate::wire::Socket;

/// What the requests on one connection have in common. The connection counts as open while this lives.
pub(super) struct Client {
    pub(super) worker: Rc<Worker>,
    listener: usize,
    /// The IP address, ready to go in a header.
    pub(super) address: HeaderValue,
}

impl Client {
    pub(super) fn listener(&self) -> &LocalListener {
        &self.worker.listeners[self.listener]
    }

    pub(super) fn is_tls(&self) -> bool {
        self.listener().tls.is_some()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.worker.connection_ended();
    }
}

pub(super) fn spawn(worker: &Rc<Worker>, tcp: TcpStream, Arrival { peer, listener }: Arrival) {
    worker.metrics().connections.add(1);
    let address = peer
        .ip()
        .to_canonical()
        .to_string()
        .try_into()
        .expect("an IP address is ASCII");
    let client = Client {
        worker: worker.clone(),
        listener,
        address,
    };

    // Each stage is a task of its own, so that an idle connection does not carry the largest.
    match client.listener().tls.clone() {
        None => http1::spawn(client, Socket::Plain(tcp)),
        Some(acceptor) => drop(tokio::task::spawn_local(handshake(client, acceptor, tcp))),
    }
}

async fn handshake(client: Client, acceptor: TlsAcceptor, tcp: TcpStream) {
    match timeout(client.worker.limits.handshake_timeout, acceptor.accept(tcp)).await {
        Ok(Ok(stream)) => match Socket::tls(stream) {
            socket if socket.negotiated_http2() => http2::spawn(client, socket, BytesMut::new()),
            socket => http1::spawn(client, socket),
        },
        Ok(Err(error)) => failed(&client, &error),
        Err(elapsed) => failed(&client, &elapsed),
    }
}

fn failed(client: &Client, cause: &dyn std::error::Error) {
    client.worker.metrics().failed_handshakes.add(1);
    tracing::debug!("TLS handshake with {:?} failed: {cause}", client.address);
}
