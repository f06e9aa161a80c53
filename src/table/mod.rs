//! The model, compiled for lookup. A table is immutable. A change makes a new table, which shares
//! every untouched part with the old table.

mod endpoint_publisher;
mod host;
mod host_map;
mod keys;
mod literal_index;
mod misses;
mod oidc;
mod path_tree;
mod publisher;
mod regex_work;
mod request_path;
mod route;
mod shared_routes;
mod slot;
mod split;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method};
use rustls::sign::CertifiedKey;

pub use endpoint_publisher::EndpointPublisher;
use host::CompiledHost;
pub use host::TestedNames;
use host_map::HostMap;
pub use misses::{Miss, MissReason};
pub use oidc::OidcEndpoints;
pub use publisher::{Publisher, SharedTable};
pub use regex_work::SharedRegexLimit;
use regex_work::UNDECIDED;
use request_path::RequestPath;
pub use route::{FilterRefs, NextRoute, Route};
pub use slot::Slot;
pub use split::Split;

use crate::model::{ClientAuthMode, ClientPolicy, HostPattern, Name, TlsMode, WildcardDepth};
use crate::upstream::is_issued_for_one_of;

#[derive(Clone, Default)]
pub struct Table {
    hosts: HostMap<CompiledHost>,
    fallback: Option<Arc<Route>>,
    fallback_client_policy: Option<Arc<ClientPolicy>>,
    fallback_oidc: Option<Arc<[OidcEndpoints]>>,
    certificates: HostMap<LoadedCertificate>,
    pub clients: Option<Arc<ClientPolicy>>,
    /// The field is `None` in a table that has never had an SNI config.
    sni_configs: Option<Box<HostMap<Arc<LoadedSniConfig>>>>,
    /// These flags let requests skip checks that no rule needs. A flag is never cleared.
    pub has_escaped_paths: bool,
    has_conditions: bool,
    has_access_controls: bool,
    has_optional_client_policies: bool,
    pub has_oidc: bool,
    pub has_denying_rules: bool,
}

/// A [`crate::model::SniConfig`] with its keys loaded.
pub struct LoadedSniConfig {
    pub handling: TlsMode,
    pub pairs: Vec<LoadedCertificate>,
    pub clients: Option<Arc<ClientPolicy>>,
    only_with_rules_of: Option<HostPattern>,
}

impl LoadedSniConfig {
    /// Whether the handshake refuses no client, because the host's own rules make the checks.
    pub fn is_enforced_by_rules(&self) -> bool {
        let asks_only = |policy: &Arc<ClientPolicy>| policy.mode == ClientAuthMode::Nothing;
        self.only_with_rules_of.is_some() && self.clients.as_ref().is_none_or(asks_only)
    }
}

#[derive(Clone)]
pub struct LoadedCertificate {
    pub key: Arc<CertifiedKey>,
    /// The validity period, in seconds of Unix time.
    pub validity: Range<i64>,
    namespace: Option<Name>,
}

/// The parts of a request that rules can match.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    /// The host, in the form of a [`HostPattern`]'s name.
    pub host: &'a str,
    /// The normalised path.
    pub path: &'a str,
    /// The query, including its `?`.
    pub query: &'a str,
    pub method: &'a Method,
    pub headers: &'a HeaderMap,
    pub upgrade: Option<&'a HeaderValue>,
}

impl Table {
    /// The caller must refuse the request if the result [is undecided](Route::is_undecided).
    pub fn route(&self, request: &Lookup<'_>) -> Option<&Arc<Route>> {
        if self.has_oidc
            && let Some(route) = self.oidc_route(request)
        {
            return Some(route);
        }
        let path = RequestPath::new(request.path);
        let mut fallback = self.fallback.as_ref();
        for (host, owned) in self.hosts_open_to(request.host) {
            if let Some(route) = host.route_for(request, &path, owned) {
                return Some(if path.work.is_exceeded() {
                    &UNDECIDED
                } else {
                    route
                });
            }
            fallback = fallback.filter(|fallback| host.allows_fallback(fallback));
            if !host.falls_through {
                break;
            }
        }
        fallback
    }

