//! Finds one text for each combination of tests that some text passes, by walking their automata.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashSet;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::{Class, Dot, Hir, HirKind, Look, Repetition};

use crate::model::{bytes_as_text, decode_segments, decoded_merged_path, normalise_escapes};

/// Literal text needs about one state for each byte. Only what goes beyond that is limited.
const MAX_FURTHER_STATES: usize = 10_000;
const MAX_AUTOMATON_SIZE: usize = 128 << 20;
const MAX_NON_ASCII_CHARACTERS: usize = 256;
/// The order makes examples easy to read.
const ASCII: &str = "xabcdefghijklmnopqrstuvwyz0123456789/-_.ABCDEFGHIJKLMNOPQRSTUVWXYZ~\
                     :@,=+!$&'()*;[]{}|^\"<>`\\?#% ";

/// A regex that may match anywhere in one form of the text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct TextTest {
    pub regex: String,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    AsSent,
    DecodedUtf8,
    DecodedBytes,
}

const FORMS: [Form; 3] = [Form::AsSent, Form::DecodedUtf8, Form::DecodedBytes];

/// Which texts a request can have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// A normalised path.
    Path,
    /// A path in the form of [`decoded_merged_path`].
    MergedPath,
    Host,
    Method,
    HeaderValue,
    /// The value of a query parameter or a cookie.
    Parameter,
}

#[derive(Default)]
pub(super) struct Examples {
    pub texts: Vec<String>,
    /// Some combinations may be missing.
    pub is_incomplete: bool,
}

impl TextTest {
    pub(super) fn regex(regex: &str) -> Self {
        Self {
            regex: regex.to_owned(),
            form: Form::AsSent,
        }
    }

    /// `rest` is a regex for what follows the literal text.
    pub(super) fn literal(text: &str, rest: &str) -> Self {
        Self::regex(&format!("^{}{rest}", regex::escape(text)))
    }
}

/// Texts that pass none of the `required` tests may be left out. Shorter texts come first.
pub(super) fn examples(syntax: Syntax, tests: &[TextTest], required: &[TextTest]) -> Examples {
    let mut found = Examples::default();
    let is_complete = Search::new(syntax, tests, required).is_some_and(|mut search| {
        // A combination gets an escape or an empty segment only if it has no plain example.
        search.walk(true, &mut found.texts) && search.walk(false, &mut found.texts)
    });
    found.is_incomplete = !is_complete;
    found
}

struct Search {
    syntax: Syntax,
    automata: Vec<Automaton>,
    tokens: Vec<Token>,
    combinations: HashSet<Vec<(usize, usize)>>,
    max_states: usize,
}

struct Automaton {
    dfa: DFA,
    cache: Cache,
    form: Form,
    is_required: bool,
}

/// One character, in each [`Form`].
struct Token([String; 3]);

/// What the syntax needs to know of the text so far.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Position {
    /// The start of the text or of a segment.
    Start,
    Dots(u8),
    AfterSpace,
    Inside,
}

type State = (Position, Vec<LazyStateID>);

impl Search {
    fn new(syntax: Syntax, tests: &[TextTest], required: &[TextTest]) -> Option<Self> {
        let (mut automata, mut characters) = (Vec::new(), BTreeSet::from(['é']));
        for (list, is_required) in [(tests, false), (required, true)] {
            for form in FORMS {
                let own = list.iter().filter(|test| test.form == form);
                let parsed = own.map(|test| regex_syntax::parse(&test.regex).ok());
                let parsed: Vec<Hir> = parsed.collect::<Option<_>>()?;
                if !parsed.is_empty() {
                    (parsed.iter()).for_each(|hir| add_characters(hir, &mut characters));
                    automata.push(Automaton::new(parsed, form, is_required)?);
                }
            }
        }
        let mut tokens = syntax.tokens(&characters, tests);
        let size: usize = tests.iter().map(|test| test.regex.len()).sum();
        let mut seen = HashSet::default();
        tokens.retain(|token| {
            let classes = automata.iter().map(|one| one.classes_of(token));
            let role = ["/", ".", " "]
                .iter()
                .position(|text| token.text() == *text);
            seen.insert((role, token.is_plain(), Vec::from_iter(classes)))
        });
        Some(Self {
            syntax,
            automata,
            tokens,
            combinations: HashSet::default(),
            max_states: MAX_FURTHER_STATES + 2 * size,
        })
    }

