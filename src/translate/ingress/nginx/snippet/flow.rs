//! The directives that decide where a request goes.

use http::StatusCode;

use super::{Compiler, DirectiveError, HAS_STOPPED, Location, Snippet};
use crate::model::{
    DirectResponse, Filter, Name, PathEncoding, PathMatch, Rewrite, Template, Test, Variable,
};
use crate::translate::annotations::parser::is_url;
use crate::translate::annotations::snippet_syntax::Directive;
use crate::translate::annotations::{values, variables};
use crate::translate::core::paths::literal;

/// These variables control ingress-nginx's own Lua code.
const INTERNAL_STARTS: [&str; 6] = ["proxy_", "pass_", "service_", "limit_", "force_", "ssl_"];

/// The name in `$name`, unless it is one of nginx's own.
pub(super) fn settable(word: &str) -> Option<Name> {
    let name = word.strip_prefix('$')?.to_ascii_lowercase();
    let is_name = !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_internal = INTERNAL_STARTS.iter().any(|start| name.starts_with(start));
    (is_name && !is_internal && variables::request_variable(&name).is_none()).then(|| name.into())
}

fn variable(word: &str) -> Result<Name, DirectiveError> {
    settable(word).ok_or_else(|| {
        DirectiveError::Refused(
            "only a variable of the snippet's own can be set".to_owned(),
            "use another name",
        )
    })
}

impl Compiler<'_, '_> {
    pub(super) fn set(
        &mut self,
        name: &str,
        value: &str,
        script: &mut Snippet,
    ) -> Result<(), DirectiveError> {
        script.add_step(Filter::SetVariable(variable(name)?, self.template(value)?));
        Ok(())
    }

    pub(super) fn set_from_auth(
        &mut self,
        name: &str,
        value: &str,
        script: &mut Snippet,
    ) -> Result<(), DirectiveError> {
        let of_response = |name: &str| {
            variables::header_name(name.strip_prefix("upstream_http_")?)
                .map(|name| Variable::AuthHeader(name).into())
        };
        // Headers set from this variable are then empty, which removes the client's values.
        let value = variables::parse(value, of_response)
            .map_err(|error| DirectiveError::Unsupported(error, "use $upstream_http_NAME"))?;
        script
            .after_auth
            .push(Filter::SetVariable(variable(name)?, value));
        Ok(())
    }

    pub(super) fn branch(
        &mut self,
        words: &[&str],
        block: &[Directive],
        is_outer: bool,
        script: &mut Snippet,
    ) -> Result<(), DirectiveError> {
        let words = inside_parentheses(words)
            .ok_or_else(|| DirectiveError::malformed("its condition is not in parentheses"))?;
        let (subject, test, is_negated) = match words[..] {
            [subject] => (subject, Test::IsSet, false),
            [subject, operator @ ("=" | "!="), value] => {
                (subject, Test::Is(self.template(value)?), operator == "!=")
            }
            [subject, operator @ ("~" | "~*" | "!~" | "!~*"), pcre] => {
                let pattern = match self.template(subject)? == Variable::Path.into() {
                    true => values::uri_pattern(pcre, operator.ends_with('*')),
                    false => values::pattern(pcre, operator.ends_with('*')),
                };
                (subject, self.matches(&pattern)?, operator.starts_with('!'))
            }
            _ => ("", Test::IsSet, false),
        };
        if !subject.starts_with('$') {
            return Err(DirectiveError::Refused(
                "only a variable can be tested".to_owned(),
                "use =, != or a regex",
            ));
        }
        let subject = match self.template(subject)? {
            path if path == Variable::Path.into() => Variable::DecodedPath.into(),
            other => other,
        };
        let inner = self.inner(block, is_outer)?;
        let can_stop = inner.can_stop;
        let then = inner.into_filters();
        script.add_step(Filter::branch(subject, test, is_negated, then));
        script.can_stop |= can_stop;
        Ok(())
    }

    fn inner(&mut self, block: &[Directive], is_outer: bool) -> Result<Snippet, DirectiveError> {
        let inner = self.block(block, is_outer);
        match inner.locations.is_empty() && inner.after_auth.is_empty() {
            true => Ok(inner),
            false => Err(DirectiveError::malformed(
                "it holds a directive that cannot be in a block",
            )),
        }
    }

