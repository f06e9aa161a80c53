//! A client's connection, up to the point where its protocol is known.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use bytes::BytesMut;
use http::HeaderValue;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::accept::AcceptedConnection;
use super::connection_auth::SignedIn;
use super::identity::Identity;
use super::listener::{LocalListener, SharedListener};
use super::worker::Worker;
use super::{Limits, handshake, http1, http2, stream};
use crate::model::{ClientPolicy, ListenerProtocol};
use crate::wire::http1::Connection;
use crate::wire::{Error, Socket, proxy_protocol};

/// What the requests on one connection have in common.
pub(super) struct DownstreamConnection {
    pub(super) worker: Rc<Worker>,
    pub(super) listener: Rc<LocalListener>,
    pub(super) traffic: TrafficKind,
    /// A connection counts as open while this lives.
    is_counted: bool,
    /// What it asked for in its TLS handshake, if that name had a reception.
    pub(super) server_name: Option<Box<str>>,
    pub(super) ip: IpAddr,
    /// The same, ready to go in a header.
    pub(super) address: HeaderValue,
    /// It is a proxy whose forwarded headers we believe.
    pub(super) is_trusted: bool,
    /// The certificate that it has shown.
    pub(super) identity: Option<Box<Identity>>,
    pub(super) signed_in: SignedIn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TrafficKind {
    Http,
    Bytes,
    Datagrams,
}

impl DownstreamConnection {
    pub(super) fn new(
        worker: &Rc<Worker>,
        shared_listener: &Arc<SharedListener>,
        peer: IpAddr,
    ) -> Self {
        Self::of(worker, worker.listener(shared_listener), peer)
    }

    pub(super) fn of(worker: &Rc<Worker>, listener: Rc<LocalListener>, peer: IpAddr) -> Self {
        let mut client = Self {
            worker: worker.clone(),
            traffic: match listener.protocol {
                ListenerProtocol::Http | ListenerProtocol::Https => TrafficKind::Http,
                ListenerProtocol::Tcp | ListenerProtocol::Tls => TrafficKind::Bytes,
                ListenerProtocol::Udp => TrafficKind::Datagrams,
            },
            listener,
            is_counted: false,
            server_name: None,
            ip: peer,
            address: HeaderValue::from_static(""),
            is_trusted: false,
            identity: None,
            signed_in: SignedIn::default(),
        };
        client.set_address(peer.to_canonical());
        client
    }

    /// For work that may outlast the connection.
    pub(super) fn detached(&self) -> Self {
        Self {
            worker: self.worker.clone(),
            listener: self.listener.clone(),
            is_counted: false,
            server_name: None,
            address: self.address.clone(),
            identity: None,
            signed_in: SignedIn::default(),
            ..*self
        }
    }

    fn set_address(&mut self, address: IpAddr) {
        self.ip = address;
        self.address = address
            .to_string()
            .try_into()
            .expect("an IP address is ASCII");
        self.is_trusted = self.listener().peers.trusted_proxies.contains(address);
    }

    pub(super) fn listener(&self) -> &LocalListener {
        &self.listener
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.listener().limits
    }

    pub(super) fn is_verified_by(&self, policy: &Arc<ClientPolicy>) -> bool {
        let shown = self.identity.as_ref().zip(self.listener().tls.as_ref());
        shown.is_some_and(|(identity, terminator)| identity.satisfies(policy, terminator))
    }

    pub(super) fn is_tls(&self) -> bool {
        self.listener().tls.is_some()
    }
}

impl Drop for DownstreamConnection {
    fn drop(&mut self) {
        if self.is_counted {
            self.worker.connection_ended();
        }
    }
}

pub(super) fn spawn(
    worker: &Rc<Worker>,
    tcp: TcpStream,
    AcceptedConnection {
        peer,
        shared_listener,
    }: AcceptedConnection,
) {
    worker.metrics().connections.add(1);
    let mut client = DownstreamConnection::new(worker, &shared_listener, peer.ip());
    client.is_counted = true;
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

async fn read_proxy_header(mut client: DownstreamConnection, mut tcp: TcpStream) {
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

fn begin(client: DownstreamConnection, tcp: TcpStream) {
    // Each stage is a task of its own, so that an idle connection does not carry the largest.
    match client.is_tls() {
        false => serve(client, Socket::Plain(tcp)),
        true => drop(tokio::task::spawn_local(handshake::run(client, tcp))),
    }
}

pub(super) fn serve(client: DownstreamConnection, socket: Socket) {
    if client.traffic != TrafficKind::Http {
        stream::spawn(client, Connection::new(socket));
    } else if socket.negotiated_http2() {
        http2::spawn(client, socket, BytesMut::new());
    } else {
        http1::spawn(client, socket);
    }
}
