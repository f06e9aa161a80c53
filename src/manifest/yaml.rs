//! YAML events into documents of [`Node`]s, which keep their lines and each scalar's own text.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::ParseError;
use crate::api::{Node, Value};
use crate::model::Name;

/// Aliases may expand to this many times the text's size, plus `FREE_ALIAS_BYTES`.
const MAX_ALIAS_GROWTH: usize = 8;
const FREE_ALIAS_BYTES: usize = 16 << 20;
/// The size that a node counts for, in addition to its text.
const NODE_BYTES: usize = 8;

pub(super) struct Documents<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: u32,
    max_depth: usize,
    anchors: HashMap<usize, Tree>,
    alias_bytes_left: usize,
    map_scalar: Option<ScalarMapper>,
}

/// Gives the text to keep for a scalar, from what was written, whether it was plain, and its tag.
pub(super) type ScalarMapper = fn(&str, bool, Option<&Tag>) -> Result<String, &'static str>;

/// A node with the size that it would have if its aliases were written out.
#[derive(Clone)]
struct Tree {
    node: Node,
    bytes: usize,
    height: usize,
}

impl<'a> Documents<'a> {
    pub(super) fn new(text: &'a str, lines_before: u32, max_depth: usize) -> Self {
        let mut options = Options::default();
        options.set_emit_comments(false);
        Self {
            parser: Parser::new_from_str_with_options(text, options),
            lines_before,
            max_depth,
            anchors: HashMap::new(),
            alias_bytes_left: FREE_ALIAS_BYTES + text.len() * MAX_ALIAS_GROWTH,
            map_scalar: None,
        }
    }

    pub(super) fn with_scalar_mapper(self, map_scalar: ScalarMapper) -> Self {
        let map_scalar = Some(map_scalar);
        Self { map_scalar, ..self }
    }

    pub(super) fn next_document(&mut self) -> Result<Option<Node>, ParseError> {
        self.anchors.clear();
        Ok(self.next_tree(0)?.map(|tree| tree.node))
    }

    /// `None` at the end of a collection or of the text.
    fn next_tree(&mut self, depth: usize) -> Result<Option<Tree>, ParseError> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| {
                // `info` names the fault and quotes at most one character of the text.
                ParseError::new(self.line(error.marker().line()), error.info())
            })?;
            let line = self.line(span.start.line());
            let max_depth = self.max_depth;
            let too_deep = || {
                let cause = format!("nested more than {max_depth} deep; see --max-manifest-depth");
                ParseError::new(line, cause)
            };
            if depth > max_depth {
                return Err(too_deep());
            }
            let (tree, anchor) = match event {
                Event::Scalar(text, style, anchor, tag)
                    if let Some(map_scalar) = self.map_scalar =>
                {
                    let text = map_scalar(&text, style == ScalarStyle::Plain, tag.as_deref());
                    let text = text.map_err(|cause| ParseError::new(line, cause))?;
                    (scalar(&text, false, line), anchor)
                }
                Event::Scalar(text, style, anchor, tag) => {
                    let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                    (
                        scalar(&text, style == ScalarStyle::Plain && !is_text, line),
                        anchor,
                    )
                }
                Event::SequenceStart(_, anchor, _) => (
                    self.collection(line, depth, |items| Ok(Value::List(items.into())))?,
                    anchor,
                ),
                Event::MappingStart(_, anchor, _) => {
                    (self.collection(line, depth, mapping)?, anchor)
                }
                Event::Alias(anchor) => (self.alias(anchor, line)?, 0),
                Event::SequenceEnd | Event::MappingEnd => break,
                _ => continue,
            };
            if depth + tree.height > max_depth {
                return Err(too_deep());
            }
            if anchor != 0 {
                self.anchors.insert(anchor, tree.clone());
            }
            return Ok(Some(tree));
        }
        Ok(None)
    }

    fn collection(
        &mut self,
        line: u32,
        depth: usize,
        build: fn(Vec<Node>) -> Result<Value, ParseError>,
    ) -> Result<Tree, ParseError> {
        let (mut children, mut bytes, mut height) = (Vec::new(), NODE_BYTES, 0);
        while let Some(child) = self.next_tree(depth + 1)? {
            bytes += child.bytes;
            height = height.max(child.height + 1);
            children.push(child.node);
        }
        let value = build(children)?;
        let node = Node { line, value };
        Ok(Tree {
            node,
            bytes,
            height,
        })
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<Tree, ParseError> {
        let error = |cause| ParseError::new(line, cause);
        let tree = self.anchors.get(&anchor);
        let tree =
            tree.ok_or_else(|| error("an alias must come after the end of its anchor's value"))?;
        let left = self.alias_bytes_left.checked_sub(tree.bytes);
        self.alias_bytes_left = left.ok_or_else(|| error("aliases expand to too much data"))?;
        Ok(tree.clone())
    }

    fn line(&self, line: usize) -> u32 {
        u32::try_from(line)
            .unwrap_or(u32::MAX)
            .saturating_add(self.lines_before)
    }
}

fn scalar(text: &str, is_plain: bool, line: u32) -> Tree {
    let value = match text {
        "" | "~" | "null" | "Null" | "NULL" if is_plain => Value::Null,
        _ => Value::Text(text.into()),
    };
    Tree {
        node: Node { line, value },
        bytes: NODE_BYTES + text.len(),
        height: 0,
    }
}

/// Keys and values alternate. A repeated key is kept, to be reported on its own object.
fn mapping(children: Vec<Node>) -> Result<Value, ParseError> {
    let mut entries: Vec<(Name, Node)> = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(Node { value, .. })) = (children.next(), children.next()) {
        let line = key.line;
        match (key.value, value) {
            (Value::Text(key), Value::List(sources)) if &*key == "<<" => {
                merged.extend_from_slice(&sources)
            }
            (Value::Text(key), value) if &*key == "<<" => merged.push(Node { line, value }),
            (Value::Text(key), value) => entries.push((key, Node { line, value })),
            (Value::Null, value) => entries.push(("null".into(), Node { line, value })),
            _ => return Err(ParseError::new(line, "a key must be a single value")),
        }
    }
    if !merged.is_empty() {
        let mut keys: HashSet<Name> = entries.iter().map(|(key, _)| key.clone()).collect();
        for source in merged {
            let Value::Map(source) = source.value else {
                return Err(ParseError::new(
                    source.line,
                    "only a mapping can be merged with <<",
                ));
            };
            entries.extend(
                source
                    .iter()
                    .filter(|(key, _)| keys.insert(key.clone()))
                    .cloned(),
            );
        }
    }
    Ok(Value::Map(entries.into()))
}
