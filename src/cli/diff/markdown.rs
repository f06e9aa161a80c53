//! The changes as a comment on a pull request.

use std::io::{self, Write};

use super::text;
use crate::inspect::diff::{Change, Report, Summary};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_SIZE: usize = 60_000;

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "### Changes to traffic\n\n{}", text::summary(report))?;
    let notes = (report.notes.iter()).map(|note| format!("\nNote: {}\n", code(note)));
    let log = report.requests.iter().map(log_section);
    let mut parts = log.chain(report.changes.iter().map(section)).chain(notes);
    let mut size = 0;
    for part in &mut parts {
        size += part.len();
        if size > MAX_SIZE {
            let left = 1 + parts.count();
            return writeln!(out, "\n{left} more are not shown. See `--output text`.");
        }
        out.write_all(part.as_bytes())?;
    }
    Ok(())
}

fn log_section(summary: &Summary) -> String {
    let details = summary.details().map(|text| format!("- {}\n", code(&text)));
    format!("\n{}\n{}", summary.headline(), String::from_iter(details))
}

fn section(change: &Change) -> String {
    let (kind, title) = (change.kind.name(), code(&text::title(change)));
    let mut section = format!("\n#### {kind}: {title}\n\n");
    for (label, value) in text::rows(change) {
        section += &format!("- {label}: {}\n", code(&value));
    }
    section
}

/// Inside a code span, a manifest's text cannot become a link, an image, HTML or a mention.
fn code(text: &str) -> String {
    let longest = text.split(|one| one != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or(0) + 1);
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text::printable(text))
}
