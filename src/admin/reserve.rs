//! Descriptors set aside for probes. If traffic could take them all, overload would fail the
//! liveness probe, and the restart would cut every request in flight.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

use std::task::{Context, Poll};

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpStream};

const SPARES: usize = 8;

pub(super) struct ReservedListener {
    listener: TcpListener,
    /// Copies of the listener's descriptor, which only reserve descriptor numbers.
    spares: Mutex<Vec<OwnedFd>>,
}

impl ReservedListener {
    pub(super) fn new(listener: TcpListener) -> Self {
        let spares = Mutex::default();
        let reserved = Self { listener, spares };
        reserved.refill();
        reserved
    }

    pub(super) fn poll_accept(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        let mut polled = self.listener.poll_accept(cx);
        // A worker may take the freed descriptor before we do.
        while matches!(&polled, Poll::Ready(Err(error)) if is_exhaustion(error))
            && self.spares.lock().pop().is_some()
        {
            polled = self.listener.poll_accept(cx);
        }
        // The kernel reports exhaustion even if no client is waiting, so the freed descriptor may
        // be unused.
        self.refill();
        polled
    }

    /// Call this as soon as a connection has closed, before traffic takes its descriptor.
    pub(super) fn refill(&self) {
        let mut spares = self.spares.lock();
        while spares.len() < SPARES
            && let Ok(spare) = self.listener.as_fd().try_clone_to_owned()
        {
            spares.push(spare);
        }
    }
}

pub(super) fn is_exhaustion(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::MFILE)
}
