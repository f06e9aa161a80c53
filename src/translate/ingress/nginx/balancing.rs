//! Which pod, or which of a primary and its canary, gets a request.

use std::sync::Arc;

use http::HeaderName;

use super::builder::Builder;
use crate::api::{Finding, Kind, Quoted};
use crate::model::{
    Affinity, AffinitySource, Filter, Name, Search, Selection, SplitPreference, Template, Test,
    Variable,
};
use crate::translate::annotations::memo::Memo;
use crate::translate::annotations::{values, variables};
use crate::translate::core::paths::REGEX_SYNTAX;
use crate::translate::ingress::hosts::Canary;
use crate::translate::policy::affinity::{affinity_salt, is_cookie_attribute};

/// These browsers reject a cookie with `SameSite=None`, or treat it as `Strict`.
const SAME_SITE_INCOMPATIBLE: &str = r"Chrom(e|ium)/(5[1-9]|6[0-6])\.|CPU (iPhone )?OS 12_|Mac OS X 10_14.*Version/.*Safari/|UCBrowser/";
const LEAST_TOTAL: u32 = 100;
/// Each rule has its own copy of the cookie's attributes, and browsers ignore a longer attribute.
const MAX_COOKIE_PART: usize = 1024;

/// What is the same for all of an Ingress's rules.
#[derive(Clone)]
pub(super) enum Balancing {
    Cookie(Arc<Cookie>),
    Hash(Option<Filter>),
}

pub(super) struct Cookie {
    name: Name,
    domain: Option<Name>,
    path: Option<Name>,
    /// The browsers that get the cookie without `SameSite`.
    incompatible: Option<Search>,
}

