//! What session affinity has in common in every API.

use crate::api::ObjectKey;
use crate::translate::core::stable_hash;

/// The salt of an object's session affinity. A recreated object does not accept the old sessions.
pub(crate) fn affinity_salt(owner: &ObjectKey, uid: Option<&str>) -> u128 {
    stable_hash(&format!("{owner} {}", uid.unwrap_or_default()))
}

/// Whether the text can be the value of a `Set-Cookie` attribute.
pub(crate) fn is_cookie_attribute(text: &str) -> bool {
    (text.bytes()).all(|byte| byte.is_ascii_graphic() && byte != b';')
}
