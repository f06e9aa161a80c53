//! Reads the `Authorization` header.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;

use crate::wire::RequestHead;

/// Returns the unverified user name and password.
pub(crate) fn basic(head: &RequestHead) -> Option<(Vec<u8>, Vec<u8>)> {
    let given = BASE64_STANDARD.decode(credentials(head, "basic")?).ok()?;
    let colon = given.iter().position(|&byte| byte == b':')?;
    Some((given[..colon].into(), given[colon + 1..].into()))
}

pub(crate) fn credentials<'h>(head: &'h RequestHead, scheme: &str) -> Option<&'h str> {
    let (named, rest) = str::from_utf8(head.headers.get(AUTHORIZATION)?.as_bytes())
        .ok()?
        .split_once(' ')?;
    named.eq_ignore_ascii_case(scheme).then(|| rest.trim())
}
