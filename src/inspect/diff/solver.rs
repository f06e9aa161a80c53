//! Changes a request so that one of its tests gives the other result.

use std::net::IpAddr;

use ipnet::IpNet;

use super::automaton::{self, Syntax, TextTest};
use super::request::{DEFAULT_CLIENT, Part, Request, RequestTest, ValueTest};
use crate::model::{Networks, ValueMatch};

const METHODS: [&str; 8] = [
    "GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "HEAD", "PROPFIND",
];

/// The regexes are too large to say whether such a request exists.
pub(super) struct TooComplex;

/// The new request gives `test` the result `wanted`, and keeps the `earlier` results. Each test
/// reads one part of the request, so only that part changes.
pub(super) fn with_result(
    request: &Request,
    earlier: &[(RequestTest<'_>, bool)],
    test: &RequestTest<'_>,
    wanted: bool,
) -> Result<Option<Request>, TooComplex> {
    let all = (earlier.iter().map(|(test, result)| (test, *result))).chain([(test, wanted)]);
    let mut new = request.clone();
    match test {
        RequestTest::Part(part, _) => {
            let tests = Vec::from_iter(all.rev().filter_map(|(test, result)| match test {
                RequestTest::Part(own, test) if own == part => Some((test, result)),
                _ => None,
            }));
            match value(part, &tests)? {
                Some(Some(value)) => new.parts.insert(part.clone(), value),
                Some(None) => new.parts.remove(part),
                None => return Ok(None),
            };
        }
        RequestTest::Client(_) => {
            let tests = Vec::from_iter(all.filter_map(|(test, result)| match test {
                RequestTest::Client(networks) => Some((*networks, result)),
                _ => None,
            }));
            let Some(client) = address(&tests) else {
                return Ok(None);
            };
            new.client = client;
        }
        RequestTest::Identity(_) => {
            let tests = Vec::from_iter(all.filter_map(|(test, result)| match test {
                RequestTest::Identity(names) => Some((*names, result)),
                _ => None,
            }));
            if let Some((names, _)) = tests.iter().find(|(_, result)| *result) {
                let fits = |name: &&_| tests.iter().all(|(all, is)| all.contains(*name) == *is);
                let Some(name) = names.iter().find(fits) else {
                    return Ok(None);
                };
                new.identity = Some(name.clone());
            } else {
                new.identity = None;
            }
        }
        RequestTest::Claim(name, value) => {
            let claim = ((*name).clone(), (*value).clone());
            match wanted {
                true => new.claims.insert(claim),
                false => new.claims.remove(&claim),
            };
        }
        RequestTest::Unknown(name, _) => drop(new.supposed.insert(name.clone(), wanted)),
    }
    Ok(Some(new))
}

/// The inner `None` means that the request must not have the part.
fn value(
    part: &Part,
    tests: &[(&ValueTest<'_>, bool)],
) -> Result<Option<Option<String>>, TooComplex> {
    let is_method = *part == Part::Method;
    let fits = |value: &Option<&str>| {
        // Only a stream is looked up as CONNECT.
        !(is_method && matches!(value, None | Some("" | "CONNECT")))
            && (tests.iter()).all(|(test, result)| test.accepts(*value) == *result)
    };
    let required = (tests.iter()).find_map(|(test, result)| test.exact().filter(|_| *result));
    let usual = match required {
        Some(value) => vec![value],
        None if is_method => METHODS.to_vec(),
        None => vec!["x", "other", ""],
    };
    let mut candidates = [None].into_iter().chain(usual.into_iter().map(Some));
    if let Some(found) = candidates.find(fits) {
        return Ok(Some(found.map(str::to_owned)));
    }
    if required.is_some() {
        return Ok(None);
    }
    let (mut regexes, mut must_match) = (Vec::new(), Vec::new());
    for &(test, result) in tests {
        let (regex, is_required) = match test {
            _ if let Some(text) = test.exact() => (TextTest::literal(text, "$"), false),
            ValueTest::Matches(search) => (TextTest::regex(search.as_str()), result),
            ValueTest::OfRule(ValueMatch::Regex(one)) => (TextTest::regex(one.as_str()), result),
            ValueTest::OfRule(ValueMatch::NotRegex(one)) => (TextTest::regex(one.as_str()), false),
            _ => continue,
        };
        must_match.extend(is_required.then(|| regex.clone()));
        regexes.push(regex);
    }
    let syntax = match part {
        Part::Method => Syntax::Method,
        Part::Header(_) => Syntax::HeaderValue,
        Part::Parameter(_) | Part::Cookie(_) => Syntax::Parameter,
    };
    let examples = automaton::examples(syntax, &regexes, &must_match);
    match examples.texts.iter().find(|text| fits(&Some(text))) {
        Some(text) => Ok(Some(Some(text.clone()))),
        None if examples.is_incomplete => Err(TooComplex),
        None => Ok(None),
    }
}

/// If any address fits, then one at the edge of some network does.
fn address(tests: &[(&Networks, bool)]) -> Option<IpAddr> {
    let networks = tests.iter().rev().flat_map(|(all, _)| all.as_slice());
    let usual = [DEFAULT_CLIENT, [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into()];
    let fits = |client: &IpAddr| (tests.iter()).all(|(all, is)| all.contains(*client) == *is);
    usual.into_iter().chain(networks.flat_map(edges)).find(fits)
}

/// The second address comes first, because the first address of a network is seldom a client's.
pub(super) fn edges(network: &IpNet) -> [IpAddr; 5] {
    let shifted = |address: IpAddr, by: i8| match address {
        IpAddr::V4(own) => IpAddr::V4(own.to_bits().saturating_add_signed(by.into()).into()),
        IpAddr::V6(own) => IpAddr::V6(own.to_bits().saturating_add_signed(by.into()).into()),
    };
    let (first, last) = (network.network(), network.broadcast());
    let outside = [shifted(last, 1), shifted(first, -1)];
    [shifted(first, 1), first, last, outside[0], outside[1]]
}
