//! The literal text in a regex, which is much cheaper to test than the regex.

use std::borrow::Cow;

use fancy_regex::{Assertion, Expr};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// The only characters outside ASCII that match an ASCII letter when case is ignored.
const FOLDS_TO_ASCII: [(char, char); 2] = [('\u{212A}', 'k'), ('\u{17F}', 's')];

/// One character in each case that the regex accepts. Spare places repeat the first case.
type Cases = [char; 3];

/// The literal text that an anchored regex starts with.
#[derive(Default)]
pub(super) struct Prefix(Box<[Cases]>);

impl Prefix {
    /// Returns the prefix and the rest of the regex, or `None` if the regex is not anchored.
    pub(super) fn split(regex: &Hir) -> Option<(Self, Hir)> {
        let HirKind::Concat(parts) = regex.kind() else {
            return None;
        };
        let is_anchor = |part: &&Hir| *part.kind() == HirKind::Look(Look::Start);
        let mut parts = parts.iter().peekable();
        parts.next_if(is_anchor)?;
        while parts.next_if(is_anchor).is_some() {}
        let mut prefix = Vec::new();
        while let Some(text) = parts.peek().and_then(|part| literal(part)) {
            prefix.extend(text);
            parts.next();
        }
        Some((Self(prefix.into()), Hir::concat(parts.cloned().collect())))
    }

    /// Returns the length of the prefix in `text`, if `text` starts with it.
    pub(super) fn length_in(&self, text: &str) -> Option<usize> {
        let mut rest = text.chars();
        let is_next = |cases: &Cases| rest.next().is_some_and(|next| cases.contains(&next));
        let matches = self.0.iter().all(is_next);
        matches.then(|| text.len() - rest.as_str().len())
    }
}

/// Returns the texts that every match contains, once the match is folded.
pub(super) fn required(regex: &Hir) -> Box<[Box<str>]> {
    fn collect(regex: &Hir, current: &mut String, found: &mut Vec<Box<str>>) {
        match (literal(regex), regex.kind()) {
            (Some(text), _) => current.extend(text.iter().map(|cases| fold(cases[0]))),
            (_, HirKind::Concat(parts)) => {
                parts.iter().for_each(|part| collect(part, current, found));
            }
            (_, HirKind::Capture(group)) => collect(&group.sub, current, found),
            _ if current.is_empty() => {}
            _ => found.push(std::mem::take(current).into()),
        }
    }
    let (mut last, mut found) = (String::new(), Vec::new());
    collect(regex, &mut last, &mut found);
    found.extend((!last.is_empty()).then(|| last.into()));
    found.into()
}

/// Like [`required`], for a backtracking regex. Only its prefix counts, because the regex may give
/// up before it reaches later text, and the caller must learn of that.
pub(super) fn required_by_backtracking(pattern: &str) -> Box<[Box<str>]> {
    /// Returns whether the prefix may continue after `part`.
    fn collect(part: &Expr, prefix: &mut String) -> bool {
        match part {
            Expr::Empty | Expr::Assertion(Assertion::StartText) => true,
            Expr::Literal { val, .. } if val.is_ascii() => {
                prefix.extend(val.chars().map(fold));
                true
            }
            Expr::Concat(parts) => parts.iter().all(|part| collect(part, prefix)),
            _ => false,
        }
    }
    let mut prefix = String::new();
    if let Ok(tree) = Expr::parse_tree(pattern) {
        collect(&tree.expr, &mut prefix);
    }
    Box::from_iter((!prefix.is_empty()).then(|| prefix.into()))
}

/// Prepares a text for a search for required literals. The search must ignore the case of ASCII.
pub fn fold_to_ascii(text: &str) -> Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => text.chars().map(fold).collect(),
    }
}

fn fold(character: char) -> char {
    let special = FOLDS_TO_ASCII.iter().find(|(from, _)| *from == character);
    special.map_or(character.to_ascii_lowercase(), |&(_, to)| to)
}

/// The parser turns a letter whose case is ignored into a class.
fn literal(part: &Hir) -> Option<Vec<Cases>> {
    match part.kind() {
        HirKind::Literal(bytes) => {
            let text = str::from_utf8(&bytes.0).ok()?;
            Some(text.chars().map(|only| [only; 3]).collect())
        }
        HirKind::Class(Class::Unicode(class)) => {
            let mut members = class.iter().flat_map(|range| range.start()..=range.end());
            let first = members.next()?;
            let mut next = || members.next().unwrap_or(first);
            let cases = [first, next(), next()];
            let is_one_letter =
                members.next().is_none() && cases.iter().all(|&case| fold(case) == fold(first));
            is_one_letter.then(|| vec![cases])
        }
        _ => None,
    }
}
