//! The one form of a path that routing and filters see.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// Stands for `%2F` in a decoded path, where it is one character but does not end a segment.
pub const ESCAPED_SLASH: &str = "\u{2215}";

/// Decodes escaped unreserved characters, writes other escapes in upper case, escapes bytes outside
/// ASCII and resolves dot segments (RFC 3986 §6.2.2). Returns `None` for a malformed escape.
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
    let escaped = match has_normal_escapes(path) {
        true => Cow::Borrowed(path),
        false => Cow::Owned(normalise_escapes(path)?),
    };
    Some(match escaped.contains("/.") {
        true => Cow::Owned(remove_dot_segments(&escaped)),
        false => escaped,
    })
}

/// A normalised path as seen by a server that decodes it and merges its slashes. Only characters
/// that are invalid in a URL's path stay escaped.
pub fn decoded_merged_path(path: &str) -> Cow<'_, str> {
    if !path.contains('%') && !path.contains("//") {
        return Cow::Borrowed(path);
    }
    let decoded = decode_where(path, |byte| b"/!$&'()*+,:;=@[]".contains(&byte));
    let mut plain = String::with_capacity(decoded.len());
    for character in decoded.chars() {
        if character != '/' || !plain.ends_with('/') {
            plain.push(character);
        }
    }
    Cow::Owned(remove_dot_segments(&plain))
}

/// Decodes each character that a client could also have sent unescaped, such as `%3A` for `:`.
pub fn decode_symbols(path: &str) -> String {
    decode_where(path, |byte| {
        byte.is_ascii_graphic() && !b"%?#".contains(&byte)
    })
}

/// Decodes a normalised path for a regex. `append` adds decoded bytes to the text as characters.
pub fn decode_segments(path: &str, append: impl Fn(&[u8], &mut String)) -> String {
    let mut text = String::with_capacity(path.len());
    for (index, part) in path.split("%2F").enumerate() {
        text += if index > 0 { ESCAPED_SLASH } else { "" };
        append(&Cow::from(percent_decode_str(part)), &mut text);
    }
    text
}

/// Maps each byte to one character, so that no byte is lost.
pub fn bytes_as_text(bytes: &[u8]) -> String {
    bytes.iter().copied().map(byte_as_char).collect()
}

/// A byte outside ASCII becomes a private-use character, which has no upper or lower case. The
/// character's lowest byte is the original byte.
pub fn byte_as_char(byte: u8) -> char {
    let offset = if byte.is_ascii() { 0 } else { 0xE000 };
    char::from_u32(offset + u32::from(byte)).expect("U+E080 to U+E0FF are characters")
}

fn decode_where(path: &str, is_decoded: impl Fn(u8) -> bool) -> String {
    let (mut text, mut rest) = (String::with_capacity(path.len()), path);
    while let Some(first) = rest.chars().next() {
        let decoded = (rest.strip_prefix('%'))
            .and_then(|digits| u8::from_str_radix(digits.get(..2)?, 16).ok())
            .filter(|&byte| is_decoded(byte));
        let (character, length) =
            decoded.map_or((first, first.len_utf8()), |byte| (byte.into(), 3));
        text.push(character);
        rest = &rest[length..];
    }
    text
}

/// Most paths with escapes are already normal, and need no copy.
fn has_normal_escapes(path: &str) -> bool {
    let mut rest = path.as_bytes();
    loop {
        rest = match rest {
            [
                b'%',
                high @ (b'0'..=b'9' | b'A'..=b'F'),
                low @ (b'0'..=b'9' | b'A'..=b'F'),
                rest @ ..,
            ] => {
                let value = |digit: u8| (digit & 15) + (digit >> 6) * 9;
                if is_unreserved(value(*high) * 16 + value(*low)) {
                    return false;
                }
                rest
            }
            [b'!'..=b'$' | b'&'..=b'~', rest @ ..] => rest,
            _ => return rest.is_empty(),
        };
    }
}

fn is_unreserved(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'-' | b'.' | b'_' | b'~')
}

/// Like [`normalise_path`], but leaves dot segments in place.
pub fn normalise_escapes(path: &str) -> Option<String> {
    let mut normal = String::with_capacity(path.len());
    let mut bytes = path.bytes();
    while let Some(byte) = bytes.next() {
        let (byte, stays_literal) = if byte == b'%' {
            let mut digit = || char::from(bytes.next()?).to_digit(16);
            let byte = (digit()? * 16 + digit()?) as u8;
            (byte, is_unreserved(byte))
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

/// Implements RFC 3986 §5.2.4 for a path that starts with a slash.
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
