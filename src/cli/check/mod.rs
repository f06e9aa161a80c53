//! `gunwale check`: what would be served, and each problem.

mod baseline;
mod conditions;
mod migration;
mod requests;
mod rules;
mod skipped;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use tokio::runtime::LocalRuntime;

use super::flags::requests::RequestArgs;
use super::offline::OfflineArgs;
use super::output::{self, Output, OutputArg};
use super::{Failure, bad_input, failed};
use crate::api::desired::Outcome;
use crate::api::{Finding, Kind, ObjectKey, ServingState, Severity};
use crate::control::{LoadedObjects, Options, Snapshot};
use crate::inspect::diff::BackendReport;
use crate::inspect::words;
use crate::translate::Report;
use baseline::{Baseline, JsonRegression, Regressions};
use migration::Migration;

#[derive(Debug, clap::Args)]
#[command(mut_arg("requests", |arg| arg.requires("compat")))]
pub(super) struct Args {
    /// Exit with 1 only for problems that are new or worse than in this earlier JSON report
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArg,

    #[command(flatten)]
    requests: RequestArgs,

    #[command(flatten)]
    offline: OfflineArgs,
}

impl Args {
    fn into_options(self) -> Options {
        self.offline.into_given().options
    }
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    match check(args).map_err(bad_input)? {
        true => Ok(()),
        false => Err(failed("")),
    }
}

/// Prints the report, and returns whether the check passed.
fn check(args: Args) -> Result<bool, Box<dyn std::error::Error>> {
    let runtime = LocalRuntime::new()?;
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
    let logs = args.requests;
    let offline = runtime.block_on(args.offline.resolve())?;
    let (output, mut options) = (args.output.output, offline.options);
    // An installed proxy has replaced the controller's flags with its own.
    options.reads_workloads = options.routing.compat.is_some() && !offline.has_installed_settings;
    let loaded = runtime.block_on(LoadedObjects::take(&options))?;
    loaded.require_objects()?;
    let mut migration = options.routing.compat.is_some().then(|| {
        let mut migration = Migration::default();
        if options.reads_workloads {
            let with_controller_flags = migration.analyse(&loaded, &options);
            options = with_controller_flags.map_or(options.clone(), Args::into_options);
            migration.assume(&loaded, &mut options);
        }
        migration
    });
    let backends = runtime.block_on(requests::compare(logs, &loaded, &options))?;
    let mut snapshot = runtime.block_on(Snapshot::of(loaded, &options))?;
    if let Some(migration) = &mut migration {
        migration.add_to(&mut snapshot);
    }
    snapshot.notices.splice(..0, offline.notices);
    snapshot.keep_covered();
    let regressions = baseline.map(|baseline| baseline.regressions(&snapshot));
    output::print(|out| match output {
        Output::Text => {
            write_text(out, &snapshot, migration.as_ref())?;
            regressions
                .iter()
                .try_for_each(|all| baseline::write_text(out, all, &snapshot))?;
            backends.iter().try_for_each(|all| write!(out, "\n{all}"))
        }
        Output::Json => write_json(
            out,
            &snapshot,
            migration.as_ref(),
            regressions.as_ref(),
            backends.as_ref(),
        ),
    })?;
    if backends.is_some_and(|all| all.different > 0) {
        return Ok(false);
    }
    Ok(match regressions {
        Some(regressions) => regressions.is_empty(),
        None => count(&snapshot, ServingState::Served) == snapshot.reports.len(),
    })
}

