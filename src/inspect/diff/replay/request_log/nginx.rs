//! Reads a line that nginx wrote with a `log_format`.

use std::borrow::Cow;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::fields::{Fields, URI_AND_QUERY};
use super::request::{PATH_VARIABLES, is_used};

#[derive(Clone, Debug)]
pub(crate) struct Format {
    /// nginx reads `\"` and `\t` in a format as escapes, and Gunwale writes them as they are.
    readings: Vec<Reading>,
}

#[derive(Clone, Debug)]
struct Reading {
    start: String,
    variables: Vec<Variable>,
}

#[derive(Clone, Debug)]
struct Variable {
    name: String,
    /// The text between this variable and the next.
    ending: String,
    extent: Extent,
    is_used: bool,
}

/// How far a value reaches.
#[derive(Clone, Copy, Debug)]
enum Extent {
    /// The value has this many spaces of its own.
    Spaces(usize),
    /// nginx joins the values of several attempts with `, ` or ` : `.
    List,
    /// A path follows without a separator.
    UntilSlash,
    /// The value is the last thing in the line.
    Rest,
    Plain,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().replace(['\r', '\n'], " ");
        let unescaped = text.replace("\\\"", "\"").replace("\\t", "\t");
        let mut texts = vec![unescaped, text];
        texts.dedup();
        let readings = Vec::from_iter(texts.iter().map(|text| Reading::new(text)));
        let has_path = |one: &Variable| PATH_VARIABLES.contains(&&*one.name);
        match readings[0].variables.iter().any(has_path) {
            true => Ok(Self { readings }),
            false => Err("it has no $request, $request_uri or $uri with a separator after it"),
        }
    }
}

impl Format {
    pub(super) fn read<'l>(&'l self, line: &'l str) -> Option<Fields<'l>> {
        self.readings.iter().find_map(|one| one.read(line))
    }
}

impl Reading {
    fn new(text: &str) -> Self {
        let mut parts = text.split('$');
        let start = parts.next().unwrap_or_default().to_owned();
        let mut variables = Vec::<Variable>::new();
        for part in parts {
            let length = part.find(|one: char| !one.is_ascii_alphanumeric() && one != '_');
            let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (name, ending) = braced.unwrap_or(part.split_at(length.unwrap_or(part.len())));
            let mut name = name.to_ascii_lowercase();
            if let Some(last) = variables.last_mut().filter(|last| last.ending.is_empty()) {
                match (&*last.name, &*name) {
                    (_, "request_uri" | "uri") => last.extent = Extent::UntilSlash,
                    (first, second) => {
                        name = joined_name(first, second).to_owned();
                        variables.pop();
                    }
                }
            }
            variables.push(Variable::new(name, ending));
        }
        if let Some(last) = variables.last_mut().filter(|last| last.ending.is_empty()) {
            last.extent = Extent::Rest;
        }
        Self { start, variables }
    }

    /// Text after the end of the format is allowed, because people append fields to the default.
    fn read<'l>(&'l self, line: &'l str) -> Option<Fields<'l>> {
        let mut rest = line.strip_prefix(&self.start)?;
        let mut fields = Vec::with_capacity(self.variables.len());
        for variable in &self.variables {
            let (value, after) = rest.split_at_checked(variable.length(rest)?)?;
            rest = after.strip_prefix(&variable.ending)?;
            if variable.is_used {
                let value = if value == "-" { "" } else { value };
                fields.push((&*variable.name, unescape(value)));
            }
        }
        let fields = Fields(fields);
        let is_number = |status: &str| status.parse::<u16>().is_ok();
        (fields.logged("status").is_none_or(is_number)).then_some(fields)
    }
}

/// Two variables without a separator cannot be told apart, so most such pairs have no name.
fn joined_name(first: &str, second: &str) -> &'static str {
    match (first, second) {
        ("uri", "is_args") | (URI_AND_QUERY, "args" | "query_string") => URI_AND_QUERY,
        _ => "",
    }
}

impl Variable {
    fn new(name: String, ending: &str) -> Self {
        let extent = match &*name {
            _ if !ending.starts_with([' ', ',']) => Extent::Plain,
            "request" if ending.starts_with(' ') => Extent::Spaces(2),
            "time_local" if ending.starts_with(' ') => Extent::Spaces(1),
            _ if ending.starts_with(", ") => Extent::Plain,
            other if other.starts_with("upstream_") || other.ends_with("x_forwarded_for") => {
                Extent::List
            }
            _ => Extent::Plain,
        };
        Self {
            is_used: is_used(&name),
            name,
            ending: ending.to_owned(),
            extent,
        }
    }

    fn length(&self, text: &str) -> Option<usize> {
        let skipped = match self.extent {
            Extent::Rest => return Some(text.trim_end().len()),
            Extent::UntilSlash => return text.find('/'),
            Extent::Spaces(count) => text.match_indices(' ').nth(count - 1)?.0 + 1,
            Extent::List => last_item(text),
            Extent::Plain => 0,
        };
        Some(skipped + find_unescaped(&text[skipped..], &self.ending)?)
    }
}

/// Where the last item begins, of the list at the start of `text`.
fn last_item(text: &str) -> usize {
    let mut start = 0;
    while let Some(space) = text[start..].bytes().position(|byte| byte == b' ') {
        match text[start..].split_at(space) {
            (item, _) if item.ends_with(',') => start += space + 1,
            (_, rest) if rest.starts_with(" : ") => start += space + 3,
            _ => break,
        }
    }
    start
}

/// With `escape=json`, a value can have a quote after a backslash.
pub(super) fn find_unescaped(text: &str, wanted: &str) -> Option<usize> {
    let (text, wanted, mut at) = (text.as_bytes(), wanted.as_bytes(), 0);
    loop {
        at += memchr::memchr2(*wanted.first()?, b'\\', text.get(at..)?)?;
        if text[at..].starts_with(wanted) {
            return Some(at);
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
}

/// nginx writes either JSON's escapes or `\xXX`, which is not valid in JSON.
pub(super) fn unescape(value: &str) -> Cow<'_, str> {
    if !value.contains('\\') {
        return value.into();
    }
    let from_hex = |_| {
        let escaped = value.replace('%', "%25").replace("\\x", "%");
        (percent_decode_str(&escaped).decode_utf8_lossy()).into_owned()
    };
    let from_json = serde_json::from_str::<String>(&format!("\"{value}\""));
    from_json.unwrap_or_else(from_hex).into()
}

/// Whether the line is in ingress-nginx's default `log-format-stream`.
pub(super) fn is_stream_line(line: &str) -> bool {
    line.starts_with('[') && ["] TCP ", "] UDP "].iter().any(|one| line.contains(one))
}
