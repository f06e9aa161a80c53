//! Reads protobuf's JSON form. A field that is never read is an error.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::schema::Message;
use crate::api::{Finding, Flag, Location, Node, Quoted, Severity, Value};
use crate::model::Name;

const MAX_FINDINGS_SHOWN: usize = 30;
/// Stands for a timeout that is switched off.
pub(super) const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// One pass over a document.
pub(super) struct DocumentReader<'a> {
    root: &'a Node,
    file: Arc<Path>,
    /// The paths that were read, and the paths that need no further checks.
    opened: RefCell<HashSet<String>>,
    fully_read: RefCell<HashSet<String>>,
    findings: RefCell<BTreeSet<(u32, Finding)>>,
}

/// A place in a document, which may hold nothing.
#[derive(Clone)]
pub(super) struct Field<'a> {
    node: Option<&'a Node>,
    path: String,
    line: u32,
    reader: &'a DocumentReader<'a>,
}

impl<'a> DocumentReader<'a> {
    pub(super) fn new(root: &'a Node, file: &Path) -> Self {
        let (opened, fully_read, findings) = Default::default();
        Self {
            root,
            file: file.into(),
            opened,
            fully_read,
            findings,
        }
    }

    pub(super) fn root(&'a self) -> Field<'a> {
        Field {
            node: Some(self.root),
            path: String::new(),
            line: self.root.line,
            reader: self,
        }
    }

    /// Returns the warnings, or else the errors, one to a line.
    pub(super) fn finish(&'a self, message: Message) -> Result<Vec<String>, String> {
        self.root().refuse_the_unread(message);
        let findings = self.findings.take();
        let lines = |severity| -> Vec<_> {
            let chosen = findings
                .iter()
                .filter(|(_, finding)| finding.severity == severity);
            let locate = |&(line, ref finding): &(u32, Finding)| {
                let file = self.file.clone();
                format!("{}: {finding}", Location { file, line })
            };
            chosen.map(locate).collect()
        };
        let mut errors = lines(Severity::Error);
        if errors.len() > MAX_FINDINGS_SHOWN {
            let more = errors.split_off(MAX_FINDINGS_SHOWN).len();
            errors.push(format!("and {more} more"));
        }
        match errors.is_empty() {
            true => Ok(lines(Severity::Warning)),
            false => Err(errors.join("\n")),
        }
    }
}

impl<'a> Field<'a> {
    /// `name` is in snake_case, and the document may have it in camelCase.
    pub(super) fn get(&self, name: &str) -> Self {
        let mut found = self
            .entries()
            .filter(|(key, _)| *key == name || is_camel_of(key, name));
        let Some((_, first)) = found.next() else {
            return self.child(None, name);
        };
        for (_, again) in found {
            again.refuse("is given twice");
        }
        self.reader.opened.borrow_mut().insert(first.path.clone());
        first
    }

    pub(super) fn given(&self, name: &str) -> Option<Self> {
        Some(self.get(name)).filter(Self::is_given)
    }

    pub(super) fn required(&self, name: &str) -> Self {
        let field = self.get(name);
        let is_in_message = matches!(self.value(), Some(Value::Map(_)));
        if is_in_message && field.node.is_none_or(|node| node.text() == Some("")) {
            field.refuse("is missing");
        }
        field
    }

