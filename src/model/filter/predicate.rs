//! Tests of a request that can be combined with and, or and not.

use http::HeaderName;

use crate::model::{Name, Networks, Pattern};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Predicate {
    /// An empty list holds.
    All(Vec<Predicate>),
    /// An empty list does not hold.
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
    Present(RequestPart),
    /// An absent part does not match.
    Matches(RequestPart, TextMatch),
    /// Tests the address of the peer, or the source address in its PROXY header.
    PeerIn(Networks),
    /// Tests the last address in `X-Forwarded-For` before the listener's trusted hops, or else the
    /// peer's address.
    LastHopIn(Networks),
    UsesTls,
    /// Tests the URIs, the DNS names and the subject of the client's verified certificate.
    CertificateName(Pattern),
    /// Tests a claim of the token that was stored under this [`super::TokenProvider::claims_key`].
    /// The list leads into nested claims.
    Claim(Name, Vec<Name>, ClaimMatch),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestPart {
    Method,
    Scheme,
    Host,
    Path,
    /// The path and the query.
    Target,
    /// The header's lines, joined by commas.
    Header(HeaderName),
    /// The parameter's first value, as it is spelled in the URL.
    Parameter(Name),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextMatch {
    pub pattern: Pattern,
    /// The same pattern, ignoring case. Only hosts and paths have it.
    pub in_any_case: Option<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClaimMatch {
    Text(Pattern),
    Flag(bool),
    Present,
    /// The claim is a list, of which an item matches.
    Item(Box<ClaimMatch>),
}

impl Predicate {
    pub const ALWAYS: Self = Self::All(Vec::new());
    pub const NEVER: Self = Self::Any(Vec::new());

    pub fn negated(self) -> Self {
        Self::Not(self.into())
    }

    pub fn tests_path(&self) -> bool {
        self.tests(|part| matches!(part, RequestPart::Path | RequestPart::Target))
    }

    pub fn tests_method(&self) -> bool {
        self.tests(|part| *part == RequestPart::Method)
    }

    fn tests(&self, is_meant: fn(&RequestPart) -> bool) -> bool {
        match self {
            Self::All(all) | Self::Any(all) => all.iter().any(|one| one.tests(is_meant)),
            Self::Not(inner) => inner.tests(is_meant),
            Self::Matches(part, _) => is_meant(part),
            _ => false,
        }
    }
}
