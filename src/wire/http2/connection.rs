//! Moves bytes between a session and its socket.

use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;

use super::SharedSession;
use crate::wire::pressure::OpenSocket;
use crate::wire::{Error, Socket, TimeSlice, read_buffer};

const MAX_SLICES: usize = 64;
/// How much input a closing connection discards while it waits for the peer to close.
const MAX_DISCARDED: usize = 16 << 20;

/// Dropping the connection fails its streams.
pub struct Connection {
    socket: Socket,
    pub session: SharedSession,
    /// The start of a frame whose rest has not arrived.
    partial: Vec<u8>,
    /// When the socket last took output, if it has refused output since.
    blocked_since: Option<Instant>,
    _counted: OpenSocket,
    slice: TimeSlice,
}

impl Connection {
    pub fn new(socket: Socket, session: SharedSession) -> Self {
        Self {
            socket,
            session,
            partial: Vec::new(),
            blocked_since: None,
            _counted: OpenSocket::count(),
            slice: TimeSlice::default(),
        }
    }

    /// Takes the connection's first bytes, if they were read to detect the protocol.
    pub fn feed(&mut self, input: &[u8]) -> Result<(), Error> {
        self.partial = self.session.borrow_mut().receive(input)?.to_vec();
        Ok(())
    }

    /// Reads once, and acts on the frames.
    pub fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.slice.poll_proceed(cx));
        let Self {
            socket,
            session,
            partial,
            ..
        } = self;
        read_buffer::poll_read_in_place(cx, socket, partial, |input| {
            // The input may consist of tiny frames, which cost more than their bytes.
            self.slice.spend(2 * input.len());
            session.borrow_mut().receive(input)
        })
    }

    /// Is ready when all output has reached the kernel.
    pub fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let session = &mut *self.session.borrow_mut();
        let mut socket = Pin::new(&mut self.socket);
        while session.has_unflushed() {
            let step = if session.flushed < session.output.written {
                socket
                    .as_mut()
                    .poll_flush(cx)
                    .map_ok(|()| session.note_flushed())?
            } else {
                let mut slices = [IoSlice::new(&[]); MAX_SLICES];
                let written = match session.output(&mut slices) {
                    1 => socket.as_mut().poll_write(cx, &slices[0]),
                    count => socket.as_mut().poll_write_vectored(cx, &slices[..count]),
                }?;
                if written == Poll::Ready(0) {
                    return Poll::Ready(Err(Error::Closed));
                }
                written.map(|count| session.note_written(count))
            };
            if step.is_pending() {
                self.blocked_since.get_or_insert_with(Instant::now);
                return Poll::Pending;
            }
            self.blocked_since = None;
        }
        Poll::Ready(Ok(()))
    }

    /// Since when the peer has not read the output.
    pub fn blocked_since(&self) -> Option<Instant> {
        self.blocked_since
    }

    /// Runs a connection whose streams are in other tasks. Is ready when the connection has ended.
    pub fn poll_run(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let result = loop {
            let received = self.poll_receive(cx);
            // After a protocol error, this sends the GOAWAY.
            match (received, self.poll_send(cx)) {
                (Poll::Ready(Ok(())), _) => {}
                (Poll::Ready(Err(error)), _) => break error,
                // A backend may respond and close before it has read the request. So a write error
                // ends the connection only when there is nothing left to read.
                (Poll::Pending, Poll::Ready(Err(error))) if !self.slice.is_used_up() => {
                    break error;
                }
                _ if self.session.borrow().is_finished() => break Error::Closed,
                _ => {
                    let task = &mut self.session.borrow_mut().writer_task;
                    task.get_or_insert_with(|| cx.waker().clone())
                        .clone_from(cx.waker());
                    return Poll::Pending;
                }
            }
        };
        self.session.borrow_mut().fail(result);
        Poll::Ready(result)
    }

    /// Sends the remaining output, and waits for the peer to close too. If the proxy closed first, a
    /// late window update would cause a reset, which discards what the peer has not yet read.
    pub async fn close(mut self) -> Result<(), Error> {
        self.session.borrow_mut().send_last_goaway();
        poll_fn(|cx| self.poll_send(cx)).await?;
        self.socket.shutdown().await?;
        let mut discarded = 0;
        poll_fn(|cx| {
            while discarded < MAX_DISCARDED {
                ready!(read_buffer::poll_read_in_place(
                    cx,
                    &mut self.socket,
                    &mut Vec::new(),
                    |input| {
                        discarded += input.len();
                        Ok(&[])
                    }
                ))?;
            }
            Poll::Ready(Ok(()))
        })
        .await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.session.borrow().aborted == Some(Error::Overloaded) {
            self.socket.reset_on_close();
        }
        self.session.borrow_mut().fail(Error::Closed);
    }
}