    /// Every route that [`Self::route`] may try for this host, in order.
    pub fn routes_for(&self, name: &str) -> Vec<&Route> {
        let (mut routes, mut fallback) = (Vec::new(), self.fallback.as_deref());
        for (host, owned) in self.hosts_open_to(name) {
            let own = host.routes.iter().map(|route| &**route);
            routes
                .extend(own.filter(|route| owned.is_none_or(|owned| owned.allows_fallback(route))));
            fallback = fallback.filter(|fallback| host.allows_fallback(fallback));
            if !host.falls_through {
                break;
            }
        }
        routes.extend(fallback);
        routes
    }

    /// Every host that has rules, a certificate or TLS settings.
    pub fn named_hosts(&self) -> impl Iterator<Item = HostPattern> {
        let sni_configs = self.sni_configs.iter().flat_map(|all| all.iter());
        (self.hosts.iter().map(|(host, _)| host))
            .chain(self.certificates.iter().map(|(host, _)| host))
            .chain(sni_configs.map(|(host, _)| host))
    }

    /// The hosts that may serve `name`, most specific first. Each host comes with the owned host,
    /// if any, that requests fall through from. A host is skipped if the owned host allows none of
    /// its rules.
    #[inline]
    fn hosts_open_to(
        &self,
        name: &str,
    ) -> impl Iterator<Item = (&CompiledHost, Option<&CompiledHost>)> {
        let mut owned: Option<&CompiledHost> = None;
        self.hosts
            .matches(name, spans_labels)
            .filter_map(move |host| {
                let before = owned;
                owned = owned.or(host.is_owned().then_some(host));
                let is_open = |owned: &CompiledHost| {
                    host.routes.iter().any(|route| owned.allows_fallback(route))
                };
                before.is_none_or(is_open).then_some((host, before))
            })
    }

    /// The rules that would match if the escapes in their own paths, such as `%3A`, were decoded.
    pub fn unescaped_matches(&self, request: &Lookup<'_>) -> Vec<&Arc<Route>> {
        if !self.has_escaped_paths {
            return Vec::new();
        }
        let hosts = self
            .hosts_tried(request)
            .into_iter()
            .filter(|host| host.has_escaped_paths);
        hosts
            .flat_map(|host| host.routes.iter())
            .filter(|route| route.matches_unescaped(request.path) && route.conditions_hold(request))
            .collect()
    }

    /// Whether any rule that could match on this host has an access control, or denies its paths.
    pub fn controls_access(&self, host: &str) -> bool {
        (self.hosts.matches(host, spans_labels)).any(|host| host.controls_access)
    }

    /// Whether a header or the query could decide which access controls a request meets.
    #[inline]
    pub fn controls_by_condition(&self, host: &str) -> bool {
        self.has_conditions
            && self.has_access_controls
            && self.tested_names(host).next().is_some()
            && self.controls_access(host)
    }

    pub fn tested_names(&self, host: &str) -> impl Iterator<Item = &TestedNames> {
        (self.hosts.matches(host, spans_labels)).filter_map(|host| host.tested.as_deref())
    }

    fn hosts_tried(&self, request: &Lookup<'_>) -> Vec<&CompiledHost> {
        let (mut tried, path) = (Vec::new(), RequestPath::new(request.path));
        for (host, owned) in self.hosts_open_to(request.host) {
            tried.push(host);
            // If the lookup gives up, any later host might have been tried.
            let has_match =
                || host.route_for(request, &path, owned).is_some() && !path.work.is_exceeded();
            if !host.falls_through || has_match() {
                break;
            }
        }
        tried
    }

