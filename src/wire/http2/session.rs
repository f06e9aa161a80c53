//! The state of one connection, and the frames that it sends. `send.rs` has DATA, and `receive.rs`
//! has the frames that it receives.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::IoSlice;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use http::Method;
use tokio::time::Instant;

use super::flood::FloodBudget;
use super::frame::{
    self, DEFAULT_WINDOW, END_STREAM, GOAWAY, MAX_U31, PING, RST_STREAM, SETTINGS, WINDOW_UPDATE,
};
use super::hpack::{self, Decoder};
use super::output::Output;
use super::stream::{SharedStream, Stream};
use super::{PREFACE, Reason};
use crate::wire::{Error, RequestHead};

/// No more DATA is queued while this much output waits.
pub(super) const MAX_QUEUED: usize = 256 * 1024;
/// The first window for a response. A request gets the protocol's default, because a client may
/// send that much before it has seen any SETTINGS.
const RESPONSE_WINDOW: u32 = 32 * 1024;
/// gRPC servers disconnect a client that sends more than two pings too many.
const ROUND_TRIP_PINGS: u8 = 2;
const REMEMBERED_RESETS: usize = 64;
pub(super) const SHUTDOWN_PING: [u8; 8] = *b"shutdown";
pub(super) const TIMED_PING: [u8; 8] = *b"gunwale.";

pub type SharedSession = Rc<RefCell<Session>>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_streams: u32,
    pub max_head_size: usize,
    /// The limit on streams that the peer opens and resets before the proxy accepts them.
    pub max_resets: usize,
}

/// A connection's traffic at one moment. Only the changes of its counts have a meaning.
#[derive(Clone, Copy)]
pub struct Activity {
    /// The count changes when DATA arrives.
    pub received: u32,
    pub written: u64,
    /// Some output has not reached the kernel.
    pub is_blocked: bool,
    /// A PING or the proxy's SETTINGS wait for their acknowledgement.
    pub awaits_ack: bool,
}

/// A request that the proxy has not yet accepted.
pub(super) type Arrival = (SharedStream, Result<RequestHead, (Method, Error)>);

pub struct Session {
    pub(super) is_server: bool,
    pub(super) limits: Limits,
    pub(super) output: Output,
    /// How much of the output has reached the kernel. TLS may still hold the rest.
    pub(super) flushed: u64,
    /// The task that writes the output. It is `None` if that task also runs the streams.
    pub(super) writer_task: Option<Waker>,

    /// The streams that are not closed, in the order of their ids.
    pub(super) streams: VecDeque<(u32, SharedStream)>,
    /// The highest id that the client has used.
    pub(super) last_stream: u32,
    pub(super) arrivals: VecDeque<Arrival>,
    /// The peer may still send frames on the streams that the proxy has reset.
    recent_resets: VecDeque<u32>,
    /// The highest id that has been evicted from `recent_resets`.
    forgotten_reset: u32,

    pub(super) send_window: i64,
    pub(super) initial_send_window: u32,
    pub(super) peer_max_streams: u32,
    /// The streams that wait for the connection's window or for room in the output.
    pub(super) send_queue: VecDeque<(u32, SharedStream)>,
    /// The position in the output at which the latest DATA frame ends.
    pub(super) data_end: u64,
    /// Some stream waits for its data to reach the kernel.
    pub(super) has_flush_waiters: bool,
    pub(super) must_send_table_size: bool,

    pub(super) decoder: Decoder,
    pub(super) expected_preface: &'static [u8],
    pub(super) has_settings: bool,
    /// The HEADERS frame and the fragments of a block that needs CONTINUATION frames.
    pub(super) header_block: Option<Box<(frame::Header, Vec<u8>)>>,
    pub(super) header_block_since: Option<Instant>,
    /// DATA that the connection's window has not been given back for.
    pub(super) received: u32,

    pub(super) flood: FloodBudget,
    /// Streams that the peer has reset since all arrivals were last accepted.
    pub(super) unaccepted_resets: usize,
    pub(super) provoked_resets: usize,
    /// The size of the acknowledgements and resets that the peer has caused and has not read.
    pub(super) unread_replies: usize,

    /// The shortest round trip that has been measured.
    pub(super) round_trip: Option<Duration>,
    /// When the SETTINGS or the PING that awaits its acknowledgement was sent.
    pub(super) awaits_ack_since: Option<Instant>,
    round_trip_pings: u8,

    /// The last stream id in the proxy's latest GOAWAY.
    pub(super) sent_goaway: Option<u32>,
    pub(super) received_goaway: Option<Reason>,
    /// The client's owner wants no more streams.
    pub(super) is_retired: bool,
    pub(super) has_failed: bool,
    /// The cause, if the proxy has aborted the connection.
    pub aborted: Option<Error>,
}

impl Session {
    pub fn server(limits: Limits) -> SharedSession {
        Self::new(
            true,
            limits,
            &[(frame::MAX_CONCURRENT_STREAMS, limits.max_streams)],
        )
    }

