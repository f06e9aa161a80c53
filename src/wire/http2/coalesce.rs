use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::wire::Socket;

const USUAL_BATCH: usize = 16 * 1024;
const MAX_BATCH: usize = 64 * 1024;

/// Gathers writes until a flush. `h2` writes every DATA frame by itself, which would cost a
/// system call and a TLS record per reply, however many streams are ready.
pub struct Coalescing {
    socket: Socket,
    /// Read before it was known that this is HTTP/2.
    unread: BytesMut,
    batch: Vec<u8>,
    written: usize,
    is_shut_down: bool,
}

impl Coalescing {
    pub fn new(socket: Socket, unread: BytesMut) -> Self {
        Self {
            socket,
            unread,
            batch: Vec::new(),
            written: 0,
            is_shut_down: false,
        }
    }

    fn poll_write_batch(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.batch.len() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.batch[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.batch.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Coalescing {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.socket).poll_read(cx, buf);
        }
        let count = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread[..count]);
        self.unread.advance(count);
        Poll::Ready(Ok(()))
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
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.batch.len() >= MAX_BATCH {
            ready!(self.poll_write_batch(cx))?;
        }
        if self.batch.capacity() == 0 {
            self.batch.reserve(USUAL_BATCH);
        }
        let before = self.batch.len();
        for buf in bufs {
            self.batch.extend_from_slice(buf);
        }
        Poll::Ready(Ok(self.batch.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_write_batch(cx))?;
        self.batch = Vec::new();
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// Waits for the peer to close too. Closing first would answer its late window updates with a
    /// reset, which discards the end of a reply that it has yet to read.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_write_batch(cx))?;
        if !self.is_shut_down {
            ready!(Pin::new(&mut self.socket).poll_shutdown(cx))?;
            self.is_shut_down = true;
        }
        let mut discarded = [0; 1024];
        while let Ok(1..) = ready!(pin!(self.socket.read(&mut discarded)).poll(cx)) {}
        Poll::Ready(Ok(()))
    }
}
