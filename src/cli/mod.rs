//! The command line: a file per subcommand, and wiring only.

mod capture;
mod check;
mod demo;
mod diff;
mod egress;
mod envoy;
mod examples;
mod explain;
mod flags;
mod ingress;
mod inject;
mod logging;
mod offline;
mod output;
mod serve;
mod sidecar;
mod webhook;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

pub use flags::limits::default_limits;

use crate::telemetry::ProcessLog;

/// Why a command failed. The message is empty if the command has already printed the cause.
struct Failure {
    exit_code: u8,
    message: String,
}

fn failed(cause: impl Display) -> Failure {
    Failure {
        exit_code: 1,
        message: cause.to_string(),
    }
}

/// The usage is wrong, or an input cannot be read.
fn bad_input(cause: impl Display) -> Failure {
    Failure {
        exit_code: 2,
        ..failed(cause)
    }
}

/// A Kubernetes ingress proxy in one process
#[derive(Parser)]
#[command(
    name = "gunwale",
    version,
    after_help = examples::OVERVIEW
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How much to log to standard error: off, error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Run the edge proxy, on a cluster or on files
    #[command(after_help = examples::INGRESS)]
    Ingress(Box<ingress::Args>),
    /// Run next to an app in its pod: terminate inbound TLS, and route outbound calls to Services
    #[command(after_help = examples::SIDECAR)]
    Sidecar(Box<sidecar::Args>),
    /// Run an egress gateway that reaches only the allowed external hosts
    #[command(after_help = examples::EGRESS)]
    Egress(Box<egress::Args>),
    /// Show what would be served, and each problem
    #[command(after_help = examples::CHECK)]
    Check(Box<check::Args>),
    /// Show which rule takes a request, why, and what the backend would get
    #[command(after_help = examples::EXPLAIN)]
    Explain(Box<explain::Args>),
    /// Show which requests a change to the manifests would affect, and how
    #[command(after_help = examples::DIFF)]
    Diff(Box<diff::Args>),
    /// Add the sidecar to manifests, and write them to standard output
    #[command(after_help = examples::INJECT)]
    Inject(Box<inject::Args>),
    /// Redirect this network namespace's TCP to the sidecar. It is the init container of `inject
    /// --capture`
    #[command(after_help = examples::CAPTURE)]
    Capture(Box<capture::Args>),
    /// Run the admission webhook: add the sidecar to annotated pods, and reject Ingresses and
    /// RoutePolicies that would be refused
    #[command(after_help = examples::WEBHOOK)]
    Webhook(Box<webhook::Args>),
    /// Run the proxy on built-in manifests and backends, on loopback
    #[command(after_help = examples::DEMO)]
    Demo(Box<demo::Args>),
    /// Print a shell completion script
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

/// The whole command line, with each flag's environment variable.
fn command() -> clap::Command {
    with_variables(Cli::command()).mut_subcommands(with_variables)
}

/// Every flag has a variable. For example, `--drain-delay` has `GUNWALE_DRAIN_DELAY`.
fn with_variables(command: clap::Command) -> clap::Command {
    command.mut_args(|arg| match arg.get_long().map(str::to_uppercase) {
        Some(flag) => arg.env(format!("GUNWALE_{}", flag.replace('-', "_"))),
        None => arg,
    })
}

pub fn main() -> ExitCode {
    if let Some(args) = envoy::Args::detect(std::env::args_os().collect()) {
        return with_log(args.log_level, args.serves(), || envoy::run(args));
    }
    // A key given in place of a file name would be quoted by a later error message.
    let variables = ["GUNWALE_KEY", "GUNWALE_CERT"].map(std::env::var_os);
    let mut words = std::env::args_os().chain(variables.into_iter().flatten());
    if words.any(|word| word.to_string_lossy().contains("PRIVATE KEY-----")) {
        return report(bad_input(
            "a flag or its environment variable holds a key; give the name of the key's file instead",
        ));
    }
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let serves = !matches!(
        cli.command,
        Command::Check(_)
            | Command::Explain(_)
            | Command::Diff(_)
            | Command::Inject(_)
            | Command::Capture(_)
            | Command::Completions { .. }
    );
    with_log(cli.log_level, serves, || run(cli.command))
}

fn with_log(
    level: LevelFilter,
    serves: bool,
    run: impl FnOnce() -> Result<(), Failure>,
) -> ExitCode {
    logging::start(level);
    let _queued = match serves.then(logging::Queued::start).transpose() {
        Ok(queued) => queued,
        Err(error) => return report(failed(error)),
    };
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    run().map_or_else(report, |()| ExitCode::SUCCESS)
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Ingress(args) => ingress::run(*args),
        Command::Sidecar(args) => sidecar::run(*args),
        Command::Egress(args) => egress::run(*args),
        Command::Check(args) => check::run(*args),
        Command::Inject(args) => inject::run(*args),
        Command::Capture(args) => capture::run(*args),
        Command::Webhook(args) => webhook::run(*args),
        Command::Explain(args) => explain::run(*args),
        Command::Diff(args) => diff::run(*args),
        Command::Demo(args) => demo::run(*args),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "gunwale", &mut script);
    output::print(|out| out.write_all(&script)).map_err(failed)
}

fn report(failure: Failure) -> ExitCode {
    // Wait for queued log lines, however long it takes, so that the error is printed last.
    ProcessLog::wait_until_written(Duration::MAX);
    for line in failure.message.lines() {
        let _ = writeln!(std::io::stderr(), "error: {line}");
    }
    ExitCode::from(failure.exit_code)
}
