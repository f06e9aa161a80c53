//! Decides which of a policy's filters a request passes.

use std::borrow::Cow;
use std::sync::Arc;

use super::{FilterContext, interpretations};
use crate::model::{Delegation, Filter, HostPort, Policy, Shared};
use crate::proxy::context::connection::TrafficKind;
use crate::proxy::context::target;
use crate::wire::host::name_and_port;

pub(super) fn filters<'p>(policy: &'p Shared<Policy>, ctx: &mut FilterContext<'_>) -> &'p [Filter] {
    // The exclusions may differ between routes, and no longer matter once the filters have run.
    let is_same = |one: &Shared<Policy>| one.name == policy.name && one.filters == policy.filters;
    let state = ctx.context.filter_state.as_ref();
    if state.is_some_and(|state| state.passed_policies.iter().any(is_same)) {
        return rules_to_repeat(policy, ctx);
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

/// The object that a rule delegates to must be as well protected as if the policy covered only it. So
/// its authorization rules also test what a rewrite has made of the request.
fn rules_to_repeat<'p>(policy: &'p Policy, ctx: &mut FilterContext<'_>) -> &'p [Filter] {
    let state = ctx.state();
    let is_rewritten = state.target.is_some() || state.host.is_some();
    let rules = (policy.filters.iter()).find(|filter| matches!(filter, Filter::Authorize(_)));
    match rules.filter(|_| state.delegation.is_some() && is_rewritten) {
        Some(rules) if !is_excluded(policy, ctx) => std::slice::from_ref(rules),
        _ => &[],
    }
}

/// A rewritten host is the rule's choice, so it must not be the only host that a policy tests.
pub(super) fn begin_delegation(delegation: &Arc<Delegation>, ctx: &mut FilterContext<'_>) {
    let state = ctx.state();
    let original = state.host.as_ref().filter(|_| delegation.host.is_none());
    state.delegation = Some(match original {
        None => delegation.clone(),
        Some(original) => {
            let name = original.to_str().ok().and_then(name_and_port);
            let name = name.map_or("", |(name, _)| name.trim_end_matches('.'));
            Arc::new(Delegation {
                host: Some(name.to_ascii_lowercase().into()),
                ..Delegation::clone(delegation)
            })
        }
    });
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
