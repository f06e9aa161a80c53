//! The routes of the sign-in endpoints. They outrank every rule, on each host whose requests can
//! reach a rule with an OpenID client. So no rule's path, condition or owner decides a callback.

use std::sync::Arc;

use foldhash::HashSet;
use http::StatusCode;
use http::header::COOKIE;
use memchr::memmem;

use super::route::parameter;
use super::{Lookup, Route, Table};
use crate::model::{Action, Filter, Oidc, PathMatch, Rule, Shared};

#[derive(Clone)]
pub struct OidcEndpoints {
    /// The client is `None` if its rules are refused. The route then refuses too.
    pub client: Option<Shared<Oidc>>,
    pub(super) route: Arc<Route>,
    /// The client's rule leads to another table, which may have other clients.
    is_rerouted: bool,
}

impl OidcEndpoints {
    /// Makes one route for each client and namespace, in the order of the rules. Returns `None` if
    /// no rule has a client.
    pub(super) fn of(
        routes: &[Arc<Route>],
        mut compile: impl FnMut(Rule) -> Arc<Route>,
    ) -> Option<Arc<[Self]>> {
        let (mut all, mut seen) = (Vec::new(), HashSet::default());
        for rule in routes.iter().map(|route| &route.rule) {
            let path = || PathMatch::Prefix(Oidc::PATH_PREFIX.trim_end_matches('/').into());
            let is_rerouted = matches!(rule.action, Action::Reroute(_));
            let is_reserved =
                (rule.own_and_delegated_filters()).any(|filter| *filter == Filter::ReserveOidc);
            if is_reserved && seen.insert((None, &rule.origin.namespace)) {
                let route = compile(Rule::refusing(rule.origin.clone(), path()));
                all.push(Self {
                    client: None,
                    route,
                    is_rerouted,
                });
            }
            for filter in rule.own_and_delegated_filters().flat_map(Filter::nested) {
                if let Filter::Identify(methods) = filter
                    && let Some(client) = &methods.oidc
                    && seen.insert((Some(client.id()), &rule.origin.namespace))
                {
                    let route = compile(Rule {
                        filters: vec![Filter::OidcEndpoints(client.clone())],
                        // The filter always responds. Only a dry run gets past it.
                        action: Action::Respond(StatusCode::SEE_OTHER, Default::default()),
                        ..Rule::refusing(rule.origin.clone(), path())
                    });
                    let client = Some(client.clone());
                    all.push(Self {
                        client,
                        route,
                        is_rerouted,
                    });
                }
            }
        }
        (!all.is_empty()).then(|| all.into())
    }
}

impl Table {
    /// Follows the hosts and the fallback in the same way as [`Self::route`].
    pub fn oidc_endpoints(&self, name: &str) -> Vec<&OidcEndpoints> {
        let mut all = Vec::new();
        let mut of_fallback = Vec::from_iter(self.fallback_oidc.as_deref().unwrap_or_default());
        for (host, owned) in self.hosts_open_to(name) {
            let of_host = host.oidc.as_deref().unwrap_or_default().iter();
            all.extend(of_host.filter(|one| owned.is_none_or(|by| by.allows_fallback(&one.route))));
            of_fallback.retain(|one| host.allows_fallback(&one.route));
            if !host.falls_through {
                break;
            }
        }
        all.extend(of_fallback);
        all
    }

    /// The client is the one that `state` names, or else the first that has a cookie.
    #[inline(never)]
    pub(super) fn oidc_route(&self, request: &Lookup<'_>) -> Option<&Arc<Route>> {
        if !request.path.starts_with(Oidc::PATH_PREFIX) {
            return None;
        }
        let all = self.oidc_endpoints(request.host);
        let state = parameter(request.query, "state").unwrap_or_default();
        let has_cookie = |tag: &str| {
            (request.headers.get_all(COOKIE).iter())
                .any(|line| memmem::find(line.as_bytes(), tag.as_bytes()).is_some())
        };
        let with_tag = |is_meant: &dyn Fn(&str) -> bool| {
            let has_tag = |client: &Shared<Oidc>| is_meant(client.tag.as_str());
            all.iter()
                .find(|one| one.client.as_ref().is_some_and(has_tag))
        };
        let named = with_tag(&|tag| state.starts_with(tag));
        if named.is_none() && !state.is_empty() && all.iter().all(|one| one.is_rerouted) {
            return None;
        }
        let found = named.or_else(|| with_tag(&has_cookie)).or(all.first());
        found.map(|&one| &one.route)
    }
}
