//! Header names as an HTTP/1 peer spelled them. Names are case-insensitive, but some SOAP servers
//! and embedded clients compare them exactly.

use bytes::Bytes;

/// Each empty value costs a search, so in larger headers its name is written in lower case.
const MAX_SEARCHED: usize = 4096;

/// A parsed value is a slice of the received bytes, so its address leads back to its name. Nothing
/// is stored for each header. With the default value, every name is written in lower case.
#[derive(Clone, Debug, Default)]
pub struct NameCase {
    received: Bytes,
    /// The position of `Content-Length` or `Transfer-Encoding`.
    framing_name: usize,
}

impl NameCase {
    pub(super) fn new(received: &Bytes, framing_name: Option<&str>) -> Self {
        let position = framing_name.and_then(|name| position(received, name.as_bytes()));
        Self {
            received: received.clone(),
            framing_name: position.unwrap_or_default(),
        }
    }

    /// A header whose value the proxy has set is written as `name`.
    #[inline]
    pub(super) fn of_field<'a>(&'a self, name: &'a str, value: &[u8]) -> &'a [u8] {
        let Some(start) = position(&self.received, value) else {
            // An empty value has no address in the received bytes.
            return match value.is_empty() && self.received.len() <= MAX_SEARCHED {
                true => self.search(name),
                false => name.as_bytes(),
            };
        };
        let mut before = &self.received[..start];
        while let [rest @ .., b' ' | b'\t' | b':'] = before {
            before = rest;
        }
        self.at(before.len().saturating_sub(name.len()), name)
    }

    #[inline]
    pub(super) fn of_framing_field<'a>(&'a self, name: &'a str) -> &'a [u8] {
        self.at(self.framing_name, name)
    }

    /// Reads every line, so this is only for rare headers.
    #[cold]
    pub(super) fn search<'a>(&'a self, name: &'a str) -> &'a [u8] {
        memchr::memchr_iter(b'\n', &self.received)
            .filter_map(|end| self.received.get(end + 1..end + 2 + name.len()))
            .filter_map(|start| start.strip_suffix(b":"))
            .find(|spelled| spelled.eq_ignore_ascii_case(name.as_bytes()))
            .unwrap_or(name.as_bytes())
    }

    /// The comparison is needed because a filter may have copied a value to another header.
    #[inline]
    fn at<'a>(&'a self, start: usize, name: &'a str) -> &'a [u8] {
        (self.received.get(start..start + name.len()))
            .filter(|spelled| spelled.eq_ignore_ascii_case(name.as_bytes()))
            .unwrap_or(name.as_bytes())
    }
}

/// Where `part` starts, if it is a slice of `whole`.
#[inline]
fn position(whole: &[u8], part: &[u8]) -> Option<usize> {
    let position = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
    (position < whole.len()).then_some(position)
}
