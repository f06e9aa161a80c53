//! Applies a rule's filters to the response headers.

use http::{HeaderMap, HeaderValue};

use crate::model::{
    ApplyWhen, Filter, HeaderChange, HeaderEdit, Pattern, ResponseHeaderEdit, Template,
};
use crate::proxy::context::filter_state::FilterState;
use crate::proxy::context::variables::{MAX_TEXT, Variables};
use crate::wire::ResponseHead;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResponseSource {
    Backend,
    Rule,
    Failure,
}

#[inline]
pub(crate) fn apply(variables: Variables<'_>, source: ResponseSource, response: &mut ResponseHead) {
    if let Some(filter_state) = &variables.context.filter_state {
        edit(filter_state, variables, source, response);
    }
}

/// The last route's filters come first.
fn edit(
    filter_state: &FilterState,
    variables: Variables<'_>,
    source: ResponseSource,
    response: &mut ResponseHead,
) {
    let (context, status, headers) = (
        variables.context,
        response.status.as_u16(),
        &mut response.headers,
    );
    let is_due = |apply_when| match apply_when {
        ApplyWhen::Always => true,
        ApplyWhen::OverTls => variables.client.is_tls(),
        ApplyWhen::Success => matches!(status, 200 | 201 | 204 | 206 | 301..=304 | 307 | 308),
        ApplyWhen::Answer => source == ResponseSource::Rule,
        ApplyWhen::FromBackend => source == ResponseSource::Backend,
    };
    let mut room = MAX_TEXT;
    for filter in filter_state
        .response_filter_routes
        .iter()
        .rev()
        .flat_map(|route| route.filters())
    {
        match filter {
            Filter::ResponseHeader(edit) if source != ResponseSource::Failure => {
                edit.apply(headers)
            }
            Filter::EditResponseHeader(response_edit) if is_due(response_edit.apply_when) => {
                edit_response_header(response_edit, variables, headers, &mut room)
            }
            _ => {}
        }
    }
    for response_edit in filter_state
        .branch_edits
        .iter()
        .filter(|one| is_due(one.apply_when))
    {
        edit_response_header(response_edit, variables, headers, &mut room);
    }
    let renewal = (filter_state.session.as_ref().zip(context.endpoint.as_ref()))
        .filter(|_| source == ResponseSource::Backend)
        .and_then(|(session, endpoint)| session.renewal(endpoint, context.client_info.used_tls));
    let edits = filter_state
        .response_edits
        .iter()
        .filter(|(_, apply_when)| is_due(*apply_when));
    for edit in edits.map(|(edit, _)| edit).chain(&renewal) {
        edit.apply(headers);
    }
}

/// `room` limits the size of values that contain variables. Constant values are never left out.
fn edit_response_header(
    ResponseHeaderEdit { name, change, .. }: &ResponseHeaderEdit,
    variables: Variables<'_>,
    headers: &mut HeaderMap,
    room: &mut usize,
) {
    let variables = Variables {
        response: Some(headers),
        ..variables
    };
    let mut value = |template: &Template| {
        let value = variables.header(template).ok()??;
        if template.has_variables() {
            *room = room.checked_sub(value.len())?;
        }
        Some(value)
    };
    let (replaces, values): (_, Vec<_>) = match change {
        HeaderChange::Set(template) => (true, value(template).into_iter().collect()),
        HeaderChange::Append(template) => (false, value(template).into_iter().collect()),
        HeaderChange::Substitute(pattern, template) => {
            let new = |old: &HeaderValue| {
                substitute(old, pattern, template, variables).unwrap_or_else(|| old.clone())
            };
            (true, headers.get_all(name).iter().map(new).collect())
        }
    };
    if replaces {
        headers.remove(name);
    }
    for value in values {
        HeaderEdit::Append(name.clone(), value).apply(headers);
    }
}

fn substitute(
    value: &HeaderValue,
    pattern: &Pattern,
    template: &Template,
    variables: Variables<'_>,
) -> Option<HeaderValue> {
    let text = str::from_utf8(value.as_bytes()).ok()?;
    let found = pattern.captures(text)?;
    let groups: Vec<_> = found
        .iter()
        .map(|group| group.map_or("", |group| group.as_str()))
        .collect();
    let mut new = text.as_bytes().to_vec();
    new.splice(
        found.get(0)?.range(),
        variables.bytes_with(template, &groups).ok()?,
    );
    new.try_into().ok()
}
