//! Makes up texts that a regex is likely to match. The caller must test them, because assertions
//! and backreferences are ignored.

use fancy_regex::{Expr, LookAround};
use fastrand::Rng;
use regex_syntax::hir::{Class, HirKind};

const ATTEMPTS: u64 = 48;
/// The most nodes that one attempt visits. Nested repetitions would otherwise multiply.
const MAX_STEPS: usize = 2000;
/// The characters to prefer from a class, the most readable first.
const READABLE: &str = "abcxyz1230ABCXYZ-_/.";

/// The shortest and most readable text comes first. The same pattern always gives the same texts.
pub(super) fn candidates(pattern: &str) -> impl Iterator<Item = String> + use<> {
    let tree = Expr::parse_tree(pattern).ok();
    (0..ATTEMPTS).filter_map(move |seed| {
        let mut attempt = Attempt {
            text: String::new(),
            rng: (seed > 0).then(|| Rng::with_seed(seed)),
            steps: MAX_STEPS,
        };
        attempt.write(&tree.as_ref()?.expr)?;
        Some(attempt.text)
    })
}

struct Attempt {
    text: String,
    /// Without a generator, every choice is the first.
    rng: Option<Rng>,
    steps: usize,
}

impl Attempt {
    fn write(&mut self, expr: &Expr) -> Option<()> {
        self.steps = self.steps.checked_sub(1)?;
        match expr {
            Expr::Literal { val, .. } => self.text.push_str(val),
            Expr::Any { .. } => self.write_one_of(&Vec::from_iter(READABLE.chars()))?,
            Expr::Delegate { inner, .. } => self.write_one_of(&members(inner)?)?,
            Expr::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            Expr::Alt(branches) => {
                let index = self.choose(branches.len());
                self.write(branches.get(index)?)?;
            }
            Expr::Group(inner) => self.write(inner)?,
            Expr::AtomicGroup(inner) => self.write(inner)?,
            Expr::Repeat { child, lo, hi, .. } => {
                let count = lo.saturating_add(self.choose(2)).min(*hi);
                (0..count).try_for_each(|_| self.write(child))?;
            }
            // What follows may or may not produce the text that a lookahead asks for.
            Expr::LookAround(inner, LookAround::LookAhead) if self.choose(2) == 0 => {
                self.write(inner)?
            }
            _ => {}
        }
        Some(())
    }

    fn write_one_of(&mut self, characters: &[char]) -> Option<()> {
        let index = self.choose(characters.len());
        self.text.push(*characters.get(index)?);
        Some(())
    }

    fn choose(&mut self, count: usize) -> usize {
        self.rng.as_mut().map_or(0, |rng| rng.usize(..count.max(1)))
    }
}

/// Some members of a character class.
fn members(class: &str) -> Option<Vec<char>> {
    let ranges = match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => {
            Vec::from_iter(class.iter().map(|range| range.start()..=range.end()))
        }
        HirKind::Literal(literal) => {
            return Some(str::from_utf8(&literal.0).ok()?.chars().collect());
        }
        _ => return None,
    };
    let readable = READABLE
        .chars()
        .filter(|one| ranges.iter().any(|range| range.contains(one)));
    Some(match Vec::from_iter(readable) {
        none if none.is_empty() => ranges.iter().map(|range| *range.start()).collect(),
        readable => readable,
    })
}
