//! The frames that wait to be written. All streams' frames leave together, in one system call.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

use super::frame::{CONTINUATION, DATA, END_HEADERS, HEADER_LENGTH, HEADERS, Header, MAX_PAYLOAD};

/// A smaller payload is copied. A larger payload is written from where it is.
const MAX_COPIED: usize = 4096;
const MIN_BUFFER: usize = 1024;
const MAX_RESERVED: usize = 32 * 1024;

#[derive(Default)]
pub(super) struct Output {
    buffer: Vec<u8>,
    /// How much of `buffer` has been written.
    start: usize,
    /// Large payloads, each with the position in `buffer` at which it belongs.
    payloads: VecDeque<(usize, Bytes)>,
    payload_bytes: usize,
    /// An idle connection holds no buffer, so this is the size to begin the next buffer with.
    last_size: usize,
    /// The count of bytes written over the connection's life.
    pub(super) written: u64,
}

impl Output {
    pub(super) fn len(&self) -> usize {
        self.buffer.len() - self.start + self.payload_bytes
    }

    #[inline]
    pub(super) fn buffer(&mut self) -> &mut Vec<u8> {
        if self.buffer.is_empty() {
            self.buffer
                .reserve(self.last_size.clamp(MIN_BUFFER, MAX_RESERVED));
        }
        &mut self.buffer
    }

    pub(super) fn frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let buffer = self.buffer();
        buffer.extend_from_slice(&Header::encode(kind, flags, stream, payload.len()));
        buffer.extend_from_slice(payload);
    }

    /// Takes `count` bytes from `data`.
    pub(super) fn data(&mut self, flags: u8, stream: u32, data: &mut Bytes, count: usize) {
        if count <= MAX_COPIED {
            self.frame(DATA, flags, stream, &data[..count]);
            // An empty remainder must not keep its allocation.
            return if count == data.len() {
                *data = Bytes::new()
            } else {
                data.advance(count)
            };
        }
        self.buffer()
            .extend_from_slice(&Header::encode(DATA, flags, stream, count));
        let payload = if count == data.len() {
            std::mem::take(data)
        } else {
            data.split_to(count)
        };
        self.payloads.push_back((self.buffer.len(), payload));
        self.payload_bytes += count;
    }

    #[inline]
    pub(super) fn headers(&mut self, flags: u8, stream: u32, encode: impl FnOnce(&mut Vec<u8>)) {
        let start = self.buffer().len();
        self.buffer.extend_from_slice(&[0; HEADER_LENGTH]);
        encode(&mut self.buffer);
        let length = self.buffer.len() - start - HEADER_LENGTH;
        if length > MAX_PAYLOAD {
            return self.split_header_block(start, flags, stream);
        }
        let header = Header::encode(HEADERS, flags | END_HEADERS, stream, length);
        self.buffer[start..start + HEADER_LENGTH].copy_from_slice(&header);
    }

    #[cold]
    fn split_header_block(&mut self, start: usize, flags: u8, stream: u32) {
        let block = self.buffer.split_off(start);
        let mut parts = block[HEADER_LENGTH..].chunks(MAX_PAYLOAD).peekable();
        let (mut kind, mut flags) = (HEADERS, flags);
        while let Some(part) = parts.next() {
            let end = if parts.peek().is_none() {
                END_HEADERS
            } else {
                0
            };
            self.frame(kind, flags | end, stream, part);
            (kind, flags) = (CONTINUATION, 0);
        }
    }

    /// Fills `slices` with the next bytes to write, and returns how many slices it has filled.
    pub(super) fn slices<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let (mut start, mut count) = (self.start, 0);
        let payloads = self
            .payloads
            .iter()
            .map(|(position, payload)| (*position, &payload[..]));
        for (position, payload) in payloads.chain([(self.buffer.len(), &[][..])]) {
            for part in [&self.buffer[start..position], payload] {
                if !part.is_empty() && count < slices.len() {
                    slices[count] = IoSlice::new(part);
                    count += 1;
                }
            }
            start = position;
        }
        count
    }

    pub(super) fn advance(&mut self, mut count: usize) {
        self.written += count as u64;
        while let Some((position, payload)) = self.payloads.front_mut()
            && count > *position - self.start
        {
            count -= *position - self.start;
            self.start = *position;
            let part = count.min(payload.len());
            payload.advance(part);
            (count, self.payload_bytes) = (count - part, self.payload_bytes - part);
            if payload.is_empty() {
                self.payloads.pop_front();
            }
        }
        self.start += count;
        if self.len() == 0 {
            (self.last_size, self.start) = (self.buffer.len(), 0);
            (self.buffer, self.payloads) = Default::default();
        } else if self.start > MAX_RESERVED.max(self.buffer.len() / 2) {
            self.buffer.drain(..self.start);
            self.payloads
                .iter_mut()
                .for_each(|(position, _)| *position -= self.start);
            self.start = 0;
        }
    }
}
