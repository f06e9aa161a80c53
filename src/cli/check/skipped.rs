//! Names the objects that are left to other classes.

use std::io::{self, Write};

use serde::Serialize;

use crate::control::{Skipped, Snapshot};

/// Another controller may have thousands of objects.
const MAX_LINES: usize = 50;

#[derive(Serialize)]
pub(super) struct JsonSkipped<'a> {
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
    message: String,
}

pub(super) fn write_text(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    let all = Vec::from_iter(snapshot.skipped());
    for Skipped { object, cause } in all.iter().take(MAX_LINES) {
        let place = (object.meta().location.as_ref()).map(|place| format!(" ({place})"));
        writeln!(
            out,
            "{}{}: skipped: {cause}",
            object.key(),
            place.unwrap_or_default()
        )?;
    }
    match all.len() {
        0 => Ok(()),
        1..=MAX_LINES => writeln!(out),
        count => writeln!(
            out,
            "and {} more, which --output json lists\n",
            count - MAX_LINES
        ),
    }
}

pub(super) fn to_json(snapshot: &Snapshot) -> Vec<JsonSkipped<'_>> {
    let all = snapshot
        .skipped()
        .map(|Skipped { object, cause }| JsonSkipped {
            kind: object.key().kind.name(),
            namespace: &object.key().namespace,
            name: &object.key().name,
            message: cause,
        });
    all.collect()
}
