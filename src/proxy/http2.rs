//! Serves an HTTP/2 connection: a task for its frames, and one for each stream.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use h2::RecvStream;
use h2::server::{Builder, Connection, SendResponse};
use http::{Request, Version};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::connection::Client;
use super::failure::Failure;
use super::limits::LINGER;
use super::request;
use crate::wire::http2::{self, Coalescing, Reader, ServerWriter};
use crate::wire::{Socket, Timer, skip_body};

/// How long a client without streams has to acknowledge our GOAWAY.
const GOODBYE: Duration = Duration::from_secs(2);

/// The connection's task and each stream's hold one.
struct Shared {
    client: Client,
    last_active: Cell<Instant>,
}

pub(super) fn spawn(client: Client, socket: Socket, unread: BytesMut) {
    let limits = &client.worker.limits;
    let socket = Coalescing::new(socket, unread);
    let handshake = Builder::new()
        .max_concurrent_streams(limits.max_streams)
        // A browser that leaves a page may cancel all of its streams at once.
        .max_pending_accept_reset_streams(limits.max_streams as usize)
        .max_header_list_size(limits.max_head_size as u32)
        .max_send_buffer_size(http2::SEND_BUFFER)
        .initial_window_size(http2::STREAM_WINDOW)
        // Room for every stream at once, so that uploads to a stuck backend block no others.
        .initial_connection_window_size(http2::STREAM_WINDOW * limits.max_streams)
        .handshake(socket.clone());
    let mut handshake = Box::pin(timeout(limits.handshake_timeout, handshake));
    spawn_local(async move {
        let shaken = socket.drive(handshake.as_mut()).await;
        drop(handshake);
        if let Ok(Ok(Ok(mut connection))) = shaken {
            let shared = Rc::new(Shared {
                client,
                last_active: Cell::new(Instant::now()),
            });
            let _ = socket.drive(pin!(serve(shared, &mut connection))).await;
        }
    });
}

async fn serve(shared: Rc<Shared>, connection: &mut Connection<Coalescing, Bytes>) {
    let worker = &shared.client.worker;
    let _watching = worker.drain.watch().await;
    let mut timer = Timer::default();
    let (mut has_served, mut is_leaving) = (false, false);
    poll_fn(|cx| {
        loop {
            while let Poll::Ready(accepted) = connection.poll_accept(cx) {
                let Some(Ok((request, respond))) = accepted else {
                    return Poll::Ready(());
                };
                spawn_local(answer(shared.clone(), request, respond));
                has_served = true;
            }
            // A client sent away before its first request would only come straight back.
            let must_leave =
                worker.drain.is_closing.get() || (worker.drain.is_announced.get() && has_served);
            if is_leaving || !must_leave {
                let limit = match is_leaving {
                    false => worker.limits.keep_alive_timeout,
                    true if connection.has_streams() => worker.limits.stall_timeout,
                    true => GOODBYE,
                };
                if timer
                    .poll_until(cx, shared.last_active.get() + limit)
                    .is_pending()
                {
                    return Poll::Pending;
                }
                if Rc::strong_count(&shared) > 1 {
                    shared.last_active.set(Instant::now());
                    continue;
                }
                if is_leaving {
                    return Poll::Ready(());
                }
            }
            connection.graceful_shutdown();
            is_leaving = true;
            shared.last_active.set(Instant::now());
        }
    })
    .await;
}

/// Boxed at once, because spawning copies a future several times.
fn answer(
    shared: Rc<Shared>,
    request: Request<RecvStream>,
    respond: SendResponse<Bytes>,
) -> Pin<Box<impl Future<Output = ()>>> {
    let (parts, body) = request.into_parts();
    let has_body = !body.is_end_stream();
    let method = parts.method.clone();
    let mut head = http2::request_head(parts, has_body);
    let mut body = Reader(body);
    let mut reply = ServerWriter::new(respond, shared.client.worker.limits.stall_timeout);
    Box::pin(async move {
        let client = &shared.client;
        match &mut head {
            Ok(head) => shared.last_active.set(
                request::handle(client, head, &mut body, &mut reply, &mut Timer::default()).await,
            ),
            Err(error) => {
                request::reject(
                    client,
                    method,
                    Version::HTTP_2,
                    Failure::from_client(*error),
                    &mut reply,
                )
                .await
            }
        }
        if has_body && !body.0.is_end_stream() {
            Box::pin(skip_body(&mut body, LINGER)).await;
        }
    })
}
