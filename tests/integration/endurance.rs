//! Traffic goes on while the configuration changes, and while clients and log readers stall.

mod changes;
mod ipv6;
mod logs;
#[cfg(target_os = "linux")]
mod memory;
