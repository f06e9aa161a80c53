//! Asks an auth server about a request, by HTTP or by gRPC, and applies its decision.

mod check_request;
mod check_response;
mod plain_http;

use std::slice;

use bytes::Bytes;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::model::{ApplyWhen, ExtAuthz, ExtAuthzProtocol, HeaderEdit};
use crate::proxy::context::forwarded::remove_where;
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::{
    CallLimits, CallResponse, Decision, FilterContext, Wait, headers, interpretations, loops,
};
use crate::wire::{Frame, RequestHead, grpc_status};
use check_response::{Admission, AuthDecision, Denial};

/// The limit for a denial's body, and for a whole gRPC response.
const MAX_RESPONSE_SIZE: usize = 64 << 10;
/// Tells the server whether it has only the start of the body.
const PARTIAL_BODY: &str = "x-envoy-auth-partial-body";
const DENIED: Failure = Failure::Forbidden("the auth server refused it");

/// The headers that only the auth server may set are removed at once.
pub(crate) fn start<'a>(
    call: &'a ExtAuthz,
    ctx: &'a mut FilterContext<'_>,
) -> Result<Wait<'a>, Failure> {
    // The auth server has its own rules for paths, which the proxy cannot check. So the server and
    // the backend both get the normalised target, and it has no `..` that only one of them resolves.
    ctx.head.raw_target = None;
    interpretations::fix_path(ctx.head);
    if interpretations::has_parent_segment(ctx.head.path()) {
        return Err(Failure::AmbiguousPath);
    }
    let request = request(call, ctx);
    remove_trusted_headers(call, ctx);
    let decision = Box::pin(async move {
        let (head, body) = request?;
        let decision = ask(call, &head, body, ctx).await;
        if decision.is_err() {
            let server = ctx.subrequest_route(&call.backend);
            ctx.state().failed_auth_server = server.and_then(|server| server.service.clone());
        }
        match (decision, call.options.error_status) {
            (Ok(AuthDecision::Admit(admission)), _) => Ok(admit(*admission, ctx)),
            (Ok(AuthDecision::Deny(denial)), _) => Ok(deny(denial, ctx)),
            (Err(Failure::AuthFailed(cause)), Some(status)) => {
                Err(Failure::NoAuthDecision(status, cause))
            }
            (Err(Failure::AuthTimeout), Some(status)) => {
                Err(Failure::NoAuthDecision(status, "it did not answer in time"))
            }
            (Err(failure), _) => Err(failure),
        }
    });
    Ok(Wait {
        decision,
        on_timeout: Failure::AuthTimeout,
    })
}

/// The headers that an earlier check has set stay.
pub(crate) fn remove_trusted_headers(call: &ExtAuthz, ctx: &mut FilterContext<'_>) {
    let state = ctx.context.filter_state.as_deref();
    let set_by_proxy = state.map_or(&[][..], |state| &state.identity_headers);
    for name in call.trusted_headers.iter() {
        if !set_by_proxy.contains(name) {
            headers::remove_every_spelling(name, &mut ctx.head.headers);
        }
    }
}

fn request(call: &ExtAuthz, ctx: &FilterContext<'_>) -> Result<(RequestHead, Vec<Frame>), Failure> {
    let (mut body, mut is_partial) = (Bytes::new(), false);
    if call.max_body_size > 0 && ctx.head.has_body {
        let filters = ctx.variables().filter_state();
        let read = filters.and_then(|state| state.body_filters.as_ref()?.whole_body.as_ref());
        let read = read.ok_or(Failure::RuleRefused)?;
        body = read
            .data
            .slice(..read.data.len().min(call.max_body_size as usize));
        is_partial = read.is_partial || body.len() < read.data.len();
    }
    let is_partial = call.options.allows_partial_body.then_some(is_partial);
    let (mut head, body) = match &call.protocol {
        ExtAuthzProtocol::Http { path_prefix } => {
            plain_http::request(call, path_prefix, ctx.head, body, is_partial)
        }
        ExtAuthzProtocol::Grpc { authority } => {
            check_request::request(call, authority, ctx, body, is_partial)
        }
    };
    for (name, value) in &call.options.added_headers {
        drop(head.headers.try_insert(name, value.clone()));
    }
    // The auth server may be behind a rule of this proxy that calls the same auth server.
    let passes = slice::from_ref(&loops::CDN_LOOP);
    copy_headers(passes, &ctx.head.headers, &mut head.headers);
    loops::detect_loop(&mut head)?;
    Ok((head, body))
}

async fn ask(
    call: &ExtAuthz,
    head: &RequestHead,
    body: Vec<Frame>,
    ctx: &FilterContext<'_>,
) -> Result<AuthDecision, Failure> {
    let server = ctx.subrequest_route(&call.backend);
    let server = server.ok_or(Failure::RuleRefused)?;
    let limits = CallLimits {
        max_body_size: MAX_RESPONSE_SIZE,
        timeout: Some(call.timeout),
    };
    let address = ctx.context.client_info.address;
    let response = (ctx.subrequests.call(&server, address, head, body, limits)).await;
    if call.options.fails_open && is_outage(call, &response) {
        let mut admission = Box::<Admission>::default();
        let mark = call.options.failed_open_header.clone();
        (admission.request.set).extend(mark.map(|name| (name, HeaderValue::from_static("true"))));
        return Ok(AuthDecision::Admit(admission));
    }
    let response = response.map_err(|failure| match failure {
        Failure::ResponseTimeout => Failure::AuthTimeout,
        other => Failure::AuthFailed(other.describe(&ctx.client.listener().http_options).1),
    })?;
    match call.protocol {
        ExtAuthzProtocol::Http { .. } => plain_http::decision(call, response),
        ExtAuthzProtocol::Grpc { .. } => grpc_decision(response).map_err(Failure::AuthFailed),
    }
}

