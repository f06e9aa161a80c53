//! Decodes HPACK's Huffman code (RFC 7541 §5.2). The code is canonical, so the length of each
//! symbol's code defines it.

/// From RFC 7541, Appendix B. The last symbol is EOS.
const LENGTHS: [u8; 257] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28,
    28, 28, 28, 28, 28, 28, 28, 28, 6, 10, 10, 12, 13, 6, 8, 11, 10, 10, 8, 11, 8, 6, 6, 6, 5, 5,
    5, 6, 6, 6, 6, 6, 6, 6, 7, 8, 15, 6, 12, 10, 13, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7,
    7, 7, 7, 7, 7, 7, 7, 7, 8, 7, 8, 13, 19, 13, 14, 6, 15, 5, 6, 5, 6, 5, 6, 6, 6, 5, 7, 7, 6, 6,
    6, 5, 6, 7, 6, 5, 5, 6, 7, 7, 7, 7, 7, 15, 11, 14, 13, 28, 20, 22, 20, 20, 22, 22, 22, 23, 22,
    23, 23, 23, 23, 23, 24, 23, 24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24, 22,
    21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23, 21, 21, 22, 21, 23, 22, 23, 23, 20,
    22, 22, 22, 23, 22, 22, 23, 26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25, 19,
    21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23, 22,
    22, 25, 25, 24, 24, 26, 23, 26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26, 30,
];
const MAX_LENGTH: usize = 30;
/// One lookup reads this many bits, which usually hold two symbols.
const LOOKUP_BITS: u32 = 13;

/// The symbols in the order of their codes, and the number of codes of each length.
static CODES: ([u16; 257], [u16; MAX_LENGTH + 1]) = {
    let (mut symbols, mut counts) = ([0; 257], [0; MAX_LENGTH + 1]);
    let (mut next, mut step) = (0, 0);
    while step < (MAX_LENGTH + 1) * 257 {
        let (length, symbol) = (step / 257, step % 257);
        if LENGTHS[symbol] as usize == length {
            symbols[next] = symbol as u16;
            counts[length] += 1;
            next += 1;
        }
        step += 1;
    }
    (symbols, counts)
};

/// Each entry has two symbols, how many of them are valid, and how many bits those take.
static LOOKUP: [[u8; 4]; 1 << LOOKUP_BITS] = {
    let mut table = [[0; 4]; 1 << LOOKUP_BITS];
    let mut index = 0;
    while index < table.len() {
        let bits = (index as u64) << (64 - LOOKUP_BITS);
        let (first, length) = first_symbol(bits);
        let (second, more) = first_symbol(bits << length);
        if length + more <= LOOKUP_BITS {
            table[index] = [first as u8, second as u8, 2, (length + more) as u8];
        } else if length <= LOOKUP_BITS {
            table[index] = [first as u8, 0, 1, length as u8];
        }
        index += 1;
    }
    table
};

/// Returns the symbol whose code begins `bits`, and the code's length.
const fn first_symbol(bits: u64) -> (u16, u32) {
    let (mut first_code, mut first_index, mut length) = (0, 0, 1);
    // Every string of 30 bits begins with a code, so the loop ends.
    loop {
        let (offset, count) = (
            (bits >> (64 - length)) - first_code,
            CODES.1[length as usize] as u64,
        );
        if offset < count {
            return (CODES.0[(first_index + offset) as usize], length);
        }
        (first_code, first_index, length) =
            ((first_code + count) << 1, first_index + count, length + 1);
    }
}

/// Returns `None` if the input contains EOS or has invalid padding.
pub(super) fn decode<'s>(input: &[u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
    // The shortest code has five bits, and a lookup always writes two symbols.
    let most = input.len() * 8 / 5 + 2;
    if scratch.len() < most {
        *scratch = vec![0; most.max(128)];
    }
    let output = &mut scratch[..];
    let (mut length, mut position, end) = (0, 0, input.len() * 8);
    while position < end {
        let rest = &input[position / 8..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_be_bytes(*word),
            None => (rest.iter()).rfold(u64::MAX, |word, &byte| word >> 8 | u64::from(byte) << 56),
        };
        let mut bits = word << (position % 8);
        let before = position;
        // The word has at least 57 unread bits, which is enough for four lookups.
        for _ in 0..4 {
            let [first, second, count, used] = LOOKUP[(bits >> (64 - LOOKUP_BITS)) as usize];
            if position + usize::from(used) > end {
                break;
            }
            output[length..length + 2].copy_from_slice(&[first, second]);
            length += usize::from(count);
            position += usize::from(used);
            bits <<= used;
        }
        if position > before {
            continue;
        }
        if end - position < 8 && bits.leading_ones() >= 8 {
            break;
        }
        let (symbol, used) = first_symbol(bits);
        position += used as usize;
        output[length] = u8::try_from(symbol).ok().filter(|_| position <= end)?;
        length += 1;
    }
    Some(&output[..length])
}
