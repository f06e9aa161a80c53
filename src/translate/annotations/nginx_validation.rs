//! The annotation values that ingress-nginx rejects, and what it does then. `--compat` follows this,
//! except where a rejected value would leave a route less protected.

use super::values;

/// What ingress-nginx does with an Ingress that has a rejected value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    TakesDefault,
    /// The Ingress's rules return 503.
    Denies,
    /// The Ingress is left out, so its requests go to other Ingresses' rules.
    DropsIngress,
    /// The Ingress is served without the access control that the annotation belongs to.
    Opens,
    /// Each request is copied to the rule's own host in place of the mirror.
    MirrorsToItself,
}

#[derive(Clone, Copy)]
pub(super) enum ValueSyntax {
    Flag,
    Integer,
    Size,
    /// The words are case-sensitive.
    OneOf(&'static [&'static str]),
    /// ASCII letters, digits and these characters.
    Characters(&'static str),
    /// A test, and a description of the values that pass it.
    Other(fn(&str) -> bool, &'static str),
}

use Effect::*;
use ValueSyntax::*;

const NAME: ValueSyntax = Characters("-._~/: ");
const PATH: ValueSyntax = Characters("-._~/:$");
const URL: ValueSyntax = Characters("-._~/:,?&= ");
const URL_WITH_VARIABLES: ValueSyntax = Characters("-._~/:,?&=$ ");
const VARIABLES: ValueSyntax = Characters("-_${} ");
const HEADERS: ValueSyntax = Characters("-_, ");
const REGEX_CHARACTERS: &str = r"-._~/:^$[](){}*+?|&=\";
const SERVER_NAME: ValueSyntax = Other(is_server_name, "a name with no space, %, # or @");
const SWITCH: ValueSyntax = OneOf(&["on", "off"]);
const NETWORKS: ValueSyntax = Other(is_networks, "addresses or CIDRs, with one comma between");
const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE",
];
/// An unknown word has no effect in these annotations, even if validation is off.
const CHECKED_WITHOUT_VALIDATION: [&str; 5] = [
    "affinity",
    "backend-protocol",
    "permanent-redirect-code",
    "satisfy",
    "temporal-redirect-code",
];