fn write_text(
    out: &mut impl Write,
    snapshot: &Snapshot,
    migration: Option<&Migration>,
) -> io::Result<()> {
    migration.map_or(Ok(()), |migration| migration.write_notices(out))?;
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (table, host, rule) in snapshot.rules() {
        let key = ObjectKey::of(&rule.origin);
        rules.entry(key).or_default().push((table, host, rule));
    }
    for (key, report) in &snapshot.reports {
        match &report.object.meta().location {
            Some(location) => writeln!(out, "{key} ({location}): {}", report.state())?,
            None => writeln!(out, "{key}: {}", report.state())?,
        }
        for (table, host, rule) in rules.remove(&Some(key.clone())).into_iter().flatten() {
            writeln!(out, "  {}", words::line(table, host, rule, &snapshot.model))?;
        }
        for line in conditions::describe(report) {
            writeln!(out, "  {line}")?;
        }
        for finding in &report.findings {
            write_finding(out, Some(report), finding)?;
        }
        writeln!(out)?;
    }
    skipped::write_text(out, snapshot)?;
    if !snapshot.notices.is_empty() {
        writeln!(out, "note: {}\n", snapshot.notices.join("\nnote: "))?;
    }
    if let Some(migration) = migration {
        migration::write_summary(out, snapshot)?;
        // The notices are repeated, because a long report scrolls the first copy off the screen.
        migration.write_notices(out)?;
    }
    let states = [
        ServingState::Served,
        ServingState::Degraded,
        ServingState::Refused,
    ];
    let counts = states.map(|state| format!("{} {state}", count(snapshot, state)));
    match snapshot.reports.is_empty() {
        true => write!(out, "no Ingress to serve")?,
        false => write!(out, "{}", counts.join(", "))?,
    }
    match snapshot
        .skipped()
        .filter(|one| one.object.key().kind == Kind::Ingress)
        .count()
    {
        0 => writeln!(out),
        others => writeln!(out, "; {others} left to other ingress classes"),
    }
}

fn write_finding(
    out: &mut impl Write,
    report: Option<&Report>,
    finding: &Finding,
) -> io::Result<()> {
    write!(out, "  {}: ", finding.severity)?;
    if let Some(location) = report.and_then(|report| report.location(finding)) {
        write!(out, "{location}: ")?;
    }
    if !finding.field.is_empty() {
        write!(out, "{}: ", finding.field)?;
    }
    writeln!(out, "{}", finding.message)?;
    if !finding.fix.is_empty() {
        writeln!(out, "    fix: {}", finding.fix)?;
    }
    Ok(())
}

#[derive(Serialize)]
struct JsonReport<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    notices: Option<Vec<&'a String>>,
    objects: Vec<JsonObject<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<skipped::JsonSkipped<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regressions: Option<Vec<JsonRegression<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: Option<&'a BackendReport>,
}

#[derive(Serialize)]
struct JsonObject<'a> {
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
    verdict: ServingState,
    findings: Vec<JsonFinding<'a>>,
    rules: rules::Rules,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<serde_json::Value>,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    severity: Severity,
    reason: &'static str,
    field: Option<&'a str>,
    message: &'a str,
    fix: Option<&'a str>,
    file: Option<String>,
    line: Option<u32>,
}

fn write_json(
    out: &mut impl Write,
    snapshot: &Snapshot,
    migration: Option<&Migration>,
    regressions: Option<&Regressions>,
    requests: Option<&BackendReport>,
) -> io::Result<()> {
    let mut rules = rules::rules_by_object(snapshot);
    let objects = snapshot.reports.iter().map(|(key, report)| JsonObject {
        kind: key.kind.name(),
        namespace: &key.namespace,
        name: &key.name,
        verdict: report.state(),
        findings: report
            .findings
            .iter()
            .map(|f| json_finding(Some(report), f))
            .collect(),
        rules: rules.remove(key).unwrap_or_default(),
        status: report.outcome.as_deref().map(Outcome::status_value),
    });
    let of_migration = migration.iter().flat_map(|migration| &migration.notices);
    let notices = Vec::from_iter(snapshot.notices.iter().chain(of_migration));
    let report = JsonReport {
        notices: (migration.is_some() || !notices.is_empty()).then_some(notices),
        skipped: skipped::to_json(snapshot),
        objects: objects.collect(),
        regressions: regressions.map(|all| baseline::to_json(all, snapshot)),
        requests,
    };
    output::write_json(out, &report)
}

fn json_finding<'a>(report: Option<&Report>, finding: &'a Finding) -> JsonFinding<'a> {
    let location = report.and_then(|report| report.location(finding));
    let non_empty = |text: &'a str| (!text.is_empty()).then_some(text);
    JsonFinding {
        severity: finding.severity,
        reason: finding.reason,
        field: non_empty(&finding.field),
        message: &finding.message,
        fix: non_empty(&finding.fix),
        file: location.as_ref().map(|at| at.file.display().to_string()),
        line: location.map(|at| at.line),
    }
}

fn count(snapshot: &Snapshot, state: ServingState) -> usize {
    let reports = snapshot.reports.values();
    reports.filter(|report| report.state() == state).count()
}
