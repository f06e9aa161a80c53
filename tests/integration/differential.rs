//! Our HTTP/1 against hyper's. `tests/fuzz` shares the modules below.

mod checks;
mod generate;
mod ours;
mod reference;

use fastrand::Rng;
use gunwale::wire;
use http::{Method, Version};

const STREAMS: u64 = 100;
const MUTANTS_OF_EACH: usize = 4;

#[test]
fn requests_mean_the_same_to_hyper() {
    for seed in 0..STREAMS {
        let mut rng = Rng::with_seed(seed);
        let stream = generate::requests(&mut rng);
        check_with_mutants(&mut rng, &stream, checks::requests);
    }
}

#[test]
fn responses_mean_the_same_to_hyper() {
    for seed in 0..STREAMS {
        let mut rng = Rng::with_seed(seed);
        let method = rng
            .choice([Method::GET, Method::POST, Method::HEAD])
            .unwrap();
        let client = rng.choice([Version::HTTP_11, Version::HTTP_10]).unwrap();
        let stream = generate::responses(&mut rng, &method);
        check_with_mutants(&mut rng, &stream, |bytes| {
            checks::responses(bytes, &method, client)
        });
    }
}

/// Random damage can miss the one byte that a framing check guards.
#[test]
fn no_single_wrong_framing_byte_makes_the_parsers_disagree() {
    for framing in [
        "Content-Length:1\r\n\r\nab",
        "Transfer-Encoding:chunked\r\n\r\n1;e\r\na\r\n0\r\nt:v\r\n\r\n",
    ] {
        for at in framing.find(':').unwrap()..framing.len() {
            for wrong in ["", "\r", "\n", " ", "+", "0"] {
                let rest = [&framing[..at], wrong, &framing[at + 1..]].concat();
                checks::requests(format!("PUT / HTTP/1.1\r\nHost:a\r\n{rest}").as_bytes());
                let response = format!("HTTP/1.1 200 \r\n{rest}");
                checks::responses(response.as_bytes(), &Method::GET, Version::HTTP_11);
            }
        }
    }
}

/// If the field were dropped, its body would be read as the next message.
#[test]
fn a_damaged_framing_field_is_never_dropped() {
    for field in ["Content-Length: 5", "Transfer-Encoding: chunked"] {
        for at in 0..=field.len() {
            for wrong in ["\0", "\x01", "\x0b", "\x7f", "\r", "[", "\"", "\u{a0}"] {
                let rest = format!("{}{wrong}{}\r\n\r\n0\r\n\r\n", &field[..at], &field[at..]);
                let request = format!("PUT / HTTP/1.1\r\nHost:a\r\n{rest}");
                assert!(checks::requests(request.as_bytes()).is_empty(), "{rest:?}");
                let response = format!("HTTP/1.1 200 \r\n{rest}");
                let ends = checks::responses(response.as_bytes(), &Method::GET, Version::HTTP_11);
                assert!(ends.is_empty(), "{rest:?}");
            }
        }
    }
}

#[test]
fn chunks_too_large_to_copy_are_written_whole() {
    let chunk = format!("4001\r\n{}\r\n", "a".repeat(0x4001));
    let request = format!(
        "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n{chunk}0\r\nA: b\r\n\r\n"
    );
    assert_eq!(checks::requests(request.as_bytes()), [request.len()]);
}

#[test]
fn only_whole_line_breaks_may_precede_a_message() {
    for (stray, accepted) in [("\r\n\n\r\n", 1), ("\r", 0), ("\r\r\n", 0), ("\n\r", 0)] {
        let request = format!("{stray}GET / HTTP/1.0\r\n\r\n");
        assert_eq!(
            checks::requests(request.as_bytes()).len(),
            accepted,
            "{stray:?}"
        );
        let response = format!("{stray}HTTP/1.1 204 \r\n\r\n");
        let ends = checks::responses(response.as_bytes(), &Method::GET, Version::HTTP_11);
        assert_eq!(ends.len(), accepted, "{stray:?}");
    }
}

fn check_with_mutants(
    rng: &mut Rng,
    stream: &generate::Stream,
    check: impl Fn(&[u8]) -> Vec<usize>,
) {
    let text = stream.bytes.escape_ascii();
    assert_eq!(check(&stream.bytes), stream.ends, "well-formed: {text}");
    for _ in 0..MUTANTS_OF_EACH {
        let mut bytes = stream.bytes.clone();
        generate::mutate(rng, &mut bytes);
        check(&bytes);
    }
}
