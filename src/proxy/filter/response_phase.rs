//! Applies a rule's filters to the response headers.

use std::cell::LazyCell;

use http::HeaderMap;
use http::header::{CONTENT_TYPE, Entry, SET_COOKIE};

use crate::model::{ApplyWhen, Filter, HeaderEdit, IssueWhen};
use crate::proxy::context::affinity::ClientTls;
use crate::proxy::context::filter_state::FilterState;
use crate::proxy::context::variables::{MAX_TEXT, Variables};
use crate::proxy::filter::{body, headers};
use crate::proxy::oidc::CookieJar;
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

/// Whoever sets the sign-in cookies could swap a user's session for another.
pub(crate) fn remove_reserved_cookies(filter_state: &FilterState, response: &mut ResponseHead) {
    if filter_state.reserves_oidc_cookies {
        CookieJar::remove_from_response(&mut response.headers);
    }
}

fn session_renewal(
    filter_state: &FilterState,
    variables: Variables<'_>,
    source: ResponseSource,
) -> Option<HeaderEdit> {
    let (session, context) = (filter_state.session.as_ref()?, variables.context);
    let is_due = source == ResponseSource::Backend
        || session.affinity.issue_when == IssueWhen::AfterAnyAttempt;
    let tls = ClientTls {
        to_first_proxy: context.client_info.used_tls,
        to_this_proxy: variables.client.is_tls(),
    };
    session.renewal(context.endpoint.as_ref().filter(|_| is_due)?, tls)
}

/// Adds the headers of a response that redirected to this response. The later type is the true one.
#[cold]
pub(crate) fn prepend(earlier: &HeaderMap, headers: &mut HeaderMap) {
    for name in earlier.keys() {
        if name == CONTENT_TYPE && headers.contains_key(name) {
            continue;
        }
        let both = earlier.get_all(name).iter().chain(headers.get_all(name));
        let values = Vec::from_iter(both.cloned());
        headers.remove(name);
        // A map is full only with tens of thousands of fields.
        (values.into_iter()).for_each(|value| drop(headers.try_append(name, value)));
    }
}

/// The last route's filters come first.
fn edit(
    filter_state: &FilterState,
    variables: Variables<'_>,
    source: ResponseSource,
    response: &mut ResponseHead,
) {
    let status = response.status.as_u16();
    let is_due = |apply_when| match apply_when {
        ApplyWhen::Always => true,
        ApplyWhen::NoFailure => source != ResponseSource::Failure,
        ApplyWhen::OverTls => variables.client.is_tls(),
        ApplyWhen::Success => matches!(status, 200 | 201 | 204 | 206 | 301..=304 | 307 | 308),
        ApplyWhen::DirectResponse => source == ResponseSource::Rule,
        ApplyWhen::NoDirectSuccess => source != ResponseSource::Rule || status >= 300,
        ApplyWhen::FromBackend => source == ResponseSource::Backend,
    };
    let routes = filter_state.response_filter_routes.iter().rev();
    let of_routes = (routes.flat_map(|route| route.filters())).flat_map(Filter::response_edits);
    let renewal = session_renewal(filter_state, variables, source);
    let all = of_routes.chain(&filter_state.response_edits);
    let highest = LazyCell::new(|| all.clone().map(|one| one.precedence).max());
    let due = all.clone().filter(|one| {
        is_due(one.apply_when) && (one.precedence == 0 || Some(one.precedence) == *highest)
    });
    // These come first, so that an edit can remove them.
    if let Some(carried) = &filter_state.carried_headers {
        prepend(carried, &mut response.headers);
    }
    if let Some(rate_limit) = &filter_state.rate_limit {
        rate_limit.add_to(&mut response.headers);
    }
    let mut room = MAX_TEXT;
    for edit in due.map(|one| &one.edit) {
        headers::edit_response(edit, &mut response.headers, variables, &mut room);
    }
    if let Some((edit, session)) = renewal.zip(filter_state.session.as_ref()) {
        let later = match response.headers.try_entry(SET_COOKIE) {
            Ok(Entry::Occupied(cookies))
                if session.affinity.issue_when == IssueWhen::AfterAnyAttempt =>
            {
                cookies.remove_entry_mult().1.collect()
            }
            _ => Vec::new(),
        };
        headers::edit_response(&edit, &mut response.headers, variables, &mut room);
        for cookie in later {
            _ = response.headers.try_append(SET_COOKIE, cookie);
        }
    }
    remove_reserved_cookies(filter_state, response);
    for edit in &filter_state.final_response_edits {
        headers::edit_response(edit, &mut response.headers, variables, &mut room);
    }
    if let Some(settings) = &filter_state.compressible
        && source == ResponseSource::Backend
    {
        body::compress::add_vary_if_suitable(settings, response);
    }
}
