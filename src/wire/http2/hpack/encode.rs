//! Writes fields with the static table alone, and without Huffman coding. This takes the least CPU.
//! It also keeps the size of one client's headers from revealing another client's headers on a
//! shared connection (RFC 7541 §7.1).

use http::{HeaderMap, Method, StatusCode};

use super::static_table;

/// The static table's indexes of names.
pub(crate) const AUTHORITY: usize = 1;
pub(crate) const PATH: usize = 4;
const METHOD: usize = 2;
const STATUS: usize = 8;
const CONTENT_LENGTH: usize = 28;

const INDEXED: u8 = 0x80;
const NEVER_INDEXED: u8 = 0x10;
/// Sets the size of the dynamic table to zero.
pub(crate) const NO_TABLE: u8 = 0x20;

pub(crate) fn method(out: &mut Vec<u8>, method: &Method) {
    match *method {
        Method::GET => out.push(INDEXED | 2),
        Method::POST => out.push(INDEXED | 3),
        _ => literal(out, METHOD, method.as_str().as_bytes()),
    }
}

pub(crate) fn scheme(out: &mut Vec<u8>, is_https: bool) {
    out.push(INDEXED | if is_https { 7 } else { 6 });
}

pub(crate) fn status(out: &mut Vec<u8>, status: StatusCode) {
    match status {
        StatusCode::OK => out.push(INDEXED | 8),
        _ => literal(out, STATUS, status.as_str().as_bytes()),
    }
}

pub(crate) fn content_length(out: &mut Vec<u8>, length: Option<u64>) {
    if let Some(length) = length {
        literal(
            out,
            CONTENT_LENGTH,
            itoa::Buffer::new().format(length).as_bytes(),
        );
    }
}

pub(crate) fn te_trailers(out: &mut Vec<u8>) {
    out.extend_from_slice(b"\0\x02te\x08trailers");
}

pub(crate) fn headers(out: &mut Vec<u8>, headers: &HeaderMap) {
    for (name, value) in headers {
        let flags = if value.is_sensitive() {
            NEVER_INDEXED
        } else {
            0
        };
        match static_table::index_of(name) {
            Some(index) => integer(out, flags, 4, index),
            None => {
                out.push(flags);
                string(out, name.as_str().as_bytes());
            }
        }
        string(out, value.as_bytes());
    }
}

pub(crate) fn literal(out: &mut Vec<u8>, name_index: usize, value: &[u8]) {
    integer(out, 0, 4, name_index);
    string(out, value);
}

#[inline]
fn string(out: &mut Vec<u8>, bytes: &[u8]) {
    integer(out, 0, 7, bytes.len());
    out.extend_from_slice(bytes);
}

#[inline]
fn integer(out: &mut Vec<u8>, flags: u8, prefix: u32, value: usize) {
    let mask = (1 << prefix) - 1;
    out.push(flags | value.min(mask) as u8);
    if let Some(mut rest) = value.checked_sub(mask) {
        while rest >= 0x80 {
            out.push(0x80 | rest as u8);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
}
