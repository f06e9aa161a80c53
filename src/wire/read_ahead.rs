//! rustls reads 4 KiB at a time, which costs a large body several system calls for each record.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::pressure::is_memory_low;

const READ_SIZE: usize = 64 * 1024;

/// The stream under TLS. It has a buffer only while that buffer holds data.
pub struct ReadAhead {
    pub(super) tcp: TcpStream,
    input: BytesMut,
    /// The last read from the socket filled its buffer, so more data is probably waiting.
    was_full: bool,
    /// The kernel reports an error only once, and a reset must not then look like an orderly end.
    error: Option<io::ErrorKind>,
}

impl ReadAhead {
    pub fn new(tcp: TcpStream) -> Self {
        Self {
            tcp,
            input: BytesMut::new(),
            was_full: false,
            error: None,
        }
    }

    pub(super) fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    fn poll_copy(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.input.is_empty() {
            if !self.was_full || is_memory_low() {
                ready!(Pin::new(&mut self.tcp).poll_read(cx, buf))?;
                self.was_full = buf.remaining() == 0;
                return Poll::Ready(Ok(()));
            }
            let mut input = BytesMut::with_capacity(READ_SIZE);
            self.was_full = false;
            self.was_full = ready!(pin!(self.tcp.read_buf(&mut input)).poll(cx))? == READ_SIZE;
            self.input = input;
        }
        let count = self.input.len().min(buf.remaining());
        buf.put_slice(&self.input[..count]);
        self.input.advance(count);
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(kind) = self.error {
            return Poll::Ready(Err(kind.into()));
        }
        let this = self.get_mut();
        let result = ready!(this.poll_copy(cx, buf));
        Poll::Ready(result.inspect_err(|error| this.error = Some(error.kind())))
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
