//! The changes as plain text.

use std::io::{self, Write};

use crate::inspect::diff::{Change, Example, Report, Responsible, SideName};

const MAX_NAMED_HOSTS: usize = 5;

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for change in &report.changes {
        writeln!(out, "{}: {}", change.kind.name(), title(change))?;
        for (label, text) in rows(change) {
            writeln!(out, "  {label:<8} {}", printable(&text))?;
        }
        writeln!(out)?;
    }
    for note in &report.notes {
        writeln!(out, "note: {note}")?;
    }
    if let Some(requests) = &report.requests {
        writeln!(out, "{requests}")?;
    }
    writeln!(out, "{}", summary(report))
}

pub(super) fn title(change: &Change) -> String {
    printable(&format!("{} {}", change.example.method, change.example.url))
}

pub(super) fn rows(change: &Change) -> Vec<(&'static str, String)> {
    let mut rows = Vec::from_iter(
        change
            .traffic
            .iter()
            .map(|one| ("traffic", one.to_string())),
    );
    rows.push(("before", change.before.clone()));
    rows.push(("after", change.after.clone()));
    rows.extend(change.details.iter().map(|text| ("detail", text.clone())));
    if change.hosts.len() > 1 || change.hosts.iter().any(|host| host.contains('*')) {
        let named = change.hosts.iter().take(MAX_NAMED_HOSTS);
        let mut text = Vec::from_iter(named.map(String::as_str)).join(", ");
        if let more @ 1.. = change.hosts.len().saturating_sub(MAX_NAMED_HOSTS) {
            text += &format!(" and {more} more");
        }
        rows.push(("hosts", text));
    }
    rows.extend(change.objects.iter().map(|one| ("object", object(one))));
    let command = &change.example.command;
    rows.extend((!command.is_empty()).then(|| ("try", command.clone())));
    rows.extend(client(&change.example).map(|text| ("as", text)));
    rows
}

fn object(one: &Responsible) -> String {
    let mut text = match one.side {
        SideName::Before => "before: ".to_owned(),
        SideName::After => "after: ".to_owned(),
    };
    text += &match one.namespace.is_empty() {
        true => format!("{} {}", one.kind, one.name),
        false => format!("{} {}/{}", one.kind, one.namespace, one.name),
    };
    text.extend(one.rule.iter().map(|rule| format!(", {rule}")));
    let location = one.file.as_ref().zip(one.line);
    text.extend(location.map(|(file, line)| format!(" ({file}:{line})")));
    text
}

/// What a command cannot choose.
fn client(example: &Example) -> Option<String> {
    let address = example.client.map(|one| format!("the address {one}"));
    let identity = (example.identity.as_ref()).map(|one| format!("the identity {one}"));
    let claims = (example.claims.iter()).map(|(name, value)| format!("the claim {name}={value}"));
    let parts = Vec::from_iter(address.into_iter().chain(identity).chain(claims));
    (!parts.is_empty()).then(|| format!("a client with {}", parts.join(" and ")))
}

pub(super) fn summary(report: &Report) -> String {
    let kinds = report.changes.chunk_by(|one, next| one.kind == next.kind);
    let counts = Vec::from_iter(kinds.map(|all| format!("{} {}", all.len(), all[0].kind.name())));
    match report.changes.len() {
        0 => "No request changes its outcome.".to_owned(),
        1 => format!("1 change: {}", counts.join(", ")),
        count => format!("{count} changes: {}", counts.join(", ")),
    }
}

/// Text from a manifest must not move the cursor or begin a line.
pub(super) fn printable(text: &str) -> String {
    let escape = |one: char| match one.is_control() {
        true => one.escape_debug().to_string(),
        false => one.to_string(),
    };
    text.chars().map(escape).collect()
}