/// For each annotation, the first row that rejects the value applies. `cors-allow-origin` is
/// missing, because each of its origins is judged alone.
#[rustfmt::skip]
const RULES: &[(Effect, ValueSyntax, &[&str])] = &[
    (TakesDefault, Flag, &[
        "auth-keepalive-share-vars", "canary", "disable-proxy-intercept-errors", "enable-access-log", "enable-cors",
        "enable-global-auth", "enable-opentelemetry", "enable-rewrite-log", "force-ssl-redirect",
        "opentelemetry-trust-incoming-span", "preserve-trailing-slash", "service-upstream",
        "session-cookie-change-on-failure", "session-cookie-conditional-samesite-none", "session-cookie-secure",
        "ssl-prefer-server-ciphers", "ssl-redirect", "use-port-in-redirects", "use-regex",
    ]),
    (TakesDefault, Integer, &[
        "auth-keepalive", "auth-keepalive-requests", "auth-keepalive-timeout", "auth-tls-verify-depth", "canary-weight",
        "canary-weight-total", "cors-max-age", "limit-burst-multiplier", "limit-rate", "limit-rate-after",
        "proxy-buffers-number", "proxy-connect-timeout", "proxy-next-upstream-timeout", "proxy-next-upstream-tries",
        "proxy-read-timeout", "proxy-send-timeout", "proxy-ssl-verify-depth",
    ]),
    (TakesDefault, Size, &["proxy-body-size", "proxy-buffer-size", "proxy-busy-buffers-size", "proxy-max-temp-file-size"]),
    (TakesDefault, SWITCH, &["mirror-request-body", "proxy-buffering", "proxy-request-buffering", "proxy-ssl-server-name"]),
    (TakesDefault, OneOf(&["1.0", "1.1"]), &["proxy-http-version"]),
    (TakesDefault, OneOf(&["all", "any"]), &["satisfy"]),
    (TakesDefault, OneOf(&["cookie"]), &["affinity"]),
    (TakesDefault, OneOf(&["balanced", "persistent"]), &["affinity-mode"]),
    (TakesDefault, OneOf(&["sticky", "legacy"]), &["affinity-canary-behavior"]),
    (TakesDefault, OneOf(&["on", "off", "optional", "optional_no_ca"]), &["auth-tls-verify-client"]),
    (TakesDefault, Other(is_protocol, "one of HTTP, HTTPS, GRPC, GRPCS, AUTO_HTTP"), &["backend-protocol"]),
    (TakesDefault, Other(is_same_site, "one of None, Lax, Strict"), &["session-cookie-samesite"]),
    (TakesDefault, Other(is_cookie_lifetime, "whole seconds, with no unit"), &["session-cookie-expires", "session-cookie-max-age"]),
    (TakesDefault, Other(is_retry_list, "words such as error, timeout and http_502, with one space between"), &["proxy-next-upstream"]),
    (TakesDefault, Other(is_domain_pair, "two plain domains, with a space between"), &["proxy-cookie-domain"]),
    (TakesDefault, Other(is_method_list, "the names of methods, on one line"), &["cors-allow-methods"]),
    (TakesDefault, Other(|text| text.starts_with('/'), "a path such as /app"), &["app-root"]),
    (TakesDefault, Characters("-_,* "), &["cors-expose-headers"]),
    (TakesDefault, Characters(REGEX_CHARACTERS), &["canary-by-header-pattern"]),
    (TakesDefault, HEADERS, &["cors-allow-headers"]),
    (TakesDefault, NAME, &[
        "canary-by-cookie", "canary-by-header", "canary-by-header-value", "custom-headers", "session-cookie-domain",
        "session-cookie-name",
    ]),
    (TakesDefault, PATH, &["app-root", "rewrite-target"]),
    (TakesDefault, SERVER_NAME, &["mirror-host"]),
    (TakesDefault, URL, &[
        "auth-signin-redirect-param", "proxy-cookie-path", "proxy-redirect-from", "proxy-redirect-to", "session-cookie-path",
    ]),
    (TakesDefault, URL_WITH_VARIABLES, &["auth-signin"]),
    (TakesDefault, VARIABLES, &["auth-cache-key"]),

    (Denies, NETWORKS, &["allowlist-source-range", "denylist-source-range"]),
    (Denies, OneOf(&METHODS), &["auth-method"]),
    (Denies, HEADERS, &["auth-response-headers"]),

    (DropsIngress, Flag, &[
        "auth-tls-pass-certificate-to-upstream", "from-to-www-redirect", "http2-push-preload", "relative-redirects",
        "ssl-passthrough", "upstream-hash-by-subset",
    ]),
    (DropsIngress, Integer, &[
        "limit-connections", "limit-rpm", "limit-rps", "permanent-redirect-code", "temporal-redirect-code",
        "upstream-hash-by-subset-size",
    ]),
    (DropsIngress, Size, &["client-body-buffer-size"]),
    (DropsIngress, NETWORKS, &["limit-allowlist"]),
    (DropsIngress, OneOf(&["basic", "digest"]), &["auth-type"]),
    (DropsIngress, OneOf(&["auth-file", "auth-map"]), &["auth-secret-type"]),
    (DropsIngress, OneOf(&["close", "keep-alive"]), &["connection-proxy-header"]),
    (DropsIngress, OneOf(&["round_robin", "ewma", "chash", "chashsubset", "sticky_balanced", "sticky_persistent"]), &["load-balance"]),
    (DropsIngress, Other(is_error_list, "statuses from 400 to 599, with commas between"), &["custom-http-errors"]),
    (DropsIngress, Other(|text| text.split(',').all(is_server_name), "names, with commas between"), &["server-alias"]),
    (DropsIngress, Other(|text| text.starts_with("CN="), "a regex that starts with CN="), &["auth-tls-match-cn"]),
    (DropsIngress, Characters("-"), &["default-backend"]),
    (DropsIngress, Characters("-._/:@"), &["auth-tls-error-page"]),
    (DropsIngress, Characters("-._~/:,?&="), &["permanent-redirect", "temporal-redirect"]),
    (DropsIngress, Characters("-._~/:$ "), &["x-forwarded-prefix"]),
    (DropsIngress, Characters("-_!:+@= "), &["ssl-ciphers"]),
    (DropsIngress, NAME, &["auth-realm", "auth-tls-secret", "proxy-ssl-secret"]),
    (DropsIngress, SERVER_NAME, &["upstream-vhost"]),
    (DropsIngress, URL_WITH_VARIABLES, &["auth-url"]),
    (DropsIngress, VARIABLES, &["upstream-hash-by"]),

    (TakesDefault, Other(|text| is_between(text, 300, 308), "a status from 300 to 308"), &["permanent-redirect-code"]),
    (TakesDefault, Other(|text| is_between(text, 300, 307), "a status from 300 to 307"), &["temporal-redirect-code"]),
    // The default allows credentials, which is safe only if the value asks for that.
    (TakesDefault, Other(|text| !is_any_case(text, &["yes", "on"]), "\"true\""), &["cors-allow-credentials"]),

    (Opens, Flag, &["auth-always-set-cookie", "cors-allow-credentials", "enable-modsecurity", "enable-owasp-core-rules"]),
    (Opens, OneOf(&["on", "off", "false"]), &["proxy-ssl-verify"]),
    (Opens, Characters("-._~/:, "), &["auth-cache-duration"]),
    (Opens, URL, &["auth-request-redirect"]),
    (MirrorsToItself, SERVER_NAME, &["mirror-target"]),
];

