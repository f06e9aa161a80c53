//! Detects a worker that has stopped running its tasks. Only a restart can fix that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::telemetry::WorkerMetrics;

/// Much longer than overload or CPU throttling can delay a worker's once-a-second heartbeat.
const MAX_SILENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Watchdog {
    has_missed: AtomicBool,
}

impl Watchdog {
    pub(super) fn is_healthy(&self) -> bool {
        !self.has_missed.load(Relaxed)
    }

    pub(super) async fn watch(&self, workers: &[WorkerMetrics]) {
        let beats = || workers.iter().map(|worker| worker.heartbeats.get());
        loop {
            let before: Vec<_> = beats().collect();
            tokio::time::sleep(MAX_SILENCE).await;
            self.has_missed.store(
                beats().zip(before).any(|(now, before)| now == before),
                Relaxed,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stuck_worker_is_unhealthy_until_its_next_heartbeat() {
        let (watchdog, workers) = (Watchdog::default(), <[WorkerMetrics; 2]>::default());
        let scenario = async {
            for (beating, is_healthy) in [(2, true), (1, false), (2, true)] {
                for _ in 0..=2 * MAX_SILENCE.as_secs() {
                    workers[..beating]
                        .iter()
                        .for_each(|worker| worker.heartbeats.add(1));
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                assert_eq!(watchdog.is_healthy(), is_healthy);
            }
        };
        tokio::select! { () = watchdog.watch(&workers) => {}, () = scenario => {} }
    }
}
