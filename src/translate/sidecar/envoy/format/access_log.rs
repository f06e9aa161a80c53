//! `access_log`, and its text and JSON formats.

use std::sync::Arc;

use super::{FormatContext, Part, parse};
use crate::api::Value;
use crate::model::{Escape, LogLine, Template, Transform};
use crate::telemetry::LogDestination;
use crate::translate::sidecar::envoy::BootstrapBuilder;
use crate::translate::sidecar::envoy::listener::extension;
use crate::translate::sidecar::envoy::proto::Field;

const STDOUT: &str = "stream.v3.StdoutAccessLog";
const STDERR: &str = "stream.v3.StderrAccessLog";
const FILE: &str = "file.v3.FileAccessLog";

impl BootstrapBuilder<'_> {
    /// Returns `None` for the proxy's own format.
    pub(in crate::translate::sidecar::envoy) fn access_log(
        &mut self,
        list: &Field<'_>,
        context: FormatContext,
    ) -> Option<Arc<LogLine>> {
        let mut first = None;
        for log in list.items() {
            let Some((kind, config)) = extension(&log, &[STDOUT, STDERR, FILE]) else {
                continue;
            };
            let path = match kind {
                STDOUT => Some("/dev/stdout"),
                STDERR => Some("/dev/stderr"),
                _ => config.required("path").text(),
            };
            let format = format(&config, context);
            let destination = match path {
                None | Some("/dev/null") => continue,
                _ if first.is_some() => {
                    log.warn("has no effect: only the first log is written");
                    continue;
                }
                Some("/dev/stdout") => LogDestination::Stdout,
                Some("/dev/stderr") => {
                    log.warn("is written to standard output");
                    LogDestination::Stdout
                }
                Some(path) => LogDestination::File(path.into()),
            };
            if *self.outline.access_log.get_or_insert(destination.clone()) != destination {
                log.refuse("has another destination than an earlier log, which is not supported");
            }
            if format.is_none() {
                log.warn("is written in Gunwale's own JSON form");
            }
            first = Some(format);
        }
        let nothing = || Some(line(Template::default(), false));
        first.unwrap_or_else(nothing).map(Arc::new)
    }
}

fn format(config: &Field<'_>, context: FormatContext) -> Option<LogLine> {
    let kinds = ["log_format", "format", "json_format", "typed_json_format"];
    let (mut kind, mut field) = config.one_of(&kinds)?;
    if kind == "log_format" {
        field.skip_with_warning(&[
            "omit_empty_values",
            "content_type",
            "formatters",
            "json_format_options",
        ]);
        let kinds = ["text_format", "text_format_source", "json_format"];
        (kind, field) = field.required_one_of(&kinds)?;
    }
    if kind.ends_with("json_format") {
        return Some(line(json(&field, context), true));
    }
    if kind == "text_format_source" {
        field.skip_with_warning(&["filename", "inline_bytes", "environment_variable"]);
        field = field.get("inline_string");
    }
    let text = field.text().filter(|text| !text.is_empty())?;
    // The proxy ends each line itself.
    let parts = parts(&field, text.strip_suffix('\n').unwrap_or(text), context);
    let template = parts.into_iter().map(|part| match part {
        Part::Text(text) => Template::from(text),
        Part::Command(command) => command.variable.into(),
        Part::Unsupported(_) => "-".into(),
    });
    Some(line(template.collect(), false))
}

fn json(field: &Field<'_>, context: FormatContext) -> Template {
    let (open, members, close) = match field.value() {
        Some(Value::Map(_)) => {
            let mut keys = Vec::from_iter(field.entries());
            keys.sort_by_key(|(key, _)| *key);
            let members = keys.iter().map(|(key, value)| {
                let key = format!("\"{}\":", escaped(key));
                Template::from(&*key).then(json(value, context))
            });
            ("{", Vec::from_iter(members), "}")
        }
        Some(Value::List(_)) => {
            let items = field.items();
            (
                "[",
                items.iter().map(|item| json(item, context)).collect(),
                "]",
            )
        }
        _ => return json_scalar(field, context),
    };
    field.mark_read();
    let separated = (members.into_iter().enumerate())
        .flat_map(|(index, member)| [Template::from(if index == 0 { "" } else { "," }), member]);
    Template::from(open)
        .then(Template::from_iter(separated))
        .then(close)
}

/// A lone command keeps its type, and is `null` without a value. Anything else is a string.
fn json_scalar(field: &Field<'_>, context: FormatContext) -> Template {
    let parts = parts(field, field.text().unwrap_or_default(), context);
    match &parts[..] {
        [Part::Unsupported(_)] => "null".into(),
        [Part::Command(only)] if only.is_number => {
            let or_null = Transform::OrText("null");
            only.variable.clone().derived(or_null).into()
        }
        [Part::Command(only)] => Template::from(only.variable.clone()).escaped(Escape::JsonString),
        _ => {
            let inner = parts.into_iter().map(|part| match part {
                Part::Text(text) => Template::from(&*escaped(text)),
                Part::Command(command) => command.variable.derived(Transform::OrText("-")).into(),
                Part::Unsupported(_) => "-".into(),
            });
            Template::from("\"")
                .then(Template::from_iter(inner))
                .then("\"")
        }
    }
}

/// A log does not change what a request does, so an unsupported command only warns.
fn parts<'t>(field: &Field<'_>, text: &'t str, context: FormatContext) -> Vec<Part<'t>> {
    let parts = parse(text, context).unwrap_or_else(|| {
        field.warn("has a % that begins no %COMMAND%, so it is logged as it is written");
        vec![Part::Text(text)]
    });
    for part in &parts {
        if let Part::Unsupported(name) = part {
            field.warn(&format!(
                "has a %{name}% that is not supported, and has no value"
            ));
        }
    }
    parts
}

/// Returns a JSON string without its quotes.
fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn line(template: Template, escapes_as_json: bool) -> LogLine {
    LogLine {
        template,
        escapes_as_json,
        skipped: Vec::new(),
    }
}
