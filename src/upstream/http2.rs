//! An HTTP/2 connection to an endpoint, shared by many requests.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use h2::client::{Connection, SendRequest};
use h2::{Ping, PingPong};
use http::uri::Scheme;
use tokio::time::{sleep, timeout};

use super::endpoint::MAX_IDLE_SWEEPS;
use crate::wire::http2::{self, Coalescing};
use crate::wire::{Error, RequestHead, Socket};

const MAX_STREAMS: u32 = 128;
const MAX_HEAD_SIZE: u32 = 64 * 1024;
/// `h2` charges up to 256 bytes for each small frame that waits for a slow client, and closes the
/// connection past this budget. The budget covers about 80 stalled streams of 20-byte messages.
const SMALL_FRAME_BUDGET: usize = 256 * 1024 * 1024;
/// gRPC servers disconnect clients that ping more often than every five minutes. TCP keepalive
/// finds a dead host sooner, but only a ping finds a dead process.
const PING_INTERVAL: Duration = Duration::from_secs(310);
const PING_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Http2Connection {
    /// Only clones of this handle send requests. A handle that has sent a request can take over
    /// that stream's waker when it is polled.
    sender: RefCell<SendRequest<Bytes>>,
    is_open: Cell<bool>,
    streams: Cell<u32>,
    max_streams: Cell<u32>,
    idle_sweeps: Cell<u8>,
}

impl Http2Connection {
    pub(super) async fn handshake(socket: Socket) -> Result<Rc<Self>, Error> {
        let socket = Coalescing::new(socket, BytesMut::new());
        socket
            .drive(pin!(Self::exchange_settings(socket.clone())))
            .await?
    }

    async fn exchange_settings(socket: Coalescing) -> Result<Rc<Self>, Error> {
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .max_header_list_size(MAX_HEAD_SIZE)
            .data_frame_budget(SMALL_FRAME_BUDGET)
            .max_send_buffer_size(http2::SEND_BUFFER)
            .initial_window_size(http2::STREAM_WINDOW)
            // The window covers all streams at once, so that slow readers cannot block other
            // streams.
            .initial_connection_window_size(http2::STREAM_WINDOW * MAX_STREAMS)
            .handshake(socket.clone())
            .await?;
        let mut pings = connection.ping_pong().ok_or(Error::Closed)?;
        // The peer's SETTINGS come before its pong, so the stream limit is known after the ping.
        tokio::select! {
            biased;
            pong = pings.ping(Ping::opaque()) => pong?,
            ended = &mut connection => return Err(ended.map_or_else(Error::from, |()| Error::Closed)),
        };
        if stream_limit(&connection) == 0 {
            return Err(Error::Malformed("it allows no streams"));
        }
        let shared = Rc::new(Self {
            sender: RefCell::new(sender),
            is_open: Cell::new(true),
            streams: Cell::new(0),
            max_streams: Cell::new(stream_limit(&connection)),
            idle_sweeps: Cell::new(0),
        });
        tokio::task::spawn_local(run(socket, connection, pings, Rc::downgrade(&shared)));
        Ok(shared)
    }

    pub(super) fn reserve(self: &Rc<Self>) -> Option<StreamSlot> {
        let has_room = self.is_open.get() && self.streams.get() < self.max_streams.get();
        has_room.then(|| {
            self.streams.update(|count| count + 1);
            self.idle_sweeps.set(0);
            StreamSlot(self.clone())
        })
    }

    pub(super) fn survives_sweep(&self) -> bool {
        if self.streams.get() == 0 {
            self.idle_sweeps.update(|sweeps| sweeps + 1);
        }
        self.idle_sweeps.get() <= MAX_IDLE_SWEEPS && self.is_open.get()
    }
}

/// Runs until the connection fails, or is dropped and has no stream left.
async fn run(
    socket: Coalescing,
    mut connection: Connection<Coalescing>,
    mut pings: PingPong,
    shared: Weak<Http2Connection>,
) {
    let frames = pin!(poll_fn(|cx| {
        let ended = Pin::new(&mut connection).poll(cx);
        if let Some(shared) = shared.upgrade() {
            shared.max_streams.set(stream_limit(&connection));
            // `poll_ready` returns an error after a GOAWAY.
            let readiness = shared.sender.borrow_mut().poll_ready(cx);
            shared.is_open.set(matches!(readiness, Poll::Ready(Ok(()))));
        }
        ended
    }));
    let keepalive = async {
        loop {
            sleep(PING_INTERVAL).await;
            if !matches!(
                timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await,
                Ok(Ok(_))
            ) {
                return;
            }
        }
    };
    tokio::select! {
        biased;
        _ = socket.drive(frames) => {}
        () = keepalive => {}
    }
    if let Some(shared) = shared.upgrade() {
        shared.is_open.set(false);
    }
}

fn stream_limit(connection: &Connection<Coalescing>) -> u32 {
    connection
        .max_concurrent_send_streams()
        .min(MAX_STREAMS as usize) as u32
}

/// Room for one stream on a connection.
pub struct StreamSlot(Rc<Http2Connection>);

impl StreamSlot {
    pub fn send_request(
        &self,
        head: &RequestHead,
        scheme: Scheme,
    ) -> Result<(http2::Writer, http2::ClientReader), Error> {
        http2::send_request(&mut self.0.sender.borrow().clone(), head, scheme)
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        self.0.streams.update(|count| count - 1);
    }
}
