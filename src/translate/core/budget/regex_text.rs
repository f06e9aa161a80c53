//! What the text of a regex says about it. Nothing here compiles the regex, or needs it to be valid.

/// What a Unicode class counts as. Such a class compiles to hundreds of states.
const UNICODE_CLASS_LENGTH: u64 = 50;

/// The length of the regex if each counted repetition were written out, as the compiler does. A
/// class in brackets counts as one character.
pub(super) fn expanded_length(pattern: &str) -> u64 {
    let (mut outer, mut length, mut last) = (Vec::new(), 0_u64, 0_u64);
    for token in tokens(pattern) {
        match token {
            Token::Open => {
                outer.push(length);
                (length, last) = (0, 0);
            }
            Token::Close => {
                last = length;
                length = length.saturating_add(outer.pop().unwrap_or(0));
            }
            Token::Repeat(count) => {
                length = length.saturating_add(last.saturating_mul(count.saturating_sub(1)));
                last = last.saturating_mul(count.max(1));
            }
            // A count may follow another repetition, as in `a+{9}`.
            Token::Operator(_) => length = length.saturating_add(1),
            Token::Atom(own) => (length, last) = (length.saturating_add(own), own),
        }
    }
    outer.into_iter().fold(length, u64::saturating_add)
}

/// The text that every path that the regex matches starts with, apart from its case. It is at least
/// `/`, and has no character that a client must escape.
pub(crate) fn required_prefix(pattern: &str) -> &str {
    let mut depth = 0_usize;
    let has_alternatives = tokens(pattern).any(|token| {
        match token {
            Token::Open => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && token == Token::Operator('|')
    });
    let pattern = pattern.trim_start_matches('^');
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-_~".contains(byte);
    let (start, rest) = pattern.split_at(pattern.bytes().take_while(is_plain).count());
    let optional = usize::from(rest.starts_with(['?', '*', '{']));
    let start = &start[..start.len().saturating_sub(optional)];
    match start.starts_with('/') && !has_alternatives {
        true => start,
        false => "/",
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    Open,
    Close,
    /// The highest count in braces.
    Repeat(u64),
    Operator(char),
    /// A character or a class, with the length that it counts as.
    Atom(u64),
}

fn tokens(pattern: &str) -> impl Iterator<Item = Token> {
    let mut rest = pattern.chars().peekable();
    let escaped = |letter| match letter {
        Some('w' | 'W' | 'p' | 'P') => UNICODE_CLASS_LENGTH,
        _ => 1,
    };
    std::iter::from_fn(move || {
        Some(match rest.next()? {
            '(' => Token::Open,
            ')' => Token::Close,
            operator @ ('|' | '?' | '*' | '+') => Token::Operator(operator),
            '\\' => {
                let letter = rest.next();
                if matches!(letter, Some('p' | 'P' | 'x')) && rest.next_if_eq(&'{').is_some() {
                    rest.find(|&character| character == '}');
                }
                Token::Atom(escaped(letter))
            }
            '[' => {
                // A bracket at the start does not close the class.
                rest.next_if_eq(&'^');
                rest.next_if_eq(&']');
                let mut length = 1;
                while let Some(character) = rest.next().filter(|&character| character != ']') {
                    if character == '\\' {
                        length = length.max(escaped(rest.next()));
                    }
                }
                Token::Atom(length)
            }
            '{' => {
                let (mut highest, mut count) = (0, 0_u64);
                while let Some(next) = rest.next_if(|next| matches!(next, '0'..='9' | ',' | ' ')) {
                    count = (next.to_digit(10)).map_or(0, |digit| {
                        count.saturating_mul(10).saturating_add(digit.into())
                    });
                    highest = highest.max(count);
                }
                rest.next_if_eq(&'}');
                Token::Repeat(highest)
            }
            _ => Token::Atom(1),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repetitions_are_written_out() {
        for (pattern, length) in [
            ("/abc", 4),
            ("/[a-z]{200}", 201),
            ("/(ab){2,10}c", 22),
            ("((a{10}){10}){10,}", 1000),
            (r"[](]{3}\({2}", 5),
            (r"\p{Greek}{2}[\w-]", 150),
            ("(((a", 1),
            ("(a{99999999999999999999999}){9}b", u64::MAX),
        ] {
            assert_eq!(expanded_length(pattern), length, "{pattern}");
        }
    }

    #[test]
    fn the_prefix_covers_every_match() {
        for (pattern, prefix) in [
            ("^/admin(/|$)(.*)", "/admin"),
            ("/admins?", "/admin"),
            ("/ab{0,2}", "/a"),
            ("/a.b", "/a"),
            ("/a[(]|/b", "/"),
            ("/caf\u{e9}", "/caf"),
            ("/?a", "/"),
            ("(?i)/a", "/"),
            ("*", "/"),
        ] {
            assert_eq!(required_prefix(pattern), prefix, "{pattern}");
        }
    }
}
