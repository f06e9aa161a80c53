//! `h2` writes and flushes after every DATA frame. That would cost a system call and a TLS record
//! for each response, however many are ready. So `h2` writes to memory, and its task flushes once.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::HeaderBlockTracker;
use crate::wire::Socket;
use crate::wire::read_buffer::{self, LARGE_READ};

const USUAL_BATCH: usize = 16 * 1024;
const MAX_BATCH: usize = 64 * 1024;

/// `h2` uses one clone as its socket. Call [`Self::drive`] on another clone to run `h2`'s future.
#[derive(Clone)]
pub struct Coalescing(Rc<RefCell<Buffered>>);

struct Buffered {
    socket: Socket,
    /// `h2` asks for a few KiB at a time, so this buffer reads ahead.
    unread: BytesMut,
    batch: Vec<u8>,
    written: usize,
    is_shut_down: bool,
    heads: Option<HeaderBlockTracker>,
}

impl Coalescing {
    /// `unread` has been read from the socket already.
    pub fn new(socket: Socket, unread: BytesMut) -> Self {
        Self(Rc::new(RefCell::new(Buffered {
            socket,
            unread,
            batch: Vec::new(),
            written: 0,
            is_shut_down: false,
            heads: None,
        })))
    }

    /// Tracks header blocks, so that a client's connection can have a header timeout.
    pub fn tracking_header_blocks(self) -> Self {
        self.0.borrow_mut().heads = Some(HeaderBlockTracker::default());
        self
    }

    /// When the wait for the rest of an unfinished header block began.
    pub fn head_awaited_since(&self) -> Option<Instant> {
        self.0.borrow().heads.as_ref()?.waiting_since()
    }

    /// Runs `work`, and sends what it wrote each time that it yields or ends.
    pub async fn drive<T>(&self, mut work: Pin<&mut impl Future<Output = T>>) -> io::Result<T> {
        poll_fn(|cx| {
            let polled = work.as_mut().poll(cx);
            match self.0.borrow_mut().poll_send(cx) {
                Poll::Ready(Err(error)) if polled.is_pending() => Poll::Ready(Err(error)),
                _ => polled.map(Ok),
            }
        })
        .await
    }
}

impl Buffered {
    fn poll_read(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { socket, unread, .. } = self;
        if unread.is_empty() {
            *unread = BytesMut::new();
            // rustls has a buffer of its own.
            if matches!(socket, Socket::Tls(_)) {
                return Pin::new(socket).poll_read(cx, buf);
            }
            ready!(read_buffer::poll_read(cx, socket, unread, LARGE_READ))?;
        }
        let count = unread.len().min(buf.remaining());
        buf.put_slice(&unread[..count]);
        unread.advance(count);
        Poll::Ready(Ok(()))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.batch.is_empty() {
            return Poll::Ready(Ok(()));
        }
        while self.written < self.batch.len() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.batch[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        (self.batch, self.written) = Default::default();
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Coalescing {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = &mut *self.0.borrow_mut();
        let before = buf.filled().len();
        let polled = this.poll_read(cx, buf);
        match &mut this.heads {
            Some(heads) if polled.is_pending() => heads.note_wait(),
            Some(heads) => heads.follow(&buf.filled()[before..]),
            None => {}
        }
        polled
    }
}

impl AsyncWrite for Coalescing {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = &mut *self.0.borrow_mut();
        if this.batch.len() >= MAX_BATCH {
            ready!(this.poll_send(cx))?;
        }
        if this.batch.is_empty() {
            this.batch.reserve(USUAL_BATCH);
        }
        let before = this.batch.len();
        for buf in bufs {
            this.batch.extend_from_slice(buf);
        }
        Poll::Ready(Ok(this.batch.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Waits for the peer to close too. If the proxy closed first, a late window update would cause
    /// a reset, which discards the part of a response that the peer has not yet read.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = &mut *self.0.borrow_mut();
        ready!(this.poll_send(cx))?;
        if !this.is_shut_down {
            ready!(Pin::new(&mut this.socket).poll_shutdown(cx))?;
            this.is_shut_down = true;
        }
        while let Ok(1..) = ready!(read_buffer::poll_read(
            cx,
            &mut this.socket,
            &mut BytesMut::new(),
            LARGE_READ
        )) {}
        Poll::Ready(Ok(()))
    }
}