    /// Returns false if it gives up.
    fn walk(&mut self, is_plain: bool, found: &mut Vec<String>) -> bool {
        let prefix = if self.syntax.is_path() { "/" } else { "" };
        let start = self.automata.iter_mut().map(|one| one.start(prefix));
        let Some(start) = start.collect() else {
            return false;
        };
        let start: State = (Position::Start, start);
        let (mut seen, mut is_complete) = (HashSet::default(), true);
        seen.insert(start.clone());
        let mut queue = VecDeque::from([(start, prefix.to_owned())]);
        while let Some(((position, states), text)) = queue.pop_front() {
            if self.syntax.may_end_at(position) {
                let Some(combination) = self.passed_tests(&states) else {
                    return false;
                };
                if self.combinations.insert(combination) {
                    found.push(text.clone());
                }
            }
            for token in self.tokens.iter().filter(|one| one.is_plain() || !is_plain) {
                let Some(position) = self.syntax.after(position, token.text(), is_plain) else {
                    continue;
                };
                let next = (self.automata.iter_mut().zip(&states))
                    .map(|(one, &state)| one.step(state, &token.0[one.form as usize]));
                let Some(next) = next.collect::<Option<Vec<_>>>() else {
                    is_complete = false;
                    continue;
                };
                let mut required = (self.automata.iter().zip(&next))
                    .filter(|(one, _)| one.is_required)
                    .peekable();
                if required.peek().is_some() && required.all(|(_, state)| state.is_dead()) {
                    continue;
                }
                let next = (position, next);
                if !seen.contains(&next) {
                    seen.insert(next.clone());
                    queue.push_back((next, format!("{text}{}", token.text())));
                }
            }
            if seen.len() > self.max_states {
                return false;
            }
        }
        is_complete
    }

    fn passed_tests(&mut self, states: &[LazyStateID]) -> Option<Vec<(usize, usize)>> {
        let mut passed = Vec::new();
        for (index, (one, &state)) in self.automata.iter_mut().zip(states).enumerate() {
            let end = one.dfa.next_eoi_state(&mut one.cache, state).ok()?;
            if end.is_match() {
                let all = 0..one.dfa.match_len(&one.cache, end);
                let pattern = |at| one.dfa.match_pattern(&one.cache, end, at).as_usize();
                passed.extend(all.map(|at| (index, pattern(at))));
            }
        }
        passed.sort_unstable();
        Some(passed)
    }
}

impl Automaton {
    /// Each regex is extended to the whole text, so the last state says which regexes matched.
    fn new(regexes: Vec<Hir>, form: Form, is_required: bool) -> Option<Self> {
        let anything = Hir::repetition(Repetition {
            min: 0,
            max: None,
            greedy: true,
            sub: Hir::dot(Dot::AnyByte).into(),
        });
        let whole = Vec::from_iter(regexes.into_iter().map(|hir| {
            let before = match hir.properties().look_set_prefix().contains(Look::Start) {
                true => Hir::empty(),
                false => anything.clone(),
            };
            Hir::concat(vec![before, hir, anything.clone(), Hir::look(Look::End)])
        }));
        let nfa_config = thompson::Config::new()
            .utf8(false)
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_AUTOMATON_SIZE));
        let mut compiler = thompson::Compiler::new();
        let nfa = compiler.configure(nfa_config).build_many_from_hir(&whole);
        // Clearing the cache would invalidate the states in the queue, so a full cache is an error.
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .unicode_word_boundary(true)
            .cache_capacity(MAX_AUTOMATON_SIZE)
            .minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa.ok()?);
        let dfa = dfa.ok()?;
        Some(Self {
            cache: dfa.create_cache(),
            dfa,
            form,
            is_required,
        })
    }

    fn start(&mut self, prefix: &str) -> Option<LazyStateID> {
        let input = Input::new("").anchored(Anchored::Yes);
        let state = self.dfa.start_state_forward(&mut self.cache, &input).ok()?;
        self.step(state, prefix)
    }

    fn step(&mut self, state: LazyStateID, text: &str) -> Option<LazyStateID> {
        text.bytes().try_fold(state, |state, byte| {
            let next = self.dfa.next_state(&mut self.cache, state, byte).ok()?;
            (!next.is_quit()).then_some(next)
        })
    }

    fn classes_of(&self, token: &Token) -> Vec<u8> {
        let bytes = token.0[self.form as usize].bytes();
        Vec::from_iter(bytes.map(|byte| self.dfa.byte_classes().get(byte)))
    }
}

