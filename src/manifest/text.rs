//! Decodes a file as UTF-8, or as UTF-16 if its BOM says so.

use std::borrow::Cow;

use super::ParseError;

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    // Invalid bytes are replaced. They are harmless in a comment, and each field that we read is
    // checked for them.
    let (mut text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Files joined with `cat` have a BOM in the middle, and with DOS's `copy` a final Ctrl-Z.
    if text.contains(['\u{feff}', '\u{1a}']) {
        let trimmed = text
            .trim_start_matches('\u{feff}')
            .trim_end_matches('\u{1a}');
        text = trimmed.replace("\n\u{feff}", "\n").into();
    }
    match text.find('\0') {
        Some(offset) => {
            let cause = "has a zero byte, so it is UTF-32, UTF-16 without a BOM, a mix of encodings, \
                         or not text; save it as UTF-8";
            Err(ParseError::new(count_lines(&text[..offset]) + 1, cause))
        }
        None => Ok(text),
    }
}

pub(super) fn count_lines(text: &str) -> u32 {
    let count = memchr::memchr_iter(b'\n', text.as_bytes()).count();
    count.try_into().unwrap_or(u32::MAX - 1)
}
