//! The chunked transfer coding (RFC 9112 §7.1), read strictly: parsers that disagree about where
//! a chunk ends are how requests get smuggled.

use bytes::{Buf, Bytes, BytesMut};

use super::connection::{find_empty_line, take};
use super::parse;
use crate::wire::{Error, Frame};

const MAX_SIZE_LINE: usize = 4 * 1024;
const MAX_TRAILERS: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Decoder {
    #[default]
    Size,
    Data {
        remaining: u64,
    },
    DataEnd,
    /// After an error, the end of the body cannot be found, whatever bytes follow.
    Failed,
    Trailers {
        searched: usize,
    },
}

impl Decoder {
    /// The next frame, or `None` if more input is needed.
    pub(super) fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, Error> {
        self.advance(input).inspect_err(|_| *self = Self::Failed)
    }

    fn advance(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, Error> {
        loop {
            match *self {
                Self::Failed => return Err(Error::Malformed("invalid chunked body")),
                Self::Size => {
                    let window = &input[..input.len().min(MAX_SIZE_LINE)];
                    let Some(end) = memchr::memchr(b'\n', window) else {
                        return wait_if(
                            input.len() < MAX_SIZE_LINE,
                            "a chunk size line is too long",
                        );
                    };
                    *self = match parse_size(&take(input, end + 1)) {
                        None => return Err(Error::Malformed("invalid chunk size")),
                        Some(0) => Self::Trailers { searched: 0 },
                        Some(remaining) => Self::Data { remaining },
                    };
                }
                _ if input.is_empty() => return Ok(None),
                Self::Data { remaining } => {
                    let count = remaining.min(input.len() as u64);
                    *self = match remaining - count {
                        0 => Self::DataEnd,
                        remaining => Self::Data { remaining },
                    };
                    return Ok(Some(Frame::Data(take(input, count as usize))));
                }
                Self::DataEnd if input.starts_with(b"\r\n") => {
                    input.advance(2);
                    *self = Self::Size;
                }
                Self::DataEnd => return wait_if(**input == *b"\r", "a chunk overruns its size"),
                Self::Trailers { .. } if input.starts_with(b"\r\n") => {
                    take(input, 2);
                    return Ok(Some(Frame::Last(Bytes::new())));
                }
                Self::Trailers { .. } if input[0] == b'\n' => return Err(BARE_LINE_FEED),
                Self::Trailers { searched } => {
                    let window = &input[..input.len().min(MAX_TRAILERS)];
                    let Some(end) = find_empty_line(window, searched) else {
                        *self = Self::Trailers {
                            searched: window.len(),
                        };
                        return wait_if(input.len() < MAX_TRAILERS, "the trailers are too large");
                    };
                    return parse_trailers(&take(input, end)).map(Some);
                }
            }
        }
    }
}

const BARE_LINE_FEED: Error = Error::Malformed("a line in a chunked body ends without CR");

fn wait_if(may_yet_be_valid: bool, otherwise: &'static str) -> Result<Option<Frame>, Error> {
    if may_yet_be_valid {
        Ok(None)
    } else {
        Err(Error::Malformed(otherwise))
    }
}

/// Extensions are checked for control characters, then dropped.
fn parse_size(line: &[u8]) -> Option<u64> {
    let line = line.strip_suffix(b"\r\n")?;
    let (digits, rest) = line.split_at(
        line.iter()
            .take_while(|byte| byte.is_ascii_hexdigit())
            .count(),
    );
    let is_clean = rest
        .iter()
        .all(|&byte| byte == b'\t' || !byte.is_ascii_control());
    if !is_clean || !matches!(rest.trim_ascii_start(), [] | [b';', ..]) {
        return None;
    }
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn parse_trailers(section: &Bytes) -> Result<Frame, Error> {
    if !memchr::memchr_iter(b'\n', section).all(|end| section[..end].ends_with(b"\r")) {
        return Err(BARE_LINE_FEED);
    }
    Ok(Frame::Trailers(Box::new(parse::trailers(section)?)))
}
