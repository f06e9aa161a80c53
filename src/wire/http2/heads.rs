//! `h2` reports a header block only when it is complete, so this module tracks frame boundaries.

use tokio::time::Instant;

use super::PREFACE;

const FRAME_HEADER_LENGTH: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;

/// Tracks whether a client is in the middle of headers or trailers. `h2` validates the frames.
pub struct HeaderBlockTracker {
    header: [u8; FRAME_HEADER_LENGTH],
    header_length: usize,
    payload_left: usize,
    is_in_head: bool,
    /// The current frame is the last frame of the header block.
    ends_head: bool,
    waiting_since: Option<Instant>,
}

impl Default for HeaderBlockTracker {
    fn default() -> Self {
        Self {
            header: [0; FRAME_HEADER_LENGTH],
            header_length: 0,
            payload_left: PREFACE.len(),
            is_in_head: false,
            ends_head: false,
            waiting_since: None,
        }
    }
}

impl HeaderBlockTracker {
    /// Takes the connection's next bytes.
    pub fn follow(&mut self, mut bytes: &[u8]) {
        loop {
            let Some(rest) = bytes.get(self.payload_left..) else {
                self.payload_left -= bytes.len();
                return;
            };
            self.payload_left = 0;
            if std::mem::take(&mut self.ends_head) {
                (self.is_in_head, self.waiting_since) = (false, None);
            }
            let count = rest.len().min(FRAME_HEADER_LENGTH - self.header_length);
            self.header[self.header_length..][..count].copy_from_slice(&rest[..count]);
            self.header_length += count;
            if self.header_length < FRAME_HEADER_LENGTH {
                return;
            }
            let [high, middle, low, kind, flags, ..] = self.header;
            self.header_length = 0;
            self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            if matches!(kind, HEADERS | CONTINUATION) {
                (self.is_in_head, self.ends_head) = (true, flags & END_HEADERS != 0);
            }
            bytes = &rest[count..];
        }
    }

    /// Call this when the socket has no more data. Headers that arrive whole cost no clock read.
    pub fn note_wait(&mut self) {
        if self.is_in_head {
            self.waiting_since.get_or_insert_with(Instant::now);
        }
    }

    /// When the wait for the unfinished header block began.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.waiting_since
    }
}
