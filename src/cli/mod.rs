//! The command line: a file per subcommand, and wiring only.

mod backends;
mod check;
mod demo;
mod ingress;
mod limits;
mod peers;
mod publish;
mod serve;
mod sources;
mod units;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const FAILED: u8 = 1;
const UNREADABLE_INPUT: u8 = 2;

/// A Kubernetes ingress proxy in one process
#[derive(Parser)]
#[command(name = "gunwale", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How much to log to standard error: off, error, warn, info or debug
    #[arg(
        long,
        global = true,
        env = "GUNWALE_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Run the edge proxy, on a cluster or on files
    Ingress(Box<ingress::Args>),
    /// Show what would be served, and each problem
    Check(check::Args),
    /// Run the proxy on built-in manifests and backends, on loopback
    Demo(demo::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.log_level);
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match cli.command {
        Command::Ingress(args) => ingress::run(*args),
        Command::Check(args) => check::run(args),
        Command::Demo(args) => demo::run(args),
    }
}

fn start_logging(level: LevelFilter) {
    // Libraries stay quiet: at their lower levels they log headers and API objects.
    let targets = Targets::new().with_target("gunwale", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(targets)
        .with(lines)
        .init();
}

fn fail(status: u8, error: &dyn std::error::Error) -> ExitCode {
    for line in error.to_string().lines() {
        let _ = writeln!(std::io::stderr(), "error: {line}");
    }
    ExitCode::from(status)
}
