//! The one form of a path that routing, filters and the backend all see.

use std::borrow::Cow;

/// Decodes escaped unreserved characters, writes other escapes in upper case, escapes bytes
/// outside ASCII and resolves dot segments (RFC 3986 §6.2.2). `None` for a malformed escape.
pub fn normalise_path(path: &str) -> Option<Cow<'_, str>> {
    let mut previous = 0;
    let is_normal = path.bytes().all(|byte| {
        let starts_dot_segment = previous == b'/' && byte == b'.';
        previous = byte;
        byte != b'%' && byte.is_ascii_graphic() && !starts_dot_segment
    });
    if is_normal {
        return Some(Cow::Borrowed(path));
    }
    Some(Cow::Owned(remove_dot_segments(&normalise_escapes(path)?)))
}

/// What a normalised path comes to for a server that decodes it and merges its slashes. Only what
/// could not stand in a URL's path stays escaped.
pub fn plainest_path(path: &str) -> Cow<'_, str> {
    if !path.contains('%') && !path.contains("//") {
        return Cow::Borrowed(path);
    }
    let (mut plain, mut rest) = (String::with_capacity(path.len()), path);
    while let Some(first) = rest.chars().next() {
        let decoded = (rest.strip_prefix('%'))
            .and_then(|digits| u8::from_str_radix(digits.get(..2)?, 16).ok())
            .filter(|byte| b"/!$&'()*+,:;=@[]".contains(byte));
        let (character, length) =
            decoded.map_or((first, first.len_utf8()), |byte| (byte.into(), 3));
        if character != '/' || !plain.ends_with('/') {
            plain.push(character);
        }
        rest = &rest[length..];
    }
    Cow::Owned(remove_dot_segments(&plain))
}

fn normalise_escapes(path: &str) -> Option<String> {
    let mut normal = String::with_capacity(path.len());
    let mut bytes = path.bytes();
    while let Some(byte) = bytes.next() {
        let (byte, stays_literal) = if byte == b'%' {
            let mut digit = || char::from(bytes.next()?).to_digit(16);
            let byte = (digit()? * 16 + digit()?) as u8;
            (
                byte,
                byte.is_ascii_alphanumeric() || b"-._~".contains(&byte),
            )
        } else {
            (byte, byte.is_ascii_graphic())
        };
        if stays_literal {
            normal.push(byte.into());
        } else {
            let hex = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
            normal.extend(['%', hex(byte >> 4), hex(byte & 15)]);
        }
    }
    Some(normal)
}

/// RFC 3986 §5.2.4, for a path that starts with a slash.
pub fn remove_dot_segments(path: &str) -> String {
    let mut resolved = String::with_capacity(path.len());
    let mut segments = path.split('/').skip(1).peekable();
    while let Some(segment) = segments.next() {
        if segment == ".." {
            resolved.truncate(resolved.rfind('/').unwrap_or(0));
        }
        if segment != "." && segment != ".." {
            resolved.push('/');
            resolved.push_str(segment);
        } else if segments.peek().is_none() {
            resolved.push('/');
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_take_one_form() {
        for (sent, normal) in [
            ("/a/b", "/a/b"),
            ("/a/./b/../c", "/a/c"),
            ("/a/%2e%2E/b", "/b"),
            ("/../..", "/"),
            ("/a/b/..", "/a/"),
            ("/.well-known/x", "/.well-known/x"),
            ("/%61%2f%7E%20", "/a%2F~%20"),
            ("/%252e%252e/a", "/%252e%252e/a"),
            ("//a//b", "//a//b"),
            ("/café x", "/caf%C3%A9%20x"),
        ] {
            assert_eq!(normalise_path(sent).as_deref(), Some(normal), "{sent}");
        }
    }

    #[test]
    fn malformed_escapes_are_refused() {
        for sent in ["/%", "/%2", "/%zz", "/%%32%65", "/%+1"] {
            assert_eq!(normalise_path(sent), None, "{sent}");
        }
    }
}
