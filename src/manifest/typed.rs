//! Whole documents with the types that kubectl gives them, for writing out again.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::objects::split_json;
use super::scalar::as_json;
use super::yaml::Documents;
use super::{FileError, Limits, ParseError, STDIN, read_at_most, text, walk};
use crate::api::{Location, Node, Quoted, Value};

pub(crate) struct Document {
    pub(crate) location: Location,
    pub(crate) value: Json,
    pub(crate) order: Order,
}

/// The order in which a value's keys were written, which [`Json`] does not keep.
#[derive(Default)]
pub(crate) struct Order {
    pub(crate) keys: Vec<(String, Order)>,
    /// Each list item's `name`, or null, with the order of its keys.
    pub(crate) items: Vec<(Json, Order)>,
}

/// Returns the documents in the order of `roots`.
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
    let limits = Limits::default();
    let bytes = read_at_most(reader, limits.file_size as u64);
    let parsed = match bytes.map_err(|error| FileError::io(&file, &error))? {
        Some(bytes) => parse(&bytes, &file, limits.depth),
        None => {
            let cause = format!("is over {} bytes; split it", limits.file_size);
            Err(ParseError::new(0, cause))
        }
    };
    parsed.map_err(|error| error.in_file(file))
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
        let mut parser = Documents::new(part, lines_before, max_depth).with_scalar_mapper(as_json);
        while let Some(node) = (parser.next_document()).map_err(|error| error.with_hint(&text))? {
            let nodes = match &node.value {
                Value::List(items) => items,
                _ => std::slice::from_ref(&node),
            };
            for node @ &Node { line, .. } in nodes {
                let (value, order) = convert(node, is_lossy).map_err(|e| e.with_hint(&text))?;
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
                        return Err(error.with_hint(&text));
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
    let needs_escape = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    let escape = |c| match needs_escape(c) {
        true => format!("\\u{:04x}", c as u32),
        false => c.into(),
    };
    match json.contains(needs_escape) {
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
