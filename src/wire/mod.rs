//! HTTP on sockets, for both sides of the proxy. Each hop's framing and hop-by-hop fields stay in
//! here; the layers above see messages that mean the same in HTTP/1.1 and HTTP/2.
//!
//! The fuzzers compile this folder alone, so it uses nothing else of the crate.

mod abort;
mod accept_encoding;
mod body;
mod cookies;
mod error;
mod fields;
pub mod forwarded_for;
pub mod host;
pub mod http1;
pub mod http2;
mod message;
pub mod path_ambiguity;
mod pipe;
pub mod pressure;
pub mod proxy_protocol;
mod read_ahead;
mod read_buffer;
mod socket;
mod time_slice;
mod timer;

pub use abort::Abortable;
pub use accept_encoding::{CodingPreference, accepts_coding, coding_preference};
pub use body::{
    BodyReader, BodyWriter, Frame, Relay, RelayError, ResponseReader, ResponseWriter, skip_body,
};
pub use cookies::cookies;
pub use error::{Error, describe_alert};
pub use fields::grpc_status;
pub use message::{RequestHead, ResponseHead};
pub use pipe::Piped;
pub use read_ahead::ReadAhead;
pub use socket::Socket;
pub use time_slice::TimeSlice;
pub use timer::Timer;
