use std::time::Duration;

/// How long we go on reading from a client that we have answered early. Many clients miss a reply
/// if their upload is cut.
pub(super) const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Limits {
    pub max_head_size: usize,
    /// Per HTTP/2 client connection.
    pub max_streams: u32,
    pub handshake_timeout: Duration,
    /// From a head's first byte to its last.
    pub head_timeout: Duration,
    /// For a client that has stopped reading a reply, or sending a body that a backend waits for.
    pub stall_timeout: Duration,
    /// For a connection with no request on it. Longer than cloud load balancers' 600 seconds, so
    /// that they close first and never send on a connection that we are closing.
    pub keep_alive_timeout: Duration,
    pub connect_timeout: Duration,
    /// From the last byte that a backend took to the head of its reply.
    pub reply_timeout: Duration,
    /// For a stream or tunnel that is silent in both directions.
    pub stream_idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_head_size: 64 * 1024,
            max_streams: 128,
            handshake_timeout: Duration::from_secs(10),
            head_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(60),
            keep_alive_timeout: Duration::from_secs(620),
            connect_timeout: Duration::from_secs(5),
            reply_timeout: Duration::from_secs(60),
            stream_idle_timeout: Duration::from_secs(3600),
        }
    }
}
