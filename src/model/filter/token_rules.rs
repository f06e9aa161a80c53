//! Rules that say which JSON Web Tokens a request needs.

use http::HeaderName;

use crate::model::{KeySource, Name, Predicate, Shared};

/// The first rule that matches decides. A request needs no token if no rule matches, or if its rule
/// has no requirement.
pub type TokenRules = Vec<(Predicate, Option<Shared<TokenRequirement>>)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenRequirement {
    /// The provider's locations hold at least one token, and every token in them is valid.
    Provider(Shared<TokenProvider>),
    All(Vec<TokenRequirement>),
    Any(Vec<TokenRequirement>, TokenExemption),
}

/// Which requests pass although they meet no requirement of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenExemption {
    Nothing,
    MissingToken,
    MissingOrInvalidToken,
}

/// Unlike [`super::JwtIssuer`], a provider may leave the issuer, the audience and the expiry open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenProvider {
    pub issuer: Option<Name>,
    /// Each is in the form of [`bare_audience`]. An empty list allows every audience.
    pub audiences: Vec<Name>,
    pub keys: KeySource,
    pub locations: Vec<TokenLocation>,
    pub leeway_seconds: u64,
    pub requires_expiry: bool,
    /// If false, a valid token is removed from its header or parameter.
    pub forwards_token: bool,
    /// The request header that gets the token's payload in base64url.
    pub payload_header: Option<HeaderName>,
    pub pads_payload: bool,
    /// Each claim, and the request header that gets its value.
    pub claim_headers: Vec<(Name, HeaderName)>,
    /// The key under which a [`Predicate::Claim`] finds the claims.
    pub claims_key: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenLocation {
    /// The token follows this prefix in the header's value.
    Header(HeaderName, Name),
    Parameter(Name),
    Cookie(Name),
}

/// An audience without the scheme and the final slash that issuers often add.
pub fn bare_audience(audience: &str) -> &str {
    let rest = (audience.strip_prefix("https://")).or(audience.strip_prefix("http://"));
    let rest = rest.unwrap_or(audience);
    rest.strip_suffix('/').unwrap_or(rest)
}
