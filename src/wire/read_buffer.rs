//! Every read goes into one buffer per thread, so that a waiting connection holds no buffer.

use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncReadExt;

use super::pressure::is_memory_low;
use super::{Error, Socket};

pub(super) const SMALL_READ: usize = 16 * 1024;
pub(super) const LARGE_READ: usize = 256 * 1024;

thread_local! {
    static THREAD_BUFFER: RefCell<BytesMut> = RefCell::default();
}

/// How much of a body to read at once. A reader that stalls keeps its last read.
#[inline]
pub(super) fn body_read_size() -> usize {
    // The smaller size still fits the rest of any HTTP/2 frame.
    if is_memory_low() {
        2 * SMALL_READ
    } else {
        LARGE_READ
    }
}

/// Adds at most `most` bytes to `input` and returns the count. Zero means the end of the stream.
pub(super) fn poll_read(
    cx: &mut Context<'_>,
    socket: &mut Socket,
    input: &mut BytesMut,
    most: usize,
) -> Poll<io::Result<usize>> {
    THREAD_BUFFER.with_borrow_mut(|buffer| {
        buffer.clear();
        buffer.reserve(LARGE_READ);
        let count = ready!(poll_append(cx, socket, buffer, most))?;
        if input.is_empty() && count >= LARGE_READ / 4 {
            *input = mem::take(buffer);
        } else {
            input.extend_from_slice(buffer);
        }
        Poll::Ready(Ok(count))
    })
}

/// Reads once, and passes `parse` the bytes of `unparsed` and the new bytes. What `parse` returns
/// becomes `unparsed`. The end of the stream is an error.
pub(super) fn poll_read_in_place(
    cx: &mut Context<'_>,
    socket: &mut Socket,
    unparsed: &mut Vec<u8>,
    parse: impl FnOnce(&[u8]) -> Result<&[u8], Error>,
) -> Poll<Result<(), Error>> {
    THREAD_BUFFER.with_borrow_mut(|buffer| {
        buffer.clear();
        buffer.reserve(LARGE_READ);
        buffer.extend_from_slice(unparsed);
        if ready!(poll_append(
            cx,
            socket,
            buffer,
            body_read_size() - unparsed.len()
        ))? == 0
        {
            return Poll::Ready(Err(Error::Closed));
        }
        *unparsed = parse(buffer)?.to_vec();
        Poll::Ready(Ok(()))
    })
}

#[inline]
fn poll_append(
    cx: &mut Context<'_>,
    socket: &mut Socket,
    buffer: &mut BytesMut,
    most: usize,
) -> Poll<io::Result<usize>> {
    let mut count = 0;
    loop {
        match pin!(socket.read_buf(&mut buffer.limit(most - count))).poll(cx) {
            // TLS returns one record at a time.
            Poll::Ready(Ok(more @ 1..)) if count + more < most && socket.has_buffered_input() => {
                count += more
            }
            Poll::Ready(Ok(more)) => return Poll::Ready(Ok(count + more)),
            // Many servers end TLS without close_notify. As over plain TCP, truncation is then
            // detected only in a body that has a length or chunks.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Poll::Ready(Ok(count));
            }
            // An error comes again with the next read.
            _ if count > 0 => return Poll::Ready(Ok(count)),
            other => return other,
        }
    }
}