/// Adds the characters outside ASCII at which the regex's result can change.
fn add_characters(hir: &Hir, all: &mut BTreeSet<char>) {
    match hir.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            all.extend(text.chars().filter(|one| !one.is_ascii()));
        }
        HirKind::Class(Class::Unicode(class)) => {
            let ends = class.iter().flat_map(|range| [range.start(), range.end()]);
            // Classes such as `\w` have hundreds of ranges, which behave alike.
            all.extend(ends.filter(|one| !one.is_ascii()).take(8));
        }
        other => other.subs().iter().for_each(|sub| add_characters(sub, all)),
    }
}

impl Token {
    fn plain(character: char) -> Self {
        Self(FORMS.map(|_| character.into()))
    }

    fn escaped(text: String) -> Self {
        let utf8 = decode_segments(&text, |bytes, out| *out += &String::from_utf8_lossy(bytes));
        let bytes = decode_segments(&text, |bytes, out| *out += &bytes_as_text(bytes));
        Self([text, utf8, bytes])
    }

    fn text(&self) -> &str {
        &self.0[0]
    }

    fn is_plain(&self) -> bool {
        matches!(self.text().as_bytes(), [byte] if !b";\\\"<>`".contains(byte))
    }
}

impl Syntax {
    fn is_path(self) -> bool {
        matches!(self, Self::Path | Self::MergedPath)
    }

    fn tokens(self, others: &BTreeSet<char>, tests: &[TextTest]) -> Vec<Token> {
        let is_allowed = |one: &char| match self {
            Self::Path | Self::MergedPath => !"?#% ".contains(*one),
            Self::Host => matches!(one, 'a'..='z' | '0'..='9' | '-' | '_' | '.'),
            Self::Method => one.is_ascii_uppercase() || *one == '-',
            Self::HeaderValue => true,
            Self::Parameter => !"&#; ".contains(*one),
        };
        let mut tokens = Vec::from_iter(ASCII.chars().filter(is_allowed).map(Token::plain));
        let others = others.iter().copied().take(MAX_NON_ASCII_CHARACTERS);
        if self == Self::HeaderValue {
            tokens.extend(others.map(Token::plain));
        } else if self.is_path() {
            let literals = tests.iter().filter(|test| test.regex.contains('%'));
            let written = literals.flat_map(|test| {
                let decoded = percent_decode_str(&test.regex).decode_utf8_lossy();
                Vec::from_iter(decoded.chars().filter(|one| !one.is_ascii()))
            });
            let escape = |one: char| {
                utf8_percent_encode(one.encode_utf8(&mut [0; 4]), NON_ALPHANUMERIC).to_string()
            };
            // A regex that counts bytes may need a byte that is no character by itself.
            let escapes = ((' '..='~').chain(others).chain(written).map(escape))
                .chain((0x80..=0xFF).map(|byte| format!("%{byte:02X}")));
            let is_normal = |text: &String| {
                text.starts_with('%')
                    && normalise_escapes(text).as_ref() == Some(text)
                    && (self == Self::Path || decoded_merged_path(text) == **text)
            };
            tokens.extend(escapes.filter(is_normal).map(Token::escaped));
        }
        tokens
    }

    fn after(self, position: Position, token: &str, is_plain: bool) -> Option<Position> {
        use Position::*;
        match (self, position, token) {
            (Self::Path | Self::MergedPath, _, "/") => match position {
                Start if is_plain || self == Self::MergedPath => None,
                Dots(_) => None,
                _ => Some(Start),
            },
            (Self::Path | Self::MergedPath, Start, ".") => Some(Dots(1)),
            (Self::Path | Self::MergedPath, Dots(1), ".") => Some(Dots(2)),
            (Self::Host, Start, ".") | (_, Start, " ") => None,
            (Self::Host, _, ".") => Some(Start),
            (_, _, " ") => Some(AfterSpace),
            _ => Some(Inside),
        }
    }

    fn may_end_at(self, position: Position) -> bool {
        match position {
            Position::Start => !matches!(self, Self::Host | Self::Method),
            Position::Dots(_) | Position::AfterSpace => false,
            Position::Inside => true,
        }
    }
}
