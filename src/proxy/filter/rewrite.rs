//! Rewrites a request's URL, or builds the URL of a redirect. The filter state keeps the original
//! URL.

use http::HeaderValue;

use super::FilterContext;
use crate::model::{HostPort, Redirect, RedirectPort, Rewrite};
use crate::proxy::context::target;
use crate::proxy::context::variables::Variables;
use crate::proxy::error::failure::Failure;
use crate::wire::path_ambiguity;

pub(crate) fn apply(rewrite: &Rewrite, ctx: &mut FilterContext<'_>) -> Result<(), Failure> {
    let target = match rewrite {
        Rewrite::Host(value) => {
            if let Some(host) = ctx.variables().header_value(value)? {
                let (original, state) = (ctx.head.host.replace(host), ctx.state());
                state.host = state.host.take().or(original);
            }
            return Ok(());
        }
        Rewrite::Path(edit) => {
            let (path, query) = ctx.head.target.split_at(ctx.head.path().len());
            let path = edit.apply(path);
            // A backend could follow `..` out of the folder that the rewrite names.
            if path_ambiguity::has_parent_segment(&path) {
                return Err(Failure::AmbiguousPath);
            }
            format!("{path}{query}")
        }
        // This expansion makes the same check.
        Rewrite::Target(template) => ctx.variables().target(template)?,
    };
    let raw_target = ctx.head.raw_target.clone();
    let original = ctx.head.replace_target(target);
    let state = ctx.state();
    if state.target.is_none() {
        (state.target, state.raw_target) = (Some(original), raw_target);
    }
    Ok(())
}

pub(crate) fn location_header(url: String) -> Result<HeaderValue, Failure> {
    (url.try_into()).map_err(|_| Failure::BadRequest("invalid target"))
}

/// A rule may have rewritten the request before it delegated it. The client must still come back
/// to the URL that it asked for.
pub(super) fn https_location(
    status: http::StatusCode,
    variables: Variables<'_>,
) -> Result<String, Failure> {
    let redirect = Redirect::to_https(status);
    if (variables.filter_state()).is_none_or(|state| state.delegation.is_none()) {
        return location(&redirect, variables);
    }
    let mut original = variables.head.clone();
    original.host = variables.original_host().cloned();
    original.target = variables.original_target().to_owned();
    location(
        &redirect,
        Variables::new(variables.client, &original, variables.context),
    )
}

pub(crate) fn location(redirect: &Redirect, variables: Variables<'_>) -> Result<String, Failure> {
    let (client, request) = (variables.client, variables.head);
    let used_tls = variables.context.client_info.used_tls;
    let uses_tls = redirect.uses_tls.unwrap_or(used_tls);
    let host = target::host_name(request, HostPort::Ignored)?;
    let port = match (redirect.port, target::name_and_port(request)?.1) {
        (RedirectPort::Set(port), _) => format!(":{port}"),
        (RedirectPort::UnlessDefault(port), _) => {
            // If a proxy in front terminated TLS, the client did not dial this listener's port.
            let own = client
                .listener()
                .http_options
                .public_port
                .filter(|_| used_tls == client.is_tls());
            let port = port.or(own).map(|port| port.to_string());
            let port = port.filter(|port| port != target::default_port(uses_tls));
            port.map(|port| format!(":{port}")).unwrap_or_default()
        }
        (RedirectPort::Omit, _) | (RedirectPort::Keep, "") => String::new(),
        (RedirectPort::Keep, port)
            if uses_tls != used_tls && port == target::default_port(used_tls) =>
        {
            String::new()
        }
        (RedirectPort::Keep, port) => format!(":{port}"),
    };
    let (path, query) = request.target.split_at(request.path().len());
    Ok(format!(
        "{}://{}{port}{}{}",
        if uses_tls { "https" } else { "http" },
        redirect.host.as_deref().unwrap_or(&host),
        redirect
            .path
            .as_ref()
            .map_or(path.into(), |edit| edit.apply(path)),
        if redirect.keeps_query { query } else { "" },
    ))
}
