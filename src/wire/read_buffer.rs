//! Every read goes into one buffer per thread, so that a waiting connection holds no buffer.

use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncReadExt;

use super::Socket;

pub(super) const SMALL_READ: usize = 16 * 1024;
pub(super) const LARGE_READ: usize = 256 * 1024;

thread_local! {
    static THREAD_BUFFER: RefCell<BytesMut> = RefCell::default();
}

/// Adds at most `most` bytes to `input` and returns the count. Zero means the end of the stream.
pub(super) fn poll_read(
    cx: &mut Context<'_>,
    socket: &mut Socket,
    input: &mut BytesMut,
    most: usize,
) -> Poll<io::Result<usize>> {
    THREAD_BUFFER.with_borrow_mut(|buffer| {
        buffer.reserve(LARGE_READ);
        let count = match ready!(pin!(socket.read_buf(&mut buffer.limit(most))).poll(cx)) {
            // Many servers end TLS without close_notify. As over plain TCP, truncation is then
            // detected only in a body that has a length or chunks.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            read => read?,
        };
        if input.is_empty() && count >= LARGE_READ / 4 {
            *input = mem::take(buffer);
        } else {
            input.extend_from_slice(buffer);
            buffer.clear();
        }
        Poll::Ready(Ok(count))
    })
}
