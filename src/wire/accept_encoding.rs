//! The `Accept-Encoding` header (RFC 9110 §12.5.3).

use http::HeaderMap;
use http::header::ACCEPT_ENCODING;

use super::forwarded_for::from_the_right;

/// Whether the request names this content coding, with a weight above zero.
pub fn accepts_coding(headers: &HeaderMap, coding: &str) -> bool {
    let mut members =
        from_the_right(headers, &ACCEPT_ENCODING).filter_map(|member| str::from_utf8(member).ok());
    members.any(|member| {
        let (offered, weight) = member.split_once(';').unwrap_or((member, ""));
        let is_declined = weight
            .split_once('=')
            .is_some_and(|(_, q)| q.trim().parse() == Ok(0.0));
        offered.trim().eq_ignore_ascii_case(coding) && !is_declined
    })
}
