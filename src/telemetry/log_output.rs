//! The thread that writes the access log, so that a blocked reader never blocks traffic.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, channel, sync_channel};
use std::thread;
use std::time::Duration;

use super::Metrics;

const MAX_QUEUED_BATCHES: usize = 64;
const FINISH_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LogDestination {
    #[default]
    Stdout,
    /// The file is opened again for each batch, so it can be rotated without a signal.
    File(PathBuf),
}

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
    pub fn start(destination: LogDestination, metrics: Arc<Metrics>) -> io::Result<Self> {
        // The file stays open too, so that the reader of a named pipe sees no end between batches.
        let file = match &destination {
            LogDestination::Stdout => None,
            LogDestination::File(path) => Some(open(path)?),
        };
        let (batches, queued) = sync_channel::<Vec<u8>>(MAX_QUEUED_BATCHES);
        let (running, finished) = channel();
        let sender = LogSender {
            batches,
            metrics: metrics.clone(),
        };
        thread::Builder::new()
            .name("access-log".into())
            .spawn(move || {
                let _held = (running, file);
                for batch in queued {
                    let written = match &destination {
                        LogDestination::Stdout => io::stdout().write_all(&batch),
                        LogDestination::File(path) => {
                            open(path).and_then(|mut file| file.write_all(&batch))
                        }
                    };
                    if written.is_err() {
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

fn open(path: &Path) -> io::Result<File> {
    let opened = File::options().append(true).create(true).open(path);
    opened.map_err(|error| {
        let message = format!("cannot open the access log {}: {error}", path.display());
        io::Error::new(error.kind(), message)
    })
}

fn count_dropped(metrics: &Metrics, batch: &[u8]) {
    metrics
        .dropped_log_lines
        .fetch_add(memchr::memchr_iter(b'\n', batch).count() as u64, Relaxed);
}
