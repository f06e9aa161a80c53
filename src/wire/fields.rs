//! Field syntax that both versions of HTTP share.

use http::{HeaderMap, HeaderName};

use super::Error;

/// The members of a comma-separated value.
pub(super) fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value
        .split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|token| !token.is_empty())
}

pub(super) fn has_token(value: &[u8], wanted: &str) -> bool {
    tokens(value).any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// Merges one `Content-Length` line into `length`. Repeated values must agree (RFC 9110 §8.6).
pub(super) fn merge_content_length(length: &mut Option<u64>, value: &[u8]) -> Result<(), Error> {
    let parsed = value
        .iter()
        .try_fold(0_u64, |sum, &byte| {
            sum.checked_mul(10)?
                .checked_add(char::from(byte).to_digit(10)?.into())
        })
        .filter(|&parsed| !value.is_empty() && i64::try_from(parsed).is_ok())
        .ok_or(Error::Malformed("Content-Length is not a number"))?;
    match length.replace(parsed) {
        Some(earlier) if earlier != parsed => Err(Error::Malformed("Content-Length values differ")),
        _ => Ok(()),
    }
}

/// Whether an invalid field with this name must fail its message instead of being repaired. Only
/// letters count, because a lenient parser may skip the other characters.
#[cold]
pub(super) fn is_essential(name: &[u8]) -> bool {
    let letters = name.iter().filter(|byte| byte.is_ascii_alphabetic());
    let letters = String::from_iter(letters.map(|byte| char::from(byte.to_ascii_lowercase())));
    matches!(&*letters, "host" | "connection" | "upgrade" | "expect")
        || letters.contains("contentlength")
        || letters.contains("transferencoding")
}

/// Replaces control bytes with spaces, as RFC 9110 §5.5 suggests. Dropping the header could remove a
/// protection, such as `Content-Disposition` or the address that a trusted proxy has appended.
#[cold]
pub(super) fn without_control_bytes(value: &[u8]) -> Vec<u8> {
    let replace = |&byte: &u8| if byte.is_ascii_control() { b' ' } else { byte };
    value.iter().map(replace).collect()
}

/// Some servers merge trailers into the headers, where these fields would change framing or
/// routing.
pub(super) fn remove_forbidden_trailers(trailers: &mut HeaderMap) {
    for name in [
        "connection",
        "content-length",
        "host",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ] {
        trailers.remove(name);
    }
}

pub fn grpc_status(fields: &HeaderMap) -> Option<u8> {
    static NAME: HeaderName = HeaderName::from_static("grpc-status");
    fields.get(&NAME)?.to_str().ok()?.parse().ok()
}
