//! CORS, and the other annotations that edit response headers.

use http::header::*;
use http::{HeaderName, StatusCode};

use super::builder::Builder;
use crate::api::{Finding, Quoted};
use crate::model::{ApplyWhen, Filter, HeaderChange, Pattern, Template, Test, Variable};
use crate::translate::policy::annotations::{values, variables};

const METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
const HEADERS: &str = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization";
const MAX_AGE: &str = "1728000";

pub(super) fn set(name: HeaderName, value: impl Into<Template>) -> Filter {
    Filter::edit_response_header(name, HeaderChange::Set(value.into()), ApplyWhen::Always)
}

impl Builder<'_> {
    pub(super) fn cors(&mut self) -> Vec<Filter> {
        let annotations = self.annotations;
        if !annotations.is_on("enable-cors") {
            return Vec::new();
        }
        let origins = annotations.text("cors-allow-origin").unwrap_or("*");
        let allows_all = values::list(origins).any(|origin| origin == "*");
        let words = |name, default| {
            annotations
                .text(name)
                .unwrap_or(default)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        };
        let credentials = if annotations.flag("cors-allow-credentials") == Some(false) {
            ""
        } else {
            "true"
        };
        let fixed = [
            (ACCESS_CONTROL_ALLOW_CREDENTIALS, credentials.to_owned()),
            (
                ACCESS_CONTROL_ALLOW_METHODS,
                words("cors-allow-methods", METHODS),
            ),
            (
                ACCESS_CONTROL_ALLOW_HEADERS,
                words("cors-allow-headers", HEADERS),
            ),
            (
                ACCESS_CONTROL_EXPOSE_HEADERS,
                words("cors-expose-headers", ""),
            ),
            (ACCESS_CONTROL_MAX_AGE, words("cors-max-age", MAX_AGE)),
        ];
        let mut filters = vec![set(
            ACCESS_CONTROL_ALLOW_ORIGIN,
            if allows_all {
                "*".into()
            } else {
                variables::header("origin")
            },
        )];
        filters.extend(
            fixed
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| set(name, &*value)),
        );
        filters.push(Filter::when(
            Variable::Method,
            Test::is("OPTIONS"),
            vec![Filter::answer(StatusCode::NO_CONTENT)],
        ));
        if allows_all {
            return filters;
        }
        let patterns: Vec<_> = values::list(origins)
            .filter_map(|origin| self.origin_pattern(origin))
            .collect();
        let search = values::search(
            &format!("(?i)^(?:{})$", patterns.join("|")),
            self.max_regex_size(),
        );
        let search = search
            .map_err(|_| self.warn("cors-allow-origin", "has too many origins", "use wildcards"))
            .ok();
        let allowed = search.filter(|_| !patterns.is_empty()).map(|search| {
            Filter::when(variables::header("origin"), Test::Matches(search), filters)
        });
        let vary = Filter::edit_response_header(
            VARY,
            HeaderChange::Append("Origin".into()),
            ApplyWhen::Always,
        );
        [vary].into_iter().chain(allowed).collect()
    }

    fn origin_pattern(&mut self, origin: &str) -> Option<String> {
        let is_authority = |text: &str| {
            !text.is_empty()
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte))
        };
        let is_valid = origin == "null"
            || origin
                .split_once("://")
                .is_some_and(|(_, rest)| is_authority(rest.strip_prefix("*.").unwrap_or(rest)));
        if !is_valid {
            let finding = Finding::warning(
                "InvalidAnnotation",
                format!("{} is not an origin, and is left out", Quoted(origin)),
            );
            self.report(
                "cors-allow-origin",
                finding.fix("write an origin such as https://*.example.com, with no path"),
            );
        }
        is_valid.then(|| regex::escape(origin).replace(r"\*", "[a-z0-9-]+"))
    }

    pub(super) fn custom_headers(&mut self) -> Vec<Filter> {
        let (headers, allowed) = (
            self.headers_in("custom-headers"),
            &self.global.allowed_response_headers,
        );
        for (name, _) in headers.iter().filter(|(name, _)| !allowed.contains(name)) {
            let fix = "add it to global-allowed-response-headers in the controller's ConfigMap";
            self.refuse(
                "custom-headers",
                format_args!("its header {name} is not allowed"),
                fix,
            );
        }
        headers
            .into_iter()
            .map(|(name, value)| set(name, value))
            .collect()
    }

    /// `proxy-redirect-*` and `proxy-cookie-*`.
    pub(super) fn substitutions(&mut self) -> Vec<Filter> {
        let on = |name| {
            self.annotations
                .text(name)
                .filter(|text| !matches!(*text, "off" | "default"))
        };
        let (redirect, domain, path) = (
            on("proxy-redirect-from").zip(on("proxy-redirect-to")),
            on("proxy-cookie-domain"),
            on("proxy-cookie-path"),
        );
        let mut all = Vec::new();
        if let Some((from, to)) = redirect {
            all.extend(self.substitution("proxy-redirect-from", LOCATION, ["^", from, ""], to));
            all.extend(self.substitution(
                "proxy-redirect-from",
                REFRESH,
                [r"(?i:url=)", from, ""],
                to,
            ));
        }
        let cookies = [
            (
                "proxy-cookie-domain",
                domain,
                r"(?i);\s*domain=\.?",
                r"\s*(?:;|$)",
            ),
            ("proxy-cookie-path", path, r"(?i:;\s*path=)", ""),
        ];
        for (name, text, before, after) in cookies {
            match text.map(|text| text.split_once(' ')) {
                Some(Some((from, to))) => {
                    let from = if after.is_empty() {
                        from
                    } else {
                        from.trim_start_matches('.')
                    };
                    all.extend(self.substitution(
                        name,
                        SET_COOKIE,
                        [before, from, after],
                        to.trim().trim_matches('"'),
                    ));
                }
                Some(None) => self.warn(
                    name,
                    "is not two words",
                    "write what to replace, a space, and what to put there",
                ),
                None => {}
            }
        }
        all
    }

    /// The first and last of the three parts are regexes, and the text that they match is kept.
    fn substitution(
        &mut self,
        name: &str,
        header: HeaderName,
        [before, from, after]: [&str; 3],
        to: &str,
    ) -> Option<Filter> {
        let pattern = Pattern::anywhere(
            &format!("({before})(?i:{})({after})", regex::escape(from)),
            self.max_regex_size(),
        )
        .ok();
        let Some(pattern) = pattern.filter(|_| !from.starts_with('~') && !from.contains('$'))
        else {
            self.warn(
                name,
                "has a regex or a variable in what is to be replaced",
                "write plain text there",
            );
            return None;
        };
        let to = self
            .template(to)
            .map_err(|fault| self.warn(name, fault, variables::FIX))
            .ok()?;
        let whole = Template::from(Variable::Group(1))
            .then(to)
            .then(Variable::Group(2));
        Some(Filter::edit_response_header(
            header,
            HeaderChange::Substitute(pattern, whole),
            ApplyWhen::FromBackend,
        ))
    }
}
