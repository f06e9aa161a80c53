//! The decoder's and the translator's checks of values, so that the API server makes them first.

use serde_json::{Map, Value, json};

use super::decoder::FieldPath;
use crate::api::Kind;
use crate::api::crd::{LABEL, rule};
use crate::api::route_policy::access::MAX_VALUES;
use crate::api::route_policy::jwt::MAX_CLAIM_HEADERS;
use crate::api::route_policy::oidc::{MAX_PARAMETER_LENGTH, MAX_PARAMETERS};
use crate::api::route_policy::settings::MAX_ATTEMPTS;
use crate::api::route_policy::target::KINDS;

pub(super) const TOKEN: &str = "^[-A-Za-z0-9!#$%&'*+.^_`|~]+$";
pub(super) const TIME: &str =
    r"^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$";
const HOST: &str = r"^(\*\.)?[-A-Za-z0-9_]{1,63}(\.[-A-Za-z0-9_]{1,63})*\.?$";
const URL: &str = "^https?://.+$";
const PATH_PREFIX: &str = r"^/[^*{(|\[^,;\\?#]*$";

/// Each path in the spec, with what is added to its schema.
pub(super) fn all() -> Vec<(&'static str, Value)> {
    [
        targets(),
        access(),
        authentication(),
        jwt(),
        oidc(),
        external_auth(),
        rate_limits(),
        settings(),
    ]
    .concat()
}

fn targets() -> Vec<(&'static str, Value)> {
    let groups = KINDS.map(|kind| (kind.name().to_owned(), kind.group().into()));
    let groups = Value::from(Map::from_iter(groups));
    let rules = [
        rule(
            &format!("!has(self.group) || self.group == {groups}[self.kind]"),
            "group is not the group of the kind; correct it, or leave it out",
        ),
        rule(
            "!has(self.sectionName) || !(self.kind in ['IngressClass', 'GatewayClass', 'Ingress', 'TrafficRoute'])",
            "sectionName cannot be used with this kind; leave requests out with exclude",
        ),
    ];
    vec![
        ("targetRefs[]", json!({"x-kubernetes-validations": rules})),
        ("targetRefs[].group", json!({"maxLength": 253})),
        ("targetRefs[].kind", json!({"enum": KINDS.map(Kind::name)})),
        ("targetRefs[].name", json!({"maxLength": 253})),
        ("targetRefs[].sectionName", json!({"maxLength": 253})),
    ]
}

fn access() -> Vec<(&'static str, Value)> {
    let host = json!({"maxLength": 254, "pattern": HOST});
    let prefix = json!({"maxLength": 256, "pattern": PATH_PREFIX});
    // The value neither starts with * nor ends with /*.
    let exact = pattern(r"^([^*]|[^*/]\*|[^*].*([^*]|[^/]\*))$");
    vec![
        (
            "exclude[]",
            check(
                "has(self.hosts) || has(self.namespaces) || (has(self.internal) && self.internal) || \
                 (has(self.pathPrefixes) && !('/' in self.pathPrefixes))",
                "would exclude every request; name hosts, namespaces, or prefixes other than /",
            ),
        ),
        ("exclude[].hosts[]", host.clone()),
        ("exclude[].pathPrefixes[]", prefix.clone()),
        (
            "exclude[].namespaces[]",
            json!({"maxLength": 63, "pattern": format!("^{LABEL}$")}),
        ),
        ("authorization.rules[].methods[]", pattern("^[-A-Z]+$")),
        (
            "authorization.rules[].methods[]",
            check(
                "self != 'ALL' && self != 'ANY'",
                "is not a method; to match every method, leave methods out",
            ),
        ),
        ("authorization.rules[].identities[]", exact.clone()),
        ("authorization.rules[].claims{}[]", exact),
        ("authorization.rules[].hosts[]", host),
        ("authorization.rules[].pathPrefixes[]", prefix),
        (
            "authorization.rules[].claims",
            json!({"maxProperties": MAX_VALUES}),
        ),
    ]
}

fn authentication() -> Vec<(&'static str, Value)> {
    let fields = FieldPath::default().field("authentication").known_fields();
    let mut methods = Vec::from_iter(fields.unwrap());
    methods.retain(|field| field != "identityHeader");
    let tests = methods.iter().map(|method| format!("has(self.{method})"));
    vec![
        (
            "authentication",
            check(
                &Vec::from_iter(tests).join(" || "),
                &format!("has no method; add one of {}", methods.join(", ")),
            ),
        ),
        ("authentication.identityHeader", editable_header()),
        ("authentication.apiKey.header", editable_header()),
        ("authentication.apiKey.secretName", name()),
        ("authentication.basic.secretName", name()),
        ("authentication.clientCertificate.caSecretName", name()),
    ]
}

fn jwt() -> Vec<(&'static str, Value)> {
    vec![
        (
            "authentication.jwt",
            check(
                "self.all(a, self.exists_one(b, a.issuer == b.issuer))",
                "has an issuer twice",
            ),
        ),
        (
            "authentication.jwt[]",
            check(
                "!has(self.caSecretName) || !has(self.jwks) || has(self.jwks.url)",
                "caSecretName has no use with keys in a Secret",
            ),
        ),
        ("authentication.jwt[].issuer", json!({"maxLength": 2048})),
        (
            "authentication.jwt[].jwks",
            check(
                "has(self.secretName) != has(self.url)",
                "needs either secretName or url",
            ),
        ),
        ("authentication.jwt[].jwks.secretName", name()),
        ("authentication.jwt[].jwks.url", pattern(URL)),
        ("authentication.jwt[].caSecretName", name()),
        (
            "authentication.jwt[].claimsToHeaders",
            json!({"maxProperties": MAX_CLAIM_HEADERS}),
        ),
        ("authentication.jwt[].claimsToHeaders{}", editable_header()),
    ]
}

