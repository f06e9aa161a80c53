//! Estimates the memory that a regex takes once it is compiled, from its syntax alone.
//!
//! Sizes are in units of about 50 bytes. Every letter is assumed to ignore case, because a flag
//! anywhere in the regex can make it do so.

use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSet, ClassSetItem};
use regex_syntax::ast::{RepetitionKind, RepetitionRange};

/// What an automaton takes before it has any state.
const AUTOMATON: u64 = 50;
/// The parsed form is kept too. It has a node for each part as written, whatever its repetitions.
const NODE: u64 = 4;
/// Any character takes a state for each form of UTF-8.
const DOT: u64 = 7;
const UNICODE_PROPERTY: u64 = 700;
const NON_ASCII_CHARACTER: u64 = 12;
/// Ignoring case can split a range into hundreds.
const NON_ASCII_RANGE: u64 = 150;
/// A `regex::Regex` holds several engines. Backtracking may build one for each part of the regex.
const ENGINES: u64 = 100;
/// The engines include a reverse automaton, which is larger than the forward one.
const ENGINE_COPIES: u64 = 4;
/// What each byte counts as in a regex that only the backtracking engine can parse.
const OPAQUE_BYTE: u64 = 1000;

#[derive(Clone, Copy)]
pub(super) enum Size {
    /// The size of the automaton, which paths that differ only in their literal start share.
    Linear(u64),
    /// The size of a regex that shares nothing.
    Whole(u64),
}

impl Size {
    /// `pattern` has the syntax of the `regex` crate, or of `fancy_regex`.
    pub(super) fn of(pattern: &str) -> Self {
        if let Some(parts) = Parts::parse(pattern) {
            return Self::Linear(parts.size().saturating_add(AUTOMATON));
        }
        let length = pattern.len() as u64;
        Self::Whole(match Parts::parse(&without_backtracking(pattern)) {
            Some(parts) => (parts.size().saturating_mul(ENGINE_COPIES))
                .saturating_add((parts.branches + 1) * ENGINES),
            None if fancy_regex::Expr::parse_tree(pattern).is_ok() => length * OPAQUE_BYTE,
            // An invalid regex takes nothing, but the text may be a list that is escaped first.
            None => length * NODE,
        })
    }

    pub(super) fn units(self) -> u64 {
        let (Self::Linear(units) | Self::Whole(units)) = self;
        units
    }

    /// The size if the regex is compiled to a `regex::Regex`.
    pub(super) fn with_engines(self) -> u64 {
        match self {
            Self::Linear(units) => units.saturating_mul(ENGINE_COPIES),
            Self::Whole(units) => units,
        }
    }
}

/// Replaces look-around, atomic groups and backreferences by syntax of a like size.
fn without_backtracking(pattern: &str) -> String {
    let (mut text, mut rest) = (String::new(), pattern);
    let openings = ["(?=", "(?!", "(?<=", "(?<!", "(?>"];
    loop {
        if let Some(after) = openings.iter().find_map(|one| rest.strip_prefix(one)) {
            text += "(?:";
            rest = after;
            continue;
        }
        let mut characters = rest.chars();
        match characters.next() {
            None => return text,
            Some('\\') => match characters.next() {
                Some('1'..='9') => text.push('.'),
                escaped => text.extend(['\\'].into_iter().chain(escaped)),
            },
            Some(other) => text.push(other),
        }
        rest = characters.as_str();
    }
}

#[derive(Default)]
struct Parts {
    states: u64,
    nodes: u64,
    /// The number of parts that are not literal text.
    branches: u64,
}

impl Parts {
    fn parse(pattern: &str) -> Option<Self> {
        // The parser limits the nesting, and so the recursion below.
        let regex = ast::parse::Parser::new().parse(pattern).ok()?;
        let mut parts = Self::default();
        parts.states = parts.visit(&regex);
        Some(parts)
    }

    fn size(&self) -> u64 {
        self.states.saturating_add(self.nodes)
    }

