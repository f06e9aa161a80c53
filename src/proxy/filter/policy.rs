//! Decides which of a policy's filters a request passes.

use std::borrow::Cow;

use super::{FilterContext, interpretations};
use crate::model::{Filter, HostPort, Policy, Shared};
use crate::proxy::context::connection::TrafficKind;
use crate::proxy::context::target;

pub(super) fn filters<'p>(policy: &'p Shared<Policy>, ctx: &mut FilterContext<'_>) -> &'p [Filter] {
    // The exclusions may differ between routes, and no longer matter once the filters have run.
    let is_same = |one: &Shared<Policy>| one.name == policy.name && one.filters == policy.filters;
    let state = ctx.context.filter_state.as_ref();
    if state.is_some_and(|state| state.passed_policies.iter().any(is_same)) {
        return &[];
    }
    let has_next = (ctx.context.route.as_ref()).is_some_and(|route| route.next_route().is_some());
    if !policy.exclusions.is_empty() && is_excluded(policy, ctx) {
        if has_next && ctx.client.listener().http_options.obeys_accel_headers {
            ctx.state().note_left_policy(policy);
        }
        return &policy.otherwise;
    }
    if has_next {
        ctx.state().passed_policies.push(policy.clone());
    }
    &policy.filters
}

/// A stream has no path, and its only host is the server name of its TLS handshake.
fn is_excluded(policy: &Policy, ctx: &mut FilterContext<'_>) -> bool {
    let (host, alias_of) = hosts(ctx);
    let of_host = || {
        (policy.exclusions.iter())
            .filter(|one| one.has_host(&host) && alias_of.is_none_or(|host| one.has_host(host)))
    };
    if of_host().any(|one| one.path_prefixes.is_empty()) {
        return true;
    }
    let path = ctx.head.path();
    let is_excluded = ctx.client.traffic == TrafficKind::Http
        && (of_host().find(|one| one.has_path(path)))
            .is_some_and(|one| interpretations::all(path, |path| one.has_path(path)) == Some(true));
    if is_excluded {
        interpretations::fix_path(ctx.head);
    }
    is_excluded
}

/// The host that the client has named, and the host whose rule an alias or a delegation has led it to.
pub(super) fn hosts<'c>(ctx: &'c FilterContext<'_>) -> (Cow<'c, str>, Option<&'c str>) {
    let own = target::host_name(ctx.head, HostPort::Ignored).unwrap_or_default();
    let state = ctx.context.filter_state.as_ref();
    let other = state.and_then(|state| {
        let delegated = state
            .delegation
            .as_ref()
            .and_then(|one| one.host.as_deref());
        delegated.or(state.aliased_host.as_deref())
    });
    (own, other)
}
