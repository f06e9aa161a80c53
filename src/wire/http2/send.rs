//! Moves the streams' data to the output. Streams that compete for the connection's window or for
//! room in the output take turns, one frame each.

use super::frame::{END_STREAM, MAX_PAYLOAD};
use super::session::{MAX_QUEUED, Session};
use super::stream::{SharedStream, Stream};
use crate::wire::pressure::is_memory_low;

/// A peer whose windows allow only smaller frames than this is making work for the proxy.
const TINY_FRAME: usize = 16;

impl Session {
    /// Sends the stream's unsent data, at once if no other stream is waiting.
    pub(super) fn send_data(&mut self, shared: &SharedStream, stream: &mut Stream) {
        if stream.unsent.is_empty() && stream.unsent_is_last {
            self.send_frame(stream);
        }
        while stream.can_send() && self.send_queue.is_empty() && self.has_room() {
            self.send_frame(stream);
        }
        self.enqueue(shared, stream);
    }

    /// Does nothing if the stream is already in the queue, or has no data that its window allows.
    pub(super) fn enqueue(&mut self, shared: &SharedStream, stream: &mut Stream) {
        if stream.can_send() && !std::mem::replace(&mut stream.is_queued, true) {
            self.send_queue.push_back((stream.id, shared.clone()));
        }
    }

    /// No stream may be borrowed.
    pub(super) fn send_queued_data(&mut self) {
        while self.has_room()
            && let Some((_, shared)) = self.send_queue.pop_front()
        {
            let stream = &mut *shared.borrow_mut();
            if stream.can_send() {
                self.send_frame(stream);
            }
            stream.is_queued = false;
            self.enqueue(&shared, stream);
            if !stream.is_queued {
                stream.wake();
            }
        }
    }

    fn has_room(&self) -> bool {
        let most = if is_memory_low() {
            2 * MAX_PAYLOAD
        } else {
            MAX_QUEUED
        };
        self.send_window > 0 && self.output.len() < most
    }

    fn send_frame(&mut self, stream: &mut Stream) {
        let window = stream.send_window.min(self.send_window).max(0) as usize;
        let count = stream.unsent.len().min(window).min(MAX_PAYLOAD);
        let is_rest = count == stream.unsent.len();
        stream.has_sent_all = is_rest && std::mem::take(&mut stream.unsent_is_last);
        let flags = if stream.has_sent_all { END_STREAM } else { 0 };
        self.output
            .data(flags, stream.id, &mut stream.unsent, count);
        self.send_window -= count as i64;
        stream.send_window -= count as i64;
        self.flood
            .note_data_sent(count, count < TINY_FRAME && !is_rest);

        if self.flushed >= stream.data_end {
            stream.unflushed = 0;
        }
        stream.unflushed += count;
        self.data_end = self.output.written + self.output.len() as u64;
        stream.data_end = self.data_end;
        self.close_if_ended(stream);
        self.wake_writer();
    }
}
