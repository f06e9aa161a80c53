//! Rewrites RE2 regexes so that the `regex` crate gives them the same meaning.

use std::iter::Peekable;
use std::str::Chars;

type Rest<'a> = Peekable<Chars<'a>>;

/// Invalid RE2 is mostly left unchanged, so that the `regex` crate reports the error.
pub(crate) fn to_regex_syntax(pattern: &str) -> String {
    let (mut text, mut rest) = (String::new(), pattern.chars().peekable());
    while let Some(character) = rest.next() {
        match character {
            '[' => text += &class(&mut rest),
            '\\' if rest.next_if_eq(&'Q').is_some() => text += &quoted(&mut rest),
            '\\' if let Some(edge) = rest.next_if(|&next| matches!(next, 'b' | 'B')) => {
                text += &format!(r"(?-u:\{edge})");
            }
            '\\' => text += &escape(&mut rest),
            '{' if !is_repetition(rest.clone()) => text += r"\{",
            other => text.push(other),
        }
    }
    text
}

/// Translates what follows a `\`. RE2's classes are ASCII, which makes them far smaller.
fn escape(rest: &mut Rest<'_>) -> String {
    match rest.next() {
        Some('d') => "[0-9]".into(),
        Some('D') => "[^0-9]".into(),
        Some('w') => "[0-9A-Za-z_]".into(),
        Some('W') => "[^0-9A-Za-z_]".into(),
        Some('s') => r"[\t\n\f\r ]".into(),
        Some('S') => r"[^\t\n\f\r ]".into(),
        Some(kind @ ('p' | 'P' | 'x')) => {
            let length = match (rest.peek(), kind) {
                (Some('{'), _) => rest.clone().take_while(|&next| next != '}').count() + 1,
                (_, 'x') => 2,
                _ => 1,
            };
            format!(r"\{kind}{}", String::from_iter(rest.take(length)))
        }
        Some(other) if other.is_ascii_punctuation() => literal(other),
        other => format!(r"\{}", String::from_iter(other)),
    }
}

/// Translates what follows a `[`. RE2 has no nested classes and no `&&`, `--` or `~~`.
fn class(rest: &mut Rest<'_>) -> String {
    let mut text = String::from_iter(['['].into_iter().chain(rest.next_if_eq(&'^')));
    let start = text.len();
    while let Some(character) = rest.next() {
        if character == ']' && text.len() > start {
            return text + "]";
        }
        let item = member(character, rest);
        text += &item;
        let is_set = item.starts_with('[') || item.starts_with(r"\p") || item.starts_with(r"\P");
        let mut ahead = rest.clone();
        if !is_set
            && ahead.next() == Some('-')
            && let Some(last) = ahead.next().filter(|&last| last != ']')
        {
            *rest = ahead;
            text += &format!("-{}", member(last, rest));
        }
    }
    text
}

fn member(first: char, rest: &mut Rest<'_>) -> String {
    const LONGEST_NAME: usize = ":^xdigit:]".len();
    let ahead = String::from_iter(rest.clone().take(LONGEST_NAME));
    match (
        first,
        ahead
            .strip_prefix(':')
            .and_then(|ahead| ahead.split_once(":]")),
    ) {
        ('\\', _) => escape(rest),
        ('[', Some((name, _))) => format!(
            "[{}",
            String::from_iter(rest.take(name.chars().count() + 3))
        ),
        _ => literal(first),
    }
}

/// Translates what follows a `\Q`.
fn quoted(rest: &mut Rest<'_>) -> String {
    let mut text = String::new();
    while let Some(character) = rest.next() {
        if character == '\\' && rest.next_if_eq(&'E').is_some() {
            break;
        }
        text += &literal(character);
    }
    text
}

/// Whether the text after a `{` is `n}`, `n,}` or `n,m}`.
fn is_repetition(mut rest: Rest<'_>) -> bool {
    let digits =
        |rest: &mut Rest<'_>| std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).count();
    let has_least = digits(&mut rest) > 0;
    if rest.next_if_eq(&',').is_some() {
        digits(&mut rest);
    }
    has_least && rest.next() == Some('}')
}

pub(crate) fn literal(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}
