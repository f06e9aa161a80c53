//! An HTTP/2 connection to an endpoint, shared by many requests.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use http::uri::Scheme;
use tokio::time::{sleep, timeout};

use super::endpoint::MAX_IDLE_SWEEPS;
use crate::wire::http2::{self, Client, Connection, Limits, Session};
use crate::wire::{Error, RequestHead, Socket};

const LIMITS: Limits = Limits {
    max_streams: 128,
    max_head_size: 64 * 1024,
    max_resets: 0,
};
/// gRPC servers disconnect clients that ping more often than every five minutes. TCP keepalive
/// finds a dead host sooner, but only a ping finds a dead process.
const PING_INTERVAL: Duration = Duration::from_secs(310);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Http2Connection {
    client: Client,
    streams: Cell<u32>,
    idle_sweeps: Cell<u8>,
}

impl Http2Connection {
    /// Waits for the backend's SETTINGS, which have its stream limit.
    pub(super) async fn handshake(socket: Socket) -> Result<Rc<Self>, Error> {
        let client = Client(Session::client(LIMITS));
        let mut connection = Connection::new(socket, client.0.clone());
        poll_fn(|cx| match connection.poll_run(cx) {
            Poll::Pending if client.0.borrow().is_established() => Poll::Ready(Ok(())),
            polled => polled.map(Err),
        })
        .await?;
        if client.max_streams() == 0 {
            return Err(Error::Malformed("it allows no streams"));
        }
        tokio::task::spawn_local(run(connection));
        Ok(Rc::new(Self {
            client,
            streams: Cell::new(0),
            idle_sweeps: Cell::new(0),
        }))
    }

    pub(super) fn reserve(self: &Rc<Self>) -> Option<StreamSlot> {
        let has_room = self.streams.get() < self.client.max_streams();
        has_room.then(|| {
            self.streams.update(|count| count + 1);
            self.idle_sweeps.set(0);
            StreamSlot(self.clone())
        })
    }

    /// Returns `None` if a stream is open.
    pub(super) fn idle_sweeps(&self) -> Option<u8> {
        (self.streams.get() == 0).then(|| self.idle_sweeps.get())
    }

    pub(super) fn survives_sweep(&self) -> bool {
        if self.streams.get() == 0 {
            self.idle_sweeps.update(|sweeps| sweeps + 1);
        }
        self.idle_sweeps.get() <= MAX_IDLE_SWEEPS && self.client.is_open()
    }
}

/// Runs until the connection fails, or is dropped and has no stream left.
async fn run(mut connection: Connection) {
    let session = connection.session.clone();
    let keepalive = async {
        loop {
            sleep(PING_INTERVAL).await;
            session.borrow_mut().ping();
            sleep(PING_TIMEOUT).await;
            if session.borrow().ack_delay() >= PING_TIMEOUT {
                return;
            }
        }
    };
    tokio::select! {
        biased;
        _ = poll_fn(|cx| connection.poll_run(cx)) => {}
        () = keepalive => return,
    }
    // A backend that has responded early may still be reading the end of an upload.
    let _ = timeout(CLOSE_TIMEOUT, connection.close()).await;
}

/// Room for one stream on a connection.
pub struct StreamSlot(Rc<Http2Connection>);

impl StreamSlot {
    pub fn send_request(
        &self,
        head: &RequestHead,
        scheme: Scheme,
    ) -> Result<(http2::Writer, http2::ClientReader), Error> {
        self.0.client.send_request(head, scheme == Scheme::HTTPS)
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        self.0.streams.update(|count| count - 1);
    }
}
