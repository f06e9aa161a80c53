//! Sends `tracing`'s events and panics to standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::panic::PanicHookInfo;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::telemetry::ProcessLog;

const EXIT_LIMIT: Duration = Duration::from_secs(2);

pub(super) fn start(level: LevelFilter) {
    // Libraries stay quiet: at their lower levels they log headers and API objects.
    let targets = Targets::new().with_target("gunwale", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(|| ProcessLog)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(targets)
        .with(lines)
        .init();
}

/// Makes logging never wait. Dropping it gives the last lines a moment to be written.
pub(super) struct Queued(());

impl Queued {
    pub(super) fn start() -> io::Result<Self> {
        ProcessLog::start_thread()?;
        // The process survives most panics, and the default hook would block on a slow log reader.
        std::panic::set_hook(Box::new(report));
        Ok(Self(()))
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        ProcessLog::wait_until_written(EXIT_LIMIT);
    }
}

fn report(panic: &PanicHookInfo<'_>) {
    let thread = std::thread::current();
    let mut text = format!("thread '{}' {panic}\n", thread.name().unwrap_or("?"));
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        text += &backtrace.to_string();
    }
    let _ = ProcessLog.write_all(text.as_bytes());
}
