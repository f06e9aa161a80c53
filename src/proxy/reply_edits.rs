//! What a rule does to the head of its reply.

use http::{HeaderMap, HeaderValue};

use super::facts::{Facts, MAX_TEXT};
use super::marks::Marks;
use crate::model::{Amendment, Filter, HeaderChange, HeaderEdit, Occasion, Pattern, Template};
use crate::wire::ReplyHead;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Backend,
    Rule,
    Failure,
}

#[inline]
pub(super) fn apply(facts: Facts<'_>, author: Author, reply: &mut ReplyHead) {
    if let Some(marks) = &facts.record.marks {
        edit(marks, facts, author, reply);
    }
}

/// The last route's filters come first.
fn edit(marks: &Marks, facts: Facts<'_>, author: Author, reply: &mut ReplyHead) {
    let (record, status, headers) = (facts.record, reply.status.as_u16(), &mut reply.headers);
    let is_due = |occasion| match occasion {
        Occasion::Always => true,
        Occasion::OverTls => facts.client.is_tls(),
        Occasion::Success => matches!(status, 200 | 201 | 204 | 206 | 301..=304 | 307 | 308),
        Occasion::Answer => author == Author::Rule,
        Occasion::FromBackend => author == Author::Backend,
    };
    let mut room = MAX_TEXT;
    for filter in marks
        .replying
        .iter()
        .rev()
        .flat_map(|route| route.filters())
    {
        match filter {
            Filter::Reply(edit) if author != Author::Failure => edit.apply(headers),
            Filter::Amend(amendment) if is_due(amendment.occasion) => {
                amend(amendment, facts, headers, &mut room)
            }
            _ => {}
        }
    }
    for amendment in marks.amendments.iter().filter(|one| is_due(one.occasion)) {
        amend(amendment, facts, headers, &mut room);
    }
    let renewal = (marks.session.as_ref().zip(record.endpoint.as_ref()))
        .filter(|_| author == Author::Backend)
        .and_then(|(session, endpoint)| session.renewal(endpoint, record.sender.used_tls));
    let edits = marks
        .reply_edits
        .iter()
        .filter(|(_, occasion)| is_due(*occasion));
    for edit in edits.map(|(edit, _)| edit).chain(&renewal) {
        edit.apply(headers);
    }
}

/// `room` is for values that are made of the request. Constant ones are never left out.
fn amend(
    Amendment { name, change, .. }: &Amendment,
    facts: Facts<'_>,
    headers: &mut HeaderMap,
    room: &mut usize,
) {
    let facts = Facts {
        reply: Some(headers),
        ..facts
    };
    let mut value = |template: &Template| {
        let value = facts.header(template).ok()??;
        if template.has_gaps() {
            *room = room.checked_sub(value.len())?;
        }
        Some(value)
    };
    let (replaces, values): (_, Vec<_>) = match change {
        HeaderChange::Set(template) => (true, value(template).into_iter().collect()),
        HeaderChange::Append(template) => (false, value(template).into_iter().collect()),
        HeaderChange::Substitute(pattern, template) => {
            let new = |old: &HeaderValue| {
                substitute(old, pattern, template, facts).unwrap_or_else(|| old.clone())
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
    facts: Facts<'_>,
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
        facts.bytes_with(template, &groups).ok()?,
    );
    new.try_into().ok()
}