    /// As in nginx, the location has no backend. A request that it does not answer gets 404.
    pub(super) fn location(
        &mut self,
        words: &[&str],
        block: &[Directive],
        is_outer: bool,
        script: &mut Snippet,
    ) -> Result<(), DirectiveError> {
        let text = words.concat();
        let mut modifiers = ["=", "^~", "~*", "~"].into_iter();
        let modifier = modifiers.find(|sign| text.starts_with(sign)).unwrap_or("");
        let path = &text[modifier.len()..];
        if path.starts_with('@') {
            return Err(DirectiveError::Unsupported(
                "nothing leads to a named location".to_owned(),
                "remove it",
            ));
        }
        let (subject, pattern, path) = if modifier.starts_with('~') {
            let pattern = values::uri_pattern(path, modifier == "~*");
            let path = PathMatch::Regex(pattern.as_str().into(), PathEncoding::DecodedBytes);
            (Variable::DecodedPath, pattern, path)
        } else {
            let exact =
                literal(path, true).map_err(|_| DirectiveError::malformed("it names no path"))?;
            let start = format!("^{}", regex::escape(exact.text()));
            match modifier {
                "=" => (Variable::Path, start + "$", exact),
                _ => (
                    Variable::Path,
                    start,
                    PathMatch::StartsWith(exact.text().into()),
                ),
            }
        };
        let test = self.matches(&pattern)?;
        let was_refused = std::mem::take(&mut self.builder.is_refused);
        let inner = self.inner(block, false);
        let is_refused = std::mem::replace(&mut self.builder.is_refused, was_refused);
        let filters = match (inner?.into_filters(), is_refused) {
            (_, true) => vec![Filter::respond(StatusCode::SERVICE_UNAVAILABLE)],
            (own, false) => [own, vec![Filter::respond(StatusCode::NOT_FOUND)]].concat(),
        };
        let filter = Filter::when(subject, test, filters);
        if is_outer {
            script.locations.push(Location {
                path,
                outranks_regexes: modifier == "^~",
                filter,
            });
        } else {
            script.steps.insert(script.nested_locations, filter);
            script.nested_locations += 1;
        }
        Ok(())
    }

    pub(super) fn answer(
        &mut self,
        words: &[&str],
        script: &mut Snippet,
    ) -> Result<(), DirectiveError> {
        let (status, text) = match *words {
            [url] if is_url(url) => (Some(StatusCode::FOUND), url),
            [code] => (values::status(code), ""),
            [code, text] => (values::status(code), text),
            _ => (None, ""),
        };
        let status = status.ok_or_else(|| DirectiveError::malformed("it has no status"))?;
        let text = self.template(text)?;
        script.add_step(match status.as_u16() {
            444 => {
                self.builder.note_difference(
                    self.setting,
                    "return 444 answers 403, rather than closing the connection",
                    "",
                );
                Filter::respond(StatusCode::FORBIDDEN)
            }
            301..=303 | 307 | 308 => self.builder.redirect(status, text),
            _ => Filter::Respond(
                DirectResponse {
                    status,
                    location: None,
                    body: text,
                }
                .into(),
            ),
        });
        Ok(())
    }

    pub(super) fn rewrite(
        &mut self,
        words: &[&str],
        is_outer: bool,
        script: &mut Snippet,
    ) -> Result<(), DirectiveError> {
        let (pcre, replacement, flag) = match *words {
            [pcre, replacement] => (pcre, replacement, ""),
            [pcre, replacement, flag] => (pcre, replacement, flag),
            _ => {
                return Err(DirectiveError::malformed(
                    "it needs a regex and a replacement",
                ));
            }
        };
        let target = self
            .builder
            .replacement(replacement)
            .map_err(|error| DirectiveError::Refused(error, variables::FIX))?;
        let then = match flag {
            "permanent" => vec![self.builder.redirect(StatusCode::MOVED_PERMANENTLY, target)],
            _ if flag == "redirect" || is_url(replacement) => {
                vec![self.builder.redirect(StatusCode::FOUND, target)]
            }
            "break" if !is_outer => vec![
                Filter::Rewrite(Rewrite::Target(target)),
                Filter::SetVariable(HAS_STOPPED.into(), Template::from("1")),
            ],
            _ => {
                let fix =
                    "end it with permanent or redirect, or with break in a configuration-snippet";
                return Err(DirectiveError::Refused(
                    "nginx would match the request again".to_owned(),
                    fix,
                ));
            }
        };
        let can_stop = then.len() > 1;
        script.add_step(Filter::when(
            Variable::DecodedPath,
            self.matches(&values::across_lines(&values::path_pattern(pcre, false)))?,
            then,
        ));
        script.can_stop |= can_stop;
        Ok(())
    }
}

/// The parentheses may be words of their own, or parts of the first and the last.
fn inside_parentheses<'w>(words: &[&'w str]) -> Option<Vec<&'w str>> {
    let mut words = words.to_vec();
    *words.first_mut()? = words.first()?.strip_prefix('(')?;
    *words.last_mut()? = words.last()?.strip_suffix(')')?;
    words.pop_if(|last| last.is_empty());
    words.drain(..usize::from(words.first() == Some(&"")));
    Some(words)
}
