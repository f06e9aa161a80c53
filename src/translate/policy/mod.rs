//! Settings that no API owns, and the filters that they become.

pub(super) mod access;
pub(super) mod annotations;

use std::time::Duration;

use super::core::stable_hash;
use crate::api::ObjectKey;

pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
pub(super) const MAX_RETRIES: u8 = 10;

/// The salt of an object's session affinity. A recreated object does not accept the old sessions.
pub(super) fn affinity_salt(owner: &ObjectKey, uid: Option<&str>) -> u128 {
    stable_hash(&format!("{owner} {}", uid.unwrap_or_default()))
}

/// Whether the text can be the value of a `Set-Cookie` attribute.
pub(super) fn is_cookie_attribute(text: &str) -> bool {
    (text.bytes()).all(|byte| byte.is_ascii_graphic() && byte != b';')
}
