//! Serves an HTTP/2 connection. Its streams run inside its task: spawning one for each would write
//! tokio's process-wide task counter on every request.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::RecvStream;
use h2::server::{Builder, Connection, SendResponse};
use http::{Request, Version};
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::error::failure::Failure;
use crate::proxy::request;
use crate::proxy::worker::limits::LINGER;
use crate::wire::http2::{self, Coalescing, Reader, ServerWriter};
use crate::wire::{Socket, Timer, skip_body};

/// How long a client without streams has to acknowledge a GOAWAY.
const GOAWAY_ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// `h2` counts streams that were reset for protocol errors over a connection's whole life.
const MIN_ERROR_RESET_STREAMS: usize = 1024;

pub(crate) fn spawn(client: DownstreamConnection, socket: Socket, unread: BytesMut) {
    let limits = client.limits();
    let socket = Coalescing::new(socket, unread).tracking_header_blocks();
    let handshake = Builder::new()
        .max_concurrent_streams(limits.max_streams)
        .max_pending_accept_reset_streams(limits.max_resets)
        .max_local_error_reset_streams(Some(limits.max_resets.max(MIN_ERROR_RESET_STREAMS)))
        .max_header_list_size(limits.max_head_size as u32)
        .max_send_buffer_size(http2::SEND_BUFFER)
        .initial_window_size(http2::STREAM_WINDOW)
        // The window covers all streams, so that uploads to a stuck backend block no other stream.
        .initial_connection_window_size(http2::STREAM_WINDOW * limits.max_streams)
        .handshake(socket.clone());
    let mut handshake = Box::pin(timeout(limits.handshake_timeout, handshake));
    spawn_local(async move {
        let handshake_result = socket.drive(handshake.as_mut()).await;
        drop(handshake);
        if let Ok(Ok(Ok(connection))) = handshake_result {
            serve(&client, socket, connection).await;
        }
    });
}

async fn serve(
    client: &DownstreamConnection,
    mut socket: Coalescing,
    mut connection: Connection<Coalescing, Bytes>,
) {
    let _watching = client.listener().drain.watch().await;
    let mut streams = FuturesUnordered::new();
    let max_streams = client.limits().max_streams as usize;
    let mut lifetime = ConnectionLifetime {
        client,
        timer: Timer::default(),
        last_active: Instant::now(),
        has_served: false,
        has_sent_goaway: false,
    };
    let _ = socket
        .drive(pin!(poll_fn(|cx| {
            loop {
                // `h2` forgets a stream when the client resets it. This loop counts the stream
                // until its work has ended, and meanwhile new streams wait in `h2`'s bounded queue.
                let was_full = loop {
                    if streams.len() >= max_streams {
                        if connection.poll_closed(cx).is_ready() {
                            return Poll::Ready(());
                        }
                        break true;
                    }
                    match connection.poll_accept(cx) {
                        Poll::Ready(Some(Ok((request, respond)))) => {
                            streams.push(serve_stream(client, request, respond));
                            lifetime.has_served = true;
                        }
                        Poll::Ready(_) => return Poll::Ready(()),
                        Poll::Pending => break false,
                    }
                };
                while let Poll::Ready(Some(ended)) = streams.poll_next_unpin(cx) {
                    lifetime.last_active = ended;
                }
                if !was_full || streams.len() >= max_streams {
                    break;
                }
            }
            if let Some(since) = socket.head_awaited_since()
                && lifetime.poll_head_timeout(cx, since).is_ready()
            {
                return Poll::Ready(());
            }
            lifetime.poll_end(cx, &mut connection, streams.is_empty())
        })))
        .await;
    // The remaining streams now fail, and are logged.
    drop(connection);
    while streams.next().await.is_some() {}
    // The end of a response may still be queued in the kernel for a slow reader.
    let _ = timeout(client.limits().stall_timeout, socket.shutdown()).await;
}

/// Decides when to send GOAWAY, and when to stop waiting for the client to act on it.
struct ConnectionLifetime<'c> {
    client: &'c DownstreamConnection,
    timer: Timer,
    last_active: Instant,
    has_served: bool,
    has_sent_goaway: bool,
}

impl ConnectionLifetime<'_> {
    /// No other frame may interrupt a header block, so a header timeout ends the whole connection.
    fn poll_head_timeout(&mut self, cx: &mut Context<'_>, since: Instant) -> Poll<()> {
        let limit = self.client.limits().head_timeout;
        ready!(self.timer.poll_until(cx, since + limit));
        tracing::debug!(
            "HTTP/2 headers from {:?} came too slowly",
            self.client.address
        );
        Poll::Ready(())
    }

    fn poll_end(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection<Coalescing, Bytes>,
        is_idle: bool,
    ) -> Poll<()> {
        let (drain, limits) = (&self.client.listener().drain, self.client.limits());
        // A client that gets a GOAWAY before its first request would only reconnect at once.
        let must_drain = drain.is_closing.get() || (drain.is_announced.get() && self.has_served);
        if self.has_sent_goaway || !must_drain {
            let limit = match self.has_sent_goaway {
                _ if !is_idle => return Poll::Pending,
                false => limits.keep_alive_timeout,
                true if connection.has_streams() => limits.stall_timeout,
                true => GOAWAY_ACK_TIMEOUT,
            };
            ready!(self.timer.poll_until(cx, self.last_active + limit));
            if self.has_sent_goaway {
                return Poll::Ready(());
            }
        }
        connection.graceful_shutdown();
        (self.has_sent_goaway, self.last_active) = (true, Instant::now());
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Returns the time at which the response ended. This is not an `async fn`, because an `async fn`
/// would store its arguments twice.
fn serve_stream(
    client: &DownstreamConnection,
    request: Request<RecvStream>,
    respond: SendResponse<Bytes>,
) -> impl Future<Output = Instant> {
    let (parts, body) = request.into_parts();
    let has_body = !body.is_end_stream();
    let method = parts.method.clone();
    let mut head = http2::request_head(parts, has_body);
    let mut body = Reader(body);
    let mut response = ServerWriter::new(respond, client.limits().stall_timeout);
    async move {
        let ended = match &mut head {
            Ok(head) => {
                request::handle(
                    client,
                    head,
                    &mut body,
                    &mut response,
                    &mut Timer::default(),
                )
                .await
            }
            Err(error) => {
                request::reject(
                    client,
                    method,
                    Version::HTTP_2,
                    Failure::from_client(*error),
                    &mut response,
                )
                .await
            }
        };
        if has_body && !body.0.is_end_stream() {
            Box::pin(skip_body(&mut body, LINGER)).await;
        }
        ended
    }
}
