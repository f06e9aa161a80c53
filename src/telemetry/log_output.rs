//! The thread that writes the access log, so that a blocked reader never blocks traffic.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, channel, sync_channel};
use std::thread;
use std::time::Duration;

use super::Metrics;

const MAX_QUEUED_BATCHES: usize = 64;
const FINISH_LIMIT: Duration = Duration::from_secs(2);

pub struct LogOutput {
    sender: LogSender,
    /// The channel disconnects when the thread ends.
    finished: Receiver<()>,
}

#[derive(Clone)]
pub struct LogSender {
    batches: SyncSender<Vec<u8>>,
    metrics: Arc<Metrics>,
}

impl LogOutput {
    pub fn to_stdout(metrics: Arc<Metrics>) -> io::Result<Self> {
        let (batches, queued) = sync_channel::<Vec<u8>>(MAX_QUEUED_BATCHES);
        let (running, finished) = channel();
        let sender = LogSender {
            batches,
            metrics: metrics.clone(),
        };
        thread::Builder::new()
            .name("access-log".into())
            .spawn(move || {
                let _running = running;
                for batch in queued {
                    if io::stdout().write_all(&batch).is_err() {
                        count_dropped(&metrics, &batch);
                    }
                }
            })?;
        Ok(Self { sender, finished })
    }

    pub fn sender(&self) -> LogSender {
        self.sender.clone()
    }

    /// Waits briefly for queued lines to be written. Call this once the workers have ended.
    pub fn finish(self) {
        drop(self.sender);
        let _ = self.finished.recv_timeout(FINISH_LIMIT);
    }
}

impl LogSender {
    pub(super) fn send(&self, batch: Vec<u8>) {
        if let Err(TrySendError::Full(batch) | TrySendError::Disconnected(batch)) =
            self.batches.try_send(batch)
        {
            count_dropped(&self.metrics, &batch);
        }
    }
}

fn count_dropped(metrics: &Metrics, batch: &[u8]) {
    metrics
        .dropped_log_lines
        .fetch_add(memchr::memchr_iter(b'\n', batch).count() as u64, Relaxed);
}
