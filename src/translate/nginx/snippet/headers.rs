//! The directives that edit headers.

use http::HeaderName;
use http::header::CONTENT_TYPE;

use super::{Compiler, Fault, Script};
use crate::api::Quoted;
use crate::model::{Fact, Filter, HeaderChange, HeaderEdit, Occasion, Template};
use crate::translate::nginx::variables;

pub(super) const NAMES: [&str; 10] = [
    "add_header",
    "default_type",
    "grpc_hide_header",
    "grpc_set_header",
    "more_clear_headers",
    "more_clear_input_headers",
    "more_set_headers",
    "more_set_input_headers",
    "proxy_hide_header",
    "proxy_set_header",
];

/// nginx hides, then sets, then adds.
pub(super) fn sort(replies: &mut [Filter]) {
    replies.sort_by_key(|filter| match filter {
        Filter::Amend(one) if one.occasion == Occasion::FromBackend => 0,
        Filter::Amend(one) if matches!(one.change, HeaderChange::Set(_)) => 1,
        _ => 2,
    });
}

impl Compiler<'_, '_> {
    pub(super) fn header(
        &mut self,
        name: &str,
        words: &[&str],
        is_outer: bool,
        script: &mut Script,
    ) -> Result<(), Fault> {
        let set = |name, value, occasion| Filter::amend(name, HeaderChange::Set(value), occasion);
        match (name, words) {
            // Each of ingress-nginx's locations sets headers of its own, and so inherits none.
            ("proxy_set_header" | "grpc_set_header", [_, _]) if is_outer => {
                return Err(Fault::Needless);
            }
            ("proxy_set_header" | "grpc_set_header", [name, value]) => {
                return self.tell(name, value, &mut script.requests);
            }
            ("add_header", [name, value, rest @ ..]) if matches!(rest, [] | ["always"]) => {
                let occasion = if rest.is_empty() {
                    Occasion::Success
                } else {
                    Occasion::Always
                };
                script.replies.push(Filter::amend(
                    editable(name)?,
                    HeaderChange::Append(self.for_reply(value)?),
                    occasion,
                ));
            }
            ("proxy_hide_header" | "grpc_hide_header", [name]) => {
                script.replies.push(set(
                    editable(name)?,
                    Template::default(),
                    Occasion::FromBackend,
                ));
            }
            ("default_type", [kind]) => {
                script
                    .replies
                    .push(set(CONTENT_TYPE, Template::from(*kind), Occasion::Answer))
            }
            (_, [option, ..]) if option.starts_with('-') && name.contains("input") => {
                return Err(Fault::Refused(
                    "its options are not supported".to_owned(),
                    "leave them out",
                ));
            }
            (_, [option, ..]) if option.starts_with('-') => {
                return Err(Fault::Lacking(
                    "its options are not supported".to_owned(),
                    "leave them out",
                ));
            }
            (_, [_, ..]) if name.starts_with("more_") => {
                for word in words {
                    let (header, value) = word.split_once(':').unwrap_or((word, ""));
                    let value = if name.starts_with("more_clear") {
                        ""
                    } else {
                        value.trim()
                    };
                    match name.contains("input") {
                        true => self.tell(header.trim(), value, &mut script.inputs)?,
                        false => script.replies.push(set(
                            editable(header.trim())?,
                            self.for_reply(value)?,
                            Occasion::Always,
                        )),
                    }
                }
            }
            _ => return Err(Fault::malformed("it has the wrong number of words")),
        }
        Ok(())
    }

    fn tell(&mut self, name: &str, value: &str, filters: &mut Vec<Filter>) -> Result<(), Fault> {
        if name.eq_ignore_ascii_case("host") {
            filters.push(Filter::TellHost(self.template(value)?));
            return Ok(());
        }
        // The backend may trust the header, so the client's own goes whatever becomes of ours.
        let name = match editable(name) {
            Err(Fault::Lacking(cause, fix)) => return Err(Fault::Refused(cause, fix)),
            other => other?,
        };
        let value = self.builder.template(value);
        filters.push(Filter::Tell(name, value.clone().unwrap_or_default()));
        value.map(drop).map_err(|fault| {
            Fault::Lacking(format!("{fault}, so the header is removed"), variables::FIX)
        })
    }

    fn for_reply(&mut self, text: &str) -> Result<Template, Fault> {
        let template = variables::parse(text, |name| {
            match name
                .strip_prefix("upstream_http_")
                .or(name.strip_prefix("sent_http_"))
            {
                Some(header) => Some(Fact::ReplyHeader(variables::header_name(header)?).into()),
                None if name == "upstream_addr" => variables::of_logs(name),
                None => self.builder.template(&format!("${{{name}}}")).ok(),
            }
        });
        template.map_err(|fault| Fault::Lacking(fault, variables::FIX))
    }
}

/// Those that belong to one hop are ours to write.
fn editable(name: &str) -> Result<HeaderName, Fault> {
    match (HeaderEdit::field(name, ""), HeaderName::try_from(name)) {
        (Some((name, _)), _) if !name.as_str().contains('*') => Ok(name),
        (None, Ok(_)) => Err(Fault::Needless),
        _ => Err(Fault::Lacking(
            format!("{} is not one header's name", Quoted(name)),
            "name each header",
        )),
    }
}
