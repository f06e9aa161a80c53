//! The thread that writes the process's own log, so that a blocked reader of standard error holds
//! up neither traffic, the control loop nor probes.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};

/// The queue has room for a finding on each of many thousand objects, which startup logs in one
/// burst.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    lines: Vec::new(),
    unwritten: 0,
    has_thread: false,
});
static CHANGED: Condvar = Condvar::new();
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

struct Queue {
    lines: Vec<u8>,
    /// Also counts the bytes that the thread has taken and is still writing.
    unwritten: usize,
    has_thread: bool,
}

/// A writer to standard error. Each write must consist of whole lines.
pub struct ProcessLog;

impl ProcessLog {
    /// From now on a write never waits, and is dropped if the reader is too far behind.
    pub fn start_thread() -> io::Result<()> {
        thread::Builder::new()
            .name("log".into())
            .spawn(write_queued)?;
        QUEUE.lock().has_thread = true;
        Ok(())
    }

    /// Waits for queued lines to be written, at most for `limit`.
    pub fn wait_until_written(limit: Duration) {
        CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| queue.unwritten > 0, limit);
    }

    pub(super) fn dropped_lines() -> u64 {
        DROPPED_LINES.load(Relaxed)
    }
}

impl Write for ProcessLog {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        if !queue.has_thread {
            drop(queue);
            return io::stderr().write(lines);
        }
        if queue.unwritten + lines.len() > MAX_UNWRITTEN_BYTES {
            count_dropped(lines);
        } else {
            queue.lines.extend_from_slice(lines);
            queue.unwritten += lines.len();
            CHANGED.notify_all();
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_queued() {
    loop {
        let mut queue = QUEUE.lock();
        CHANGED.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let lines = mem::take(&mut queue.lines);
        drop(queue);
        // Lines are written singly, so that the access log cannot split a line if both logs use one
        // pipe.
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            if io::stderr().write_all(line).is_err() {
                count_dropped(line);
            }
        }
        QUEUE.lock().unwritten -= lines.len();
        CHANGED.notify_all();
    }
}

fn count_dropped(lines: &[u8]) {
    DROPPED_LINES.fetch_add(memchr::memchr_iter(b'\n', lines).count() as u64, Relaxed);
}
