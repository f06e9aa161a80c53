//! Envoy's command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, ValueEnum, value_parser};
use tracing::level_filters::LevelFilter;

/// These options identify the client to an xDS server, or tune logs and hot restarts that Gunwale
/// does not have.
const IGNORED_OPTIONS: [&str; 16] = [
    "service-cluster",
    "service-node",
    "service-zone",
    "base-id",
    "restart-epoch",
    "parent-shutdown-time-s",
    "socket-path",
    "socket-mode",
    "component-log-level",
    "log-format",
    "file-flush-interval-msec",
    "local-address-ip-version",
    "drain-strategy",
    "bootstrap-version",
    "disable-extensions",
    "stats-tag",
];
const IGNORED_SWITCHES: [&str; 10] = [
    "disable-hot-restart",
    "use-dynamic-base-id",
    "cpuset-threads",
    "log-format-escaped",
    "enable-fine-grain-logging",
    "skip-deprecated-logs",
    "enable-core-dump",
    "allow-unknown-static-fields",
    "reject-unknown-dynamic-fields",
    "ignore-unknown-dynamic-fields",
];

/// Run in place of an Envoy that has a static bootstrap
#[derive(Debug, Parser)]
#[command(
    name = "gunwale",
    version,
    args_override_self = true,
    group = clap::ArgGroup::new("bootstrap").args(["config_path", "config_yaml"]).required(true),
    after_help = "Envoy's flags for its identity, log format and hot restarts are accepted, and do nothing."
)]
pub(in crate::cli) struct Args {
    /// The bootstrap file, in JSON or YAML
    #[arg(short, long, value_name = "FILE")]
    pub(super) config_path: Option<PathBuf>,

    /// The bootstrap as text, instead of a file
    #[arg(long, value_name = "TEXT")]
    pub(super) config_yaml: Option<String>,

    /// Threads that serve traffic [default: the CPUs allowed, at most 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(..=1024))]
    pub(super) concurrency: Option<u16>,

    /// trace, debug, info, warning, error, critical or off
    #[arg(short, long, value_name = "LEVEL", default_value = "info", value_parser = level)]
    pub(in crate::cli) log_level: LevelFilter,

    /// With validate, check the bootstrap and the files that it names, and exit
    #[arg(long, value_enum, default_value_t = Mode::Serve)]
    mode: Mode,

    /// How long a graceful drain keeps accepting connections, and how long requests have to finish
    /// after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    pub(super) drain_time_s: u32,

    /// Write the admin port's address to this file when the proxy is ready
    #[arg(long, value_name = "FILE")]
    pub(super) admin_address_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Mode {
    Serve,
    Validate,
}

impl Args {
    /// `None` if the command line is Gunwale's own. Exits if it is an invalid Envoy command line.
    pub(in crate::cli) fn detect(mut words: Vec<OsString>) -> Option<Self> {
        let is_envoy = |word: &OsString| Path::new(word).file_name().is_some_and(|n| n == "envoy");
        let names_bootstrap = |word: &OsString| {
            let flag = word.to_str().and_then(|word| word.split(['=', ' ']).next());
            matches!(flag, Some("-c" | "--config-path" | "--config-yaml"))
        };
        match &words[..] {
            // The entry point of Envoy's image takes this too.
            [_, first, ..] if is_envoy(first) => drop(words.remove(1)),
            [program, ..] if is_envoy(program) => {}
            [_, first, ..]
                if first.as_encoded_bytes().starts_with(b"-")
                    && words.iter().any(names_bootstrap) => {}
            _ => return None,
        }
        let ignored = |name, action| Arg::new(name).long(name).action(action).hide(true);
        let command = Self::command()
            .args(IGNORED_OPTIONS.map(|name| ignored(name, ArgAction::Append)))
            .args(IGNORED_SWITCHES.map(|name| ignored(name, ArgAction::SetTrue)));
        let matches = command.get_matches_from(words.into_iter().flat_map(flag_and_value));
        Some(Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()))
    }

    pub(in crate::cli) fn serves(&self) -> bool {
        self.mode == Mode::Serve
    }
}

/// Envoy splits a flag from its value at a space, and pod specs such as `- --log-level info` rely on it.
fn flag_and_value(word: OsString) -> Vec<OsString> {
    let is_flag = |flag: &str| {
        flag.starts_with('-') && !flag.contains(['=', '\n']) && flag.contains(char::is_alphabetic)
    };
    match word.to_str().and_then(|word| word.split_once(' ')) {
        Some((flag, value)) if is_flag(flag) => vec![flag.into(), value.trim().into()],
        _ => vec![word],
    }
}

fn level(text: &str) -> Result<LevelFilter, &'static str> {
    match text {
        "warning" => Ok(LevelFilter::WARN),
        "critical" => Ok(LevelFilter::ERROR),
        _ => (text.parse())
            .map_err(|_| "expected trace, debug, info, warning, error, critical or off"),
    }
}
