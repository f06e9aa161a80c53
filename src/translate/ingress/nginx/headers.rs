//! CORS, and the other annotations that edit response headers.

use http::header::*;
use http::{HeaderName, StatusCode};

use super::builder::{Builder, Header};
use crate::api::{Finding, Quoted};
use crate::model::{ApplyWhen, Filter, HeaderEdit, Pattern, Template, Test, Value, Variable};
use crate::translate::annotations::{values, variables};

const METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
const HEADERS: &str = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization";
const MAX_AGE: &str = "1728000";

pub(super) fn set(name: HeaderName, value: impl Into<Template>) -> Filter {
    HeaderEdit::Set(name, Value::Template(value.into())).on_response(ApplyWhen::Always)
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
            Vec::from_iter(annotations.text_or(name, default).split_whitespace()).join(" ")
        };
        let origin = match allows_all {
            true => "*".into(),
            false => variables::header("origin"),
        };
        let mut filters = vec![set(ACCESS_CONTROL_ALLOW_ORIGIN, origin)];
        if !annotations.is_off("cors-allow-credentials") {
            filters.push(set(ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"));
        }
        for (header, name, default) in [
            (ACCESS_CONTROL_ALLOW_METHODS, "cors-allow-methods", METHODS),
            (ACCESS_CONTROL_ALLOW_HEADERS, "cors-allow-headers", HEADERS),
            (ACCESS_CONTROL_EXPOSE_HEADERS, "cors-expose-headers", ""),
            (ACCESS_CONTROL_MAX_AGE, "cors-max-age", MAX_AGE),
        ] {
            let value = words(name, default);
            filters.extend((!value.is_empty()).then(|| set(header, &*value)));
        }
        filters.push(Filter::when(
            Variable::Method,
            Test::is("OPTIONS"),
            vec![Filter::respond(StatusCode::NO_CONTENT)],
        ));
        if allows_all {
            return filters;
        }
        let patterns: Vec<_> = values::list(origins)
            .filter_map(|origin| self.origin_pattern(origin))
            .collect();
        let search = self.search(&format!("(?i)^(?:{})$", patterns.join("|")));
        let search = search
            .map_err(|_| self.warn("cors-allow-origin", "has too many origins", "use wildcards"))
            .ok();
        let allowed = search.filter(|_| !patterns.is_empty()).map(|search| {
            Filter::when(variables::header("origin"), Test::Matches(search), filters)
        });
        let vary = HeaderEdit::Append(VARY, Value::Template("Origin".into()))
            .on_response(ApplyWhen::Always);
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
            let message = format!("{} is not an origin, and is left out", Quoted(origin));
            let fix = "write an origin such as https://*.example.com, with no path";
            let finding = Finding::warning("InvalidAnnotation", message).fix(fix);
            self.report("cors-allow-origin", finding);
        }
        is_valid.then(|| regex::escape(origin).replace(r"\*", "[a-z0-9-]+"))
    }

    pub(super) fn custom_headers(&mut self) -> Vec<Filter> {
        let headers = self.headers_in("custom-headers");
        let allowed = &self.global.allowed_response_headers;
        for Header { name, .. } in headers.iter().filter(|one| !allowed.contains(&one.name)) {
            let fix = "add it to global-allowed-response-headers in the controller's ConfigMap";
            let message = format!("its header {name} is not allowed");
            self.refuse("custom-headers", message, fix);
        }
        headers
            .into_iter()
            .map(|header| set(header.name, header.literal))
            .collect()
    }

    /// `proxy-redirect-*` and `proxy-cookie-*`.
    pub(super) fn substitutions(&mut self) -> Vec<Filter> {
        let annotations = self.annotations;
        let on = |name| (annotations.text(name)).filter(|text| !matches!(*text, "off" | "default"));
        let mut all = Vec::new();
        if let Some((from, to)) = on("proxy-redirect-from").zip(on("proxy-redirect-to")) {
            for (header, before) in [(LOCATION, "^"), (REFRESH, "(?i:url=)")] {
                all.extend(self.substitution("proxy-redirect-from", header, before, from, "", to));
            }
        }
        for (name, before, after) in [
            ("proxy-cookie-domain", r"(?i);\s*domain=\.?", r"\s*(?:;|$)"),
            ("proxy-cookie-path", r"(?i:;\s*path=)", ""),
        ] {
            let Some(text) = on(name) else { continue };
            let Some((mut from, to)) = text.split_once(' ') else {
                let fix = "write what to replace, a space, and what to put there";
                self.warn(name, "is not two words", fix);
                continue;
            };
            if name == "proxy-cookie-domain" {
                from = from.trim_start_matches('.');
            }
            let to = to.trim().trim_matches('"');
            all.extend(self.substitution(name, SET_COOKIE, before, from, after, to));
        }
        all
    }

    /// `before` and `after` are regexes, and the text that they match is kept.
    fn substitution(
        &mut self,
        name: &str,
        header: HeaderName,
        before: &str,
        from: &str,
        after: &str,
        to: &str,
    ) -> Option<Filter> {
        let pattern = format!("({before})(?i:{})({after})", regex::escape(from));
        let pattern = Pattern::anywhere(&pattern, self.inputs.max_regex_size()).ok();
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
            .map_err(|error| self.warn(name, error, variables::FIX))
            .ok()?;
        let whole = Template::from(Variable::Group(1))
            .then(to)
            .then(Variable::Group(2));
        Some(HeaderEdit::Substitute(header, pattern, whole).on_response(ApplyWhen::FromBackend))
    }
}
