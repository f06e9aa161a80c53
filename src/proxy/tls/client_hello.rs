//! Finds the server name in a ClientHello that rustls refuses, such as one of TLS 1.0 or 1.1. With
//! passthrough, the version is a matter for the client and the backend.

use rustls::pki_types::ServerName;

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: &[u8] = &[0, 0];
const HOST_NAME: &[u8] = &[0];

/// Returns the name in lower case, or an empty string if there is no SNI. Returns `None` unless the
/// records start with a whole ClientHello (RFC 4346 §7.4.1.2, RFC 6066 §3).
pub(crate) fn server_name(records: &[u8]) -> Option<String> {
    let (mut records, mut handshake) = (Reader(records), Vec::new());
    while let Some([HANDSHAKE, 3, _]) = records.take(3)
        && let Some(fragment) = records.vector(2)
    {
        handshake.extend_from_slice(fragment.0);
    }
    let mut hello = Reader(handshake.strip_prefix(&[CLIENT_HELLO])?).vector(3)?;
    // The version and the random, then the session id, cipher suites and compression methods.
    hello.take(2 + 32)?;
    for length_size in [1, 2, 1] {
        hello.vector(length_size)?;
    }
    let mut extensions = match hello.0 {
        [] => Reader(&[]),
        _ => hello.vector(2)?,
    };
    let mut found = None;
    while !extensions.0.is_empty() {
        let (kind, content) = (extensions.take(2)?, extensions.vector(2)?);
        // With two names, the backend could serve another name than the one that was routed.
        if kind == SERVER_NAME && found.replace(only_host_name(content)?).is_some() {
            return None;
        }
    }
    Some(found.unwrap_or_default())
}

fn only_host_name(mut extension: Reader<'_>) -> Option<String> {
    let mut names = extension.vector(2)?;
    let (kind, name) = (names.take(1)?, names.vector(2)?);
    if kind != HOST_NAME || !names.0.is_empty() || !extension.0.is_empty() {
        return None;
    }
    Some(match ServerName::try_from(name.0).ok()? {
        ServerName::DnsName(name) => name.as_ref().trim_end_matches('.').to_ascii_lowercase(),
        // rustls also treats an address as no name.
        _ => String::new(),
    })
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Takes a length of `length_size` bytes, and then that many bytes.
    fn vector(&mut self, length_size: usize) -> Option<Self> {
        let digits = self.take(length_size)?.iter();
        let length = digits.fold(0, |length, &byte| length << 8 | usize::from(byte));
        self.take(length).map(Self)
    }
}
