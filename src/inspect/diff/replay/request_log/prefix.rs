//! What kubectl and container runtimes put around a line, and the lines that are not requests.

use std::borrow::Cow;

use serde::Deserialize;

/// The length of nginx's `$time_iso8601`, such as `2026-01-02T03:04:05+00:00`.
const NGINX_TIME_LENGTH: usize = 25;
/// How Gunwale's own messages begin after their time, and the lines of ingress-nginx's banner.
const MESSAGE_STARTS: [&str; 11] = [
    "INFO ",
    "WARN ",
    "ERROR ",
    "DEBUG ",
    "-----",
    "NGINX Ingress controller",
    "Release: ",
    "Build: ",
    "Repository: ",
    "nginx version: ",
    "nginx: ",
];

pub(super) struct Record<'l> {
    pub text: Cow<'l, str>,
    /// The next record continues the line.
    pub is_partial: bool,
    pub is_from_stderr: bool,
}

/// A record of Docker's `json-file` driver.
#[derive(Deserialize)]
struct DockerRecord {
    log: String,
    stream: String,
}

pub(super) fn record(line: &str) -> Record<'_> {
    // Files joined with `cat` have a BOM in the middle.
    let mut line = (line.trim_end_matches(['\r', '\n'])).trim_start_matches('\u{feff}');
    if let Some((_, rest)) = (line.strip_prefix("[pod/")).and_then(|rest| rest.split_once("] ")) {
        line = rest;
    }
    if let Some(record) = cri_record(line) {
        return record;
    }
    if line.starts_with(r#"{"log":"#)
        && let Ok(DockerRecord { log, stream }) = serde_json::from_str(line)
    {
        return Record {
            text: log.trim_end_matches(['\r', '\n']).to_owned().into(),
            is_partial: !log.ends_with('\n'),
            is_from_stderr: stream == "stderr",
        };
    }
    Record {
        text: line.into(),
        is_partial: false,
        is_from_stderr: false,
    }
}

/// A node's files have `TIME STREAM F TEXT`, with `P` for a part of a line.
fn cri_record(line: &str) -> Option<Record<'_>> {
    let (stream, rest) = split_time(line)?.1.split_once(' ')?;
    let (tag, text) = rest.split_once(' ').unwrap_or((rest, ""));
    (matches!(stream, "stdout" | "stderr") && matches!(tag, "F" | "P")).then(|| Record {
        text: text.into(),
        is_partial: tag == "P",
        is_from_stderr: stream == "stderr",
    })
}

/// Removes the time of `kubectl logs --timestamps`, and the time that begins Gunwale's own lines.
/// A time in nginx's form stays, because a format may begin with it.
pub(super) fn without_time(mut line: &str) -> &str {
    while let Some((time, rest)) = split_time(line)
        && (time.len() != NGINX_TIME_LENGTH || time.ends_with('Z'))
    {
        line = rest.trim_start();
    }
    line
}

fn split_time(line: &str) -> Option<(&str, &str)> {
    starts_like(line, "0000-00-00T00:00:00").then(|| line.split_once(' '))?
}

pub(super) fn is_message(line: &str) -> bool {
    let after_level = line.strip_prefix(['I', 'W', 'E', 'F']);
    let is_from_klog = after_level.is_some_and(|rest| starts_like(rest, "0000 00:00:00"));
    is_from_klog
        || starts_like(line, "0000/00/00 00:00:00 [")
        || MESSAGE_STARTS.iter().any(|start| line.starts_with(start))
}

/// A zero in `shape` stands for any digit.
fn starts_like(line: &str, shape: &str) -> bool {
    let fits = |(own, wanted): (u8, u8)| own == wanted || (wanted == b'0' && own.is_ascii_digit());
    line.len() >= shape.len() && line.bytes().zip(shape.bytes()).all(fits)
}