    /// Returns whichever of these fields is set.
    pub(super) fn one_of(&self, names: &[&'static str]) -> Option<(&'static str, Self)> {
        let mut given = (names.iter()).filter_map(|&name| Some((name, self.given(name)?)));
        let first = given.next()?;
        for (_, other) in given {
            other.refuse(&format!("cannot be set together with {}", first.0));
        }
        Some(first)
    }

    pub(super) fn required_one_of(&self, names: &[&'static str]) -> Option<(&'static str, Self)> {
        let found = self.one_of(names);
        if found.is_none() && matches!(self.value(), Some(Value::Map(_))) {
            self.report(Finding::error(
                "Refused",
                format!("needs one of {}", names.join(", ")),
            ));
        }
        found
    }

    /// As in Envoy, a lone value is a list of one.
    pub(super) fn items(&self) -> Vec<Self> {
        match self.value() {
            None => Vec::new(),
            Some(Value::List(items)) => (items.iter().enumerate())
                .filter(|(_, node)| !node.is_null())
                .map(|(index, node)| Self {
                    node: Some(node),
                    path: format!("{}[{index}]", self.path),
                    line: node.line,
                    reader: self.reader,
                })
                .collect(),
            Some(_) => vec![self.clone()],
        }
    }

    /// Reads a map, whose keys the document's author has chosen.
    pub(super) fn map_entries(&self) -> Vec<(&'a str, Self)> {
        self.entries()
            .map(|(key, _)| (key, self.get(key)))
            .collect()
    }

    /// Reads a list of which only one item is supported.
    pub(super) fn only_item(&self) -> Option<Self> {
        let mut items = self.items().into_iter();
        let first = items.next();
        items.for_each(|item| item.refuse("is not supported: only the first can be"));
        first
    }

    pub(super) fn is_given(&self) -> bool {
        self.node.is_some()
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn text(&self) -> Option<&'a str> {
        match self.value()? {
            Value::Text(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                self.refused("is not valid Unicode; save the file as UTF-8")
            }
            Value::Text(text) => Some(text),
            // A wrapper type, written out.
            Value::Map(entries) if matches!(&entries[..], [(key, _)] if &**key == "value") => {
                self.get("value").text()
            }
            _ => self.refused("must be a single value"),
        }
    }

    /// Protobuf does not tell empty text from none.
    pub(super) fn name(&self) -> Option<Name> {
        self.text().filter(|text| !text.is_empty()).map(Name::from)
    }

    /// Quotes the value if it is wrong.
    pub(super) fn parse<T>(
        &self,
        expected: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Option<T> {
        let text = self.text()?;
        parse(text).or_else(|| self.refused(&format!("{} is not {expected}", Quoted(text))))
    }

    pub(super) fn flag(&self) -> Option<bool> {
        self.parse("true or false", |text| {
            text.parse().map(|Flag(flag)| flag).ok()
        })
    }

    pub(super) fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    pub(super) fn number(&self, allowed: RangeInclusive<u32>) -> Option<u32> {
        let expected = format!("a number from {} to {}", allowed.start(), allowed.end());
        self.parse(&expected, |text| {
            let number = text.strip_suffix(".0").unwrap_or(text).parse().ok();
            number.filter(|number| allowed.contains(number))
        })
    }

    /// Reads a `type.v3.Percent`. Protobuf leaves out a value of zero.
    pub(super) fn percent(&self) -> Option<f64> {
        self.get("value").parse("a number from 0 to 100", |text| {
            text.parse()
                .ok()
                .filter(|value| (0.0..=100.0).contains(value))
        })
    }

    /// Reads a `RuntimeFractionalPercent`, as a numerator and a denominator.
    pub(super) fn runtime_fraction(&self) -> Option<(u32, u32)> {
        // A static bootstrap has no runtime, so the default value always applies.
        self.skip(&["runtime_key"]);
        let value = self.is_given().then(|| self.required("default_value"))?;
        let names = ["HUNDRED", "TEN_THOUSAND", "MILLION"];
        let whole = match value.get("denominator").choice(&names) {
            Some("MILLION") => 1_000_000,
            Some("TEN_THOUSAND") => 10_000,
            _ => 100,
        };
        let part = value.get("numerator").number(0..=u32::MAX).unwrap_or(0);
        Some((part.min(whole), whole))
    }

    pub(super) fn port(&self) -> Option<u16> {
        self.number(0..=65_535)?.try_into().ok()
    }

    /// Zero turns the timeout off, which gives [`NEVER`].
    pub(super) fn timeout(&self) -> Option<Duration> {
        let time = match self.value()? {
            Value::Map(_) => {
                let part = |name, max| self.get(name).number(0..=max).unwrap_or(0);
                Duration::new(part("seconds", u32::MAX).into(), part("nanos", 999_999_999))
            }
            _ => self.parse("a time in seconds, such as 15s or 0.25s", |text| {
                Duration::try_from_secs_f64(text.strip_suffix('s')?.parse().ok()?).ok()
            })?,
        };
        Some(if time.is_zero() {
            NEVER
        } else {
            time.min(NEVER)
        })
    }

    /// Reads an enum, whose value must be in `supported`. Like Envoy, it ignores case.
    pub(super) fn choice(&self, supported: &[&'static str]) -> Option<&'static str> {
        self.parse(
            &format!("supported; {} would be", supported.join(" or ")),
            |text| {
                supported
                    .iter()
                    .copied()
                    .find(|name| name.eq_ignore_ascii_case(text))
            },
        )
    }

    /// Which of these messages an `Any` holds. Each is the end of a type's name.
    pub(super) fn type_among(&self, supported: &[&'static str]) -> Option<&'static str> {
        let url = self.required("@type").name();
        let name = url.as_deref().and_then(|url| url.rsplit('/').next());
        let found = supported
            .iter()
            .copied()
            .find(|end| name.is_some_and(|n| n.ends_with(end)));
        match name {
            Some(name) if found.is_none() => {
                self.refuse(&format!("{} is not supported", Quoted(name)))
            }
            None => self.mark_read(),
            Some(_) => {}
        }
        found
    }

    /// These fields are supported only with their default values, which are listed beside them.
    pub(super) fn only_defaults(&self, fields: &[(&str, &'static str)]) {
        for (name, default) in fields {
            self.get(name).choice(&[default]);
        }
    }

    /// Skips fields that have no effect in Envoy either.
    pub(super) fn skip(&self, names: &[&str]) {
        names.iter().for_each(|name| self.get(name).mark_read());
    }

    /// Skips fields that tune parts of Envoy that Gunwale does not have.
    pub(super) fn skip_with_warning(&self, names: &[&str]) {
        for field in names.iter().filter_map(|name| self.given(name)) {
            field.mark_read();
            field.warn("has no effect");
        }
    }

    pub(super) fn warn(&self, message: &str) {
        self.report(Finding::warning("Differs", message));
    }

    pub(super) fn refuse(&self, message: &str) {
        self.mark_read();
        self.report(Finding::error("Refused", message));
    }

    pub(super) fn refused<T>(&self, message: &str) -> Option<T> {
        self.refuse(message);
        None
    }

    /// Marks the field and everything beneath it as read.
    pub(super) fn mark_read(&self) {
        if self.is_given() {
            self.reader
                .fully_read
                .borrow_mut()
                .insert(self.path.clone());
        }
    }

    fn report(&self, finding: Finding) {
        let finding = finding.at(&self.path, self.line);
        self.reader
            .findings
            .borrow_mut()
            .insert((self.line, finding));
    }

    pub(super) fn value(&self) -> Option<&'a Value> {
        self.node.map(|node| &node.value)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = match self.value() {
            Some(Value::Map(entries)) => &entries[..],
            Some(_) => self.refused("must be a mapping").unwrap_or_default(),
            None => &[],
        };
        let given = entries.iter().filter(|(_, node)| !node.is_null());
        given.map(|(key, node)| (&**key, self.child(Some(node), key)))
    }

    fn child(&self, node: Option<&'a Node>, key: &str) -> Self {
        let is_word = (1..64).contains(&key.len())
            && key
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_@".contains(&byte));
        let path = match &*self.path {
            path if !is_word => format!("{path}[{}]", Quoted(key)),
            "" => key.to_owned(),
            path => format!("{path}.{key}"),
        };
        Self {
            node,
            path,
            line: node.map_or(self.line, |node| node.line),
            reader: self.reader,
        }
    }

    fn refuse_the_unread(&self, mut message: Message) {
        if self.reader.fully_read.borrow().contains(&self.path) {
            return;
        }
        match self.value() {
            Some(Value::List(_)) => {
                (self.items().iter()).for_each(|item| item.refuse_the_unread(message));
            }
            Some(Value::Map(entries)) => {
                if let Some((_, url)) = entries.iter().find(|(key, _)| &**key == "@type") {
                    message = Message::of_type_url(url.text().unwrap_or_default());
                }
                for (key, field) in self.entries() {
                    if self.reader.opened.borrow().contains(&field.path) {
                        field.refuse_the_unread(message.field_type(key));
                    } else if !field.items().is_empty()
                        && !self.reader.fully_read.borrow().contains(&field.path)
                    {
                        field.refuse(&message.describe_unread(key));
                    }
                }
            }
            _ => {}
        }
    }
}

pub(super) fn is_camel_of(key: &str, name: &str) -> bool {
    let mut follows_gap = false;
    let camel = name.bytes().filter_map(|byte| {
        match (byte, std::mem::replace(&mut follows_gap, byte == b'_')) {
            (b'_', _) => None,
            (_, true) => Some(byte.to_ascii_uppercase()),
            (_, false) => Some(byte),
        }
    });
    camel.eq(key.bytes())
}
