//! What an object's annotations do to all its rules.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::hosts::Side;
use crate::api::{Annotation, Finding, Flag, Quoted};
use crate::model::{Filter, Tuning};
use crate::translate::services::settings as service;

const NAMES: &str = "https-redirect, connect-timeout, reply-timeout, stream-idle-timeout, retries";
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_RETRIES: u8 = 10;

/// nginx annotations that keep some requests from the backend, unless they are switched off.
const GUARDS: [&str; 17] = [
    "allowlist-source-range",
    "whitelist-source-range",
    "denylist-source-range",
    "auth-type",
    "auth-secret",
    "auth-url",
    "auth-snippet",
    "auth-tls-secret",
    "auth-tls-verify-client",
    "auth-tls-match-cn",
    "enable-global-auth",
    "enable-modsecurity",
    "enable-owasp-core-rules",
    "modsecurity-snippet",
    "basic-auth-secret",
    "jwt-key",
    "policies",
];

/// nginx directives that can do the same from inside a snippet.
const GUARD_DIRECTIVES: [&str; 11] = [
    "allow",
    "deny",
    "include",
    "internal",
    "limit_except",
    "return",
    "rewrite",
    "satisfy",
    "secure_link",
    "ssl_verify_client",
    "valid_referers",
];

#[derive(Default)]
pub(super) struct Settings {
    pub filters: Vec<Filter>,
    pub tuning: Tuning,
    /// Serving the rules without some annotation would expose more than was meant.
    pub is_refused: bool,
    /// The rules were meant to take only a share of another Ingress's requests.
    pub is_canary: bool,
}

pub(super) fn read(annotations: &[Annotation], findings: &mut Vec<Finding>) -> Settings {
    let mut settings = Settings::default();
    for annotation in annotations {
        let finding = match annotation.name.split_once('/') {
            Some(("gunwale.dev", name)) => settings.read_ours(name, annotation).err(),
            Some((_, name)) => Some(settings.read_nginx(name, annotation.value.trim())),
            None => None,
        };
        let field = format!("metadata.annotations[{}]", Quoted(&annotation.name));
        findings.extend(finding.map(|finding| finding.at(field, annotation.line)));
    }
    settings
}

impl Settings {
    pub(super) fn shared_tuning(&self) -> Option<Arc<Tuning>> {
        (self.tuning != Tuning::default()).then(|| self.tuning.clone().into())
    }

    /// The internal listener has no HTTPS to redirect to.
    pub(super) fn filters_on(&self, side: Side) -> Vec<Filter> {
        let applies = |filter: &&Filter| {
            side == Side::Public || !matches!(filter, Filter::RedirectToHttps(_))
        };
        self.filters.iter().filter(applies).cloned().collect()
    }

    fn read_ours(&mut self, name: &str, annotation: &Annotation) -> Result<(), Finding> {
        let timeout = || annotation.duration(Duration::from_millis(1), MAX_TIMEOUT);
        match name {
            "https-redirect" => {
                let Flag(redirects) =
                    annotation.read("\"true\" or \"false\"", |t| t.parse().ok())?;
                self.filters.extend(
                    redirects.then_some(Filter::RedirectToHttps(StatusCode::PERMANENT_REDIRECT)),
                );
            }
            "connect-timeout" => self.tuning.connect_timeout = Some(timeout()?),
            "reply-timeout" => self.tuning.reply_timeout = Some(timeout()?),
            "stream-idle-timeout" => self.tuning.stream_idle_timeout = Some(timeout()?),
            "retries" => {
                let count = |text: &str| text.parse().ok().filter(|&count| count <= MAX_RETRIES);
                self.tuning.retries = Some(annotation.read("a number from 0 to 10", count)?);
            }
            _ if service::NAMES.contains(&name) || name.starts_with("backend-") => {
                let fix = "move it to the Service";
                if service::is_about_tls(name) {
                    self.is_refused = true;
                    let message = "is honoured only on a Service, so every rule answers 503";
                    return Err(Finding::error("MisplacedAnnotation", message).fix(fix));
                }
                let message = "has effect only on a Service";
                return Err(Finding::warning("MisplacedAnnotation", message).fix(fix));
            }
            _ => {
                let finding = Finding::warning("UnknownAnnotation", "is unknown and has no effect");
                return Err(finding.fix(format!("a route takes these: {NAMES}")));
            }
        }
        Ok(())
    }

    fn read_nginx(&mut self, name: &str, value: &str) -> Finding {
        let is_off = value.is_empty() || matches!(value.parse(), Ok(Flag(false)));
        let guards = GUARDS.contains(&name) || (name.contains("snippet") && snippet_guards(value));
        if guards && !is_off {
            self.is_refused = true;
            let message = "can restrict access and is not honoured, so every rule answers 503";
            let fix = "enforce it in the backend, then remove the annotation";
            return Finding::error("UnsupportedGuard", message).fix(fix);
        }
        if matches!(name, "permanent-redirect" | "temporal-redirect") && !is_off {
            self.is_refused = true;
            let message = "is not honoured, and the backend it hides is not served instead";
            let fix = "redirect in the backend, then remove the annotation";
            return Finding::error("UnsupportedRedirect", message).fix(fix);
        }
        if name == "canary" && !is_off {
            (self.is_refused, self.is_canary) = (true, true);
            let message = "is not honoured, so this Ingress gets no requests";
            let fix = "put both versions' pods behind one Service";
            return Finding::error("UnsupportedCanary", message).fix(fix);
        }
        let fix = match name {
            "ssl-redirect" | "force-ssl-redirect" if is_off => {
                return Finding::note("NeedlessAnnotation", "asks for what happens without it");
            }
            "ssl-redirect" | "force-ssl-redirect" => "write gunwale.dev/https-redirect instead",
            "backend-protocol" => "set appProtocol on the Service's port instead",
            "use-regex" => "give regex paths the pathType ImplementationSpecific instead",
            _ => "remove it if the backend works without it",
        };
        Finding::warning("UnsupportedAnnotation", "is not honoured").fix(fix)
    }
}

fn snippet_guards(snippet: &str) -> bool {
    let mut words = snippet.split(|c: char| c.is_whitespace() || ";{}\"'".contains(c));
    words.any(|word| {
        GUARD_DIRECTIVES.contains(&word)
            || word.starts_with("auth_")
            || word.starts_with("modsecurity")
            || word.contains("_by_lua")
    })
}