impl Builder<'_> {
    /// Returns the load-balancing filters for a rule with this path and Service.
    pub(super) fn balancing(
        &mut self,
        path: &str,
        service: &Name,
        memo: &Memo<Balancing>,
    ) -> Vec<Filter> {
        match self.memoized(memo, (), Self::read_balancing) {
            Balancing::Cookie(cookie) => self.affinity(&cookie, path, service),
            Balancing::Hash(filter) => Vec::from_iter(filter),
        }
    }

    fn read_balancing(&mut self) -> Balancing {
        let annotations = self.annotations;
        let subset_size = match annotations.is_on("upstream-hash-by-subset") {
            true => annotations
                .count("upstream-hash-by-subset-size")
                .unwrap_or(3) as u8,
            false => 1,
        };
        match self.annotations.has("affinity") {
            true => Balancing::Cookie(self.cookie().into()),
            false => Balancing::Hash(
                self.optional_template("upstream-hash-by")
                    .map(|key| Filter::Select(Selection::Hash(key, subset_size))),
            ),
        }
    }

    fn cookie(&mut self) -> Cookie {
        let annotations = self.annotations;
        self.note_difference(
            "affinity",
            "nginx's cookies are not read, so each client is given a pod afresh at the switch",
            "",
        );
        let mut part = |setting, is_valid: fn(&str) -> bool| {
            let text = annotations.text(setting)?;
            let is_valid = text.len() <= MAX_COOKIE_PART && is_valid(text);
            if !is_valid {
                let message = format!("{} cannot be in a cookie", Quoted(text));
                self.warn(setting, message, "correct it");
            }
            is_valid.then(|| Name::from(text))
        };

        let is_token = |text: &str| HeaderName::try_from(text).is_ok();
        let is_conditional = annotations.is_on("session-cookie-conditional-samesite-none")
            && annotations.is("session-cookie-samesite", "None");
        let browsers = || values::search(SAME_SITE_INCOMPATIBLE, crate::model::MAX_REGEX_SIZE).ok();
        Cookie {
            name: part("session-cookie-name", is_token).unwrap_or_else(|| "INGRESSCOOKIE".into()),
            domain: part("session-cookie-domain", is_cookie_attribute),
            path: part("session-cookie-path", is_cookie_attribute),
            incompatible: is_conditional.then(browsers).flatten(),
        }
    }

    fn affinity(&self, cookie: &Cookie, path: &str, service: &Name) -> Vec<Filter> {
        let annotations = self.annotations;
        let own_path = Some(path).filter(|path| {
            path.starts_with('/') && is_cookie_attribute(path) && !path.contains(REGEX_SYNTAX)
        });
        let path = cookie.path.as_deref().or(own_path);
        let is_secure = annotations.is_on("session-cookie-secure");
        let attributes = [
            ("; Max-Age=", annotations.text("session-cookie-max-age")),
            ("; Domain=", cookie.domain.as_deref()),
            ("; Path=", path.or(Some("/"))),
            ("; Secure", is_secure.then_some("")),
            ("; HttpOnly", Some("")),
        ];
        let attributes: String = attributes
            .into_iter()
            .filter_map(|(start, value)| Some([start, value?].concat()))
            .collect();
        // The cookie is keyed by Service, so that every rule for the Service reads the same cookie.
        let service = self.owner.sibling(Kind::Service, service);
        let found = self.inputs.services.get(&service);
        let salt = affinity_salt(&service, found.and_then(|found| found.meta.uid.as_deref()));
        let session_affinity = |same_site: Option<&str>| {
            let same_site = same_site.map_or(String::new(), |mode| format!("; SameSite={mode}"));
            let attributes = format!("{attributes}{same_site}").into();
            let expires_after = annotations
                .positive("session-cookie-expires")
                .map(|seconds| std::time::Duration::from_secs(seconds.into()));
            let source = AffinitySource::Cookie {
                name: cookie.name.clone(),
                attributes,
                expires_after,
            };
            Filter::Select(Selection::Affinity(Arc::new(Affinity {
                source,
                salt,
                lifetime: None,
                idle_timeout: None,
            })))
        };
        let mut filters = vec![session_affinity(
            annotations.text("session-cookie-samesite"),
        )];
        filters.extend(cookie.incompatible.clone().map(|browsers| {
            let (agent, test) = (variables::header("user-agent"), Test::Matches(browsers));
            Filter::when(agent, test, vec![session_affinity(None)])
        }));
        filters
    }

    /// The label and the access controls are left for each rule to fill in.
    pub(super) fn canary(&mut self) -> Canary {
        let annotations = self.annotations;
        let prefer = |subject: &Template, test, share| {
            let prefer = Filter::Select(Selection::Backend(SplitPreference::Prefer(share)));
            Filter::when(subject.clone(), test, vec![prefer])
        };
        let by_words = |subject: &Template| {
            vec![
                prefer(subject, Test::is("always"), 1),
                prefer(subject, Test::is("never"), 0),
            ]
        };
        let mut selectors = vec![Filter::Select(Selection::Backend(
            SplitPreference::SkipEmpty,
        ))];
        if let Some(text) = annotations.text("canary-by-header") {
            let header = variables::header_name(text)
                .map(|name| Template::from(Variable::OriginalHeader(name)));
            let pattern = annotations
                .text("canary-by-header-pattern")
                .map(|pcre| self.search(&values::pattern(pcre, false)));
            match (header, annotations.text("canary-by-header-value"), pattern) {
                (None, ..) => self.warn("canary-by-header", "is not a header's name", "correct it"),
                (Some(header), Some(value), _) => {
                    selectors.push(prefer(&header, Test::is(value), 1))
                }
                (Some(header), None, Some(Ok(search))) => {
                    let then = vec![prefer(&header, Test::Matches(search), 1)];
                    selectors.push(Filter::unless(header, Test::is(""), then));
                }
                (Some(_), None, Some(Err(error))) => {
                    self.warn("canary-by-header-pattern", error, "correct it")
                }
                (Some(header), None, None) => selectors.extend(by_words(&header)),
            }
        }
        if let Some(name) = annotations.text("canary-by-cookie") {
            selectors.extend(by_words(&Variable::Cookie(name.into()).into()));
        }
        let total = annotations
            .count("canary-weight-total")
            .unwrap_or(0)
            .max(LEAST_TOTAL);
        let weight = annotations.count("canary-weight").unwrap_or(0).min(total);
        let orphaned = match self.inputs.assumes_missing_objects() {
            true => Finding::note(
                "PrimaryAssumed",
                "its primary was not supplied and is assumed to exist",
            )
            .fix("add it to have it checked"),
            false => Finding::error(
                "PrimaryNotFound",
                "no other Ingress has this host and path, so the canary gets no requests",
            )
            .fix("create the primary, or correct the path"),
        };
        Canary {
            weights: [total - weight, weight],
            selectors,
            is_sticky: !annotations.is("affinity-canary-behavior", "legacy"),
            label: Name::default(),
            access_controls: Vec::new(),
            orphaned,
        }
    }
}
