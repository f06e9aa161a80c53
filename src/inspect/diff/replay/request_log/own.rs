//! Reads a line of Gunwale's own access log, in JSON or text.

use std::borrow::Cow;

use serde::Deserialize;

use super::fields::{Fields, IDENTITY, SENT_PATH};
use super::nginx::{find_unescaped, unescape};

/// Our names for the fields, and nginx's.
const NAMES: [(&str, &str); 8] = [
    ("status", "status"),
    ("method", "request_method"),
    ("host", "host"),
    ("path", SENT_PATH),
    ("scheme", "scheme"),
    ("client", "remote_addr"),
    ("identity", IDENTITY),
    ("user_agent", "http_user_agent"),
];

#[derive(Deserialize)]
struct JsonLine<'l> {
    status: u16,
    #[serde(borrow)]
    method: Cow<'l, str>,
    #[serde(borrow)]
    host: Cow<'l, str>,
    #[serde(borrow)]
    path: Cow<'l, str>,
    #[serde(borrow)]
    scheme: Cow<'l, str>,
    #[serde(borrow)]
    client: Cow<'l, str>,
    #[serde(borrow, default)]
    identity: Cow<'l, str>,
    #[serde(borrow, default)]
    user_agent: Cow<'l, str>,
}

pub(super) fn read(line: &str) -> Option<Fields<'_>> {
    let values = match line.starts_with('{') {
        true => json(line)?,
        false => text(line)?,
    };
    let names = NAMES.iter().map(|(_, name)| *name);
    Some(Fields(names.zip(values).collect()))
}

fn json(line: &str) -> Option<[Cow<'_, str>; 8]> {
    let line: JsonLine<'_> = serde_json::from_str(line).ok()?;
    Some([
        line.status.to_string().into(),
        line.method,
        line.host,
        line.path,
        line.scheme,
        line.client,
        line.identity,
        line.user_agent,
    ])
}

/// The time that begins the line has already been removed.
fn text(line: &str) -> Option<[Cow<'_, str>; 8]> {
    let mut rest = line.starts_with("status=").then_some(line)?;
    let (mut values, mut is_whole) = (<[Cow<'_, str>; 8]>::default(), false);
    while let Some((name, after)) = rest.trim_start().split_once('=') {
        let value;
        (value, rest) = match after.strip_prefix('"') {
            Some(quoted) => {
                let end = find_unescaped(quoted, "\"")?;
                (&quoted[..end], &quoted[end + 1..])
            }
            None => after.split_once(' ').unwrap_or((after, "")),
        };
        if let Some(index) = NAMES.iter().position(|(own, _)| *own == name) {
            values[index] = unescape(value);
        }
        // Every line has this field, after those that describe the request.
        is_whole |= name == "client";
    }
    is_whole.then_some(values)
}
