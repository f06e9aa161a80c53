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
const BUSY_BACKEND_DESCRIPTORS_ABOVE: u64 = 75;
const IDLE_MEMORY_ABOVE: u64 = 73;
const SLOW_TRANSFER_MEMORY_ABOVE: u64 = 78;
/// How long a client has for its first request, or for the rest of its headers.
const MIN_UNUSED: Duration = Duration::from_secs(1);
const MIN_UNUSED_WHEN_CRITICAL: Duration = Duration::from_millis(200);
/// Connections that are kept alive may always use the limit divided by this number.
const KEPT_ALIVE_DIVISOR: u64 = 32;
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
            let (mut next_round, mut acted_on) = (next_survey, 0);
            while MEMORY.is_at(Pressure::Low) || DESCRIPTORS.is_at(Pressure::Low) {
                let now = Instant::now();
                if now >= next_round {
                    self.heavy_services.update(&self.routes.all_pools());
                    self.free_descriptors();
                    next_round = now + now.elapsed() * TIME_DIVISOR;
                }
                let is_due = MEMORY.is_at(Pressure::Critical)
                    || (MEMORY.is_at(Pressure::Low) && now >= next_survey);
                // Acting twice on one measurement would free twice as much.
                if is_due && acted_on != MEMORY.measurements() {
                    self.free_memory(now);
                    (next_survey, acted_on) = (now + SURVEY_INTERVAL, MEMORY.measurements());
                }
                let _ = timeout(SURVEY_INTERVAL, UNDER_PRESSURE.notified()).await;
            }
            self.connections.forget_surveys();
        }
    }

    fn free_descriptors(&self) {
        let share = |percent| self.share_of(DESCRIPTORS.used_above(percent));
        self.close_idle_backend_connections(share(IDLE_BACKEND_DESCRIPTORS_ABOVE), &[10, 2]);
        self.close_idle_clients(share(IDLE_CLIENT_DESCRIPTORS_ABOVE), Error::Closed);
        // Without these connections, a busy Service needs a handshake for most requests.
        self.close_idle_backend_connections(share(BUSY_BACKEND_DESCRIPTORS_ABOVE), &[0]);
    }

    /// This does not yield, so the worker's memory cannot grow meanwhile.
    fn free_memory(&self, now: Instant) {
        let excess_from = |level, percent| {
            u64::from(MEMORY.is_at(level)) * self.share_of(MEMORY.used_above(percent))
        };
        let as_connections = |bytes: u64| bytes.div_ceil(BYTES_PER_CONNECTION);
        let mut high = excess_from(Pressure::High, IDLE_MEMORY_ABOVE);
        let mut critical = excess_from(Pressure::Critical, SLOW_TRANSFER_MEMORY_ABOVE);
        self.close_idle_backend_connections(as_connections(high), &[10, 2]);

        let mut slow = self.connections.survey(now);
        slow.sort_by_key(|one| !one.has_no_request());
        for one in slow {
            // Failing the requests of a Service that holds little would gain nothing.
            let is_light = one.service_bytes < self.share_of(MEMORY.limit() / 64);
            let excess = match one.has_no_request() {
                true => high,
                false if is_light && !MEMORY.is_at(Pressure::Full) => 0,
                false => critical,
            };
            if excess > 0 {
                if one.waited >= MIN_WAIT || MEMORY.is_at(Pressure::Urgent) {
                    one.shed();
                }
                high = high.saturating_sub(one.bytes);
                critical = critical.saturating_sub(one.bytes);
            }
        }
        if critical > 0 {
            // The kernel may still hold the end of an idle connection's response. A reset frees it.
            self.close_idle_clients(as_connections(critical), Error::Overloaded);
        } else if !self.heavy_services.use_much_memory() {
            self.close_idle_clients(as_connections(high), Error::Closed);
        }
        // The next measurement must show what has been freed so far.
        mimalloc::collect(true);
    }

    fn close_idle_clients(&self, count: u64, cause: Error) {
        let most_connections = DESCRIPTORS
            .limit()
            .min(MEMORY.limit() / BYTES_PER_CONNECTION);
        let spared = self.share_of(most_connections / KEPT_ALIVE_DIVISOR);
        let min_unused = match [&MEMORY, &DESCRIPTORS]
            .iter()
            .any(|one| one.is_at(Pressure::Critical))
        {
            true => MIN_UNUSED_WHEN_CRITICAL,
            false => MIN_UNUSED,
        };
        let closed = self
            .connections
            .close_idle(count, spared, min_unused, cause);
        self.metrics().shed_idle_connections.add(closed);
    }

    /// Closes the connections that have been idle for each of these times in turn.
    fn close_idle_backend_connections(&self, mut count: u64, idle_seconds: &[u8]) {
        for &sweeps in idle_seconds {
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
