use std::collections::VecDeque;

use super::{FIELD_OVERHEAD, Field, Name, huffman, static_table};

/// The default size of the dynamic table, which the proxy never changes.
const MAX_TABLE_SIZE: usize = 4096;

pub struct Decoder {
    /// The dynamic table, newest first. Each field comes with the lengths of its name and value.
    entries: VecDeque<(Field, usize, usize)>,
    size: usize,
    max_size: usize,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            size: 0,
            max_size: MAX_TABLE_SIZE,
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
    fn get(&self, index: usize) -> Option<(Field, usize, usize)> {
        match index.checked_sub(static_table::LENGTH + 1) {
            Some(index) => self.entries.get(index).cloned(),
            None => static_table::get(index),
        }
    }

    fn literal(
        &self,
        block: &mut &[u8],
        scratch: &mut Vec<u8>,
        prefix: u32,
        is_sensitive: bool,
    ) -> Option<(Field, usize, usize)> {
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

    fn insert(&mut self, entry: (Field, usize, usize)) {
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
