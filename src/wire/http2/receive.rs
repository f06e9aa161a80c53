//! Acts on the peer's frames. A `Reason` as the error ends the connection.

use tokio::time::Instant;

use super::frame::{self, *};
use super::message::{Fields, Invalid};
use super::session::{SHUTDOWN_PING, Session, TIMED_PING};
use super::stream::Stream;
use crate::wire::Error;
use crate::wire::pressure::{MEMORY, Pressure};

/// The limit on resets that the peer's errors cause is at least this, over a connection's life.
const MIN_PROVOKED_RESETS: usize = 1024;
const MAX_UNREAD_REPLIES: usize = 128 * 1024;
/// A header block up to this many times the limit is still decoded, so that the request gets 431.
const MAX_BLOCK_FACTOR: usize = 4;
/// Further interim responses are dropped until the request has read these.
const MAX_QUEUED_INTERIM: usize = 4;
/// While the proxy refuses new connections, it also refuses streams beyond this number.
const MAX_STREAMS_WHEN_FULL: usize = 8;
const WRONG_LENGTH: &str = "the body differs from its Content-Length";

impl Session {
    /// Acts on the whole frames at the start of `input`, and returns the rest. After an error, the
    /// output ends with a GOAWAY and all streams have failed.
    pub fn receive<'i>(&mut self, input: &'i [u8]) -> Result<&'i [u8], Error> {
        let rest = self.receive_frames(input).map_err(|reason| {
            self.send_goaway(self.last_peer_stream(), reason);
            self.arrivals.clear();
            self.fail(Error::Protocol(reason));
            Error::Protocol(reason)
        })?;
        // Headers that arrive whole cost no clock read.
        if self.header_block.is_some() || (self.has_settings && rest.get(3) == Some(&HEADERS)) {
            self.header_block_since.get_or_insert_with(Instant::now);
        }
        Ok(rest)
    }

    fn receive_frames<'i>(&mut self, mut input: &'i [u8]) -> Result<&'i [u8], Reason> {
        let count = self.expected_preface.len().min(input.len());
        if input.split_off(..count) != self.expected_preface.split_off(..count) {
            return Err(Reason::PROTOCOL_ERROR);
        }
        while let Some((header, rest)) = input.split_first_chunk() {
            let header = Header::parse(header);
            if !self.has_settings && (header.kind != SETTINGS || header.has(ACK)) {
                return Err(Reason::PROTOCOL_ERROR);
            }
            if header.length > MAX_PAYLOAD {
                return Err(Reason::FRAME_SIZE_ERROR);
            }
            let Some((payload, rest)) = rest.split_at_checked(header.length) else {
                break;
            };
            self.on_frame(header, payload, rest)?;
            input = rest;
        }
        Ok(input)
    }

    fn on_frame(&mut self, header: Header, payload: &[u8], rest: &[u8]) -> Result<(), Reason> {
        if self.header_block.is_some() {
            return self.on_continuation(header, payload);
        }
        // Only clients open streams, and their ids are odd.
        let is_idle = header.stream > self.last_stream || header.stream.is_multiple_of(2);
        match (header.kind, header.stream) {
            (HEADERS, 1..) => self.on_headers(header, payload),
            (DATA, _) if !is_idle => self.on_data(header, payload, rest),
            (RST_STREAM, _) if !is_idle => {
                self.on_reset(header.stream, Reason(u32::from_be_bytes(exactly(payload)?)))
            }
            (WINDOW_UPDATE, id) if id == 0 || !is_idle => {
                self.on_window_update(id, u31(exactly(payload)?))
            }
            (PRIORITY, 1..) => {
                check_priority(header, exactly(payload)?)?;
                self.flood.spend(1)
            }
            (SETTINGS, 0) => self.on_settings(header, payload),
            (PING, 0) => self.on_ping(header, exactly(payload)?),
            (GOAWAY, 0) => self.on_goaway(payload),
            (
                DATA | HEADERS | PRIORITY | RST_STREAM | SETTINGS | PUSH_PROMISE | PING | GOAWAY
                | WINDOW_UPDATE | CONTINUATION,
                _,
            ) => Err(Reason::PROTOCOL_ERROR),
            // RFC 9113 §5.5: unknown frames are ignored.
            _ => self.flood.spend(1),
        }
    }

    fn on_headers(&mut self, header: Header, payload: &[u8]) -> Result<(), Reason> {
        let mut fragment = header.without_padding(payload)?;
        if header.has(HAS_PRIORITY) {
            check_priority(
                header,
                exactly(fragment.split_off(..5).unwrap_or_default())?,
            )?;
        }
        if header.has(END_HEADERS) {
            return self.on_header_block(header, fragment);
        }
        self.header_block = Some(Box::new((header, fragment.to_vec())));
        Ok(())
    }

    fn on_continuation(&mut self, header: Header, fragment: &[u8]) -> Result<(), Reason> {
        let is_continued = |block: &mut Box<(Header, _)>| {
            header.kind == CONTINUATION && header.stream == block.0.stream
        };
        let mut block = (self.header_block.take_if(is_continued)).ok_or(Reason::PROTOCOL_ERROR)?;
        block.1.extend_from_slice(fragment);
        if block.1.len() > self.limits.max_head_size.max(MAX_PAYLOAD) * MAX_BLOCK_FACTOR {
            return Err(Reason::ENHANCE_YOUR_CALM);
        }
        if header.has(END_HEADERS) {
            return self.on_header_block(block.0, &block.1);
        }
        self.header_block = Some(block);
        // Real peers fill each frame but the last.
        self.flood.spend(usize::from(fragment.len() < 1024))
    }

    fn on_header_block(&mut self, header: Header, block: &[u8]) -> Result<(), Reason> {
        self.header_block_since = None;
        let (id, ends_stream) = (header.stream, header.has(END_STREAM));
        // Even a block that is ignored may change the decoder's table.
        let fields = Fields::decode(&mut self.decoder, block, self.limits.max_head_size)?;
        if id.is_multiple_of(2) || (id > self.last_stream && !self.is_server) {
            return Err(Reason::PROTOCOL_ERROR);
        }
        if id > self.last_stream {
            return self.on_request(id, fields, ends_stream);
        }
        let Some(stream) = self.find(id) else {
            return match self.may_be_unaware_of_close(id) {
                true => self.flood.spend(1),
                false => Err(Reason::STREAM_CLOSED),
            };
        };
        let stream = &mut *stream.borrow_mut();
        if stream.has_received_all {
            return self.stream_error(
                stream,
                Reason::STREAM_CLOSED,
                "a frame after the end of its stream",
            );
        }
        let result = match stream.has_final_headers {
            true if !ends_stream => Err(Invalid::Malformed("trailers do not end their stream")),
            true => fields
                .into_trailers()
                .map(|trailers| stream.trailers = Some(trailers.into())),
            false => fields
                .into_response(stream.is_head_request, ends_stream)
                .map(|(head, body_length)| {
                    (stream.has_final_headers, stream.body_left) =
                        (!head.is_interim(), body_length);
                    if stream.has_final_headers || stream.responses.len() < MAX_QUEUED_INTERIM {
                        stream.responses.push_back(head);
                    }
                }),
        };
        match result {
            Ok(()) if !stream.has_final_headers => self.flood.spend(1)?,
            Ok(()) => {}
            Err(invalid) => {
                return self.provoked_reset(stream, Reason::PROTOCOL_ERROR, invalid.into());
            }
        }
        self.deliver(stream, ends_stream)
    }

    fn on_request(&mut self, id: u32, fields: Fields, ends_stream: bool) -> Result<(), Reason> {
        self.last_stream = id;
        if self.sent_goaway.is_some_and(|last| id > last) {
            return self.flood.spend(1);
        }
        let open = self.streams.len().max(self.arrivals.len());
        if open >= self.limits.max_streams as usize
            || (open >= MAX_STREAMS_WHEN_FULL && MEMORY.is_at(Pressure::Full))
        {
            self.send_reset(id, Reason::REFUSED_STREAM);
            return self.count_reply();
        }
        let shared = self.open(id);
        let stream = &mut *shared.borrow_mut();
        (stream.has_final_headers, stream.has_received_all) = (true, ends_stream);
        let request = fields.into_request(ends_stream);
        match &request {
            Ok(head) => stream.body_left = head.content_length,
            // The request still goes to the proxy, which logs it.
            Err((_, Invalid::Malformed(fault))) => {
                self.stream_error(stream, Reason::PROTOCOL_ERROR, fault)?
            }
            Err((_, Invalid::Rejected(_))) => {}
        }
        let request = request.map_err(|(method, invalid)| (method, invalid.into()));
        self.arrivals.push_back((shared.clone(), request));
        Ok(())
    }

    fn on_data(&mut self, header: Header, payload: &[u8], rest: &[u8]) -> Result<(), Reason> {
        let data = header.without_padding(payload)?;
        self.received += payload.len() as u32;
        if self.received > MAX_U31 / 2 {
            let increment = std::mem::take(&mut self.received);
            self.send(WINDOW_UPDATE, 0, 0, &increment.to_be_bytes());
        }
        let Some(stream) = self.find(header.stream) else {
            if self.may_be_unaware_of_close(header.stream) {
                return self.flood.spend_on_discarded_data(data.len());
            }
            self.send_reset(header.stream, Reason::STREAM_CLOSED);
            return self.count_reply();
        };
        let stream = &mut *stream.borrow_mut();
        if stream.has_received_all {
            return self.stream_error(
                stream,
                Reason::STREAM_CLOSED,
                "a frame after the end of its stream",
            );
        }
        if !stream.has_final_headers {
            return self.stream_error(stream, Reason::PROTOCOL_ERROR, "data before the headers");
        }
        if stream
            .body_left
            .is_some_and(|left| left < data.len() as u64)
        {
            return self.stream_error(stream, Reason::PROTOCOL_ERROR, WRONG_LENGTH);
        }
        if !stream.window.receive(payload.len()) {
            return self.stream_error(
                stream,
                Reason::FLOW_CONTROL_ERROR,
                "more data than the window allows",
            );
        }
        match data.is_empty() && !header.has(END_STREAM) {
            true => self.flood.spend(1)?,
            false => self.flood.earn(2),
        }
        stream.window.consume(payload.len() - data.len());
        stream.buffer(data, || match header.has(END_STREAM) || data.len() < 1024 {
            true => 0,
            false => data_length_in(rest, header.stream),
        });
        self.deliver(stream, header.has(END_STREAM))
    }

    fn deliver(&mut self, stream: &mut Stream, ends_stream: bool) -> Result<(), Reason> {
        if ends_stream {
            if stream.body_left.is_some_and(|left| left > 0) {
                return self.stream_error(stream, Reason::PROTOCOL_ERROR, WRONG_LENGTH);
            }
            stream.has_received_all = true;
            self.close_if_ended(stream);
        }
        stream.wake();
        Ok(())
    }

    fn on_reset(&mut self, id: u32, reason: Reason) -> Result<(), Reason> {
        let Some(stream) = self.find(id) else {
            return self.flood.spend(1);
        };
        self.close(id);
        let stream = &mut *stream.borrow_mut();
        // RFC 9113 §8.7: a refused stream has not been processed.
        stream.fail(
            match reason == Reason::REFUSED_STREAM && !stream.has_final_headers {
                true => Error::Unprocessed,
                false => Error::Reset(reason),
            },
        );
        if !self.is_server || stream.handles > 0 {
            // Only responses earn credit, so a client cannot cancel its requests without end.
            return self.flood.spend(self.is_server.into());
        }
        // The proxy has not begun this request, and now never does.
        self.arrival_of(stream)
            .and_then(|index| self.arrivals.remove(index));
        self.unaccepted_resets += 1;
        match self.unaccepted_resets > self.limits.max_resets {
            true => Err(Reason::ENHANCE_YOUR_CALM),
            false => self.flood.spend(usize::from(self.unaccepted_resets == 1)),
        }
    }

    fn on_window_update(&mut self, id: u32, increment: u32) -> Result<(), Reason> {
        self.flood.spend_on_window_update(increment)?;
        let add = |window: &mut i64| {
            *window += i64::from(increment);
            match increment {
                0 => Err(Reason::PROTOCOL_ERROR),
                _ if *window > MAX_U31.into() => Err(Reason::FLOW_CONTROL_ERROR),
                _ => Ok(()),
            }
        };
        if id == 0 {
            add(&mut self.send_window)?;
        } else if let Some(shared) = self.find(id) {
            let stream = &mut *shared.borrow_mut();
            match add(&mut stream.send_window) {
                Ok(()) => self.enqueue(&shared, stream),
                Err(reason) => self.stream_error(stream, reason, "an invalid WINDOW_UPDATE")?,
            }
        }
        self.send_queued_data();
        Ok(())
    }

    fn on_settings(&mut self, header: Header, payload: &[u8]) -> Result<(), Reason> {
        let (settings, []) = payload.as_chunks::<6>() else {
            return Err(Reason::FRAME_SIZE_ERROR);
        };
        self.flood.spend(1 + settings.len())?;
        if header.has(ACK) {
            exactly::<0>(payload)?;
            self.note_ack();
            return Ok(());
        }
        for &[high, low, a, b, c, d] in settings {
            match (
                u16::from_be_bytes([high, low]),
                u32::from_be_bytes([a, b, c, d]),
            ) {
                (frame::HEADER_TABLE_SIZE, _) => self.must_send_table_size = true,
                (ENABLE_PUSH, 2..) | (MAX_FRAME_SIZE, ..0x4000 | 0x100_0000..) => {
                    return Err(Reason::PROTOCOL_ERROR);
                }
                (MAX_CONCURRENT_STREAMS, count) => self.peer_max_streams = count,
                (INITIAL_WINDOW_SIZE, size) => self.set_initial_send_window(size)?,
                _ => {}
            }
        }
        self.has_settings = true;
        self.send(SETTINGS, ACK, 0, &[]);
        self.send_queued_data();
        self.count_reply()
    }

    fn set_initial_send_window(&mut self, size: u32) -> Result<(), Reason> {
        self.flood.spend(self.streams.len() / 8)?;
        let change = i64::from(size) - i64::from(self.initial_send_window);
        let mut largest = i64::from(size);
        self.initial_send_window = size;
        for (_, shared) in self.streams.clone() {
            let stream = &mut *shared.borrow_mut();
            stream.send_window += change;
            largest = largest.max(stream.send_window);
            self.enqueue(&shared, stream);
        }
        (largest <= MAX_U31.into())
            .then_some(())
            .ok_or(Reason::FLOW_CONTROL_ERROR)
    }

    fn on_ping(&mut self, header: Header, payload: [u8; 8]) -> Result<(), Reason> {
        match (header.has(ACK), payload) {
            (false, _) => self.send(PING, ACK, 0, &payload),
            (true, TIMED_PING) => self.note_ack(),
            (true, SHUTDOWN_PING) if self.sent_goaway == Some(MAX_U31) => {
                self.send_goaway(self.last_stream, Reason::NO_ERROR)
            }
            (true, _) => {}
        }
        self.count_reply()
    }

    fn note_ack(&mut self) {
        if let Some(time) = self.awaits_ack_since.take().map(|sent| sent.elapsed()) {
            self.round_trip = Some(self.round_trip.map_or(time, |shortest| shortest.min(time)));
        }
    }

    fn on_goaway(&mut self, payload: &[u8]) -> Result<(), Reason> {
        let (&[last, reason, ..], _) = payload.as_chunks() else {
            return Err(Reason::FRAME_SIZE_ERROR);
        };
        let (last, reason) = (u31(last), Reason(u32::from_be_bytes(reason)));
        self.received_goaway = Some(reason);
        // A failing peer may not have tracked its last stream, so only a graceful GOAWAY proves that
        // a request was not processed.
        let error = if reason == Reason::NO_ERROR {
            Error::Unprocessed
        } else {
            Error::Reset(reason)
        };
        while !self.is_server
            && let Some((_, stream)) = self.streams.pop_back_if(|(id, _)| *id > last)
        {
            let stream = &mut *stream.borrow_mut();
            stream.fail(if stream.has_final_headers {
                Error::Reset(reason)
            } else {
                error
            });
        }
        self.flood.spend(1)
    }

    fn stream_error(
        &mut self,
        stream: &mut Stream,
        reason: Reason,
        fault: &'static str,
    ) -> Result<(), Reason> {
        self.provoked_reset(stream, reason, Error::Malformed(fault))
    }

    /// A client could use errors instead of RST_STREAM to cancel its requests, so they are limited.
    fn provoked_reset(
        &mut self,
        stream: &mut Stream,
        reason: Reason,
        error: Error,
    ) -> Result<(), Reason> {
        self.reset(stream, reason, error);
        // A request that has not begun is only logged.
        if let Some((_, request)) = self
            .arrival_of(stream)
            .map(|index| &mut self.arrivals[index])
            && let Ok(head) = request
        {
            *request = Err((head.method.clone(), error));
        }
        self.provoked_resets += usize::from(self.is_server);
        match self.provoked_resets > self.limits.max_resets.max(MIN_PROVOKED_RESETS) {
            true => Err(Reason::ENHANCE_YOUR_CALM),
            false => self.count_reply(),
        }
    }

    fn arrival_of(&self, stream: &Stream) -> Option<usize> {
        (self.arrivals.iter()).rposition(|(other, _)| std::ptr::eq(other.as_ptr(), stream))
    }

    /// Limits the frames that a peer can make the proxy queue without reading them.
    fn count_reply(&mut self) -> Result<(), Reason> {
        self.unread_replies += HEADER_LENGTH + 8;
        match self.unread_replies > MAX_UNREAD_REPLIES {
            true => Err(Reason::ENHANCE_YOUR_CALM),
            false => self.flood.spend(1),
        }
    }
}

/// Priorities are ignored (RFC 9113 §5.3.2), but a stream must not depend on itself.
fn check_priority(header: Header, [dependency @ .., _weight]: [u8; 5]) -> Result<(), Reason> {
    (u31(dependency) != header.stream)
        .then_some(())
        .ok_or(Reason::PROTOCOL_ERROR)
}

/// The length of a stream's DATA in the first whole frames of `input`.
fn data_length_in(mut input: &[u8], stream: u32) -> usize {
    let headers = std::iter::from_fn(|| {
        let (header, rest) = input.split_first_chunk()?;
        let header = Header::parse(header);
        input = rest.get(header.length..)?;
        Some(header)
    });
    let own = headers
        .take(64)
        .filter(|header| (header.kind, header.stream) == (DATA, stream));
    own.map(|header| header.length).sum()
}