/// A response that cannot be read is no outage, because it may be a denial.
fn is_outage(call: &ExtAuthz, response: &Result<CallResponse, Failure>) -> bool {
    match (response, &call.protocol) {
        (Err(failure), _) => !failure.is_local(),
        (Ok(response), ExtAuthzProtocol::Http { .. }) => response.head.status.is_server_error(),
        (Ok(response), ExtAuthzProtocol::Grpc { .. }) => {
            response.body.is_some() && grpc_status(&response.trailers) != Some(0)
        }
    }
}

fn grpc_decision(response: CallResponse) -> Result<AuthDecision, &'static str> {
    if response.head.status != StatusCode::OK || grpc_status(&response.trailers) != Some(0) {
        return Err("it answered with a gRPC error");
    }
    check_response::decode(response.body.ok_or("its response is too large")?)
}

fn admit(mut admission: Admission, ctx: &mut FilterContext<'_>) -> Decision {
    let (request, response) = (&mut admission.request, &mut admission.response);
    for edits in [request, response] {
        remove_where(&mut edits.set, is_reserved);
        remove_where(&mut edits.append, is_reserved);
    }
    let (request, headers) = (&admission.request, &mut ctx.head.headers);
    for name in request.set.keys() {
        headers::remove_every_spelling(name, headers);
    }
    for (name, value) in request.set.iter().chain(&request.append) {
        // A map is full only with tens of thousands of fields.
        drop(headers.try_append(name, value.clone()));
    }
    for name in &admission.removed_headers {
        headers::remove_every_spelling(name, headers);
    }
    edit_query(&admission, ctx);

    let (state, response) = (ctx.state(), &admission.response);
    let decided = request.set.keys().chain(&admission.removed_headers);
    state.identity_headers.extend(decided.cloned());
    // The backend's own cookies must stay.
    let replaced = response.set.keys().filter(|name| *name != SET_COOKIE);
    let added = (response.set.iter().chain(&response.append))
        .map(|(name, value)| HeaderEdit::Append(name.clone(), value.clone().into()));
    let edits = replaced.cloned().map(HeaderEdit::Remove).chain(added);
    (state.response_edits).extend(edits.map(|edit| edit.when(ApplyWhen::Always)));
    Decision::Continue
}

/// The other parameters keep their spelling.
fn edit_query(admission: &Admission, ctx: &mut FilterContext<'_>) {
    let (set, removed) = (&admission.set_parameters, &admission.removed_parameters);
    if set.is_empty() && removed.is_empty() {
        return;
    }
    let (path, query) = ctx.head.target.split_at(ctx.head.path().len());
    let is_edited = |pair: &str| {
        form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| {
            (set.iter().map(|(name, _)| name).chain(removed)).any(|edited| *edited == name)
        })
    };
    let pairs = query.get(1..).unwrap_or_default().split('&');
    // Some backends also split a query at `;`.
    let kept = pairs.filter(|pair| !pair.is_empty() && !pair.split(';').any(is_edited));
    let added = set.iter().filter(|(name, _)| !removed.contains(name));
    let query = form_urlencoded::Serializer::for_suffix(Vec::from_iter(kept).join("&"), 0)
        .extend_pairs(added)
        .finish();
    let target = format!("{path}{}{query}", if query.is_empty() { "" } else { "?" });
    let original = ctx.head.replace_target(target);
    ctx.state().target.get_or_insert(original);
}

fn deny(mut denial: Denial, ctx: &mut FilterContext<'_>) -> Decision {
    remove_where(&mut denial.headers, is_reserved);
    let failure = match denial.status {
        StatusCode::UNAUTHORIZED => Some(Failure::Unauthorized),
        StatusCode::FORBIDDEN => Some(DENIED),
        _ => None,
    };
    let options = &ctx.client.listener().http_options;
    ctx.context.outcome.failure = failure.map(|failure| failure.describe(options).1);
    let state = ctx.state();
    state.direct_response_headers = Some(denial.headers.into());
    state.direct_response_body = denial.body;
    Decision::Respond(denial.status)
}

/// `Host`, and the headers that frame a message or belong to one hop.
fn is_reserved(name: &HeaderName) -> bool {
    HeaderEdit::field(name.as_str(), "").is_none()
}

fn copy_headers(names: &[HeaderName], from: &HeaderMap, to: &mut HeaderMap) {
    for name in names.iter().filter(|name| !is_reserved(name)) {
        to.remove(name);
        for value in from.get_all(name) {
            drop(to.try_append(name, value.clone()));
        }
    }
}
