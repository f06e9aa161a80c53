//! Whole documents with the types that kubectl gives them, for writing out again.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json};
use serde_saphyr::granit_parser::Tag;

use super::manifest::{split_json, with_hint};
use super::yaml::Documents;
use super::{FileError, Limits, ParseError, STDIN, text, walk};
use crate::api::{Location, Node, Quoted, Value};

const MERGE_KEY: &str = "<<";

pub(crate) struct Document {
    pub(crate) location: Location,
    pub(crate) value: Json,
    pub(crate) order: Order,
}

/// The order in which a value's keys were written, which [`Json`] does not keep.
#[derive(Default)]
pub(crate) struct Order {
    pub(crate) keys: Vec<(String, Order)>,
    /// Each with its `name`, or null.
    pub(crate) items: Vec<(Json, Order)>,
}

/// In the order of `roots`.
pub(crate) fn load(roots: &[PathBuf]) -> Result<Vec<Document>, FileError> {
    let mut listing = walk::walk(roots);
    listing.errors.retain(|(path, _)| path != Path::new(STDIN));
    if let Some((path, error)) = listing.errors.first() {
        return Err(FileError::io(path, error));
    }
    let mut documents = Vec::new();
    for (index, root) in roots.iter().enumerate() {
        if root == Path::new(STDIN) {
            documents.extend(read(io::stdin().lock(), Path::new("<stdin>").into())?);
        }
        for name in listing.files.keys().filter(|name| name.root == index) {
            let file = File::open(&name.path).map_err(|error| FileError::io(&name.path, &error))?;
            documents.extend(read(file, name.path.clone())?);
        }
    }
    Ok(documents)
}

fn read(reader: impl Read, file: Arc<Path>) -> Result<Vec<Document>, FileError> {
    let (limits, mut bytes) = (Limits::default(), Vec::new());
    let mut reader = reader.take(limits.file_size as u64 + 1);
    let length = reader.read_to_end(&mut bytes);
    let parsed = if length.map_err(|error| FileError::io(&file, &error))? <= limits.file_size {
        parse(&bytes, &file, limits.depth)
    } else {
        let cause = format!("is over {} bytes; split it", limits.file_size);
        Err(ParseError::new(0, cause))
    };
    parsed.map_err(|ParseError { line, cause }| FileError {
        location: Location { file, line },
        cause,
    })
}

fn parse(bytes: &[u8], file: &Arc<Path>, max_depth: usize) -> Result<Vec<Document>, ParseError> {
    let text = text::decode(bytes)?;
    let is_lossy = text.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(bytes).is_err();
    let (mut documents, mut lines_before) = (Vec::new(), 0);
    let parts = match split_json(&text) {
        Some(parts) => parts.into_iter().map(json_as_yaml).collect(),
        None => vec![Cow::from(&*text)],
    };
    for part in &parts {
        let mut parser = Documents::new(part, lines_before, max_depth).respelling(as_json);
        while let Some(node) = (parser.next_document()).map_err(|error| with_hint(error, &text))? {
            let nodes = match &node.value {
                Value::List(items) => items,
                _ => std::slice::from_ref(&node),
            };
            for node @ &Node { line, .. } in nodes {
                let (value, order) = convert(node, is_lossy).map_err(|e| with_hint(e, &text))?;
                let file = file.clone();
                match value {
                    Json::Null => {}
                    Json::Object(_) => documents.push(Document {
                        location: Location { file, line },
                        value,
                        order,
                    }),
                    _ => {
                        let error = ParseError::new(line, "expected an object");
                        return Err(with_hint(error, &text));
                    }
                }
            }
        }
        lines_before += text::count_lines(part);
    }
    Ok(documents)
}

/// Escapes the characters that a JSON string may hold as they are, and YAML may not.
fn json_as_yaml(json: &str) -> Cow<'_, str> {
    let is_barred = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    let escape = |c| match is_barred(c) {
        true => format!("\\u{:04x}", c as u32),
        false => c.into(),
    };
    match json.contains(is_barred) {
        true => json.chars().map(escape).collect(),
        false => json.into(),
    }
}

