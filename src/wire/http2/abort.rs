//! Measures what a client's streams hold, and resets the streams that hold data.

use super::stream::Stream;
use super::{Reason, SharedSession};
use crate::wire::abort::BLOCKED_BYTES;
use crate::wire::{Abortable, Error};

/// The backend's side of a stalled stream holds at least its first window too.
const SOURCE_BYTES: usize = 32 * 1024;

impl Abortable for SharedSession {
    fn buffered_bytes(&self) -> usize {
        let session = self.borrow();
        let streams = session.streams.iter();
        let header_block = session.header_block.as_ref();
        streams
            .map(|(_, stream)| buffered_bytes(&stream.borrow()))
            .sum::<usize>()
            + header_block.map_or(0, |block| block.1.len())
            + session.output.len()
            + usize::from(session.has_unflushed()) * BLOCKED_BYTES
    }

    fn abort(&self, cause: Error) {
        let session = &mut *self.borrow_mut();
        session.aborted = Some(cause);
        session.fail(cause);
    }

    /// A load balancer may carry many tenants on one connection, so its other streams go on.
    fn shed(&self) {
        if self.borrow().has_unflushed() || self.borrow().header_block.is_some() {
            return self.abort(Error::Overloaded);
        }
        let session = &mut *self.borrow_mut();
        for (_, stream) in session.streams.clone() {
            let stream = &mut *stream.borrow_mut();
            if buffered_bytes(stream) > 0 {
                session.reset(stream, Reason::ENHANCE_YOUR_CALM, Error::Overloaded);
                stream.discard_unread();
            }
        }
    }
}

fn buffered_bytes(stream: &Stream) -> usize {
    let unsent = stream.unsent.len();
    stream.unread() + unsent + usize::from(unsent > 0) * SOURCE_BYTES
}
