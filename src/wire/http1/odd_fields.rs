//! Repairs header lines that HTTP does not allow, so that one such line does not fail its message.
//! A line with an invalid name is removed. In a value, each control byte becomes a space.

use bytes::Bytes;

use crate::wire::fields::{is_essential, without_control_bytes};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Message {
    Request,
    Response,
}

pub(super) struct RepairedHead {
    pub(super) bytes: Bytes,
    /// The line could have been the start of the body, after headers that lack their empty line.
    pub(super) had_line_without_colon: bool,
}

/// Returns `None` if there is no odd line, or if an odd line could change how the sender or an
/// earlier proxy frames the message. The error of the first parse then stands.
#[cold]
pub(super) fn repair(head: &[u8], message: Message) -> Option<RepairedHead> {
    let mut lines = head.split_inclusive(|&byte| byte == b'\n');
    let mut kept = lines.next()?.to_vec();
    let (mut is_changed, mut had_line_without_colon) = (false, false);
    for line in lines {
        let text = line.strip_suffix(b"\n")?;
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let colon = memchr::memchr(b':', text);
        let name = &text[..colon.unwrap_or(text.len())];
        if text.is_empty() || (colon.is_some() && is_valid(name, text, message)) {
            kept.extend_from_slice(line);
            continue;
        }
        // Other parsers end a line at CR or NUL (RFC 9110 §5.5), or join an indented line to the
        // previous line (RFC 9112 §5.2).
        let breaks_lines = memchr::memchr2(b'\r', 0, text).is_some() || text[0] <= b' ';
        let is_header = match message {
            // RFC 9112 §5.1 requires 400 for whitespace. HTTP/2 refuses the same names.
            Message::Request => colon > Some(0) && name.iter().all(u8::is_ascii_graphic),
            Message::Response => !name.starts_with(b"HTTP/"),
        };
        // Without a colon, any word may be the name.
        let mut names = name.split(|&byte| colon.is_none() && byte == b' ');
        if breaks_lines || !is_header || is_essential(name) || names.any(is_essential) {
            return None;
        }
        if colon.is_some() && is_valid(name, b"", message) {
            kept.extend(without_control_bytes(text).into_iter().chain(*b"\r\n"));
        }
        is_changed = true;
        had_line_without_colon |= colon.is_none();
    }
    is_changed.then(|| RepairedHead {
        bytes: kept.into(),
        had_line_without_colon,
    })
}

fn is_valid(name: &[u8], line: &[u8], message: Message) -> bool {
    let name = match message {
        Message::Request => name,
        Message::Response => name.trim_ascii_end(),
    };
    let is_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    !name.is_empty()
        && name.iter().all(is_token)
        && (line.iter()).all(|&byte| byte == b'\t' || !byte.is_ascii_control())
}
