//! A stream's receive window, which is the most that the proxy buffers for the stream.
//!
//! A window starts small, grows while its reader keeps up, and shrinks while its reader is slow or
//! memory is short.
//!
//! Credit cannot be taken back, and a reader that is about to stall looks fast until the kernel's
//! buffers are full. So a window grows freely only where a long round trip makes it necessary.
//! Elsewhere a larger window only saves CPU, and a worker's streams share an allowance.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

use crate::wire::pressure::is_memory_low;

pub(super) const MAX_WINDOW: u32 = 384 * 1024;
/// A window may grow by itself to this size for each millisecond of the round trip.
const WINDOW_PER_MILLISECOND: u32 = 8 * 1024;
const MAX_BORROWING_WINDOW: u32 = 160 * 1024;
const MAX_ALLOWANCE: u32 = 2 << 20;
/// A stream that goes quiet cannot give its part of the allowance back, so the allowance refills.
const ALLOWANCE_PER_MILLISECOND: u32 = 128;
/// The kernel's buffers cannot hold this much, so a reader that has taken it quickly is really fast.
const PROVEN_FAST: u32 = 8 << 20;
const MAX_UNRELEASED: u32 = 64 * 1024;
/// The reader keeps up if updates follow each other within two round trips and this time.
const FAST: Duration = Duration::from_millis(10);
/// The reader is slow if an update takes four round trips and this time.
const SLOW: Duration = Duration::from_millis(100);

thread_local! {
    static ALLOWANCE: Cell<u32> = const { Cell::new(MAX_ALLOWANCE) };
    static REFILLED: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(super) struct Window {
    initial: u32,
    size: u32,
    /// What the peer may still send.
    available: u32,
    /// What the reader has taken, but the peer has no new credit for.
    unreleased: u32,
    /// The part of `size` that came from the worker's allowance.
    borrowed: u32,
    /// What the reader has taken since it was last slow.
    taken_quickly: u32,
    last_update: Option<Instant>,
}

impl Window {
    pub(super) fn new(size: u32) -> Self {
        Self {
            initial: size,
            size,
            available: size,
            unreleased: 0,
            borrowed: 0,
            taken_quickly: 0,
            last_update: None,
        }
    }

    pub(super) fn available(&self) -> usize {
        self.available as usize
    }

    /// Returns false if the peer has sent more than it may.
    pub(super) fn receive(&mut self, count: usize) -> bool {
        let left = self.available.checked_sub(count as u32);
        left.inspect(|&left| self.available = left).is_some()
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.unreleased += count as u32;
    }

    #[inline]
    pub(super) fn is_update_due(&self) -> bool {
        self.unreleased >= MAX_UNRELEASED.min(self.size / 2)
    }

    /// Resizes the window, and returns the increment for a WINDOW_UPDATE, which may be zero.
    pub(super) fn update(&mut self, round_trip: Duration, now: Instant) -> u32 {
        let elapsed = self.last_update.replace(now).map(|last| now - last);
        let before = self.size;
        self.taken_quickly = self.taken_quickly.saturating_add(self.unreleased);
        if elapsed > Some(round_trip * 4 + SLOW) || is_memory_low() {
            (self.size, self.taken_quickly) = (self.initial.max(self.size - self.unreleased), 0);
            self.give_back(self.borrowed.min(before - self.size));
        } else if self.taken_quickly >= PROVEN_FAST {
            self.size = MAX_WINDOW;
            self.give_back(self.borrowed);
        } else if elapsed <= Some(round_trip * 2 + FAST) {
            let needed = milliseconds(round_trip).saturating_mul(WINDOW_PER_MILLISECOND);
            self.size = needed.min(MAX_WINDOW).min(self.size * 4).max(self.size);
            if elapsed.is_some() && self.size < MAX_BORROWING_WINDOW {
                self.borrow(now);
            }
        }
        let increment = std::mem::take(&mut self.unreleased) + self.size - before;
        self.available += increment;
        increment
    }

    fn borrow(&mut self, now: Instant) {
        let idle = milliseconds(now - REFILLED.get().unwrap_or(now));
        if idle > 0 || REFILLED.get().is_none() {
            REFILLED.set(Some(now));
            refill(idle.saturating_mul(ALLOWANCE_PER_MILLISECOND));
        }
        let growth = ALLOWANCE.get().min(MAX_BORROWING_WINDOW - self.size);
        ALLOWANCE.set(ALLOWANCE.get() - growth);
        (self.size, self.borrowed) = (self.size + growth, self.borrowed + growth);
    }

    fn give_back(&mut self, count: u32) {
        self.borrowed -= count;
        refill(count);
    }
}

fn refill(count: u32) {
    ALLOWANCE.set(MAX_ALLOWANCE.min(ALLOWANCE.get().saturating_add(count)));
}

fn milliseconds(time: Duration) -> u32 {
    time.as_millis().try_into().unwrap_or(u32::MAX)
}

impl Drop for Window {
    fn drop(&mut self) {
        self.give_back(self.borrowed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u32 = 32 * 1024;

    /// Reads a whole window after each pause, and returns the final size.
    fn read(window: &mut Window, round_trip: u64, pauses: &[u64]) -> u32 {
        let mut now = window.last_update.unwrap_or_else(Instant::now);
        for &pause in pauses {
            let count = window.available();
            assert!(window.receive(count) && !window.receive(1));
            window.consume(count);
            now += Duration::from_millis(pause);
            window.update(Duration::from_millis(round_trip), now);
            assert_eq!(window.available, window.size);
        }
        window.size
    }

    #[test]
    fn a_window_grows_for_a_distant_peer_and_shrinks_for_a_slow_reader() {
        let mut window = Window::new(START);
        assert_eq!(read(&mut window, 50, &[50, 50]), MAX_WINDOW);
        assert_eq!(read(&mut window, 50, &[1000]), START);
    }

    #[tokio::test(start_paused = true)]
    async fn nearby_streams_share_an_allowance_that_quiet_streams_cannot_keep() {
        let mut windows: Vec<_> = (0..1000).map(|_| Window::new(START)).collect();
        let total: u32 = windows.iter_mut().map(|one| read(one, 0, &[0, 0])).sum();
        assert_eq!(total, 1000 * START + MAX_ALLOWANCE);
        assert_eq!(read(&mut Window::new(START), 0, &[0; 300]), MAX_WINDOW);
        assert_eq!(
            read(&mut Window::new(START), 0, &[2000, 1]),
            MAX_BORROWING_WINDOW
        );
        drop(windows);
        assert_eq!(ALLOWANCE.get(), MAX_ALLOWANCE);
    }
}
