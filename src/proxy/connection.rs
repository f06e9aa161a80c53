//! A client's connection, up to the point where its protocol is known.

use std::net::IpAddr;
use std::rc::Rc;

use bytes::BytesMut;
use http::HeaderValue;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::accept::Arrival;
use super::worker::{LocalListener, Worker};
use super::{Limits, http1, http2, identity, stream};
use crate::upstream::is_issued_for_one_of;
use crate::wire::{Error, Socket, proxy_protocol};

/// What the requests on one connection have in common. The connection counts as open while this lives.
pub(super) struct Client {
    pub(super) worker: Rc<Worker>,
    listener: usize,
    /// The IP address, ready to go in a header.
    pub(super) address: HeaderValue,
    /// It is a proxy whose forwarded headers we believe.
    pub(super) is_trusted: bool,
    /// Its verified certificate, ready to go in a header.
    pub(super) identity: Option<Box<HeaderValue>>,
}

impl Client {
    fn set_address(&mut self, address: IpAddr) {
        self.address = address
            .to_string()
            .try_into()
            .expect("an IP address is ASCII");
        self.is_trusted = self.listener().peers.trusted_proxies.contains(address);
    }

    pub(super) fn listener(&self) -> &LocalListener {
        &self.worker.listeners[self.listener]
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.listener().limits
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
    let mut client = Client {
        worker: worker.clone(),
        listener,
        address: HeaderValue::from_static(""),
        is_trusted: false,
        identity: None,
    };
    client.set_address(peer.ip().to_canonical());
    if client
        .listener()
        .peers
        .proxy_protocol_from
        .contains(peer.ip())
    {
        tokio::task::spawn_local(read_proxy_header(client, tcp));
    } else {
        begin(client, tcp);
    }
}

async fn read_proxy_header(mut client: Client, mut tcp: TcpStream) {
    let header = timeout(
        client.limits().handshake_timeout,
        proxy_protocol::read(&mut tcp),
    )
    .await;
    match header.unwrap_or(Err(Error::Malformed("the PROXY header came too slowly"))) {
        Ok(address) => {
            if let Some(address) = address {
                client.set_address(address);
            }
            begin(client, tcp);
        }
        Err(Error::Malformed(fault)) => {
            client.worker.metrics().bad_proxy_headers.add(1);
            tracing::debug!("refused a connection from {:?}: {fault}", client.address);
        }
        // A health check that only connects.
        Err(_) => {}
    }
}

fn begin(client: Client, tcp: TcpStream) {
    // Each stage is a task of its own, so that an idle connection does not carry the largest.
    match client.is_tls() {
        false => serve(client, Socket::Plain(tcp)),
        true => drop(tokio::task::spawn_local(handshake(client, tcp))),
    }
}

fn serve(client: Client, socket: Socket) {
    if !client.listener().is_http {
        stream::spawn(client, socket);
    } else if socket.negotiated_http2() {
        http2::spawn(client, socket, BytesMut::new());
    } else {
        http1::spawn(client, socket);
    }
}

async fn handshake(mut client: Client, tcp: TcpStream) {
    let listener = client.listener();
    let policy = listener.table.borrow_mut().load().clients.clone();
    let Some(acceptor) = listener.tls.as_ref().and_then(|tls| tls.acceptor(&policy)) else {
        return failed(&client, &"no authority is trusted");
    };
    let stream = match timeout(client.limits().handshake_timeout, acceptor.accept(tcp)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return failed(&client, &error),
        Err(elapsed) => return failed(&client, &elapsed),
    };
    if let Some(([leaf, ..], policy)) = stream.get_ref().1.peer_certificates().zip(policy) {
        if !policy.names.is_empty() && !is_issued_for_one_of(leaf, &policy.names) {
            return failed(&client, &"its certificate is for another name");
        }
        client.identity = identity::describe(leaf).map(Box::new);
    }
    serve(client, Socket::tls(stream));
}

fn failed(client: &Client, cause: &dyn std::fmt::Display) {
    client.worker.metrics().failed_handshakes.add(1);
    tracing::debug!("TLS handshake with {:?} failed: {cause}", client.address);
}
