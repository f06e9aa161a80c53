//! Envoy's matchers, as predicates. Each function that returns `None` has refused a field.

use http::header::CONTENT_TYPE;

use crate::model::{Listener, Pattern, Predicate, RequestPart, TextMatch, ValueMatch};
use crate::translate::sidecar::envoy::headers::header_name;
use crate::translate::sidecar::envoy::matching::{
    compiled, header_test, literal, literal_pattern, safe_regex, string_match,
};
use crate::translate::sidecar::envoy::proto::Field;

/// What a filter knows of its listener and of the filters before it.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub(super) port: u16,
    pub(super) has_proxy_protocol: bool,
    pub(super) uses_remote_address: bool,
    pub(super) has_trusted_hops: bool,
    pub(super) follows_grpc_web: bool,
    /// Whether the match of any route tests a header or the query.
    pub(super) has_conditional_routes: bool,
}

impl Scope {
    pub(super) fn new(manager: &Field<'_>, listener: &Listener) -> Self {
        Self {
            port: listener.address.port(),
            has_proxy_protocol: !listener.peers.proxy_protocol_from.is_empty(),
            uses_remote_address: manager.get("use_remote_address").is_true(),
            has_trusted_hops: (manager.get("xff_num_trusted_hops").number(0..=u32::MAX)) > Some(0),
            follows_grpc_web: false,
            has_conditional_routes: has_conditional_routes(manager),
        }
    }
}

fn has_conditional_routes(manager: &Field<'_>) -> bool {
    let hosts = manager.get("route_config").get("virtual_hosts").items();
    let mut routes = hosts.iter().flat_map(|host| host.get("routes").items());
    routes.any(|route| {
        let is_tested = |name| !route.get("match").get(name).items().is_empty();
        ["headers", "query_parameters", "grpc"]
            .into_iter()
            .any(is_tested)
    })
}

/// Reads every item, so that each error is reported.
pub(super) fn every<T>(
    list: &Field<'_>,
    read: impl FnMut(&Field<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    Vec::from_iter(list.items().iter().map(read))
        .into_iter()
        .collect()
}

/// `StringMatcher`.
pub(super) fn string(field: &Field<'_>) -> Option<Pattern> {
    pattern(field, string_match(field, false, false)?)
}

/// A list of `StringMatcher`s as one pattern. Returns `None` for an empty list too.
pub(super) fn any_string(list: &Field<'_>) -> Option<Pattern> {
    let all = every(list, string).filter(|all| !all.is_empty())?;
    let choices = Vec::from_iter(all.iter().map(|one| format!("(?:{})", one.as_str())));
    compiled(list, &choices.join("|"))
}

fn pattern(field: &Field<'_>, test: ValueMatch) -> Option<Pattern> {
    match test {
        ValueMatch::Regex(pattern) => Some(pattern),
        ValueMatch::Exact(text) => {
            let text = literal(&String::from_utf8_lossy(text.as_bytes()), false);
            compiled(field, &format!("^{text}$"))
        }
        _ => field.refused("is not supported"),
    }
}

pub(super) fn matches(field: &Field<'_>, part: RequestPart, pattern: Pattern) -> Option<Predicate> {
    let in_any_case = match part {
        RequestPart::Host | RequestPart::Path | RequestPart::Target => {
            Some(compiled(field, &format!("(?i){}", pattern.as_str()))?)
        }
        _ => None,
    };
    Some(Predicate::Matches(
        part,
        TextMatch {
            pattern,
            in_any_case,
        },
    ))
}

/// `regex` is a fixed text of this program.
pub(super) fn matches_fixed(part: RequestPart, regex: &str) -> Predicate {
    Predicate::Matches(
        part,
        TextMatch {
            pattern: literal_pattern(regex),
            in_any_case: None,
        },
    )
}

/// `HeaderMatcher`.
pub(super) fn header(field: &Field<'_>, scope: &Scope) -> Option<Predicate> {
    let is_inverted = field.get("invert_match").is_true();
    let (name, test) = (field.required("name"), header_test(field, false, false));
    let part = match &*name.text()?.to_ascii_lowercase() {
        ":method" => RequestPart::Method,
        ":scheme" => RequestPart::Scheme,
        ":authority" => RequestPart::Host,
        ":path" => RequestPart::Target,
        "content-type" => content_type(field, scope)?,
        _ => RequestPart::Header(header_name(&name)?),
    };
    let present = Predicate::Present(part.clone());
    let presence = |is_present: bool| match is_present != is_inverted {
        true => Some(present.clone()),
        false => Some(present.clone().negated()),
    };
    let pattern = match test? {
        ValueMatch::Present => return presence(true),
        ValueMatch::Absent => return presence(false),
        text => pattern(field, text)?,
    };
    let test = matches(field, part, pattern)?;
    Some(match is_inverted {
        true => Predicate::All(vec![present, test.negated()]),
        false => test,
    })
}

/// Envoy's `grpc_web` rewrites this header at once, and Gunwale only when it forwards.
fn content_type(field: &Field<'_>, scope: &Scope) -> Option<RequestPart> {
    match scope.follows_grpc_web {
        true => field.refused("cannot test the content type in a filter that follows grpc_web"),
        false => Some(RequestPart::Header(CONTENT_TYPE)),
    }
}

/// `RouteMatch`.
pub(super) fn route(field: &Field<'_>, scope: &Scope) -> Option<Predicate> {
    let headers = every(&field.get("headers"), |item| header(item, scope));
    let parameters = every(&field.get("query_parameters"), parameter);
    let ignores_case = field.get("case_sensitive").flag() == Some(false);
    let (kind, value) =
        field.required_one_of(&["prefix", "path", "path_separated_prefix", "safe_regex"])?;
    let text = || Some(literal(value.text()?, ignores_case));
    // A rule for every path need not refuse the paths that have several readings.
    if kind == "prefix" && matches!(value.text()?, "" | "/") {
        return Some(Predicate::All([headers?, parameters?].concat()));
    }
    let (part, regex) = match kind {
        "prefix" if value.text()?.contains('?') => (RequestPart::Target, format!("^{}", text()?)),
        "prefix" => (RequestPart::Path, format!("^{}", text()?)),
        "path" => (RequestPart::Path, format!("^{}$", text()?)),
        "path_separated_prefix" => (RequestPart::Path, format!("^{}(?:/|$)", text()?)),
        _ => (
            RequestPart::Path,
            format!("^(?:{})$", safe_regex(&value)?.as_str()),
        ),
    };
    let path = matches(&value, part, compiled(&value, &regex)?)?;
    Some(Predicate::All([vec![path], headers?, parameters?].concat()))
}

fn parameter(field: &Field<'_>) -> Option<Predicate> {
    let test = field.one_of(&["string_match", "present_match"]);
    let part = RequestPart::Parameter(field.required("name").name()?);
    match test {
        Some(("string_match", matcher)) => matches(field, part, string(&matcher)?),
        Some((_, presence)) if !presence.flag()? => Some(Predicate::Present(part).negated()),
        _ => Some(Predicate::Present(part)),
    }
}
