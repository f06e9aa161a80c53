//! The `Accept-Encoding` header (RFC 9110 §12.5.3).

use std::cmp::Reverse;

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

/// How much a client wants a coding. The greatest preference wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodingPreference {
    /// The `q` value, in thousandths.
    weight: u16,
    wins_ties: bool,
    position: Reverse<usize>,
}

/// Returns `None` if the client does not accept the coding, or prefers `identity`. Among equal
/// weights, the client's first coding is preferred, unless another coding `wins_ties`.
pub fn coding_preference(
    headers: &HeaderMap,
    coding: &str,
    wins_ties: bool,
) -> Option<CodingPreference> {
    let find = |wanted: &str, wins_ties| {
        let lines = headers.get_all(ACCEPT_ENCODING).iter();
        let members = (lines.flat_map(|line| line.to_str())).flat_map(|line| line.split(','));
        members.enumerate().find_map(|(position, member)| {
            let (name, weight) = member.split_once(';').unwrap_or((member, "q=1"));
            if !name.trim().eq_ignore_ascii_case(wanted) {
                return None;
            }
            let weight: f32 = weight.split_once('=')?.1.trim().parse().ok()?;
            Some(CodingPreference {
                weight: (weight * 1000.0).round() as u16,
                wins_ties,
                position: Reverse(position),
            })
        })
    };
    let own = find(coding, wins_ties).or_else(|| find("*", wins_ties));
    own.filter(|own| own.weight > 0 && Some(*own) > find("identity", false))
}
