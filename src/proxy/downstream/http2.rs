//! Serves an HTTP/2 connection. Its streams run inside its task: spawning one for each would write
//! tokio's process-wide task counter on every request.

use std::convert::Infallible;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::Version;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::error::failure::Failure;
use crate::proxy::overload::connections::OpenConnection;
use crate::proxy::request;
use crate::proxy::worker::limits::LINGER;
use crate::wire::http2::{Connection, IncomingRequest, Limits, Session, SharedSession};
use crate::wire::pressure::{MEMORY, Pressure, is_memory_low};
use crate::wire::{Abortable, Error, RequestHead, Socket, Timer, skip_body};

/// How long a client without streams has to acknowledge a GOAWAY.
const GOAWAY_ACK_TIMEOUT: Duration = Duration::from_secs(2);

/// `unread` has been read from the socket already.
pub(crate) fn spawn(client: DownstreamConnection, socket: Socket, unread: BytesMut) {
    let limits = client.limits();
    let session = Session::server(Limits {
        max_streams: limits.max_streams,
        max_head_size: limits.max_head_size,
        max_resets: limits.max_resets,
    });
    let mut connection = Connection::new(socket, session);
    let is_valid = connection.feed(&unread).is_ok();
    spawn_local(async move {
        let session = connection.session.clone();
        let open = client.register(session).await;
        if is_valid {
            serve(&client, &open, &mut connection).await;
        }
        if connection
            .blocked_since()
            .is_some_and(|since| since.elapsed() >= client.limits().stall_timeout)
        {
            return;
        }
        // The end of a response may still be queued in the kernel for a slow reader.
        let aborted =
            poll_fn(|_| (open.transport.borrow().aborted).map_or(Poll::Pending, Poll::Ready));
        tokio::select! {
            biased;
            _ = timeout(client.limits().stall_timeout, connection.close()) => {}
            _ = aborted => {}
        }
    });
}

async fn serve(
    client: &DownstreamConnection,
    open: &OpenConnection<SharedSession>,
    connection: &mut Connection,
) {
    let _watching = client.listener().drain.watch().await;
    let (mut streams, limits) = (FuturesUnordered::new(), client.limits());
    let mut lifetime = ConnectionLifetime {
        client,
        timer: Timer::default(),
        last_active: Instant::now(),
        has_served: false,
        has_sent_goaway: false,
    };
    // A stream that the client has reset counts until its work has ended. Meanwhile new requests
    // wait in the session's bounded queue.
    let accept = |connection: &Connection, running: usize| {
        let has_room = running < limits.max_streams as usize;
        has_room.then(|| IncomingRequest::accept(&connection.session, limits.stall_timeout))?
    };
    let Err(cause) = poll_fn(|cx| -> Poll<Result<Infallible, Error>> {
        loop {
            if let Some(cause) = connection.session.borrow().aborted {
                return Poll::Ready(Err(cause));
            }
            let mut has_progressed = connection.poll_receive(cx)?.is_ready();
            while let Some(request) = accept(connection, streams.len()) {
                streams.push(serve_stream(client, request));
                lifetime.has_served = true;
            }
            while let Poll::Ready(Some(ended)) = streams.poll_next_unpin(cx) {
                lifetime.last_active = ended;
            }
            let _ = connection.poll_send(cx)?;
            // One turn of this task can take megabytes, so it cannot leave shedding to another task.
            if MEMORY.is_at(Pressure::Critical) && holds_too_much(&open.transport) {
                open.transport.shed();
                has_progressed = true;
            }
            // The end of a stream or a write may have made room.
            if let Some(request) = accept(connection, streams.len()) {
                streams.push(serve_stream(client, request));
                has_progressed = true;
            }
            if !has_progressed {
                let is_idle = streams.is_empty() && !connection.session.borrow().is_busy();
                open.idle_since.set(is_idle.then_some(lifetime.last_active));
                open.is_kept_alive.set(lifetime.has_served);
                return lifetime
                    .poll_end(cx, connection, streams.is_empty())
                    .map(Err);
            }
        }
    })
    .await;
    if let Error::Protocol(_) = cause {
        tracing::debug!("closed the connection from {:?}: {cause}", client.address);
    }
    // The remaining streams now fail, and are logged.
    connection.session.borrow_mut().fail(cause);
    while streams.next().await.is_some() {}
}

/// While memory is critical, a browser that loads a page still stays under the limit.
#[cold]
fn holds_too_much(session: &SharedSession) -> bool {
    let limit = if MEMORY.is_at(Pressure::Urgent) {
        1 << 20
    } else {
        3 << 20
    };
    session.buffered_bytes() > limit
}

/// Decides when to send GOAWAY, and when to stop waiting for the client.
struct ConnectionLifetime<'c> {
    client: &'c DownstreamConnection,
    timer: Timer,
    last_active: Instant,
    has_served: bool,
    has_sent_goaway: bool,
}

impl ConnectionLifetime<'_> {
    fn poll_end(
        &mut self,
        cx: &mut Context<'_>,
        connection: &Connection,
        is_idle: bool,
    ) -> Poll<Error> {
        let (drain, limits) = (&self.client.listener().drain, self.client.limits());
        let session = &mut *connection.session.borrow_mut();
        if session.is_finished() && is_idle {
            return Poll::Ready(Error::Closed);
        }
        // No other frame may interrupt a header block, so its timeout ends the whole connection.
        let stalls = [
            (!session.is_established()).then(|| self.last_active + limits.handshake_timeout),
            session
                .header_block_since()
                .map(|since| since + limits.head_timeout),
            connection
                .blocked_since()
                .map(|since| since + limits.stall_timeout),
        ];
        if let Some(deadline) = stalls.into_iter().flatten().min()
            && self.timer.poll_until(cx, deadline).is_ready()
        {
            tracing::debug!(
                "the HTTP/2 client at {:?} was too slow",
                self.client.address
            );
            return Poll::Ready(Error::Stalled);
        }
        // A client that gets a GOAWAY before its first request would only reconnect at once.
        let must_drain = drain.is_closing.get() || (drain.is_announced.get() && self.has_served);
        if self.has_sent_goaway || !must_drain {
            let limit = match self.has_sent_goaway {
                _ if !is_idle => return Poll::Pending,
                false => limits.keep_alive_timeout,
                true if session.is_busy() => limits.stall_timeout,
                true => GOAWAY_ACK_TIMEOUT,
            };
            ready!(self.timer.poll_until(cx, self.last_active + limit));
            if self.has_sent_goaway {
                return Poll::Ready(Error::Closed);
            }
        }
        session.shut_down_gracefully();
        (self.has_sent_goaway, self.last_active) = (true, Instant::now());
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Returns the time at which the response ended.
#[expect(
    clippy::manual_async_fn,
    reason = "an `async fn` would store the request twice"
)]
fn serve_stream(
    client: &DownstreamConnection,
    mut incoming: IncomingRequest,
) -> impl Future<Output = Instant> {
    async move {
        let IncomingRequest {
            head,
            body,
            response,
        } = &mut incoming;
        let ended = match head {
            Ok(head) => request::handle(client, head, body, response, &mut Timer::default()).await,
            Err((method, error)) => {
                let failure = Failure::from_client(*error);
                request::reject(client, method.clone(), Version::HTTP_2, failure, response).await
            }
        };
        // Shedding cannot see a stream that only lingers, so that stream must hold little.
        if !body.has_arrived() && !is_memory_low() {
            *head = Ok(RequestHead::default());
            Box::pin(skip_body(body, LINGER)).await;
        }
        ended
    }
}
