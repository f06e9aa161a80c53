//! What a worker gives up while memory or file descriptors are short.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Worker;
use crate::proxy::overload::connections::BYTES_PER_CONNECTION;
use crate::wire::Error;
use crate::wire::pressure::{DESCRIPTORS, MEMORY, Pressure, UNDER_PRESSURE};

/// Each step frees what is used beyond its percentage of the limit.
const IDLE_BACKEND_DESCRIPTORS_ABOVE: u64 = 55;
const IDLE_CLIENT_DESCRIPTORS_ABOVE: u64 = 70;
const IDLE_BACKEND_MEMORY_ABOVE: u64 = 75;
const SLOW_TRANSFER_MEMORY_ABOVE: u64 = 80;
/// A client that has only just had a response may be sending its next request.
const MIN_IDLE: Duration = Duration::from_secs(1);
/// Data that has waited for less than this may be on its way to a fast reader.
const MIN_WAIT: Duration = Duration::from_millis(100);
const SURVEY_INTERVAL: Duration = Duration::from_millis(100);
/// Unless memory is critical, a worker spends at most this fraction of its time here.
const TIME_DIVISOR: u32 = 20;

impl Worker {
    pub(crate) async fn shed_under_pressure(&self) {
        loop {
            UNDER_PRESSURE.notified().await;
            let mut next_survey = Instant::now();
            let mut next_round = next_survey;
            while MEMORY.is_at(Pressure::Low) || DESCRIPTORS.is_at(Pressure::Low) {
                let (start, is_critical) = (Instant::now(), MEMORY.is_at(Pressure::Critical));
                if is_critical || (MEMORY.is_at(Pressure::Low) && start >= next_survey) {
                    next_survey = start + SURVEY_INTERVAL;
                    self.free_memory(start, is_critical);
                }
                if start >= next_round {
                    let start = Instant::now();
                    self.heavy_services.update(&self.routes.all_pools());
                    self.free_descriptors(start);
                    next_round = start + start.elapsed() * TIME_DIVISOR;
                }
                let _ = timeout(SURVEY_INTERVAL, UNDER_PRESSURE.notified()).await;
            }
            self.connections.forget_surveys();
        }
    }

    fn free_descriptors(&self, now: Instant) {
        let share = |percent| self.share_of(DESCRIPTORS.used_above(percent));
        self.close_idle_backend_connections(share(IDLE_BACKEND_DESCRIPTORS_ABOVE));
        let count = share(IDLE_CLIENT_DESCRIPTORS_ABOVE);
        let closed = (self.connections).close_idle(count, now - MIN_IDLE, Error::Closed);
        self.metrics().shed_idle_connections.add(closed);
    }

    /// This does not yield, so the worker's memory cannot grow meanwhile.
    fn free_memory(&self, now: Instant, is_critical: bool) {
        let as_connections = |bytes: u64| bytes.div_ceil(BYTES_PER_CONNECTION);
        let share = |percent| self.share_of(MEMORY.used_above(percent));
        self.close_idle_backend_connections(as_connections(share(IDLE_BACKEND_MEMORY_ABOVE)));

        let mut excess = u64::from(is_critical) * share(SLOW_TRANSFER_MEMORY_ABOVE);
        for slow in self.connections.survey(now) {
            if excess > 0 && (slow.waited >= MIN_WAIT || MEMORY.is_at(Pressure::Full)) {
                slow.shed();
            }
            excess = excess.saturating_sub(slow.bytes);
        }
        // The kernel may still hold the end of an idle connection's response, which a reset frees.
        let count = as_connections(excess);
        let closed = (self.connections).close_idle(count, now - MIN_IDLE, Error::Overloaded);
        self.metrics().shed_idle_connections.add(closed);
        // The next measurement must show what has been freed so far.
        mimalloc::collect(true);
    }

    /// The connections that have been idle longest are closed first.
    fn close_idle_backend_connections(&self, mut count: u64) {
        for sweeps in [10, 2, 0] {
            if count > 0 {
                let pools = self.routes.all_pools();
                (pools.iter()).for_each(|pool| pool.close_idle_connections(sweeps, &mut count));
            }
        }
    }

    fn share_of(&self, amount: u64) -> u64 {
        amount.div_ceil(self.metrics.workers.len() as u64)
    }
}
