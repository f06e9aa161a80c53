use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use http::HeaderName;

use super::path_tree::{PathTree, Rank};
use super::request_path::RequestPath;
use super::{Lookup, OidcEndpoints, Route};
use crate::catch_panic::catch_panic;
use crate::model::{ClientAuthMode, ClientPolicy, Condition, Filter, Host, Name, WildcardDepth};

/// Up to this many rules, a linear scan is quicker and far smaller than a tree.
const MAX_SCANNED_RULES: usize = 6;

#[derive(Clone)]
pub(super) struct CompiledHost {
    /// The routes, in order of rank.
    pub(super) routes: Arc<[Arc<Route>]>,
    tree: Option<Arc<PathTree>>,
    pub(super) wildcard_depth: WildcardDepth,
    pub(super) falls_through: bool,
    fallback_namespaces: Option<Arc<[Name]>>,
    /// Some rule's path has an escape that a client could leave out.
    pub(super) has_escaped_paths: bool,
    /// The field is `None` if no rule has a condition on a header or on the query.
    pub(super) tested: Option<Arc<TestedNames>>,
    pub(super) controls_access: bool,
    pub(super) optional_client_policy: Option<Arc<ClientPolicy>>,
    pub(super) oidc: Option<Arc<[OidcEndpoints]>>,
}

/// The headers and query parameters that a host's rules have conditions on.
#[derive(Default)]
pub struct TestedNames {
    pub headers: HashSet<HeaderName>,
    pub parameters: HashSet<Name>,
}

impl TestedNames {
    fn of(host: &Host) -> Option<Arc<Self>> {
        let mut names = Self::default();
        for condition in host.rules.iter().flat_map(|rule| &rule.conditions) {
            match condition {
                Condition::Header(name, _) => drop(names.headers.insert(name.clone())),
                Condition::Query(name, _) => drop(names.parameters.insert(name.clone())),
                Condition::Method(_)
                | Condition::Host(_)
                | Condition::Upgrade(_)
                | Condition::Target(_) => {}
            }
        }
        (!names.headers.is_empty() || !names.parameters.is_empty()).then(|| names.into())
    }
}

/// Asks for a certificate of any CA that some rule accepts.
pub(super) fn optional_client_policy(routes: &[Arc<Route>]) -> Option<Arc<ClientPolicy>> {
    let filters = (routes.iter()).flat_map(|route| route.rule.own_and_delegated_filters());
    let mut all = Vec::from_iter(
        filters
            .flat_map(Filter::nested)
            .filter_map(|one| match one {
                Filter::Identify(methods) => methods.client_certificates.as_ref(),
                _ => None,
            }),
    );
    all.sort_by_key(|policy| Arc::as_ptr(policy));
    all.dedup_by_key(|policy| Arc::as_ptr(policy));
    if all.len() <= 1 {
        return all.pop().cloned();
    }
    let cas = BTreeSet::from_iter(all.iter().flat_map(|policy| policy.cas.iter().cloned()));
    Some(ClientPolicy::new(cas.into_iter().collect(), ClientAuthMode::Nothing).into())
}

impl CompiledHost {
    pub(super) fn new(
        host: &Host,
        routes: Arc<[Arc<Route>]>,
        oidc: Option<Arc<[OidcEndpoints]>>,
    ) -> Self {
        Self {
            tree: (routes.len() > MAX_SCANNED_RULES)
                .then(|| {
                    catch_panic("indexing", &routes[0].rule.origin, || {
                        PathTree::new(&routes)
                    })?
                })
                .flatten()
                .map(Arc::new),
            has_escaped_paths: routes.iter().any(|route| route.unescaped_path().is_some()),
            tested: TestedNames::of(host),
            controls_access: (routes.iter())
                .any(|route| route.denies_all() || route.rule.access_controls().next().is_some()),
            optional_client_policy: optional_client_policy(&routes),
            oidc,
            routes,
            wildcard_depth: host.wildcard_depth,
            falls_through: host.falls_through,
            fallback_namespaces: host.fallback_namespaces.clone(),
        }
    }

    pub(super) fn is_compiled_from(&self, host: &Host) -> bool {
        (self.wildcard_depth, self.falls_through) == (host.wildcard_depth, host.falls_through)
            && self.fallback_namespaces == host.fallback_namespaces
            && self.routes.iter().map(|route| &route.rule).eq(&host.rules)
    }

    pub(super) fn allows_fallback(&self, fallback: &Route) -> bool {
        self.allows(&fallback.rule.origin.namespace)
    }

    pub(super) fn allows(&self, namespace: &Name) -> bool {
        (self.fallback_namespaces.as_ref()).is_none_or(|allowed| allowed.contains(namespace))
    }

    pub(super) fn is_owned(&self) -> bool {
        self.fallback_namespaces.is_some()
    }

    /// The best rule among those that `owned` allows. The result means nothing if the path's work
    /// is then exceeded.
    #[inline]
    pub(super) fn route_for(
        &self,
        request: &Lookup<'_>,
        path: &RequestPath<'_>,
        owned: Option<&Self>,
    ) -> Option<&Arc<Route>> {
        self.route_among(request, path, |route| {
            owned.is_none_or(|owned| owned.allows_fallback(route))
        })
    }

    /// Returns `None` also if the lookup gives up, so this must not decide a request.
    pub(super) fn route(&self, request: &Lookup<'_>) -> Option<&Arc<Route>> {
        let path = RequestPath::new(request.path);
        (self.route_for(request, &path, None)).filter(|_| !path.work.is_exceeded())
    }

    fn route_among(
        &self,
        request: &Lookup<'_>,
        path: &RequestPath<'_>,
        is_allowed: impl Fn(&Route) -> bool,
    ) -> Option<&Arc<Route>> {
        // The first regex past the limit ends the search.
        let gives_up = |route: &Route| route.regex.is_some() && !path.work.admit(path.escaped);
        let matches = |route: &Route| {
            is_allowed(route)
                && (gives_up(route) || (route.matches(path) && route.conditions_hold(request)))
        };
        let Some(tree) = &self.tree else {
            return self.routes.iter().find(|route| matches(route));
        };
        let route = |rank: Rank| &self.routes[rank as usize];
        let best = tree
            .candidates(request.path)
            .filter(|&rank| is_allowed(route(rank)) && route(rank).conditions_hold(request))
            .min();
        tree.find_left_out(path, best, |&rank| matches(route(rank)))
            .or(best)
            .map(route)
    }
}
