//! What the text of a regex says about it. Nothing here compiles the regex, or needs it to be valid.

/// The text that every path that the regex matches starts with, apart from its case. It is at least
/// `/`, and has no character that a client must escape.
pub(crate) fn required_prefix(pattern: &str) -> &str {
    let mut depth = 0_usize;
    let has_alternatives = operators(pattern).any(|operator| {
        match operator {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && operator == '|'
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

/// Splits a path's regex into its literal start and the rest, which needs an automaton.
pub(super) fn split_prefix(pattern: &str) -> (&str, &str) {
    let pattern = pattern.trim_start_matches('^');
    let prefix = required_prefix(pattern);
    let length = match pattern.strip_prefix(prefix) {
        Some(rest) if rest.starts_with(['+', '?', '*', '{']) => prefix.len() - 1,
        // An empty quotation would let a repetition apply to the prefix.
        Some(rest) if !rest.starts_with(r"\Q") => prefix.len(),
        _ => 0,
    };
    pattern.split_at(length)
}

/// The characters that are neither escaped nor in a class.
fn operators(pattern: &str) -> impl Iterator<Item = char> {
    let mut rest = pattern.chars().peekable();
    std::iter::from_fn(move || {
        let character = rest.next()?;
        if character == '\\' {
            rest.next();
        } else if character == '[' {
            // A bracket at the start does not close the class.
            rest.next_if_eq(&'^');
            rest.next_if_eq(&']');
            while let Some(member) = rest.next().filter(|&member| member != ']') {
                rest.next_if(|_| member == '\\');
            }
        }
        Some(character)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_character_is_not_part_of_the_prefix() {
        for (pattern, parts) in [
            ("^/ab/.*", ("/ab/", ".*")),
            ("/ab+", ("/a", "b+")),
            ("/ab{9}", ("/a", "b{9}")),
            ("/{9}", ("", "/{9}")),
            ("(?i)/a", ("", "(?i)/a")),
        ] {
            assert_eq!(split_prefix(pattern), parts);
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
