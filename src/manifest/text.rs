//! A file's bytes as text, however an editor or shell saved them.

use std::borrow::Cow;

use super::ParseError;

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    // Without a BOM, the zero bytes around the first character tell (YAML 1.2 §5.2).
    let mut text = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes).into(),
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, _, ..] => utf32(bytes, u32::from_be_bytes).into(),
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes).into(),
        [0xFE, 0xFF, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes).into(),
        // A comment in a legacy code page does no harm, and a field that we read is checked.
        _ => String::from_utf8_lossy(bytes),
    };
    // Files joined with `cat` have a BOM in the middle, and with DOS's `copy` a final Ctrl-Z.
    if text.contains(['\u{feff}', '\u{1a}']) {
        let trimmed = text
            .trim_start_matches('\u{feff}')
            .trim_end_matches('\u{1a}');
        text = trimmed.replace("\n\u{feff}", "\n").into();
    }
    match text.find('\0') {
        Some(offset) => {
            let cause = "has a zero byte: it is not text, or its parts differ in encoding";
            Err(ParseError::new(count_lines(&text[..offset]) + 1, cause))
        }
        None => Ok(text),
    }
}

pub(super) fn count_lines(text: &str) -> u32 {
    let count = memchr::memchr_iter(b'\n', text.as_bytes()).count();
    count.try_into().unwrap_or(u32::MAX - 1)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let characters = char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit));
    characters
        .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    let characters = bytes
        .as_chunks()
        .0
        .iter()
        .map(|bytes| char::from_u32(unit(*bytes)));
    characters
        .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