/// `node` has been through [`as_json`].
fn convert(node: &Node, is_lossy: bool) -> Result<(Json, Order), ParseError> {
    let scalar = |text: &str, line| {
        if is_lossy && text.contains(char::REPLACEMENT_CHARACTER) {
            let cause = "is not valid Unicode; save the file as UTF-8";
            return Err(ParseError::new(line, cause));
        }
        Ok(serde_json::from_str(text).unwrap_or_else(|_| Json::from(text)))
    };
    let mut order = Order::default();
    let value = match &node.value {
        Value::Null => Json::Null,
        Value::Text(text) => scalar(text, node.line)?,
        Value::List(nodes) => {
            let mut items = Vec::with_capacity(nodes.len());
            for node in nodes.iter() {
                let (item, inner) = convert(node, is_lossy)?;
                order.items.push((item["name"].clone(), inner));
                items.push(item);
            }
            items.into()
        }
        Value::Map(entries) => {
            let mut map = Map::new();
            for (key, node) in entries.iter() {
                let key = match scalar(key, node.line)? {
                    Json::String(key) => key,
                    other => other.to_string(),
                };
                let (value, inner) = convert(node, is_lossy)?;
                if map.insert(key.clone(), value).is_some() {
                    let fix = "remove one, or put a line with --- between objects";
                    let cause = format!("{} is given twice; {fix}", Quoted(&key));
                    return Err(ParseError::new(node.line, cause));
                }
                order.keys.push((key, inner));
            }
            map.into()
        }
    };
    Ok((value, order))
}

/// A scalar's JSON spelling, which unlike its text tells its type.
fn as_json(text: &str, is_plain: bool, tag: Option<&Tag>) -> Result<String, &'static str> {
    let value = match tag.map(Tag::core_suffix) {
        None if is_plain && text == MERGE_KEY => return Ok(text.into()),
        None if is_plain => plain(text).ok_or("JSON has no such number; put it in quotes")?,
        Some(Some("int" | "float" | "bool" | "null")) => {
            let value = plain(text).filter(|value| !value.is_string());
            value.ok_or("this value does not fit its tag")?
        }
        _ if tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"))
            == Some("binary".into()) =>
        {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
            text.ok_or("a !!binary value must be the base64 of UTF-8 text")?
                .into()
        }
        _ => text.into(),
    };
    Ok(value.to_string())
}

/// What kubectl makes of a scalar without quotes: YAML 1.1, less its base 60. `None` for infinity
/// and NaN.
pub(crate) fn plain(text: &str) -> Option<Json> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        // After a leading point, and only there, an underscore must stand between digits.
        _ if text.starts_with('.') && has_stray_underscore(text) => text.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            let number = integer(&digits).or_else(|| float(&digits));
            number.unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn has_stray_underscore(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut underscores = text.match_indices('_');
    underscores
        .any(|(at, _)| !text[..at].ends_with(is_digit) || !text[at + 1..].starts_with(is_digit))
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Json> {
    let lower = unsigned(text).to_ascii_lowercase();
    let (radix, digits) = match lower.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if lower.starts_with('0') => (8, &*lower),
        _ => (10, &*lower),
    };
    let size = u64::from_str_radix(digits, radix).ok();
    let size = size.filter(|_| !digits.starts_with('+'))?;
    match text.starts_with('-') {
        true => 0i64.checked_sub_unsigned(size).map(Json::from),
        false => Some(size.into()),
    }
}

fn float(text: &str) -> Option<Json> {
    let number: f64 = text.parse().ok()?;
    // kubectl sends 2.0 as 2, so a field that takes integers accepts it.
    let is_whole = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
    number.is_finite().then(|| match is_whole {
        true => (number as i64).into(),
        false => number.into(),
    })
}
