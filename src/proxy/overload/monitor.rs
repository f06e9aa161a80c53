//! Measures the process's memory on a thread of its own, which a busy worker cannot delay.
//!
//! Measuring costs requests nothing. Unlike counting buffers, it also sees the route tables, TLS
//! and what the allocator keeps.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use tracing::warn;

use super::cgroup::MemoryFiles;
use crate::telemetry::Metrics;
use crate::wire::pressure::{DESCRIPTORS, MEMORY, Pressure};

/// The kernel's own structures for a socket, which count against the cgroup's limit.
const BYTES_PER_SOCKET: u64 = 4096;
/// About the most that a worker can read and keep in a millisecond.
const GROWTH_PER_MILLISECOND: u64 = 1536 * 1024;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// Listeners, watches, logs, the admin port, and each worker's pipes are not counted as sockets.
const RESERVED_DESCRIPTORS: u64 = 128;
const RESERVED_DESCRIPTORS_PER_WORKER: u64 = 36;

/// `max_memory` can only lower the limit that the system sets.
pub(crate) fn start(max_memory: Option<u64>, metrics: &Arc<Metrics>) -> io::Result<()> {
    let workers = metrics.workers.len() as u64;
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let reserved = RESERVED_DESCRIPTORS + RESERVED_DESCRIPTORS_PER_WORKER * workers;
    DESCRIPTORS.set_limit(descriptors - reserved.min(descriptors / 4));
    let files = MemoryFiles::find(Path::new("/"));
    if let Some(budget) = files.limit.into_iter().chain(max_memory).min() {
        MEMORY.set_limit(budget);
    }
    measure(&files, metrics);

    let metrics = Arc::downgrade(metrics);
    let monitoring = move || {
        let mut last_warning: Option<Instant> = None;
        while (metrics.upgrade().map(|metrics| measure(&files, &metrics))).is_some() {
            if last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) && warn_if_high()
            {
                last_warning = Some(Instant::now());
            }
            // The next measurement comes before the fastest growth could use up the headroom.
            let pause = MEMORY.headroom() / (GROWTH_PER_MILLISECOND * workers);
            std::thread::sleep(Duration::from_millis(pause.clamp(4, 1000)));
        }
    };
    let thread = std::thread::Builder::new().name("memory".into());
    thread.spawn(monitoring).map(drop)
}

fn measure(files: &MemoryFiles, metrics: &Metrics) {
    if let Some(used) = files.used() {
        MEMORY.set_used(used + DESCRIPTORS.used() * BYTES_PER_SOCKET);
    }
    DESCRIPTORS.update_level();
    for (usage, resource) in [
        (&metrics.resources.memory, &MEMORY),
        (&metrics.resources.descriptors, &DESCRIPTORS),
    ] {
        usage.used.store(resource.used(), Relaxed);
        usage.limit.store(resource.limit(), Relaxed);
    }
}

/// Returns whether it has logged a warning.
fn warn_if_high() -> bool {
    if MEMORY.is_at(Pressure::High) {
        let (used, budget) = (MEMORY.used() >> 20, MEMORY.limit() >> 20);
        warn!("shedding load: {used} MiB of the memory budget of {budget} MiB are in use");
    } else if DESCRIPTORS.is_at(Pressure::High) {
        let (used, limit) = (DESCRIPTORS.used(), DESCRIPTORS.limit());
        warn!("shedding load: {used} of {limit} file descriptors for sockets are in use");
    } else {
        return false;
    }
    true
}
