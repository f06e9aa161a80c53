//! `request_headers_to_add` and the three related fields.

use http::{HeaderName, HeaderValue};

use super::format::{self, FormatContext};
use super::proto::Field;
use crate::model::{ApplyWhen, Filter, HeaderEdit, Value};

/// The header edits of one level: a weighted cluster, a route, a virtual host or a route
/// configuration.
#[derive(Clone, Default)]
pub(super) struct HeaderEdits {
    request: Vec<HeaderEdit>,
    response: Vec<HeaderEdit>,
}

impl HeaderEdits {
    pub(super) fn read(holder: &Field<'_>) -> Self {
        Self {
            request: one_way(holder, "request").collect(),
            response: one_way(holder, "response").collect(),
        }
    }

    pub(super) fn into_filters(self, when: ApplyWhen) -> impl Iterator<Item = Filter> {
        let response = (self.response.into_iter()).map(move |edit| edit.on_response(when));
        (self.request.into_iter().map(Filter::RequestHeader)).chain(response)
    }
}

pub(super) fn one_way(holder: &Field<'_>, side: &str) -> impl Iterator<Item = HeaderEdit> + use<> {
    let removals = holder.get(&format!("{side}_headers_to_remove")).items();
    let mut edits: Vec<_> = removals
        .iter()
        .filter_map(header_name)
        .map(HeaderEdit::Remove)
        .collect();
    let list = holder.get(&format!("{side}_headers_to_add"));
    let context = match side {
        "request" => FormatContext::RequestHeader,
        _ => FormatContext::ResponseHeader,
    };
    let items = list.items();
    let mut additions = Vec::from_iter(items.iter().filter_map(|item| addition(item, context)));
    // Envoy overwrites before it appends, and looks at what is absent before either.
    additions.sort_by_key(|edit| match edit {
        HeaderEdit::Set(..) => 1,
        HeaderEdit::Append(..) => 2,
        _ => 0,
    });
    // Envoy expands all values of a list before it sets any, and the proxy takes them in turn.
    for (index, edit) in additions.iter().enumerate() {
        if let Some(Value::Template(template)) = edit.value()
            && let Some(name) = (additions[..index].iter().map(HeaderEdit::name))
                .find(|name| format::reads_header(template, name, context))
        {
            list.refuse(&format!(
                "both sets and reads {name}, which is not supported"
            ));
        }
    }
    edits.extend(additions);
    edits.into_iter()
}

pub(super) fn header_name(field: &Field<'_>) -> Option<HeaderName> {
    let expected =
        "supported: it must be a header, and none that frames a message or belongs to one hop";
    field.parse(expected, |name| Some(HeaderEdit::field(name, "")?.0))
}

/// Reads headers for a request that the proxy makes itself.
pub(super) fn literal_headers(list: &Field<'_>) -> Vec<(HeaderName, HeaderValue)> {
    let literal = |item: &Field<'_>| {
        let edit = addition(item, FormatContext::RequestHeader)?;
        match edit.value()? {
            Value::Literal(value) => Some((edit.name().clone(), value.clone())),
            _ => item.refused("has a %COMMAND%, which is not supported here"),
        }
    };
    list.items().iter().filter_map(literal).collect()
}

fn addition(option: &Field<'_>, context: FormatContext) -> Option<HeaderEdit> {
    let actions = [
        "APPEND_IF_EXISTS_OR_ADD",
        "ADD_IF_ABSENT",
        "OVERWRITE_IF_EXISTS_OR_ADD",
    ];
    let edit = match option.one_of(&["append_action", "append"]) {
        Some(("append", flag)) if flag.flag() == Some(false) => HeaderEdit::Set,
        Some(("append_action", action)) => match action.choice(&actions) {
            Some("ADD_IF_ABSENT") => HeaderEdit::SetIfAbsent,
            Some("OVERWRITE_IF_EXISTS_OR_ADD") => HeaderEdit::Set,
            _ => HeaderEdit::Append,
        },
        _ => HeaderEdit::Append,
    };
    let keeps_empty = option.get("keep_empty_value").is_true();
    let header = option.required("header");
    let (name, field) = (header_name(&header.required("key")), header.get("value"));
    // The value may be a credential, so no error quotes it.
    let text = field.text().unwrap_or_default();
    let (name, value) = HeaderEdit::field(name?.as_str(), &text.replace("%%", "%"))
        .or_else(|| field.refused("is not a header's value"))?;
    if text.replace("%%", "").contains('%') {
        if keeps_empty {
            return field.refused("has a %COMMAND%, which keep_empty_value does not support");
        }
        return Some(edit(
            name,
            format::header_value(&field, text, context)?.into(),
        ));
    }
    (keeps_empty || !value.is_empty()).then(|| edit(name, value.into()))
}