fn oidc() -> Vec<(&'static str, Value)> {
    vec![
        ("authentication.oidc.issuer", pattern(URL)),
        ("authentication.oidc.clientSecretName", name()),
        (
            "authentication.oidc.scopes[]",
            pattern(r"^[!#-\[\]-~]{1,200}$"),
        ),
        (
            "authentication.oidc.authorizationParameters",
            json!({"maxProperties": MAX_PARAMETERS}),
        ),
        (
            "authentication.oidc.authorizationParameters{}",
            json!({"maxLength": MAX_PARAMETER_LENGTH}),
        ),
        ("authentication.oidc.caSecretName", name()),
        (
            "authentication.oidc.claimsToHeaders",
            json!({"maxProperties": MAX_CLAIM_HEADERS}),
        ),
        ("authentication.oidc.claimsToHeaders{}", editable_header()),
        ("authentication.oidc.maxSessionAge", times("1m", "720h")),
        (
            "authentication.oidc.postLogoutURL",
            pattern("^(https?://.+|/([^/].*)?)$"),
        ),
    ]
}

fn external_auth() -> Vec<(&'static str, Value)> {
    vec![
        (
            "externalAuth",
            check(
                "self.protocol == 'HTTP' ? !has(self.grpc) : !has(self.http)",
                "has the settings of the other protocol",
            ),
        ),
        ("externalAuth.backendRef.name", name()),
        (
            "externalAuth.http.path",
            json!({"maxLength": 1024, "pattern": "^[-A-Za-z0-9/._~!$&'()*+,;=:@%]*$"}),
        ),
        ("externalAuth.http.allowedHeaders[]", pattern(TOKEN)),
        ("externalAuth.http.allowedResponseHeaders[]", pattern(TOKEN)),
        ("externalAuth.grpc.allowedHeaders[]", pattern(TOKEN)),
        ("externalAuth.forwardBody.maxSize", numbers(0, 8 << 20)),
    ]
}

fn rate_limits() -> Vec<(&'static str, Value)> {
    let key = format!(
        "^(ClientIP|Identity|Route|Header: ?{})$",
        &TOKEN[1..TOKEN.len() - 1]
    );
    vec![
        ("rateLimits[].requests", numbers(1, 1_000_000_000)),
        ("rateLimits[].burst", numbers(1, 1_000_000_000)),
        ("rateLimits[].per", times("1s", "744h")),
        (
            "rateLimits[].per",
            pattern("^([0-9]+h)?([0-9]+m)?([0-9]+s)?$"),
        ),
        ("rateLimits[].key", pattern(&key)),
    ]
}

fn settings() -> Vec<(&'static str, Value)> {
    let up_to_a_week = times("0s", "168h");
    let origin = r"^(\*|https?://(\*|(\*\.)?[-A-Za-z0-9_.]+)(:[0-9]{1,5})?)$";
    vec![
        ("timeouts.request", up_to_a_week.clone()),
        ("timeouts.backendRequest", up_to_a_week.clone()),
        ("timeouts.connect", times("1ms", "168h")),
        ("timeouts.streamIdle", up_to_a_week.clone()),
        ("retries.attempts", numbers(0, MAX_ATTEMPTS.into())),
        ("retries.codes[]", numbers(400, 599)),
        ("retries.backoff", up_to_a_week),
        (
            "compression.contentTypes[]",
            pattern(r"^(\*|[^*;, ]*/[^*;, ]*)$"),
        ),
        ("hsts.maxAge", times("0s", "87600h")),
        ("cors.allowOrigins[]", pattern(origin)),
        ("cors.allowMethods[]", pattern(TOKEN)),
        ("cors.allowHeaders[]", pattern(TOKEN)),
        ("cors.exposeHeaders[]", pattern(TOKEN)),
    ]
}

/// CEL's `isCIDR` would exceed the cost budget on long lists. IPv6 is checked only roughly.
pub(super) fn network() -> String {
    let byte = "(25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])";
    let v4 = format!(r"({byte}\.){{3}}{byte}(/(3[0-2]|[12]?[0-9]))?");
    let v6 = "[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?";
    format!("^({v4}|{v6})$")
}

fn name() -> Value {
    json!({"maxLength": 253, "pattern": format!(r"^{LABEL}(\.{LABEL})*$")})
}

fn editable_header() -> Value {
    check(
        "!(self.lowerAscii() in ['host', 'content-length', 'transfer-encoding', 'trailer', 'te', 'expect', \
         'connection', 'keep-alive', 'proxy-connection', 'upgrade'])",
        "cannot be Host or a header that frames a message",
    )
}

fn times(least: &str, most: &str) -> Value {
    let in_range =
        format!("duration(self) >= duration('{least}') && duration(self) <= duration('{most}')");
    let number = if least == "0s" { "self == 0" } else { "false" };
    check(
        &format!("type(self) == string ? {in_range} : {number}"),
        &format!("must be a time with its unit, from {least} to {most}"),
    )
}

fn numbers(least: u64, most: u64) -> Value {
    json!({"minimum": least, "maximum": most})
}

fn pattern(pattern: &str) -> Value {
    json!({"pattern": pattern})
}

fn check(expression: &str, message: &str) -> Value {
    json!({"x-kubernetes-validations": [rule(expression, message)]})
}
