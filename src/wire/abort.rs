//! Lets the proxy end a client's connection from outside the connection's task.

use std::time::Duration;

use socket2::SockRef;

use super::{Error, Socket};

/// An estimate of what the kernel and TLS hold for a transfer that cannot go on.
pub(super) const BLOCKED_BYTES: usize = 128 * 1024;

/// The caller wakes the connection's task, which then finds the error.
pub trait Abortable {
    /// An estimate of the data that waits for a slow client or backend, and that `shed` would free.
    fn buffered_bytes(&self) -> usize;

    /// Fails every request on the connection with this error, and ends the connection.
    fn abort(&self, cause: Error);

    /// Fails the requests that hold the buffered data.
    fn shed(&self) {
        self.abort(Error::Overloaded);
    }
}

impl Socket {
    /// Makes closing send a reset. The kernel then frees the unsent data at once.
    pub(super) fn reset_on_close(&self) {
        let _ = SockRef::from(self.tcp()).set_linger(Some(Duration::ZERO));
    }
}