    pub fn client(limits: Limits) -> SharedSession {
        Self::new(
            false,
            limits,
            &[
                (frame::ENABLE_PUSH, 0),
                (frame::INITIAL_WINDOW_SIZE, RESPONSE_WINDOW),
            ],
        )
    }

    fn new(is_server: bool, limits: Limits, settings: &[(u16, u32)]) -> SharedSession {
        let (mut output, mut payload, now) = (Output::default(), Vec::new(), Instant::now());
        let header_list_size = (frame::MAX_HEADER_LIST_SIZE, limits.max_head_size as u32);
        for (name, value) in settings.iter().chain([&header_list_size]) {
            payload.extend(name.to_be_bytes().into_iter().chain(value.to_be_bytes()));
        }
        if !is_server {
            output.buffer().extend_from_slice(PREFACE);
        }
        output.frame(SETTINGS, 0, 0, &payload);
        // The streams' windows bound the memory. A smaller connection window would only let stalled
        // streams block the other streams.
        output.frame(
            WINDOW_UPDATE,
            0,
            0,
            &(MAX_U31 - DEFAULT_WINDOW).to_be_bytes(),
        );
        Rc::new(RefCell::new(Self {
            is_server,
            limits,
            output,
            flushed: 0,
            writer_task: None,
            streams: VecDeque::new(),
            last_stream: 0,
            arrivals: VecDeque::new(),
            recent_resets: VecDeque::new(),
            forgotten_reset: 0,
            send_window: DEFAULT_WINDOW.into(),
            initial_send_window: DEFAULT_WINDOW,
            peer_max_streams: u32::MAX,
            send_queue: VecDeque::new(),
            data_end: 0,
            has_flush_waiters: false,
            must_send_table_size: false,
            decoder: Decoder::default(),
            expected_preface: if is_server { PREFACE } else { b"" },
            has_settings: false,
            header_block: None,
            header_block_since: None,
            received: 0,
            flood: FloodBudget::new(now),
            unaccepted_resets: 0,
            provoked_resets: 0,
            unread_replies: 0,
            round_trip: None,
            awaits_ack_since: Some(now),
            round_trip_pings: 0,
            sent_goaway: None,
            received_goaway: None,
            is_retired: false,
            has_failed: false,
            aborted: None,
        }))
    }

    /// Whether the peer's first SETTINGS frame has arrived.
    pub fn is_established(&self) -> bool {
        self.has_settings
    }

    /// Whether a stream is open, or some output has not reached the kernel.
    pub fn is_busy(&self) -> bool {
        !self.streams.is_empty() || !self.arrivals.is_empty() || self.has_unflushed()
    }

    pub(super) fn has_unflushed(&self) -> bool {
        self.output.len() > 0 || self.flushed < self.output.written
    }

    /// Whether the connection has no streams, and can get no more.
    pub fn is_finished(&self) -> bool {
        let is_last = match self.is_server {
            true => self.sent_goaway.is_some_and(|last| last < MAX_U31),
            false => self.is_retired,
        };
        (is_last || self.received_goaway.is_some()) && !self.is_busy()
    }

    /// When the wait for the rest of an unfinished header block began.
    pub fn header_block_since(&self) -> Option<Instant> {
        self.header_block_since
    }

    pub fn activity(&self) -> Activity {
        Activity {
            received: self.received,
            written: self.output.written,
            is_blocked: self.has_unflushed(),
            awaits_ack: self.awaits_ack_since.is_some(),
        }
    }

    /// The frame changes nothing, but the peer must acknowledge it (RFC 9113 §6.5.3).
    pub fn send_empty_settings(&mut self) {
        self.awaits_ack_since.get_or_insert_with(Instant::now);
        self.send(SETTINGS, 0, 0, &[]);
    }

    pub fn ping(&mut self) {
        if self.awaits_ack_since.is_none() {
            self.awaits_ack_since = Some(Instant::now());
            self.send(PING, 0, 0, &TIMED_PING);
        }
    }

    /// Asks the client to open no more streams. Requests that are already on their way are still
    /// served: the final GOAWAY follows a round trip later (RFC 9113 §6.8).
    pub fn shut_down_gracefully(&mut self) {
        self.send_goaway(MAX_U31, Reason::NO_ERROR);
        self.send(PING, 0, 0, &SHUTDOWN_PING);
    }

    /// Sends a last GOAWAY, unless the connection has sent a GOAWAY or never began.
    pub(super) fn send_last_goaway(&mut self) {
        if self.sent_goaway.is_none() && self.has_settings {
            self.send_goaway(self.last_peer_stream(), Reason::NO_ERROR);
        }
    }

    pub(super) fn last_peer_stream(&self) -> u32 {
        if self.is_server { self.last_stream } else { 0 }
    }

    /// Ends every stream with this error.
    pub fn fail(&mut self, error: Error) {
        self.has_failed = true;
        let error = match self.received_goaway {
            None | Some(Reason::NO_ERROR) => error,
            Some(reason) => Error::Reset(reason),
        };
        self.send_queue.clear();
        for (_, stream) in self.streams.drain(..) {
            stream.borrow_mut().fail(error);
        }
    }

