//! Envoy's format strings, in header values and access logs.

mod access_log;
mod commands;

use std::sync::LazyLock;

use http::HeaderName;
use regex::Regex;

use super::proto::Field;
use crate::model::{Segment, Template, Transform, Variable};
use commands::Command;

/// Where a format string is expanded, which decides what is known by then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FormatContext {
    RequestHeader,
    ResponseHeader,
    RequestLog,
    ConnectionLog,
}

enum Part<'a> {
    Text(&'a str),
    Command(Command),
    /// The name of a command that the proxy cannot expand in this context.
    Unsupported(&'a str),
}

/// The value may be a credential, so an error quotes only the name of a command.
pub(super) fn header_value(
    field: &Field<'_>,
    text: &str,
    context: FormatContext,
) -> Option<Template> {
    let parts = parse(text, context)
        .or_else(|| field.refused("has a % that begins no %COMMAND%; write a plain % as %%"))?;
    let template = |part| match part {
        Part::Text(text) => Some(Template::from(text)),
        Part::Command(command) => Some(command.variable.into()),
        Part::Unsupported(name) => {
            field.refused(&format!("has %{name}%, which is not supported here"))
        }
    };
    parts.into_iter().map(template).collect()
}

/// Whether the template reads this header of the message that it edits.
pub(super) fn reads_header(template: &Template, name: &HeaderName, context: FormatContext) -> bool {
    fn reads(variable: &Variable, wanted: &Variable) -> bool {
        match variable {
            Variable::Derived(derived) => {
                reads(&derived.0, wanted)
                    || matches!(&derived.1, Transform::Or(other) if reads(other, wanted))
            }
            _ => variable == wanted,
        }
    }
    let wanted = match context {
        FormatContext::RequestHeader => Variable::Header(name.clone()),
        _ => Variable::ResponseHeader(name.clone()),
    };
    (template.segments().iter())
        .any(|segment| matches!(segment, Segment::Variable(one, _) if reads(one, &wanted)))
}

/// A command is `%NAME(argument):length%`, where the last two parts are optional. Returns `None` if
/// a `%` begins no command.
fn parse(mut text: &str, context: FormatContext) -> Option<Vec<Part<'_>>> {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^%([A-Z0-9_]*)(?:\(([^)]*)\))?(?::([0-9]{1,9}))?%").expect("a valid regex")
    });
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (plain, rest) = text.split_at(text.find('%').unwrap_or(text.len()));
        if !plain.is_empty() {
            parts.push(Part::Text(plain));
            text = rest;
            continue;
        }
        let found = COMMAND.captures(text)?;
        let group = |index| found.get(index).map_or("", |group| group.as_str());
        let (name, length) = (group(1), group(3).parse().ok());
        parts.push(match commands::find(name, group(2), length, context) {
            _ if group(0) == "%%" => Part::Text("%"),
            Some(command) => Part::Command(command),
            None => Part::Unsupported(name),
        });
        text = &text[group(0).len()..];
    }
    Some(parts)
}
