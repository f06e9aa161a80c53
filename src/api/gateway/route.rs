//! The five kinds of route. TCP, UDP and TLS routes are routes whose rules have only backends.

use std::time::Duration;

use super::{Filter, Reference, names, one_of};
use crate::api::{Annotation, Field, Kind, Time};
use crate::model::Name;

const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH",
];
const EXACT_OR_REGEX: [&str; 2] = ["Exact", "RegularExpression"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// Gunwale's annotations, ingress-nginx's (which are reported as misplaced), and other
    /// controllers' access control.
    pub annotations: Box<[Annotation]>,
    pub parents: Box<[Reference]>,
    pub hostnames: Box<[Name]>,
    /// Never empty.
    pub rules: Box<[Rule]>,
    /// A field outside the rules could not be read.
    pub is_malformed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub name: Option<Name>,
    /// A rule without matches takes every request.
    pub matches: Box<[Match]>,
    pub filters: Box<[Filter]>,
    pub backends: Box<[BackendRef]>,
    pub settings: Option<Box<Settings>>,
    pub is_malformed: bool,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Match {
    pub path: PathMatcher,
    pub method: Option<&'static str>,
    pub headers: Box<[ValueMatcher]>,
    pub queries: Box<[ValueMatcher]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PathMatcher {
    #[default]
    Any,
    Exact(Name),
    Prefix(Name),
    Regex(Name),
    Grpc {
        service: Option<Name>,
        method: Option<Name>,
        is_regex: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueMatcher {
    pub name: Name,
    pub value: Name,
    pub is_regex: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackendRef {
    pub target: Reference,
    pub weight: u32,
    pub filters: Box<[Filter]>,
}

/// The settings that few rules use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub request_timeout: Option<Duration>,
    pub backend_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub session: Option<Session>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    pub codes: Box<[u16]>,
    pub attempts: Option<u32>,
    pub backoff: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub is_in_header: bool,
    pub name: Option<Name>,
    pub path: Option<Name>,
    pub is_permanent: bool,
    pub absolute_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
}

impl Route {
    pub(super) fn decode(kind: Kind, metadata: &Field<'_>, spec: &Field<'_>) -> Self {
        let problems = spec.problem_count();
        let annotations = Annotation::decode_for_routes(&metadata.get("annotations"));
        let fields = ["parentRefs", "rules", "useDefaultGateways", "hostnames"];
        let has_hostnames = !matches!(kind, Kind::TcpRoute | Kind::UdpRoute);
        spec.allow_only(&fields[..3 + usize::from(has_hostnames)]);
        let parents = spec
            .get("parentRefs")
            .each(|item| Reference::decode(item, Kind::Gateway, &["sectionName", "port"]));
        let hostnames = has_hostnames.then(|| names(&spec.get("hostnames")));
        let list = spec.get("rules");
        let is_empty = list.items().next().is_none();
        let is_malformed = spec.problem_count() > problems;
        Self {
            annotations,
            parents,
            hostnames: hostnames.unwrap_or_default(),
            rules: match is_empty {
                true => [Rule::default()].into(),
                false => list.each(|rule| Rule::decode(kind, rule)),
            },
            is_malformed,
        }
    }
}

impl Rule {
    fn decode(kind: Kind, rule: &Field<'_>) -> Self {
        let problems = rule.problem_count();
        let fields = [
            "name",
            "backendRefs",
            "matches",
            "filters",
            "sessionPersistence",
            "timeouts",
            "retry",
        ];
        rule.allow_only(match kind {
            Kind::HttpRoute => &fields,
            Kind::GrpcRoute => &fields[..5],
            _ => &fields[..2],
        });
        let settings = Settings::decode(rule);
        Self {
            name: rule.get("name").name(),
            matches: rule.get("matches").each(|item| match kind {
                Kind::GrpcRoute => Match::decode_grpc(item),
                _ => Match::decode_http(item),
            }),
            filters: rule.get("filters").valid_items(Filter::decode),
            backends: rule.get("backendRefs").each(|item| BackendRef {
                target: Reference::decode(item, Kind::Service, &["port", "weight", "filters"]),
                weight: item.get("weight").count().unwrap_or(1),
                filters: item.get("filters").valid_items(Filter::decode),
            }),
            settings: (settings != Settings::default()).then(|| settings.into()),
            is_malformed: rule.problem_count() > problems,
            line: rule.line(),
        }
    }
}

impl Match {
    fn decode_http(field: &Field<'_>) -> Self {
        field.allow_only(&["path", "method", "headers", "queryParams"]);
        let path = field.get("path");
        path.allow_only(&["type", "value"]);
        let kind = one_of(
            &path.get("type"),
            &["Exact", "PathPrefix", "RegularExpression"],
        );
        let value = path.get("value").name().unwrap_or_else(|| "/".into());
        Self {
            path: match kind {
                Some("Exact") => PathMatcher::Exact(value),
                Some("RegularExpression") => PathMatcher::Regex(value),
                // The type is misspelt, and no path has a star.
                None if path.get("type").is_present() && value.contains('*') => {
                    PathMatcher::Regex(value)
                }
                _ if &*value == "/" => PathMatcher::Any,
                _ => PathMatcher::Prefix(value),
            },
            method: one_of(&field.get("method"), &METHODS),
            headers: field.get("headers").each(ValueMatcher::decode),
            queries: field.get("queryParams").each(ValueMatcher::decode),
        }
    }

    fn decode_grpc(field: &Field<'_>) -> Self {
        field.allow_only(&["method", "headers"]);
        let method = field.get("method");
        method.allow_only(&["type", "service", "method"]);
        Self {
            path: PathMatcher::Grpc {
                service: method.get("service").name(),
                method: method.get("method").name(),
                is_regex: is_regex(&method),
            },
            headers: field.get("headers").each(ValueMatcher::decode),
            ..Self::default()
        }
    }
}

impl ValueMatcher {
    fn decode(field: &Field<'_>) -> Self {
        field.allow_only(&["type", "name", "value"]);
        Self {
            name: field.required_name("name"),
            value: field.required_name("value"),
            is_regex: is_regex(field),
        }
    }
}

impl Settings {
    fn decode(rule: &Field<'_>) -> Self {
        let (timeouts, retry) = (rule.get("timeouts"), rule.get("retry"));
        timeouts.allow_only(&["request", "backendRequest"]);
        retry.allow_only(&["codes", "attempts", "backoff"]);
        Self {
            request_timeout: duration(&timeouts.get("request")),
            backend_timeout: duration(&timeouts.get("backendRequest")),
            retry: retry.is_present().then(|| Retry {
                codes: retry
                    .get("codes")
                    .valid_items(|code| code.parse("a status such as 503")),
                attempts: retry.get("attempts").count(),
                backoff: duration(&retry.get("backoff")),
            }),
            session: rule.get("sessionPersistence").if_present(Session::decode),
        }
    }
}

impl Session {
    /// v1.7 has `cookie` and `header` where earlier ones have `sessionName` and `cookieConfig`.
    fn decode(field: &Field<'_>) -> Self {
        field.allow_only(&[
            "type",
            "absoluteTimeout",
            "idleTimeout",
            "cookie",
            "header",
            "sessionName",
            "cookieConfig",
        ]);
        let is_in_header = one_of(&field.get("type"), &["Cookie", "Header"]) == Some("Header");
        let source = field.get(if is_in_header { "header" } else { "cookie" });
        source.allow_only(&["name", "path", "lifetimeType"]);
        let is_permanent = |cookie: Field<'_>| {
            one_of(&cookie.get("lifetimeType"), &["Session", "Permanent"]) == Some("Permanent")
        };
        Self {
            is_in_header,
            name: source
                .get("name")
                .name()
                .or(field.get("sessionName").name()),
            path: source.get("path").name(),
            is_permanent: is_permanent(source) || is_permanent(field.get("cookieConfig")),
            absolute_timeout: duration(&field.get("absoluteTimeout")),
            idle_timeout: duration(&field.get("idleTimeout")),
        }
    }
}

fn is_regex(field: &Field<'_>) -> bool {
    one_of(&field.get("type"), &EXACT_OR_REGEX) == Some("RegularExpression")
}

fn duration(field: &Field<'_>) -> Option<Duration> {
    field
        .parse("a time with its unit, such as 500ms or 1m30s")
        .map(|Time(time)| time)
}
