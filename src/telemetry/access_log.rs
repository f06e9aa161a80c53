use std::cell::RefCell;
use std::mem;
use std::time::Duration;

use tokio::sync::Notify;

use super::log_line::Clock;
use super::{LogEntry, LogFormat, LogSender};

const BATCH_BYTES: usize = 60 * 1024;
const USUAL_LINE_BYTES: usize = 4 * 1024;
const MAX_DELAY: Duration = Duration::from_millis(50);

/// One worker's log lines, handed over in batches.
pub struct AccessLog {
    format: LogFormat,
    batch: RefCell<Vec<u8>>,
    clock: RefCell<Clock>,
    has_lines: Notify,
    output: LogSender,
}

impl AccessLog {
    pub fn new(format: LogFormat, output: LogSender) -> Self {
        Self {
            format,
            batch: RefCell::default(),
            clock: RefCell::default(),
            has_lines: Notify::new(),
            output,
        }
    }

    pub fn write(&self, entry: &LogEntry<'_>) {
        self.add(|batch| entry.write(batch, self.format, self.clock.borrow_mut().now()));
    }

    /// The line must end in a line break and must already be escaped.
    pub fn write_line(&self, line: &[u8]) {
        self.add(|batch| batch.extend_from_slice(line));
    }

    #[inline]
    fn add(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut batch = self.batch.borrow_mut();
        if batch.is_empty() {
            batch.reserve(BATCH_BYTES + USUAL_LINE_BYTES);
            self.has_lines.notify_one();
        }
        write(&mut batch);
        if batch.len() >= BATCH_BYTES {
            self.output.send(mem::take(&mut batch));
        }
    }

    /// Hands over batches that are slow to fill.
    pub async fn flush_regularly(&self) {
        loop {
            self.has_lines.notified().await;
            tokio::time::sleep(MAX_DELAY).await;
            self.flush();
        }
    }

    fn flush(&self) {
        let batch = self.batch.take();
        if !batch.is_empty() {
            self.output.send(batch);
        }
    }
}

impl Drop for AccessLog {
    fn drop(&mut self) {
        self.flush();
    }
}
