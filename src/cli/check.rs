//! `gunwale check`: what would be served, and each problem.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use serde::Serialize;

use super::sources::SourceArgs;
use super::{UNREADABLE_INPUT, fail};
use crate::api::{Finding, Kind, ObjectKey, Severity, Verdict};
use crate::control::Snapshot;
use crate::model::{Action, Filter, HostPattern, Model, PathMatch, Protocol, Rule};
use crate::translate::Report;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    sources: SourceArgs,

    /// The form of the report
    #[arg(long, short, env = "GUNWALE_OUTPUT", value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

pub(super) fn run(args: Args) -> ExitCode {
    check(args).unwrap_or_else(|error| fail(UNREADABLE_INPUT, &*error))
}

fn check(args: Args) -> Result<ExitCode, Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let snapshot = runtime.block_on(Snapshot::take(args.sources.into_options()))?;
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match args.output {
        Output::Text => write_text(&mut out, &snapshot),
        Output::Json => write_json(&mut out, &snapshot),
    };
    match written.and_then(|()| out.flush()) {
        // A reader such as `head` may leave early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if count(&snapshot, Verdict::Served) == snapshot.reports.len() => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::FAILURE),
    }
}

fn write_text(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (host, rule) in snapshot.rules() {
        let origin = &rule.origin;
        let key = ObjectKey::new(Kind::Ingress, origin.namespace.clone(), origin.name.clone());
        rules.entry(key).or_default().push((host, rule));
    }
    for (key, report) in &snapshot.reports {
        match &report.object.meta().location {
            Some(location) => writeln!(out, "{key} ({location}): {}", report.verdict())?,
            None => writeln!(out, "{key}: {}", report.verdict())?,
        }
        for (host, rule) in rules.get(key).into_iter().flatten() {
            let action = describe_action(rule, &snapshot.model);
            writeln!(out, "  {} -> {action}", describe_match(*host, rule))?;
        }
        for finding in &report.findings {
            write_finding(out, report, finding)?;
        }
        writeln!(out)?;
    }
    let verdicts = [Verdict::Served, Verdict::Degraded, Verdict::Refused];
    let counts = verdicts.map(|verdict| format!("{} {verdict}", count(snapshot, verdict)));
    match snapshot.reports.is_empty() {
        true => write!(out, "no Ingress to serve")?,
        false => write!(out, "{}", counts.join(", "))?,
    }
    match snapshot.ingresses_of_other_classes() {
        0 => writeln!(out),
        others => writeln!(out, "; {others} left to other ingress classes"),
    }
}

fn write_finding(out: &mut impl Write, report: &Report, finding: &Finding) -> io::Result<()> {
    write!(out, "  {}: ", finding.severity)?;
    if let Some(location) = report.location(finding) {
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

fn describe_match(host: Option<&HostPattern>, rule: &Rule) -> String {
    let Some(host) = host else {
        return "anything unmatched".to_owned();
    };
    match &rule.path {
        PathMatch::Exact(path) => format!("{host} exact {path}"),
        PathMatch::Prefix(path) => format!("{host} prefix {path}"),
        PathMatch::Regex(pattern) if pattern.contains(char::is_control) => {
            format!("{host} regex {pattern:?}")
        }
        PathMatch::Regex(pattern) => format!("{host} regex {pattern}"),
    }
}

fn describe_action(rule: &Rule, model: &Model) -> String {
    let Action::Forward(backend) = &rule.action else {
        return "503".to_owned();
    };
    let service = backend.service.to_string();
    // Port 0 stands for a named port of a Service that is only assumed to exist.
    let mut text = service
        .strip_suffix(":0")
        .unwrap_or(&service)
        .escape_debug()
        .to_string();
    text.push_str(match &backend.protocol {
        Protocol::Http1 => "",
        Protocol::H2c => ", h2c",
        Protocol::Tls(tls) if tls.authorities.is_some() => ", verified TLS",
        Protocol::Tls(_) => ", TLS",
    });
    match model
        .endpoints
        .get(&backend.service)
        .map_or(0, |e| e.members.len())
    {
        0 => {}
        1 => text.push_str(", 1 endpoint"),
        count => text.push_str(&format!(", {count} endpoints")),
    }
    if rule.filters.contains(&Filter::RedirectToHttps) {
        text.push_str(", HTTP redirects to HTTPS");
    }
    text
}

#[derive(Serialize)]
struct JsonReport<'a> {
    objects: Vec<JsonObject<'a>>,
}

#[derive(Serialize)]
struct JsonObject<'a> {
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
    verdict: Verdict,
    findings: Vec<JsonFinding<'a>>,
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

fn write_json(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    let objects = snapshot.reports.iter().map(|(key, report)| JsonObject {
        kind: key.kind.name(),
        namespace: &key.namespace,
        name: &key.name,
        verdict: report.verdict(),
        findings: report
            .findings
            .iter()
            .map(|f| json_finding(report, f))
            .collect(),
    });
    let objects = objects.collect();
    serde_json::to_writer_pretty(&mut *out, &JsonReport { objects })?;
    writeln!(out)
}

fn json_finding<'a>(report: &Report, finding: &'a Finding) -> JsonFinding<'a> {
    let location = report.location(finding);
    JsonFinding {
        severity: finding.severity,
        reason: finding.reason,
        field: Some(finding.field.as_str()).filter(|field| !field.is_empty()),
        message: &finding.message,
        fix: Some(finding.fix.as_str()).filter(|fix| !fix.is_empty()),
        file: location
            .as_ref()
            .map(|at| at.file.to_string_lossy().into_owned()),
        line: location.map(|at| at.line),
    }
}

fn count(snapshot: &Snapshot, verdict: Verdict) -> usize {
    let reports = snapshot.reports.values();
    reports.filter(|report| report.verdict() == verdict).count()
}
