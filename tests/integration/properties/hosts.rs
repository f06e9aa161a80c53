//! `Host`, against the `http` crate: a backend must find the name that we routed on.

use http::uri::Authority;

use super::wire::host;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        "App.test.:8080",
        "a_b-c",
        "192.0.2.1:",
        "[2001:db8::1]:443",
        "[::ffff:192.0.2.1]",
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let sent = String::from_utf8_lossy(input);
    let Some(name) = host::name(&sent) else {
        return false;
    };
    assert!(!name.is_empty() && !sent.contains(['@', '/', '\\', '%', ' ', ',']));
    let authority: Authority = sent.parse().unwrap();
    let theirs = authority.host();
    assert_eq!(name, theirs.strip_suffix('.').unwrap_or(theirs));
    true
}
