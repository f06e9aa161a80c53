//! HTTP/1 responses, against hyper. The first byte describes the request.

use http::{Method, Version};

use crate::{checks, generate, generated};

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    generated(|rng| {
        let request = rng.u8(..);
        let stream = generate::responses(rng, &request_from(request).0);
        [vec![request], stream.bytes].concat()
    })
}

pub(crate) fn check(input: &[u8]) -> bool {
    input.split_first().is_some_and(|(&request, input)| {
        let (method, client) = request_from(request);
        !checks::responses(input, &method, client).is_empty()
    })
}

fn request_from(byte: u8) -> (Method, Version) {
    let method = if byte & 1 == 0 {
        Method::GET
    } else {
        Method::HEAD
    };
    let version = if byte & 2 == 0 {
        Version::HTTP_11
    } else {
        Version::HTTP_10
    };
    (method, version)
}
