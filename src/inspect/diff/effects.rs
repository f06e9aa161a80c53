//! The filters of a share, without what differs only in wording.

use std::sync::Arc;

use http::HeaderValue;

use super::outcome::{Ending, Share};
use crate::model::{
    ApplyWhen, Auth, Branch, ExtAuthz, Filter, HeaderEdit, Limit, Networks, ResponseHeaderEdit,
    Rewrite, Search, Segment, Template, Value, Variable,
};

#[derive(PartialEq)]
pub(super) struct Effects<'a> {
    pub filters: Vec<Filter>,
    /// Empty unless something reads a capture group.
    pub captures: Vec<&'a Search>,
}

impl<'a> Effects<'a> {
    pub(super) fn of(share: &Share<'a>) -> Self {
        let mut filters = Vec::new();
        (share.filters.iter()).for_each(|filter| normalise(filter, &mut filters));
        filters.retain(|filter| match filter {
            Filter::ResponseHeader(one) => share.has_tls || one.apply_when != ApplyWhen::OverTls,
            _ => true,
        });
        if !matches!(share.ending, Ending::Forward(_) | Ending::MatchAgain) {
            let is_seen_by_client = |filter: &Filter| {
                let edits_response = matches!(filter, Filter::ResponseHeader(_) | Filter::Cors(_));
                filter.controls_access()
                    || (share.ending.is_served() && (edits_response || filter.is_rewrite()))
            };
            filters.retain(is_seen_by_client);
        }
        // Edits of different headers give the same result in any order.
        filters.sort_by_cached_key(|filter| match filter {
            Filter::RequestHeader(edit) => Some((0, edit.name().to_string())),
            Filter::ResponseHeader(one) => Some((1, one.edit.name().to_string())),
            Filter::Rewrite(Rewrite::Host(_)) => Some((2, String::new())),
            Filter::KeyedRateLimits(limits) => Some((3, format!("{limits:?}"))),
            _ => None,
        });
        let has_groups = filters.iter().any(reads_groups)
            || matches!(share.ending, Ending::Direct(response)
                if response.location.iter().chain([&response.body]).any(has_group));
        let captures = share.captures.iter().copied().filter(|_| has_groups);
        Self {
            filters,
            captures: captures.collect(),
        }
    }

    pub(super) fn missing_from(&self, other: &Self) -> Vec<&Filter> {
        Vec::from_iter((self.filters.iter()).filter(|own| !other.filters.contains(own)))
    }
}

/// Removes the names of objects and counters, and gives each header edit one form.
fn normalise(filter: &Filter, all: &mut Vec<Filter>) {
    let response_edit = |one: &ResponseHeaderEdit| {
        Filter::ResponseHeader(Arc::new(ResponseHeaderEdit {
            edit: with_literal(&one.edit),
            ..one.clone()
        }))
    };
    match filter {
        Filter::Label(_) | Filter::SkipAccessLog => {}
        Filter::RequestHeader(edit) => all.push(Filter::RequestHeader(with_literal(edit))),
        Filter::ResponseHeader(one) => all.push(response_edit(one)),
        Filter::ResponseHeaders(edits) | Filter::LateResponseHeaders(edits) => {
            all.extend(edits.iter().map(response_edit));
        }
        Filter::Rewrite(Rewrite::Host(host)) => {
            all.push(Filter::Rewrite(Rewrite::Host(literal(host))));
        }
        // `access` compares the networks of the next two filters.
        Filter::Authenticate(auth) => all.push(Filter::Authenticate(Arc::new(Auth {
            satisfy_any: auth.satisfy_any.as_ref().map(|_| Arc::default()),
            ..Auth::clone(auth)
        }))),
        Filter::RateLimit(limit) => all.push(Filter::RateLimit(Arc::new(Limit {
            counter_key: 0,
            exempt: Networks::default(),
            ..Limit::clone(limit)
        }))),
        Filter::KeyedRateLimits(limits) => all.extend(limits.iter().map(|limit| {
            let mut limit = limit.clone();
            (limit.bucket.id, limit.bucket.tenant) = (0, 0);
            Filter::KeyedRateLimits(vec![limit].into())
        })),
        Filter::ExtAuthz(call) => {
            let call = ExtAuthz {
                owner: None,
                ..ExtAuthz::clone(call)
            };
            all.push(Filter::ExtAuthz(call.into()));
        }
        Filter::When(branch) => {
            let mut then = Vec::new();
            (branch.then.iter()).for_each(|one| normalise(one, &mut then));
            let branch = Branch {
                then,
                ..Branch::clone(branch)
            };
            all.push(Filter::When(branch.into()));
        }
        other => all.push(other.clone()),
    }
}

fn with_literal(edit: &HeaderEdit) -> HeaderEdit {
    match edit {
        HeaderEdit::Set(name, Value::Template(text)) if text.segments().is_empty() => {
            HeaderEdit::Remove(name.clone())
        }
        HeaderEdit::Set(name, value) => HeaderEdit::Set(name.clone(), literal(value)),
        HeaderEdit::Append(name, value) => HeaderEdit::Append(name.clone(), literal(value)),
        other => other.clone(),
    }
}

fn literal(value: &Value) -> Value {
    let Value::Template(template) = value else {
        return value.clone();
    };
    let text = template.constant().filter(|text| !text.is_empty());
    let text = text.and_then(|text| HeaderValue::try_from(text).ok());
    text.map_or_else(|| value.clone(), Value::Literal)
}

fn reads_groups(filter: &Filter) -> bool {
    let value_has_group = |value: &Value| matches!(value, Value::Template(text) if has_group(text));
    match filter {
        Filter::Rewrite(Rewrite::Target(text)) | Filter::SetVariable(_, text) => has_group(text),
        Filter::Rewrite(Rewrite::Host(value)) => value_has_group(value),
        Filter::RequestHeader(edit) => edit.value().is_some_and(value_has_group),
        Filter::ResponseHeader(one) => one.edit.value().is_some_and(value_has_group),
        Filter::Authenticate(auth) => auth.call.is_some() || auth.sign_in.is_some(),
        Filter::When(_) | Filter::Mirror(_) | Filter::Select(_) => true,
        _ => false,
    }
}

fn has_group(template: &Template) -> bool {
    let is_group = |one: &Segment| matches!(one, Segment::Variable(Variable::Group(_), _));
    template.segments().iter().any(is_group)
}
