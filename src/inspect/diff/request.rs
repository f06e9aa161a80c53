//! A request, and the tests that rules and filters make of it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use crate::model::{Name, Networks, Search, ValueMatch};

/// A documentation address from RFC 5737, so it should be on no allow or deny list.
pub(super) const DEFAULT_CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

/// Everything but the listener and the host.
#[derive(Clone, Debug)]
pub(super) struct Request {
    /// The path as the rules see it.
    pub path: String,
    /// Without [`Part::Method`], the method is GET.
    pub parts: BTreeMap<Part, String>,
    pub client: IpAddr,
    /// Who the client turns out to be, if it authenticates.
    pub identity: Option<Name>,
    pub claims: BTreeSet<(Name, Name)>,
    /// The results to suppose for tests that cannot be analysed.
    pub supposed: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Method,
    Header(Name),
    Parameter(Name),
    Cookie(Name),
}

#[derive(Clone, PartialEq)]
pub(super) enum RequestTest<'a> {
    Part(Part, ValueTest<'a>),
    Client(&'a Networks),
    Identity(&'a BTreeSet<Name>),
    Claim(&'a Name, &'a Name),
    /// A test that cannot be analysed, with a description and the result for the real request.
    Unknown(String, bool),
}

#[derive(Clone, PartialEq)]
pub(super) enum ValueTest<'a> {
    OfRule(&'a ValueMatch),
    /// In this test and the next, an absent value is empty.
    Is(String),
    Matches(&'a Search),
}

/// The tests that one request has met, in order, with their results.
pub(super) struct Decisions<'a, 'r> {
    pub request: &'r Request,
    pub made: Vec<(RequestTest<'a>, bool)>,
    /// The first test whose supposed result is not its real result.
    pub supposition: Option<String>,
    /// The tests so far leave these parts only one possible value.
    fixed: Vec<Part>,
}

impl Request {
    pub(super) fn new(path: String) -> Self {
        Self {
            path,
            parts: BTreeMap::new(),
            client: DEFAULT_CLIENT,
            identity: None,
            claims: BTreeSet::new(),
            supposed: BTreeMap::new(),
        }
    }

    pub(super) fn value(&self, part: &Part) -> Option<&str> {
        let default = (*part == Part::Method).then_some("GET");
        self.parts.get(part).map(String::as_str).or(default)
    }

    pub(super) fn passes(&self, test: &RequestTest<'_>) -> bool {
        match test {
            RequestTest::Part(part, test) => test.accepts(self.value(part)),
            RequestTest::Client(networks) => networks.contains(self.client),
            RequestTest::Identity(names) => self.identity.iter().any(|own| names.contains(own)),
            RequestTest::Claim(name, value) => {
                (self.claims).contains(&(Name::clone(name), Name::clone(value)))
            }
            RequestTest::Unknown(name, real) => *self.supposed.get(name).unwrap_or(real),
        }
    }
}

impl ValueTest<'_> {
    pub(super) fn accepts(&self, value: Option<&str>) -> bool {
        match self {
            Self::OfRule(test) => test.accepts(value.map(str::as_bytes)),
            Self::Is(text) => text == value.unwrap_or_default(),
            Self::Matches(search) => search.is_match(value.unwrap_or_default()) == Ok(true),
        }
    }

    /// The only value that passes.
    pub(super) fn exact(&self) -> Option<&str> {
        match self {
            Self::OfRule(ValueMatch::Exact(value)) => str::from_utf8(value.as_bytes()).ok(),
            Self::Is(text) => Some(text),
            _ => None,
        }
    }
}

impl<'a, 'r> Decisions<'a, 'r> {
    pub(super) fn new(request: &'r Request) -> Self {
        Self {
            request,
            made: Vec::new(),
            supposition: None,
            fixed: Vec::new(),
        }
    }

    pub(super) fn test(&mut self, test: RequestTest<'a>) -> bool {
        let result = self.request.passes(&test);
        match &test {
            RequestTest::Part(part, _) if self.fixed.contains(part) => return result,
            RequestTest::Part(part, test) if let Some(text) = test.exact() => {
                (self.fixed).extend((result && !text.is_empty()).then(|| part.clone()));
            }
            _ if self.made.iter().any(|(earlier, _)| *earlier == test) => return result,
            RequestTest::Unknown(name, real) if *real != result => {
                self.supposition.get_or_insert_with(|| name.clone());
            }
            _ => {}
        }
        self.made.push((test, result));
        result
    }
}
