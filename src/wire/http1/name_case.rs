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
            .filter(|spelled| spells(spelled, name.as_bytes()))
            .unwrap_or(name.as_bytes())
    }
}

/// Whether `spelled` is `name` in any case. They have one length, and `name` is lower-case ASCII.
/// This compares a word at a time, because `eq_ignore_ascii_case` cost a request 3% more.
#[inline]
fn spells(spelled: &[u8], name: &[u8]) -> bool {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let is_same = |spelled: u64, name: u64| {
        // The sums set the top bit of each byte from `a` on, and of each byte after `z`.
        let letters = (name + EACH_BYTE * 0x1f) & !(name + EACH_BYTE * 0x05) & (EACH_BYTE * 0x80);
        spelled | (letters >> 2) == name
    };
    let is_same_word = |spelled: &[u8; 8], name: &[u8; 8]| {
        is_same(u64::from_le_bytes(*spelled), u64::from_le_bytes(*name))
    };
    if let (Some(spelled_end), Some(end)) = (spelled.last_chunk(), name.last_chunk()) {
        let mut words = spelled.as_chunks().0.iter().zip(name.as_chunks().0);
        return is_same_word(spelled_end, end)
            && words.all(|(one, other)| is_same_word(one, other));
    }
    let both_ends = |bytes: &[u8]| {
        let word = |four: &[u8; 4]| u64::from(u32::from_le_bytes(*four));
        Some(word(bytes.first_chunk()?) << 32 | word(bytes.last_chunk()?))
    };
    match (both_ends(spelled), both_ends(name)) {
        (Some(spelled), Some(name)) => is_same(spelled, name),
        _ => spelled.eq_ignore_ascii_case(name),
    }
}

/// Where `part` starts, if it is a slice of `whole`.
#[inline]
fn position(whole: &[u8], part: &[u8]) -> Option<usize> {
    let position = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
    (position < whole.len()).then_some(position)
}

#[cfg(test)]
mod tests {
    use super::spells;

    #[test]
    fn only_the_case_of_letters_may_differ_at_any_position() {
        for length in 1..=20 {
            for position in [0, length / 2, length - 1] {
                for wanted in (0..0x80u8).filter(|byte| !byte.is_ascii_uppercase()) {
                    let (mut spelled, mut name) = (vec![b'X'; length], vec![b'x'; length]);
                    name[position] = wanted;
                    for byte in [wanted, wanted ^ 0x20, wanted ^ 0x80, wanted ^ 1] {
                        spelled[position] = byte;
                        assert_eq!(spells(&spelled, &name), spelled.eq_ignore_ascii_case(&name));
                    }
                }
            }
        }
    }
}