    /// The policy for a handshake, if a rule for this name can authenticate clients by certificate.
    pub fn optional_client_policy(&self, name: &str) -> Option<&Arc<ClientPolicy>> {
        let mut fallback = self
            .fallback
            .as_ref()
            .zip(self.fallback_client_policy.as_ref());
        if !self.has_optional_client_policies && fallback.is_none() {
            return None;
        }
        for (host, _) in self.hosts_open_to(name) {
            if host.optional_client_policy.is_some() || !host.falls_through {
                return host.optional_client_policy.as_ref();
            }
            fallback = fallback.filter(|(route, _)| host.allows_fallback(route));
        }
        fallback.map(|(_, policy)| policy)
    }

    #[inline]
    pub fn has_sni_configs(&self) -> bool {
        self.sni_configs.is_some()
    }

    pub fn sni_config(&self, name: &str) -> Option<&Arc<LoadedSniConfig>> {
        let mut sni_configs = self.sni_configs.as_ref()?.matches(name, |_| true);
        sni_configs.find(|sni_config| {
            (sni_config.only_with_rules_of.as_ref()).is_none_or(|host| self.routes_by(host, name))
        })
    }

    /// Whether the rules of `pattern` decide the requests for `name`.
    fn routes_by(&self, pattern: &HostPattern, name: &str) -> bool {
        let mut hosts = self.hosts_open_to(name).map(|(host, _)| host);
        (hosts.find(|host| !host.falls_through))
            .zip(self.hosts.get(pattern))
            .is_some_and(|(deciding, own)| std::ptr::eq(deciding, own))
    }

    /// Yields each host's routes in order of rank. The fallback route has no host.
    pub fn routes(&self) -> impl Iterator<Item = (Option<HostPattern>, &Arc<Route>)> {
        let of_hosts = self.hosts.iter().flat_map(|(pattern, host)| {
            host.routes
                .iter()
                .map(move |route| (Some(pattern.clone()), route))
        });
        of_hosts.chain(self.fallback.iter().map(|route| (None, route)))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (HostPattern, &LoadedCertificate)> {
        let sni_configs = self.sni_configs.iter().flat_map(|all| all.iter());
        let received = sni_configs
            .flat_map(|(pattern, one)| one.pairs.iter().map(move |pair| (pattern.clone(), pair)));
        self.certificates.iter().chain(received)
    }

    fn is_empty(&self) -> bool {
        self.hosts.is_empty()
            && self.certificates.is_empty()
            && self.sni_configs.as_ref().is_none_or(|all| all.is_empty())
            && self.fallback.is_none()
            && self.clients.is_none()
    }

    /// Tries the exact name, then a one-label wildcard, then the default certificate. A valid
    /// wildcard is preferred to an expired exact certificate. If the host does not allow a
    /// wildcard's namespace, the default certificate is preferred, provided that it is valid for
    /// the name.
    pub fn certificate(&self, server_name: &str) -> Option<&Arc<CertifiedKey>> {
        let mut matches = self.certificates.matches(server_name, |_| false);
        let (mut best, now) = (matches.next()?, jiff::Timestamp::now().as_second());
        let default = self.certificates.get(&HostPattern::Any);
        if !best.validity.contains(&now) {
            let wildcard = matches.find(|&pair| {
                pair.validity.contains(&now) && default.is_none_or(|d| !std::ptr::eq(d, pair))
            });
            best = wildcard.unwrap_or(best);
        }
        let (Some(default), Some(namespace)) = (default, &best.namespace) else {
            return Some(&best.key);
        };
        let name = Name::from(server_name);
        let host = self.hosts.get(&HostPattern::Exact(name.clone()));
        let prefers_default = host.is_some_and(|host| !host.allows(namespace))
            && default.validity.contains(&now)
            && (default.key.cert.first()).is_some_and(|leaf| is_issued_for_one_of(leaf, &[name]));
        Some(if prefers_default {
            &default.key
        } else {
            &best.key
        })
    }
}

fn spans_labels(host: &CompiledHost) -> bool {
    host.wildcard_depth == WildcardDepth::AnyLabels
}
