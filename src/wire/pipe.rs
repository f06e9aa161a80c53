//! Moves large bodies between plain sockets with `splice(2)`, so that they are never copied.

use std::cell::{Cell, RefCell};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::task::{Context, Poll, ready};

use tokio::io::Interest;
use tokio::net::TcpStream;

use super::pressure::is_memory_low;

/// The most that Linux allows an unprivileged process by default.
const CAPACITY: usize = 1024 * 1024;
/// The limit for each worker. When slow readers hold all pipes, other bodies are copied.
const MAX_PIPES: usize = 16;

thread_local! {
    static SPARE: RefCell<Vec<(PipeReader, PipeWriter)>> = const { RefCell::new(Vec::new()) };
    static PIPES_LEFT: Cell<usize> = const { Cell::new(MAX_PIPES) };
}

/// Bytes held in the kernel.
#[derive(Debug)]
pub struct Piped {
    /// The field is `None` only during `drop`.
    ends: Option<(PipeReader, PipeWriter)>,
    len: usize,
}

impl Piped {
    pub(super) fn empty() -> Option<Self> {
        if is_memory_low() {
            return None;
        }
        let ends = SPARE.with_borrow_mut(Vec::pop).or_else(|| {
            let left = PIPES_LEFT.get().checked_sub(1)?;
            system::pipe().ok().inspect(|_| PIPES_LEFT.set(left))
        })?;
        Some(Self {
            ends: Some(ends),
            len: 0,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// If no bytes are added, the stream has ended.
    pub(super) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        from: &TcpStream,
        most: u64,
    ) -> Poll<io::Result<()>> {
        let (_, write_end) = self.ends.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let most = most.min(CAPACITY as u64) as usize;
        self.len += ready!(poll_splice(
            cx,
            from,
            Interest::READABLE,
            from.as_fd(),
            write_end.as_fd(),
            most
        ))?;
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_drain(
        &mut self,
        cx: &mut Context<'_>,
        to: &TcpStream,
    ) -> Poll<io::Result<()>> {
        let (read_end, _) = self.ends.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        while self.len > 0 {
            match ready!(poll_splice(
                cx,
                to,
                Interest::WRITABLE,
                read_end.as_fd(),
                to.as_fd(),
                self.len
            ))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.len -= count,
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        match self.ends.take() {
            Some(ends) if self.len == 0 => SPARE.with_borrow_mut(|spare| spare.push(ends)),
            // A pipe that still holds data is closed, so that no other request gets that data.
            _ => PIPES_LEFT.set(PIPES_LEFT.get() + 1),
        }
    }
}

fn poll_splice(
    cx: &mut Context<'_>,
    socket: &TcpStream,
    interest: Interest,
    from: BorrowedFd<'_>,
    to: BorrowedFd<'_>,
    most: usize,
) -> Poll<io::Result<usize>> {
    loop {
        ready!(if interest.is_readable() {
            socket.poll_read_ready(cx)
        } else {
            socket.poll_write_ready(cx)
        })?;
        match socket.try_io(interest, || system::splice(from, to, most)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            moved => return Poll::Ready(moved),
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use rustix::pipe::{SpliceFlags, fcntl_setpipe_size};

    use super::{BorrowedFd, CAPACITY, PipeReader, PipeWriter, io};

    pub(super) fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
        let ends = io::pipe()?;
        fcntl_setpipe_size(&ends.0, CAPACITY)?;
        Ok(ends)
    }

    pub(super) fn splice(
        from: BorrowedFd<'_>,
        to: BorrowedFd<'_>,
        most: usize,
    ) -> io::Result<usize> {
        Ok(rustix::pipe::splice(
            from,
            None,
            to,
            None,
            most,
            SpliceFlags::MOVE | SpliceFlags::NONBLOCK,
        )?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{BorrowedFd, PipeReader, PipeWriter, io};

    pub(super) fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn splice(_: BorrowedFd<'_>, _: BorrowedFd<'_>, _: usize) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
