//! HTTP/2 on the `h2` crate.

mod body;
mod client;
mod coalesce;
mod heads;
mod server;

pub use body::{Reader, Writer};
pub use client::{ClientReader, send_request};
pub use coalesce::Coalescing;
pub use heads::HeaderBlockTracker;
pub use server::{ServerWriter, request_head};

/// What a client sends first (RFC 9113 §3.4).
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// How many bytes a peer may send on a stream before the proxy has forwarded any of them.
pub const STREAM_WINDOW: u32 = 256 * 1024;
/// The most that a stream queues for its peer.
pub const SEND_BUFFER: usize = 128 * 1024;
