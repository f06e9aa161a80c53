//! Chunked bodies, against hyper. The head is fixed, so that no mutation is spent on it.

use crate::checks;

const HEAD: &[u8] = b"PUT / HTTP/1.1\r\nHost:a\r\nTransfer-Encoding:chunked\r\n\r\n";

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        "0\r\n\r\n",
        "1;a=\"b\"\r\nc\r\n00A \r\n0123456789\r\n0;d\r\nE: f\r\n\r\n",
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    !checks::requests(&[HEAD, input].concat()).is_empty()
}
