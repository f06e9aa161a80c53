//! `affinity: cookie` and the `session-cookie-*` annotations.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;

use crate::api::{Kind, Quoted};
use crate::model::{
    Action, Affinity, AffinitySource, Failover, Filter, IssueWhen, KeyTokens, MAX_REGEX_SIZE, Name,
    Search, Selection, Test,
};
use crate::translate::annotations::{values, variables};
use crate::translate::core::paths::REGEX_SYNTAX;
use crate::translate::ingress::nginx::builder::Builder;
use crate::translate::ingress::nginx::chain::IngressRuleInfo;
use crate::translate::policy::affinity::{affinity_salt, is_cookie_attribute};

/// These browsers reject a cookie with `SameSite=None`, or treat it as `Strict`.
const SAME_SITE_INCOMPATIBLE: &str = r"Chrom(e|ium)/(5[1-9]|6[0-6])\.|CPU (iPhone )?OS 12_|Mac OS X 10_14.*Version/.*Safari/|UCBrowser/";
/// The browsers that ingress-nginx takes to be such.
const SAME_SITE_INCOMPATIBLE_IN_NGINX: &str = r"Chrome/[4-6]|CPU iPhone OS 12|iPad; CPU OS 12|Macintosh.*Intel Mac OS X 10_14.*Gecko\) (Version|Safari)/";
/// Each rule has its own copy of the cookie's attributes, and browsers ignore a longer attribute.
const MAX_COOKIE_PART: usize = 1024;

pub(super) struct Cookie {
    name: Name,
    max_age: Option<i64>,
    expires_after: Option<Duration>,
    domain: Option<Name>,
    path: Option<Name>,
    is_secure: bool,
    same_site: Option<Name>,
    /// The browsers that get the cookie without `SameSite`.
    incompatible: Option<Search>,
    failover: Failover,
    is_persistent: bool,
}

impl Builder<'_> {
    pub(super) fn cookie(&mut self) -> Cookie {
        let (annotations, is_compatible) = (self.annotations, self.is_compatible());
        let message = match is_compatible {
            true => {
                "the cookie is set once after a retry, and not with an error page. nginx sets it for each attempt"
            }
            false => {
                "nginx's cookies are read only with --compat, so each client is given a pod afresh at the switch"
            }
        };
        self.note_difference("affinity", message, "");
        let is_name = |text: &str| HeaderName::try_from(text).is_ok();
        let is_same_site = |text: &str| !is_compatible || ["None", "Lax", "Strict"].contains(&text);
        let is_conditional = annotations.is_on("session-cookie-conditional-samesite-none")
            && annotations.is("session-cookie-samesite", "None");
        let browsers = match is_compatible {
            true => SAME_SITE_INCOMPATIBLE_IN_NGINX,
            false => SAME_SITE_INCOMPATIBLE,
        };
        Cookie {
            name: (self.cookie_part("session-cookie-name", is_name))
                .unwrap_or_else(|| "INGRESSCOOKIE".into()),
            max_age: self.cookie_seconds("session-cookie-max-age"),
            expires_after: (self.cookie_seconds("session-cookie-expires"))
                .filter(|&seconds| seconds > 0 || is_compatible)
                .map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0))),
            domain: self.cookie_part("session-cookie-domain", is_cookie_attribute),
            path: self.cookie_part("session-cookie-path", is_cookie_attribute),
            is_secure: annotations.is_on("session-cookie-secure"),
            same_site: self.cookie_part("session-cookie-samesite", is_same_site),
            incompatible: is_conditional
                .then(|| values::search(browsers, MAX_REGEX_SIZE).ok())
                .flatten(),
            failover: match annotations.flag("session-cookie-change-on-failure") {
                Some(true) => Failover::OnRetry,
                None if !is_compatible => Failover::WhenEjected,
                _ => Failover::Never,
            },
            is_persistent: annotations.text("affinity-mode") == Some("persistent"),
        }
    }

    fn cookie_part(&mut self, setting: &str, is_valid: impl Fn(&str) -> bool) -> Option<Name> {
        let text = self.annotations.text(setting)?;
        let is_valid = text.len() <= MAX_COOKIE_PART && is_valid(text);
        if !is_valid {
            let message = format!("{} cannot be in a cookie", Quoted(text));
            self.warn(setting, message, "correct it");
        }
        is_valid.then(|| Name::from(text))
    }

    fn cookie_seconds(&mut self, setting: &str) -> Option<i64> {
        let text = self.annotations.text(setting)?;
        let seconds = match text.strip_prefix('-') {
            Some(digits) => values::count(digits).map(|count| -i64::from(count)),
            None => values::count(text).map(i64::from),
        };
        if seconds.is_none() {
            let message = format!("{} is not valid", Quoted(text));
            self.warn(setting, message, "write whole seconds, with no unit");
        }
        seconds
    }

    pub(super) fn affinity(
        &self,
        cookie: &Cookie,
        written: &IngressRuleInfo<'_>,
        action: &Action,
    ) -> Vec<Filter> {
        let is_compatible = self.is_compatible();
        let own_path = Some(written.path).filter(|path| {
            path.starts_with('/')
                && is_cookie_attribute(path)
                && (is_compatible || !path.contains(REGEX_SYNTAX))
        });
        let max_age = cookie.max_age.map(|seconds| seconds.to_string());
        let attributes = [
            ("; Max-Age=", max_age.as_deref()),
            ("; Domain=", cookie.domain.as_deref()),
            ("; Path=", cookie.path.as_deref().or(own_path).or(Some("/"))),
            ("; Secure", cookie.is_secure.then_some("")),
            ("; HttpOnly", Some("")),
        ];
        let attributes: String = attributes
            .into_iter()
            .filter_map(|(start, value)| Some([start, value?].concat()))
            .collect();
        // The cookie is keyed by Service, so that every rule for the Service reads the same cookie.
        let service = self.owner.sibling(Kind::Service, &written.service);
        let found = self.inputs.services.get(&service);
        let salt = affinity_salt(&service, found.and_then(|found| found.meta.uid.as_deref()));
        let issue_when = match is_compatible {
            false => IssueWhen::FromBackend,
            true if self.annotations.has("affinity") && !written.is_default => {
                IssueWhen::AfterAnyAttempt
            }
            true => IssueWhen::Never,
        };
        let key_tokens = is_compatible.then(|| KeyTokens {
            is_digest: cookie.is_persistent,
            backends: Vec::from_iter(action.first_backend().map(|backend| {
                (
                    backend.service.clone(),
                    written.label(&self.owner.namespace),
                )
            })),
        });
        let session_affinity = |same_site: Option<&str>| {
            let same_site = same_site.map_or(String::new(), |mode| format!("; SameSite={mode}"));
            let source = AffinitySource::Cookie {
                name: cookie.name.clone(),
                attributes: format!("{attributes}{same_site}").into(),
                expires_after: cookie.expires_after,
                follows_forwarded_scheme: !is_compatible,
            };
            Filter::Select(Selection::Affinity(Arc::new(Affinity {
                source,
                salt,
                lifetime: None,
                idle_timeout: None,
                failover: cookie.failover,
                issue_when,
                key_tokens: key_tokens.clone(),
            })))
        };
        let mut filters = vec![session_affinity(cookie.same_site.as_deref())];
        filters.extend(cookie.incompatible.clone().map(|browsers| {
            let (agent, test) = (variables::header("user-agent"), Test::Matches(browsers));
            Filter::when(agent, test, vec![session_affinity(None)])
        }));
        filters
    }
}
