//! HTTP/1 requests, against hyper.

use crate::{checks, generate, generated};

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    generated(|rng| generate::requests(rng).bytes)
}

pub(crate) fn check(input: &[u8]) -> bool {
    !checks::requests(input).is_empty()
}
