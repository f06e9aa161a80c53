use std::task::{Context, Poll, ready};

use bytes::Bytes;

use super::connection::take;
use super::{Connection, Framing, chunked};
use crate::wire::read_buffer::body_read_size;
use crate::wire::{BodyReader, Error, Frame, Piped, Socket};

/// Below this size, copying is cheaper than the extra system calls.
const MIN_PIPED: u64 = 32 * 1024;

/// Reads one message's body.
pub struct Reader<'c> {
    pub(super) connection: &'c Connection,
    /// A length counts down as the body is read.
    framing: Framing,
    chunks: chunked::Decoder,
    /// For a body without a length, a large read is the only sign that more data is coming.
    last_read_was_large: bool,
}

impl<'c> Reader<'c> {
    pub(super) fn new(connection: &'c Connection, framing: Framing) -> Self {
        connection.is_mid_body.set(framing != Framing::Length(0));
        Self {
            connection,
            framing,
            chunks: chunked::Decoder::default(),
            last_read_was_large: false,
        }
    }

    /// Reads whatever the peer sends after a protocol switch.
    pub fn raw(connection: &'c Connection) -> Self {
        Self::new(connection, Framing::UntilClose)
    }

    pub fn has_ended(&self) -> bool {
        self.framing == Framing::Length(0)
    }

    /// Returns `None` if the next bytes have to be copied.
    fn poll_piped(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Piped>, Error>> {
        let most = match self.framing {
            Framing::Length(remaining @ MIN_PIPED..) => remaining,
            Framing::UntilClose if self.last_read_was_large => u64::MAX,
            _ => return Poll::Ready(Ok(None)),
        };
        self.connection.check_not_aborted()?;
        if let Socket::Plain(tcp) = &*self.connection.socket.borrow()
            && let Some(mut piped) = Piped::empty()
        {
            ready!(piped.poll_fill(cx, tcp, most))?;
            let count = piped.len() as u64;
            self.last_read_was_large = count >= MIN_PIPED;
            if let Framing::Length(remaining) = &mut self.framing {
                *remaining -= count;
            }
            // At the end of the stream, an ordinary read sees the end again and handles it.
            return Poll::Ready(Ok((count > 0).then_some(piped)));
        }
        Poll::Ready(Ok(None))
    }

    fn buffered_frame(&mut self) -> Result<Option<Frame>, Error> {
        let input = &mut *self.connection.input.borrow_mut();
        Ok(match &mut self.framing {
            Framing::Chunked => self.chunks.decode(input)?,
            Framing::Length(0) => Some(Frame::Last(Bytes::new())),
            _ if input.is_empty() => None,
            Framing::Length(remaining) => {
                let data = take(input, (*remaining).min(input.len() as u64) as usize);
                *remaining -= data.len() as u64;
                Some(if *remaining == 0 {
                    Frame::Last(data)
                } else {
                    Frame::Data(data)
                })
            }
            Framing::UntilClose => {
                self.last_read_was_large = input.len() as u64 >= MIN_PIPED;
                Some(Frame::Data(take(input, input.len())))
            }
        })
    }
}

impl BodyReader for Reader<'_> {
    fn poll_frame(&mut self, cx: &mut Context<'_>, may_pipe: bool) -> Poll<Result<Frame, Error>> {
        self.connection.awaits_body.set(true);
        let frame = loop {
            if let Some(frame) = self.buffered_frame()? {
                break frame;
            }
            if may_pipe && let Some(piped) = ready!(self.poll_piped(cx))? {
                break Frame::Piped(piped);
            }
            if ready!(self.connection.poll_fill(cx, body_read_size()))? == 0 {
                match self.framing {
                    Framing::UntilClose => break Frame::Last(Bytes::new()),
                    _ => return Poll::Ready(Err(Error::Closed)),
                }
            }
        };
        self.connection.awaits_body.set(false);
        if frame.ends_body() {
            self.framing = Framing::Length(0);
        }
        self.connection
            .is_mid_body
            .set(self.framing != Framing::Length(0));
        Poll::Ready(Ok(frame))
    }
}
