//! A stream's receive window, which is the most that the proxy buffers for the stream.
//!
//! A window starts small, grows while its reader keeps up, and shrinks while its reader is slow.
//! Credit cannot be taken back, and a reader that is about to stall looks fast until the kernel's
//! buffers are full. So a window grows freely only where a long round trip makes it necessary.
//! Elsewhere a larger window only saves CPU, and a worker's streams share a fixed allowance.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

const LONG_ROUND_TRIP: Duration = Duration::from_millis(2);
const MAX_WINDOW: u32 = 384 * 1024;
const MAX_WINDOW_NEARBY: u32 = 160 * 1024;
const MAX_UNRELEASED: u32 = 64 * 1024;
/// The reader keeps up if updates follow each other within two round trips and this time.
const FAST: Duration = Duration::from_millis(10);
/// The reader is slow if an update takes four round trips and this time.
const SLOW: Duration = Duration::from_millis(100);

thread_local! {
    static ALLOWANCE: Cell<u32> = const { Cell::new(2 << 20) };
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
        let elapsed = self
            .last_update
            .replace(now)
            .map_or(Duration::ZERO, |last| now - last);
        let before = self.size;
        if elapsed > round_trip * 4 + SLOW {
            self.size = self.initial.max(self.size - self.unreleased);
            self.give_back(self.borrowed.min(before - self.size));
        } else if elapsed <= round_trip * 2 + FAST && round_trip >= LONG_ROUND_TRIP {
            self.size = MAX_WINDOW.min(self.size * 4);
        } else if elapsed <= round_trip * 2 + FAST {
            let growth = ALLOWANCE
                .get()
                .min(MAX_WINDOW_NEARBY.saturating_sub(self.size));
            ALLOWANCE.set(ALLOWANCE.get() - growth);
            (self.size, self.borrowed) = (self.size + growth, self.borrowed + growth);
        }
        let increment = std::mem::take(&mut self.unreleased) + self.size - before;
        self.available += increment;
        increment
    }

    fn give_back(&mut self, count: u32) {
        self.borrowed -= count;
        ALLOWANCE.set(ALLOWANCE.get() + count);
    }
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

    #[test]
    fn streams_from_nearby_peers_share_one_allowance() {
        let allowance = ALLOWANCE.get();
        let mut windows: Vec<_> = (0..1000).map(|_| Window::new(START)).collect();
        let total: u32 = windows.iter_mut().map(|one| read(one, 0, &[1, 1])).sum();
        assert_eq!(total, 1000 * START + allowance);
        drop(windows);
        assert_eq!(ALLOWANCE.get(), allowance);
    }
}
