//! `proxy-redirect-*` and `proxy-cookie-*`, which edit a backend's `Location`, `Refresh` and cookies.

use http::HeaderName;
use http::header::{LOCATION, REFRESH, SET_COOKIE};

use crate::model::{ApplyWhen, Filter, HeaderEdit, Pattern, Template, Variable};
use crate::translate::annotations::variables;
use crate::translate::ingress::nginx::builder::Builder;

const FROM: &str = "proxy-redirect-from";
const DOMAIN: &str = "proxy-cookie-domain";
const PATH: &str = "proxy-cookie-path";

/// Where in a header the text is replaced. `before` and `after` are regexes for text that is kept.
struct HeaderPart {
    header: HeaderName,
    before: &'static str,
    after: &'static str,
    ignores_case: bool,
}

impl<'a> Builder<'a> {
    pub(in crate::translate::ingress::nginx) fn substitutions(&mut self) -> Vec<Filter> {
        let ignores_case = self.compat().is_none();
        let place = |header, before| HeaderPart {
            header,
            before,
            after: "",
            ignores_case,
        };
        let mut all = Vec::new();
        let (from, to) = (self.setting(FROM), self.setting("proxy-redirect-to"));
        if let Some((from, text)) = from.zip(to)
            && let Some(to) = self.new_text(FROM, text)
        {
            let is_made_absolute = text.starts_with('/')
                && self.compat().is_some()
                && !self.annotations.is_on("relative-redirects");
            let location = match is_made_absolute {
                true => self.origin(Variable::OriginalHostName).then(to.clone()),
                false => to.clone(),
            };
            all.extend(self.substitution(FROM, place(LOCATION, "^"), from, location));
            all.extend(self.substitution(FROM, place(REFRESH, "(?i:url=)"), from, to));
        }
        if let Some((from, to)) = self.pair(DOMAIN)
            && let Some(to) = self.new_text(
                DOMAIN,
                to.strip_prefix('.')
                    .filter(|_| self.compat().is_some())
                    .unwrap_or(to),
            )
        {
            let place = HeaderPart {
                header: SET_COOKIE,
                before: r"(?i:;\s*domain=\.?)",
                after: r"\s*(?:;|$)",
                ignores_case: true,
            };
            all.extend(self.substitution(DOMAIN, place, from.trim_start_matches('.'), to));
        }
        if let Some((from, to)) = self.pair(PATH)
            && let Some(to) = self.new_text(PATH, to)
        {
            all.extend(self.substitution(PATH, place(SET_COOKIE, r"(?i:;\s*path=)"), from, to));
        }
        all
    }

    fn setting(&self, name: &str) -> Option<&'a str> {
        (self.annotations.text(name)).filter(|text| !matches!(*text, "off" | "default"))
    }

    fn pair(&mut self, name: &str) -> Option<(&'a str, &'a str)> {
        let Some((from, to)) = self.setting(name)?.split_once(' ') else {
            let fix = "write what to replace, a space, and what to put there";
            self.warn(name, "is not two words", fix);
            return None;
        };
        Some((from, to.trim().trim_matches('"')))
    }

    fn new_text(&mut self, name: &str, text: &str) -> Option<Template> {
        let template = self.template(text);
        template
            .map_err(|error| self.warn(name, error, variables::FIX))
            .ok()
    }

    fn substitution(
        &mut self,
        name: &str,
        place: HeaderPart,
        from: &str,
        to: Template,
    ) -> Option<Filter> {
        let HeaderPart {
            header,
            before,
            after,
            ignores_case,
        } = place;
        let flags = if ignores_case { "i" } else { "" };
        let pattern = format!("({before})(?{flags}:{})({after})", regex::escape(from));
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
        let whole = Template::from(Variable::Group(1))
            .then(to)
            .then(Variable::Group(2));
        Some(HeaderEdit::Substitute(header, pattern, whole).on_response(ApplyWhen::FromBackend))
    }
}