/// Returns `None` if ingress-nginx accepts the value, which must not be trimmed.
pub(super) fn rejection(name: &str, value: &str, validates: bool) -> Option<(Effect, ValueSyntax)> {
    let is_checked = |shape: &ValueSyntax| {
        validates || matches!(shape, Flag | Integer) || CHECKED_WITHOUT_VALIDATION.contains(&name)
    };
    let (effect, shape, _) = RULES.iter().find(|(_, shape, names)| {
        !value.is_empty() && names.contains(&name) && is_checked(shape) && !shape.accepts(value)
    })?;
    match effect {
        DropsIngress if !validates => Some((TakesDefault, *shape)),
        _ => Some((*effect, *shape)),
    }
}

impl ValueSyntax {
    fn accepts(self, text: &str) -> bool {
        match self {
            Flag => values::flag(text).is_some(),
            Integer => text.parse::<i64>().is_ok(),
            Size => {
                let text = text.trim_matches(' ');
                let digits = text.strip_suffix(|unit| "bkmgBKMG".contains(unit));
                is_digits(digits.unwrap_or(text))
            }
            OneOf(words) => words.contains(&text.trim()),
            Characters(others) => has_only(text, others),
            Other(test, _) => test(text),
        }
    }

    /// A phrase that can follow "write".
    pub(super) fn expected(self) -> String {
        match self {
            Flag => "\"true\" or \"false\"".into(),
            Integer => "a whole number, with no unit".into(),
            Size => "a size such as 512k or 8m".into(),
            OneOf(words) => format!("one of {}", words.join(", ")),
            Characters(others) => format!("one line of only letters, digits and {others:?}"),
            Other(_, description) => description.into(),
        }
    }
}

fn has_only(text: &str, others: &str) -> bool {
    (text.chars()).all(|one| one.is_ascii_alphanumeric() || others.contains(one))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_between(text: &str, least: i64, most: i64) -> bool {
    (text.parse()).is_ok_and(|number| (least..=most).contains(&number))
}

fn is_any_case(text: &str, words: &[&str]) -> bool {
    (words.iter()).any(|word| word.eq_ignore_ascii_case(text.trim()))
}

fn is_protocol(text: &str) -> bool {
    let protocols = ["http", "https", "grpc", "grpcs", "auto_http", "fcgi"];
    is_any_case(text, &protocols)
}

fn is_same_site(text: &str) -> bool {
    is_any_case(text, &["none", "lax", "strict"])
}

fn is_server_name(text: &str) -> bool {
    has_only(text.trim(), REGEX_CHARACTERS)
}

fn is_networks(text: &str) -> bool {
    (text.split(',')).all(|item| values::network(item.trim()).is_some())
}

/// ingress-nginx checks only the first character and the last.
fn is_cookie_lifetime(text: &str) -> bool {
    text.starts_with('0') || text.trim().ends_with(|last: char| last.is_ascii_digit())
}

fn is_retry_list(text: &str) -> bool {
    let words = "error timeout invalid_header non_idempotent off \
                 http_403 http_404 http_429 http_500 http_502 http_503 http_504";
    let mut given = text.strip_suffix(' ').unwrap_or(text).split(' ');
    given.all(|word| words.split(' ').any(|known| known == word))
}

fn is_domain_pair(text: &str) -> bool {
    text == "off" || (has_only(text, "-._~/: ") && text.split_whitespace().count() == 2)
}

fn is_method_list(text: &str) -> bool {
    let text = text.replace(' ', "");
    let mut methods = text.strip_suffix(',').unwrap_or(&text).split(',');
    methods.all(|name| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

fn is_error_list(text: &str) -> bool {
    has_only(text, ", ") && values::list(text).all(|status| is_between(status, 400, 599))
}

#[cfg(test)]
mod tests {
    use super::super::catalog;
    use super::*;

    #[test]
    fn every_rule_names_an_annotation() {
        for name in RULES.iter().flat_map(|(.., names)| *names) {
            let found = catalog::annotation(name).map(|entry| entry.name);
            assert_eq!(found, Some(*name));
        }
    }
}
