//! `gunwale diff`: what a change does to requests.

mod markdown;
mod text;

use std::error::Error;
use std::path::PathBuf;

use serde::Serialize;
use tokio::runtime::LocalRuntime;

use super::flags::requests::RequestArgs;
use super::offline::{Offline, OfflineArgs};
use super::{Failure, bad_input, default_limits, failed, output};
use crate::control::Snapshot;
use crate::inspect::diff::{Change, Diff, Kind, Report, Side, Summary};

#[derive(Debug, clap::Args)]
#[command(mut_arg("from", |arg| arg.help("Also read these manifests, which are the same before and after (repeatable)")))]
pub(super) struct Args {
    /// The manifests before the change (repeatable) [default: the cluster]
    #[arg(long, value_name = "FILE|DIR", conflicts_with = "context")]
    before: Vec<PathBuf>,

    /// The manifests after the change. Without --before, they are applied to what the cluster has
    /// (repeatable)
    #[arg(long, value_name = "FILE|DIR", required = true)]
    after: Vec<PathBuf>,

    /// Exit with 1 only for these kinds of change [default: all]
    #[arg(
        long,
        value_name = "KIND,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    fail_on: Vec<Kind>,

    /// The output format
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,

    #[command(flatten)]
    requests: RequestArgs,

    #[command(flatten)]
    offline: OfflineArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Text,
    /// For a comment on a pull request
    #[value(alias = "md")]
    Markdown,
    Json,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    changes: &'a [Change],
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: &'a Option<Summary>,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let (format, fail_on) = (args.output, args.fail_on.clone());
    let report = compare(args).map_err(bad_input)?;
    let Report {
        changes,
        notes,
        requests,
    } = &report;
    let printed = output::print(|out| match format {
        Output::Text => text::write(out, &report),
        Output::Markdown => markdown::write(out, &report),
        Output::Json => output::write_json(
            out,
            &JsonReport {
                changes,
                notes,
                requests,
            },
        ),
    });
    printed.map_err(bad_input)?;
    let fails = |change: &Change| fail_on.is_empty() || fail_on.contains(&change.kind);
    match changes.iter().any(fails) {
        true => Err(failed("")),
        false => Ok(()),
    }
}

fn compare(mut args: Args) -> Result<Report, Box<dyn Error>> {
    let files = args.offline.edge.files_mut();
    let after = [files.clone(), args.after].concat();
    files.extend(args.before);
    let runtime = LocalRuntime::new()?;
    let Offline {
        options,
        listeners,
        notices,
        ..
    } = runtime.block_on(args.offline.resolve())?;
    let snapshots = Snapshot::before_and_after(&options, after);
    let (snapshots, notes) = runtime.block_on(snapshots)?;
    let log = args.requests.into_log(&snapshots[0], &options);
    let [before, after] = snapshots.map(|one| Side::new(one, listeners.clone(), &default_limits()));
    let (before, after) = (before?, after?);
    let mut diff = Diff::new(&before, &after);
    log.iter().try_for_each(|log| diff.replay(log))?;
    let mut report = diff.into_report();
    report.notes.extend(notices.into_iter().chain(notes));
    Ok(report)
}