    /// Returns the size of the part's states, with its repetitions written out.
    fn visit(&mut self, part: &Ast) -> u64 {
        self.nodes += NODE;
        let is_text = matches!(part, Ast::Literal(_) | Ast::Concat(_) | Ast::Flags(_));
        self.branches += u64::from(!is_text);
        match part {
            Ast::Empty(_) | Ast::Flags(_) | Ast::Assertion(_) => 1,
            Ast::Literal(literal) => character(literal.c),
            Ast::Dot(_) => DOT,
            Ast::ClassUnicode(_) => self.class(UNICODE_PROPERTY),
            Ast::ClassPerl(class) => self.class(perl_class(class)),
            Ast::ClassBracketed(class) => self.class(bracketed(class)),
            Ast::Group(group) => self.visit(&group.ast).saturating_add(2),
            Ast::Concat(all) => self.sum(&all.asts),
            Ast::Alternation(all) => self.sum(&all.asts).saturating_add(all.asts.len() as u64),
            Ast::Repetition(repetition) => {
                let (copies, optional) = match repetition.op.kind {
                    RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, 0),
                    RepetitionKind::Range(RepetitionRange::AtLeast(count)) => (count, 1),
                    RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => {
                        (most, most.saturating_sub(least))
                    }
                    _ => (1, 1),
                };
                let one = self.visit(&repetition.ast);
                (one.saturating_mul(copies.max(1).into())).saturating_add(optional.into())
            }
        }
    }

    fn sum(&mut self, parts: &[Ast]) -> u64 {
        let sizes = parts.iter().map(|part| self.visit(part));
        sizes.fold(0, u64::saturating_add)
    }

    /// The node of a class lists its ranges.
    fn class(&mut self, states: u64) -> u64 {
        self.nodes += states / 2;
        states
    }
}

fn character(character: char) -> u64 {
    match character.to_ascii_lowercase() {
        // These two letters have a third case outside ASCII.
        'k' | 's' => 3,
        'a'..='z' => 2,
        other if other.is_ascii() => 1,
        _ => NON_ASCII_CHARACTER,
    }
}

fn perl_class(class: &ast::ClassPerl) -> u64 {
    match (&class.kind, class.negated) {
        (ClassPerlKind::Space, false) => 8,
        (ClassPerlKind::Space, true) => 24,
        (ClassPerlKind::Digit, false) => 32,
        (ClassPerlKind::Digit, true) => 140,
        (ClassPerlKind::Word, false) => 420,
        (ClassPerlKind::Word, true) => 520,
    }
}

fn bracketed(class: &ast::ClassBracketed) -> u64 {
    let members = set(&class.kind);
    match class.negated {
        // The gaps between the members take more states than the members do.
        true => DOT + members * 4,
        false => 1 + members,
    }
}

fn set(members: &ClassSet) -> u64 {
    match members {
        ClassSet::Item(one) => member(one),
        ClassSet::BinaryOp(both) => (set(&both.lhs) + set(&both.rhs)).max(UNICODE_PROPERTY),
    }
}

fn member(item: &ClassSetItem) -> u64 {
    match item {
        ClassSetItem::Empty(_) => 0,
        ClassSetItem::Literal(literal) => character(literal.c).div_ceil(2),
        ClassSetItem::Range(range) if range.end.c < 'A' => 1,
        ClassSetItem::Range(range) if range.end.c.is_ascii() => 3,
        ClassSetItem::Range(_) => NON_ASCII_RANGE,
        ClassSetItem::Ascii(class) => 4 + u64::from(class.negated) * 2 * DOT,
        ClassSetItem::Unicode(_) => UNICODE_PROPERTY,
        ClassSetItem::Perl(class) => perl_class(class),
        // The complement of a complement is no larger, so nesting does not multiply the size.
        ClassSetItem::Bracketed(class) if class.negated => {
            let members = set(&class.kind);
            DOT + members + (members * 3).min(UNICODE_PROPERTY)
        }
        ClassSetItem::Bracketed(class) => set(&class.kind),
        ClassSetItem::Union(all) => all.items.iter().map(member).sum(),
    }
}

#[cfg(test)]
mod tests {
    use regex_automata::nfa::thompson::NFA;

    use super::*;

    #[test]
    fn no_atom_compiles_to_more_than_it_counts_as() {
        let atoms = r". a k é \d \D \s \S \w \W \pL \PL \p{Lu} \p{Greek} [a-z] [^/] [^a-z] [^\d]
            [^\w] [^\s] [^é] [à-ɏ] [Ā-\x{FFFF}] [[:^alpha:]] [[a]\w] [\w--\d] (a|bc) (a?) (?x:\w#\n)";
        for atom in atoms.split_whitespace() {
            for flags in ["", "(?i)"] {
                let pattern = format!("{flags}{}{{20}}", atom.replace(r"\n", "\n"));
                let real = NFA::new(&pattern).unwrap().memory_usage() as u64;
                let counted = Size::of(&pattern).units() * 50;
                assert!(real <= counted, "{pattern}: {real} > {counted}");
            }
        }
    }

    #[test]
    fn backtracking_hides_no_repetition() {
        let plain = Size::of(r"\w{50}").units();
        for pattern in [r"(?=a)\w{50}", r"(a)\1\w{50}", r"(?<!\()(?>\w{50})"] {
            let size = Size::of(pattern);
            assert!(matches!(size, Size::Whole(units) if units > plain));
        }
        let huge = "((((a{4000000000}){4000000000}){4000000000}))b";
        assert_eq!(Size::of(huge).units(), u64::MAX);
    }
}
