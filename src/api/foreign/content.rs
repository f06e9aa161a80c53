//! What protection an object of another controller gives.

use super::kinds::{Content, Fields};
use crate::api::{Node, Protection, Value};
use crate::model::Name;

/// The protection, and the field or type that asks for it.
pub type AccessControl = (Protection, Name);

#[rustfmt::skip]
const HARMLESS_MIDDLEWARES: [&str; 20] = [
    "addPrefix", "buffering", "chain", "circuitBreaker", "compress", "contentType", "encodedCharacters", "errors",
    "grpcWeb", "headers", "inFlightReq", "passTLSClientCert", "rateLimit", "redirectRegex", "redirectScheme",
    "replacePath", "replacePathRegex", "retry", "stripPrefix", "stripPrefixRegex",
];

/// The name prefixes of Kong and APISIX plugins that do not control access.
#[rustfmt::skip]
const HARMLESS_PLUGINS: [&str; 36] = [
    "acme", "api-breaker", "brotli", "client-control", "correlation-id", "cors", "datadog", "exit-transformer",
    "file-log", "graphql-proxy-cache", "graphql-rate-limiting", "grpc-", "gzip", "http-log", "kafka-log", "limit-",
    "loggly", "opentelemetry", "prometheus", "proxy-cache", "proxy-mirror", "proxy-rewrite", "rate-limiting",
    "real-ip", "redirect", "request-id", "request-size-limiting", "request-transformer", "response-ratelimiting",
    "response-rewrite", "response-transformer", "statsd", "syslog", "tcp-log", "udp-log", "zipkin",
];

pub(super) fn control(content: Content, object: &Node) -> Option<AccessControl> {
    let spec = object.get("spec");
    let by_name = |name: &str| {
        (
            Protection::of_name(name).unwrap_or(Protection::Unknown),
            name.into(),
        )
    };
    let plugin = |name: Option<&Node>| {
        let name = name
            .and_then(Node::text)
            .unwrap_or("a plugin without a name");
        let is_harmless = HARMLESS_PLUGINS.iter().any(|start| name.starts_with(start));
        (!is_harmless).then(|| by_name(name))
    };
    match content {
        Content::Middleware if keys(spec).next().is_none() => Some(by_name("spec")),
        Content::Middleware => keys(spec)
            .find(|key| !HARMLESS_MIDDLEWARES.contains(key))
            .map(by_name),
        Content::KongPlugin if is(object.get("disabled"), "true") => None,
        Content::KongPlugin => plugin(object.get("plugin")),
        Content::ApisixPlugins => items(spec.and_then(|spec| spec.get("plugins")))
            .filter(|one| !is(one.get("enable"), "false"))
            .find_map(|one| plugin(one.get("name"))),
        // Istio denies every request under a policy that is empty.
        Content::Policy(fields) if spec.is_none() => listed_field(&Node::NOTHING, fields),
        // Istio only logs what such a policy matches.
        Content::Policy(_) if is(spec?.get("action"), "AUDIT") => None,
        Content::Settings(fields) | Content::Policy(fields) => listed_field(spec?, fields),
        Content::UnlistedPolicy => {
            let kind = object.get("kind").and_then(Node::text);
            let inner = ["default", "defaults", "override", "overrides"].map(|key| spec?.get(key));
            let mut names = keys(spec)
                .chain(inner.into_iter().flat_map(keys))
                .chain(kind);
            names.find_map(|name| Some((Protection::of_name(name)?, name.into())))
        }
    }
}

/// Also finds an unlisted field of `spec`, from a later release, if its name suggests access
/// control.
fn listed_field(spec: &Node, fields: Fields) -> Option<AccessControl> {
    let listed = fields
        .iter()
        .find(|(path, _)| path.is_empty() || is_set(spec, path));
    let is_listed = |key: &&str| {
        fields
            .iter()
            .any(|(path, _)| path.split('.').next() == Some(key))
    };
    let later = keys(Some(spec))
        .filter(|key| !is_listed(key) && is_set(spec, key))
        .find_map(|key| Some((Protection::of_name(key)?, key.into())));
    let listed = listed.map(|&(path, protection)| {
        (
            protection,
            format!("spec.{path}").trim_end_matches('.').into(),
        )
    });
    // A protection that refuses the route outranks a protection that only causes a warning.
    listed
        .into_iter()
        .chain(later)
        .min_by_key(|(protection, _)| !protection.is_access_control())
}

fn is_set(node: &Node, path: &str) -> bool {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match &node.value {
        Value::Null => false,
        Value::List(items) => items.iter().any(|item| is_set(item, path)),
        Value::Text(text) => path.is_empty() && !matches!(&**text, "" | "false" | "NoClientCert"),
        Value::Map(_) if path.is_empty() => {
            let is_disabled = node.get("disable").is_some() && !is(node.get("disable"), "false");
            !is_disabled && !is(node.get("enabled"), "false")
        }
        Value::Map(entries) => (entries.iter())
            .any(|(name, inner)| (key == "*" || **name == *key) && is_set(inner, rest)),
    }
}

fn is(node: Option<&Node>, word: &str) -> bool {
    (node.and_then(Node::text)).is_some_and(|text| text.eq_ignore_ascii_case(word))
}

fn keys(node: Option<&Node>) -> impl Iterator<Item = &str> {
    let entries = match node.map(|node| &node.value) {
        Some(Value::Map(entries)) => &entries[..],
        _ => &[],
    };
    entries.iter().map(|(key, _)| &**key)
}

/// A value that is not a list counts as a list of one item, so that a forgotten "-" hides nothing.
pub(super) fn items(node: Option<&Node>) -> impl Iterator<Item = &Node> {
    match node {
        Some(Node {
            value: Value::List(items),
            ..
        }) => items.iter(),
        Some(node) => std::slice::from_ref(node).iter(),
        None => [].iter(),
    }
}
