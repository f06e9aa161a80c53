//! How `--compat` treats an annotation that ingress-nginx would not apply. What nginx ignores too is
//! no difference, so it gets only a note.

use std::collections::BTreeMap;

use super::catalog::{Entry, PREFIX};
use super::ignored_directives::could_control_access;
use super::nginx_validation::{Effect, rejection};
use super::unknown::{needless, refusal};
use super::values;
use crate::api::{Annotation, Finding, Quoted, Severity};
use crate::translate::core::options::Compat;

/// Each annotation that switches others on, and the starts of the others' names.
#[rustfmt::skip]
const SWITCHES: [(&str, &[&str]); 11] = [
    ("affinity", &["session-cookie-"]),
    ("auth-secret", &["auth-realm", "auth-secret-type"]),
    ("auth-tls-secret", &["auth-tls-error-page", "auth-tls-pass-", "auth-tls-verify-depth"]),
    ("auth-url", &[
        "auth-always-", "auth-cache-", "auth-keepalive", "auth-method", "auth-proxy-", "auth-request-", "auth-response-",
        "auth-signin", "auth-snippet",
    ]),
    ("backend-protocol", &["fastcgi-"]),
    ("canary", &["canary-"]),
    ("enable-cors", &["cors-"]),
    ("enable-opentelemetry", &["opentelemetry-"]),
    ("mirror-target", &["mirror-host", "mirror-request-body"]),
    ("proxy-ssl-secret", &["proxy-ssl-ciphers", "proxy-ssl-protocols"]),
    ("temporal-redirect", &["temporal-redirect-code"]),
];
const ACCESS_CONTROLS: [&str; 6] = [
    "allowlist-source-range",
    "whitelist-source-range",
    "denylist-source-range",
    "auth-secret",
    "auth-url",
    "policy",
];
/// ingress-nginx does not treat an empty value of these annotations as a missing annotation.
const EMPTY_HAS_EFFECT: [&str; 2] = ["cors-allow-origin", "denylist-source-range"];

pub(crate) struct Compatibility<'a> {
    /// nginx's annotations and Gunwale's own access controls, as they are written.
    values: BTreeMap<&'a str, &'a str>,
    validates: bool,
    has_policy: bool,
}

pub(super) enum CompatDecision {
    /// The annotation is read as it is without `--compat`. A finding says what nginx would do.
    Read(Option<Finding>),
    Skip(Finding),
}

impl<'a> Compatibility<'a> {
    /// `has_policy` says whether a RoutePolicy targets the Ingress.
    pub(crate) fn new(given: &'a [Annotation], compat: &Compat, has_policy: bool) -> Self {
        let values = given.iter().filter_map(|one| {
            let (prefix, name) = one.name.split_once('/')?;
            let is_our_control = one.ours().is_some() && ACCESS_CONTROLS.contains(&name);
            (prefix == PREFIX || is_our_control).then_some((name, &*one.value))
        });
        let values = values.collect();
        Self {
            values,
            validates: compat.validates_annotations,
            has_policy,
        }
    }

    /// `value` must not be trimmed.
    pub(super) fn treatment(&self, entry: &Entry, value: &str) -> CompatDecision {
        if let Some(switch) = self.missing_switch(entry.name) {
            let message = format!("has no effect without {switch}, as in ingress-nginx");
            return CompatDecision::Skip(
                needless(message).fix(format!("add {switch}, or remove it")),
            );
        }
        let Some((effect, shape)) = rejection(entry.name, value, self.validates) else {
            return CompatDecision::Read(None);
        };
        let own_error = entry.syntax.check(value.trim()).err();
        let expected = own_error.clone().unwrap_or_else(|| shape.expected());
        let mut fix = format!("write {expected}");
        if own_error.is_none() && rejection(entry.name, value, false).is_none() {
            fix += ". If your ingress-nginx is older than 1.12 or does not validate annotations, add --enable-annotation-validation=false";
        }
        let cause = format!("{} is not valid in ingress-nginx", Quoted(value));
        let differs = |result| Finding::warning("Differs", format!("{cause}, {result}")).fix(&fix);
        match effect {
            Effect::TakesDefault if !self.is_needed_for_access_control(entry.name) => {
                let message = format!("{cause} either, and has no effect");
                CompatDecision::Skip(Finding::note("InvalidAnnotation", message).fix(&fix))
            }
            Effect::Denies => CompatDecision::Skip(refusal(format!("{cause} either")).fix(&fix)),
            Effect::DropsIngress => CompatDecision::Read(Some(differs(
                "which leaves out the whole Ingress; Gunwale keeps the Ingress's rules",
            ))),
            Effect::MirrorsToItself => CompatDecision::Read(Some(differs(
                "which then copies each request to the host's own backend; Gunwale does not",
            ))),
            Effect::TakesDefault | Effect::Opens => CompatDecision::Read(Some(differs(
                "which may then skip an access control of this Ingress; Gunwale does not skip it",
            ))),
        }
    }

    /// Returns the setting that the annotation `name` needs, if the Ingress lacks that setting.
    fn missing_switch(&self, name: &str) -> Option<String> {
        let is_needed = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let (switch, _) = SWITCHES.iter().find(|(_, starts)| is_needed(starts))?;
        let value = self.values.get(switch).copied();
        let is = |word: &str| value.is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
        let (is_on, wanted) = match *switch {
            "affinity" => (is("cookie"), ": cookie"),
            "backend-protocol" => (is("FCGI"), ": FCGI"),
            "canary" | "enable-cors" | "enable-opentelemetry" => {
                (value.and_then(values::flag) == Some(true), ": \"true\"")
            }
            _ => (value.is_some(), ""),
        };
        (!is_on).then(|| format!("{switch}{wanted}"))
    }

    /// Whether ignoring the annotation could let a request past this Ingress's access control.
    fn is_needed_for_access_control(&self, name: &str) -> bool {
        let has = |name| self.values.contains_key(name);
        match name {
            // A regex that is read literally matches nothing, so another rule gets its requests.
            "use-regex" | "rewrite-target" => {
                let snippet = self.values.get("configuration-snippet");
                self.has_policy
                    || ACCESS_CONTROLS.into_iter().any(has)
                    || snippet.is_some_and(|text| could_control_access(text))
            }
            // The default asks for a certificate only if there is a CA.
            "auth-tls-verify-client" => !has("auth-tls-secret"),
            _ => false,
        }
    }
}

/// Lowers the warning for an empty value to a note, if nginx ignores the value too.
pub(super) fn if_empty(entry: &Entry, value: &str, finding: Finding) -> Finding {
    match value.is_empty() && !finding.is_error() && !EMPTY_HAS_EFFECT.contains(&entry.name) {
        true => finding.with_severity(Severity::Note),
        false => finding,
    }
}
