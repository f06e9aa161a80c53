//! How near the process is to its limits on memory and file descriptors. Requests read the levels,
//! which are written only when they change.

use std::io;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use socket2::SockRef;
use tokio::sync::Notify;

pub static MEMORY: Resource = Resource::new([65, 75, 82, 88, 94]);
pub static DESCRIPTORS: Resource = Resource::new([60, 80, 88, 94, 98]);
/// Is notified at each measurement that finds a resource under pressure.
pub static UNDER_PRESSURE: Notify = Notify::const_new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    None,
    /// The proxy saves what it can without failing a request.
    Low,
    /// The Services that use the most get no new requests.
    High,
    /// The transfers that hold the most memory are aborted.
    Critical,
    /// Shedding no longer waits to see whether a transfer is slow.
    Urgent,
    /// New connections are refused, which fails every tenant's requests.
    Full,
}

/// A value on a cache line of its own.
#[repr(align(128))]
struct Padded<T>(T);

pub struct Resource {
    level: Padded<AtomicU8>,
    used: AtomicU64,
    limit: AtomicU64,
    measurements: AtomicU64,
    /// The percentage of the limit at which each level from `Low` on begins.
    thresholds: [u64; 5],
}

impl Resource {
    const fn new(thresholds: [u64; 5]) -> Self {
        Self {
            level: Padded(AtomicU8::new(0)),
            used: AtomicU64::new(0),
            limit: AtomicU64::new(u64::MAX),
            measurements: AtomicU64::new(0),
            thresholds,
        }
    }

    #[inline]
    pub fn is_at(&self, level: Pressure) -> bool {
        self.level.0.load(Relaxed) >= level as u8
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
    }

    pub fn set_used(&self, used: u64) {
        self.used.store(used, Relaxed);
        self.measurements.fetch_add(1, Relaxed);
        self.update_level();
    }

    /// How often [`Self::set_used`] has been called.
    pub fn measurements(&self) -> u64 {
        self.measurements.load(Relaxed)
    }

    /// How much is used beyond this percentage of the limit.
    pub fn used_above(&self, percent: u64) -> u64 {
        self.used().saturating_sub(self.part(percent))
    }

    /// How much more may be used before the pressure is high.
    pub fn headroom(&self) -> u64 {
        self.part(self.thresholds[1]).saturating_sub(self.used())
    }

    fn part(&self, percent: u64) -> u64 {
        self.limit().saturating_mul(percent) / 100
    }

    /// If two threads race here, the level may be out of date until the next call.
    pub fn update_level(&self) {
        let reached = |&&percent: &&u64| self.used_above(percent) > 0;
        let level = self.thresholds.iter().take_while(reached).count() as u8;
        if self.level.0.load(Relaxed) != level {
            self.level.0.store(level, Relaxed);
        }
        if level > 0 {
            UNDER_PRESSURE.notify_waiters();
        }
    }
}

/// Counts one socket in [`DESCRIPTORS`] until it is dropped.
pub struct OpenSocket(());

impl OpenSocket {
    pub fn count() -> Self {
        DESCRIPTORS.used.fetch_add(1, Relaxed);
        DESCRIPTORS.update_level();
        Self(())
    }
}

impl Drop for OpenSocket {
    fn drop(&mut self) {
        DESCRIPTORS.used.fetch_sub(1, Relaxed);
        DESCRIPTORS.update_level();
    }
}

/// Whether buffers and windows should stay small.
#[inline]
pub fn is_memory_low() -> bool {
    MEMORY.is_at(Pressure::Low)
}

/// Limits the unsent data that the kernel takes for a socket. Its default of several MiB counts
/// against the container's limit, and hides a slow reader from the proxy.
#[cfg(target_os = "linux")]
pub fn limit_unsent(socket: SockRef<'_>) -> io::Result<()> {
    // A limit of 256 KiB costs a fast transfer about 15% more CPU, and 1 MiB costs nothing.
    let most = match is_memory_low() {
        true => 16 << 10,
        false => (MEMORY.limit() / 1024).clamp(128 << 10, 1 << 20),
    };
    socket.set_tcp_notsent_lowat(most as u32)
}

#[cfg(not(target_os = "linux"))]
pub fn limit_unsent(_: SockRef<'_>) -> io::Result<()> {
    Ok(())
}
