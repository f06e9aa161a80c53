//! HTTP/2 (RFC 9113), for both sides of the proxy.
//!
//! A [`Session`] is the state of one connection, and does no I/O. A [`Connection`] moves bytes
//! between its session and a socket. Each request holds a reader and a writer for its stream.

mod abort;
mod client;
mod connection;
mod flood;
mod frame;
pub mod hpack;
mod message;
mod output;
mod receive;
mod send;
mod server;
mod session;
mod stream;
mod window;

pub use client::{Client, ClientReader};
pub use connection::Connection;
pub use frame::Reason;
pub use server::{IncomingRequest, ServerWriter};
pub use session::{Activity, Limits, Session, SharedSession};
pub use stream::{Reader, Writer};

/// What a client sends first (RFC 9113 §3.4).
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
