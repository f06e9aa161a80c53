use std::collections::VecDeque;

use super::{FIELD_OVERHEAD, Field, Name, huffman, static_table};

/// The default size of the dynamic table, which the proxy never changes.
const MAX_TABLE_SIZE: usize = 4096;
/// `authorization`, as a name from the static table, in a field that is never to be indexed.
const NEVER_INDEXED_AUTHORIZATION: &[u8] = &[0x1f, 0x08];

/// A field, the length of its name and the length of its value.
type Entry = (Field, usize, usize);

pub struct Decoder {
    /// The dynamic table, newest first.
    entries: VecDeque<Entry>,
    size: usize,
    max_size: usize,
    /// Many clients send a long token with each request, and keep it out of the table. This is the
    /// last such field, as it was encoded and as it was decoded.
    last_token: Option<Box<(Vec<u8>, Entry)>>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            size: 0,
            max_size: MAX_TABLE_SIZE,
            last_token: None,
        }
    }
}

impl Decoder {
    /// Passes each field of a block to `take`, until their size exceeds `limit`. Returns whether the
    /// fields were within the limit, or `None` after an error, which the connection cannot survive.
    pub fn decode(
        &mut self,
        mut block: &[u8],
        limit: usize,
        mut take: impl FnMut(Field),
    ) -> Option<bool> {
        let (block, scratch, mut size) = (&mut block, &mut Vec::new(), 0);
        while let Some(&first) = block.first() {
            let (field, name_length, value_length) = match first {
                0x80.. => self.get(integer(block, 7)?)?,
                0x40.. => {
                    let entry = self.literal(block, scratch, 6, false)?;
                    self.insert(entry.clone());
                    entry
                }
                0x20.. => {
                    // A size update may come only before the first field.
                    self.max_size =
                        integer(block, 5).filter(|&new| size == 0 && new <= MAX_TABLE_SIZE)?;
                    self.evict();
                    continue;
                }
                _ if block.starts_with(NEVER_INDEXED_AUTHORIZATION) => {
                    self.token(block, scratch)?
                }
                _ => self.literal(block, scratch, 4, first >= 0x10)?,
            };
            size += name_length + value_length + FIELD_OVERHEAD;
            if size <= limit {
                take(field);
            }
        }
        Some(size <= limit)
    }

    #[inline]
    fn get(&self, index: usize) -> Option<Entry> {
        match index.checked_sub(static_table::LENGTH + 1) {
            Some(index) => self.entries.get(index).cloned(),
            None => static_table::get(index),
        }
    }

    fn token(&mut self, block: &mut &[u8], scratch: &mut Vec<u8>) -> Option<Entry> {
        // A load balancer's connection carries many clients' tokens, so the time must not show how
        // much of two tokens is equal.
        let is_same =
            |old: &[u8], new: &[u8]| old.iter().zip(new).fold(0, |all, (a, b)| all | (a ^ b)) == 0;
        if let Some((encoded, entry)) = self.last_token.as_deref()
            && let Some((start, rest)) = block.split_at_checked(encoded.len())
            && is_same(encoded, start)
        {
            *block = rest;
            return Some(entry.clone());
        }
        let whole = *block;
        let entry = self.literal(block, scratch, 4, true)?;
        let encoded = &whole[..whole.len() - block.len()];
        self.last_token =
            (encoded.len() <= MAX_TABLE_SIZE).then(|| (encoded.to_vec(), entry.clone()).into());
        Some(entry)
    }

    #[inline(always)]
    fn literal(
        &self,
        block: &mut &[u8],
        scratch: &mut Vec<u8>,
        prefix: u32,
        is_sensitive: bool,
    ) -> Option<Entry> {
        let (name, name_length) = match integer(block, prefix)? {
            0 => string(block, scratch).map(|name| (Name::parse(name), name.len()))?,
            index => self
                .get(index)
                .map(|(field, length, _)| (field.name(), length))?,
        };
        let value = string(block, scratch)?;
        let value_length = value.len();
        Some((
            Field::new(name, value, is_sensitive),
            name_length,
            value_length,
        ))
    }

    fn insert(&mut self, entry: Entry) {
        self.size += entry.1 + entry.2 + FIELD_OVERHEAD;
        self.entries.push_front(entry);
        self.evict();
    }

    fn evict(&mut self) {
        while self.size > self.max_size
            && let Some((_, name, value)) = self.entries.pop_back()
        {
            self.size -= name + value + FIELD_OVERHEAD;
        }
    }
}

/// Reads an integer whose first part is the last `prefix` bits of a byte (RFC 7541 §5.1).
#[inline]
fn integer(block: &mut &[u8], prefix: u32) -> Option<usize> {
    let mask = (1 << prefix) - 1;
    let mut value = usize::from(*block.split_off_first()?) & mask;
    if value < mask {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *block.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A Huffman-coded string is decoded into `scratch`.
#[inline]
fn string<'b: 's, 's>(block: &mut &'b [u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
    let is_huffman = *block.first()? >= 0x80;
    let length = integer(block, 7)?;
    let bytes = block.split_off(..length)?;
    match is_huffman {
        true => huffman::decode(bytes, scratch),
        false => Some(bytes),
    }
}
