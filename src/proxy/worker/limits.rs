use std::time::Duration;

use crate::model::ClientLimits;

/// How long we go on reading from a client that we have answered early. Many clients miss a reply
/// if their upload is cut.
pub(crate) const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Limits {
    pub max_connections: u64,
    pub max_head_size: usize,
    /// Per HTTP/2 client connection.
    pub max_streams: u32,
    /// Streams that such a client has opened and cancelled before we could take them up.
    pub max_resets: usize,
    pub handshake_timeout: Duration,
    /// From a head's first byte to its last.
    pub head_timeout: Duration,
    /// For a client that has stopped reading a reply, or sending a body that a backend waits for.
    pub stall_timeout: Duration,
    /// For a connection with no request on it.
    pub keep_alive_timeout: Duration,
    pub connect_timeout: Duration,
    /// From the last byte that a backend took to the head of its reply.
    pub reply_timeout: Duration,
    /// For a stream or tunnel that is silent in both directions.
    pub stream_idle_timeout: Duration,
}

impl Limits {
    pub(crate) fn with(&self, own: ClientLimits) -> Self {
        Self {
            max_head_size: own.max_head_size.unwrap_or(self.max_head_size),
            max_streams: own.max_streams.unwrap_or(self.max_streams),
            max_resets: own.max_streams.map_or(self.max_resets, |max| max as usize),
            head_timeout: own.head_timeout.unwrap_or(self.head_timeout),
            keep_alive_timeout: own.keep_alive_timeout.unwrap_or(self.keep_alive_timeout),
            ..*self
        }
    }
}