    /// Fills `slices` with the next bytes to write, and returns how many slices it has filled.
    pub fn output<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.output.slices(slices)
    }

    pub fn note_written(&mut self, count: usize) {
        self.output.advance(count);
        self.unread_replies = self.unread_replies.saturating_sub(count);
    }

    /// All that has been written has reached the kernel.
    pub fn note_flushed(&mut self) {
        self.flushed = self.output.written;
        self.send_queued_data();
        if std::mem::take(&mut self.has_flush_waiters) {
            for (_, stream) in &self.streams {
                let stream = &mut *stream.borrow_mut();
                if stream.awaits_flush && stream.data_end <= self.flushed {
                    stream.awaits_flush = false;
                    stream.wake();
                }
                self.has_flush_waiters |= stream.awaits_flush;
            }
        }
    }

    #[inline]
    pub(super) fn wake_writer(&mut self) {
        if let Some(task) = self.writer_task.take() {
            task.wake();
        }
    }

    pub(super) fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        self.output.frame(kind, flags, stream, payload);
        self.wake_writer();
    }

    pub(super) fn send_goaway(&mut self, last_stream: u32, reason: Reason) {
        let last_stream = last_stream.min(self.sent_goaway.unwrap_or(MAX_U31));
        self.sent_goaway = Some(last_stream);
        self.send(
            GOAWAY,
            0,
            0,
            [last_stream, reason.0].map(u32::to_be_bytes).as_flattened(),
        );
    }

    #[inline]
    pub(super) fn send_headers(
        &mut self,
        stream: &mut Stream,
        ends_stream: bool,
        encode: impl FnOnce(&mut Vec<u8>),
    ) {
        let flags = if ends_stream { END_STREAM } else { 0 };
        let sends_table_size = std::mem::take(&mut self.must_send_table_size);
        self.output.headers(flags, stream.id, |out| {
            if sends_table_size {
                out.push(hpack::encode::NO_TABLE);
            }
            encode(out);
        });
        // Browsers send a few priority frames and window updates for each request.
        self.flood.earn(16);
        stream.has_sent_all = ends_stream;
        self.close_if_ended(stream);
        self.wake_writer();
    }

    pub(super) fn update_window(&mut self, stream: &mut Stream) {
        let round_trip = self.round_trip.unwrap_or_default();
        let increment = stream.window.update(round_trip, Instant::now());
        if increment > 0 {
            self.send(WINDOW_UPDATE, 0, stream.id, &increment.to_be_bytes());
        }
        // The first measurement may have been taken at a busy moment.
        if self.round_trip_pings < ROUND_TRIP_PINGS && self.awaits_ack_since.is_none() {
            self.round_trip_pings += 1;
            self.ping();
        }
    }

    pub(super) fn open(&mut self, id: u32) -> SharedStream {
        let window = if self.is_server {
            DEFAULT_WINDOW
        } else {
            RESPONSE_WINDOW
        };
        let stream = Rc::new(RefCell::new(Stream::new(
            id,
            self.initial_send_window,
            window,
        )));
        self.streams.push_back((id, stream.clone()));
        stream
    }

    #[inline]
    fn position(&self, id: u32) -> Option<usize> {
        self.streams.binary_search_by_key(&id, |(id, _)| *id).ok()
    }

    pub(super) fn find(&self, id: u32) -> Option<SharedStream> {
        Some(self.streams[self.position(id)?].1.clone())
    }

    pub(super) fn close(&mut self, id: u32) {
        self.send_queue.retain(|(other, _)| *other != id);
        self.position(id)
            .and_then(|index| self.streams.remove(index));
    }

    #[inline]
    pub(super) fn close_if_ended(&mut self, stream: &Stream) {
        if stream.has_sent_all && stream.has_received_all {
            self.close(stream.id);
        }
    }

    /// Does nothing if the stream is closed.
    pub(super) fn reset(&mut self, stream: &mut Stream, reason: Reason, error: Error) {
        if !stream.is_closed() {
            stream.fail(error);
            self.close(stream.id);
            self.send_reset(stream.id, reason);
        }
    }

    pub(super) fn send_reset(&mut self, id: u32, reason: Reason) {
        if self.recent_resets.len() == REMEMBERED_RESETS {
            let oldest = self.recent_resets.pop_front();
            self.forgotten_reset = self.forgotten_reset.max(oldest.unwrap_or_default());
        }
        self.recent_resets.push_back(id);
        self.flood.note_reset_sent();
        self.send(RST_STREAM, 0, id, &reason.0.to_be_bytes());
    }

    /// Whether the peer may have sent a frame before it learned that the stream was closed.
    pub(super) fn may_be_unaware_of_close(&self, id: u32) -> bool {
        !self.is_server
            || id <= self.forgotten_reset
            || self.recent_resets.contains(&id)
            || self.sent_goaway.is_some_and(|last| id > last)
    }
}
