//! A ClientHello, against rustls: a name must select the same backend whichever parser reads it.

#[path = "../../../src/proxy/tls/client_hello.rs"]
mod client_hello;

use client_hello::server_name;
use rustls::server::Acceptor;

const HANDSHAKE: u8 = 22;
const SIGNATURE_ALGORITHMS: &[u8] = b"\0\x0d\0\x04\0\x02\x04\x03";

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let sni = |name: &str| {
        let entry = [&[0][..], &vector(2, name.as_bytes())].concat();
        [&[0, 0][..], &vector(2, &vector(2, &entry))].concat()
    };
    let tls_1_2 = |first: &[u8]| hello(3, &vector(2, &[first, SIGNATURE_ALGORITHMS].concat()));
    // Without these, the comparison with rustls could pass by never being made.
    let modern = [
        (records(&tls_1_2(&sni("App.test.")), 512), "app.test"),
        (records(&tls_1_2(&sni("a_b.c-d.test")), 40), "a_b.c-d.test"),
        (records(&tls_1_2(&sni("192.0.2.1")), 512), ""),
        (records(&tls_1_2(b""), 512), ""),
    ];
    for (seed, name) in &modern {
        assert_eq!(name_in_rustls(seed).as_deref(), Some(*name));
    }
    let old = [hello(2, &vector(2, &sni("old.test"))), hello(1, b"")];
    (modern.into_iter().map(|(seed, _)| seed))
        .chain(old.map(|hello| records(&hello, 512)))
        .collect()
}

/// Our parser may refuse what rustls accepts, such as a second name of an unknown type. The proxy
/// asks it only about a hello that rustls has refused.
pub(crate) fn check(input: &[u8]) -> bool {
    let Some(name) = server_name(input) else {
        return false;
    };
    if let Some(theirs) = name_in_rustls(input) {
        assert_eq!(name, theirs);
    }
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.');
    assert!(name.bytes().all(is_allowed) && !name.ends_with('.'));
    // The name must not depend on how much of the input has arrived.
    for end in 0..input.len() {
        assert!(server_name(&input[..end]).is_none_or(|early| early == name));
    }
    true
}

fn name_in_rustls(mut input: &[u8]) -> Option<String> {
    let mut acceptor = Acceptor::default();
    while acceptor.read_tls(&mut input).ok()? > 0 {
        if let Some(accepted) = acceptor.accept().ok()? {
            let hello = accepted.client_hello();
            let name = hello.server_name().unwrap_or_default();
            return Some(name.trim_end_matches('.').to_owned());
        }
    }
    None
}

fn hello(minor_version: u8, extensions: &[u8]) -> Vec<u8> {
    let content = [
        &[3, minor_version][..],
        &[7; 32],
        &vector(1, b"id"),
        &vector(2, b"\xc0\x2b\0\x2f"),
        &vector(1, &[0]),
        extensions,
    ];
    [&[1][..], &vector(3, &content.concat())].concat()
}

fn records(handshake: &[u8], size: usize) -> Vec<u8> {
    let record = |fragment| [&[HANDSHAKE, 3, 1][..], &vector(2, fragment)].concat();
    handshake.chunks(size).flat_map(record).collect()
}

fn vector(length_size: usize, content: &[u8]) -> Vec<u8> {
    let length = (content.len() as u32).to_be_bytes();
    [&length[4 - length_size..], content].concat()
}
