use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use rustix::io::Errno;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::multiplexed::Multiplexed;
use super::tls::{self, Alpn};
use crate::model::{Backend, Protocol};
use crate::wire::{self, Socket};

/// Finds an endpoint that vanished without closing, within about a minute of silence.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Tcp(io::ErrorKind),
    /// No fault of the endpoint's.
    #[error("this host is out of descriptors, ports or memory")]
    Exhausted,
    #[error("the TLS handshake failed")]
    Tls,
    #[error("the HTTP/2 handshake failed: {0}")]
    Http2(wire::Error),

    #[error("timed out")]
    TimedOut,
}

pub(super) enum Dialed {
    Http1(Socket),
    Http2(Rc<Multiplexed>),
}

/// Opens connections for one pool. One deadline covers TCP, TLS and the HTTP/2 preface.
pub(super) struct Dialer {
    pub(super) protocol: Protocol,
    server_name: Option<ServerName<'static>>,
    pub(super) timeout: Duration,
}

impl Dialer {
    pub(super) fn new(backend: &Backend, timeout: Duration) -> Self {
        let service = &backend.service;
        let server_name = format!("{}.{}.svc", service.name, service.namespace)
            .try_into()
            .ok();
        Self {
            protocol: backend.protocol,
            server_name,
            timeout,
        }
    }

    pub(super) async fn dial_http1(&self, address: SocketAddr) -> Result<Socket, DialError> {
        self.in_time(self.open(address, Alpn::Http1Only)).await
    }

    pub(super) async fn dial_preferring_http2(
        &self,
        address: SocketAddr,
    ) -> Result<Dialed, DialError> {
        self.in_time(async {
            let socket = self.open(address, Alpn::Either).await?;
            if self.protocol == Protocol::Tls && !socket.negotiated_http2() {
                return Ok(Dialed::Http1(socket));
            }
            Multiplexed::handshake(socket)
                .await
                .map(Dialed::Http2)
                .map_err(DialError::Http2)
        })
        .await
    }

    async fn in_time<T>(
        &self,
        dial: impl Future<Output = Result<T, DialError>>,
    ) -> Result<T, DialError> {
        tokio::time::timeout(self.timeout, dial)
            .await
            .unwrap_or(Err(DialError::TimedOut))
    }

    async fn open(&self, address: SocketAddr, alpn: Alpn) -> Result<Socket, DialError> {
        let tcp = connect(address)
            .await
            .map_err(|error| match Errno::from_io_error(&error) {
                Some(
                    Errno::MFILE
                    | Errno::NFILE
                    | Errno::NOBUFS
                    | Errno::NOMEM
                    | Errno::ADDRNOTAVAIL,
                ) => DialError::Exhausted,
                _ => DialError::Tcp(error.kind()),
            })?;
        if self.protocol != Protocol::Tls {
            return Ok(Socket::Plain(tcp));
        }
        let server_name = self
            .server_name
            .clone()
            .unwrap_or_else(|| address.ip().into());
        tls::unverified(alpn)
            .connect(server_name, tcp)
            .await
            .map(Socket::tls)
            .map_err(|_| DialError::Tls)
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&KEEPALIVE)?;
    Ok(tcp)
}
